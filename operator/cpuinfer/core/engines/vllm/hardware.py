"""Chooses the architecture and the dtype, and finds the instruction sets that an image and a model need."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from cpuinfer.api.spec import Dtype, Spec
from cpuinfer.core.cluster import Cluster, Node
from cpuinfer.core.engines.vllm.images import Runtime
from cpuinfer.core.engines.vllm.memory import size_memory
from cpuinfer.core.engines.vllm.model_config import Shape
from cpuinfer.core.engines.vllm.quantization import needed_features, scheme_of
from cpuinfer.core.engines.vllm.threads import size_compute
from cpuinfer.core.engines.vllm.versions import Gate
from cpuinfer.core.planning.placement import Placement, allowed_nodes, choose_architecture, has_feature, place

_ARCH_IN_TAG = {"amd64": "amd64|x86_64", "arm64": "arm64|aarch64"}


@dataclass(frozen=True)
class Hardware:
    """The nodes that a pod may run on, and the dtype that suits them."""

    placement: Placement
    dtype: Dtype
    dtype_note: str


def choose_hardware(
    spec: Spec, shape: Shape, runtime: Runtime, cluster: Cluster, adapter_bytes: int, *, has_experts: bool = False
) -> Hardware:
    tagged = tuple(arch for arch, marks in _ARCH_IN_TAG.items() if re.search(marks, runtime.tag))
    arch = choose_architecture(spec.pod, cluster, runtime.image, built_for=tagged or runtime.profile.architectures)
    nodes = allowed_nodes(spec.pod, cluster, arch)
    dtype, dtype_note = _dtype(spec.engine.dtype, runtime, arch, nodes)
    if arch == "amd64":
        dtype_note += _advice_for_older_cpus(spec.engine.dtype, shape, nodes)
    for_kernels = needed_features(shape.quantization, runtime, arch, has_experts=has_experts)
    features = sorted({*_image_features(runtime, arch, dtype), *for_kernels})
    uncut = size_compute(spec, shape, runtime, arch, largest_node=None)
    memory = size_memory(spec, shape, dtype, runtime, uncut, adapter_bytes)
    return Hardware(place(spec.pod, cluster, arch, features, memory.request), dtype, dtype_note)


def _dtype(given: Dtype | None, runtime: Runtime, arch: str, nodes: Sequence[Node]) -> tuple[Dtype, str]:
    if given:
        return given, f"{given}, as engine.dtype says."
    if arch == "arm64" and not runtime.has(Gate.ARM_BFLOAT16):
        return "float32", f"float32: {Gate.ARM_BFLOAT16.explain(runtime.version)}."
    if arch == "arm64" and not any(has_feature(node, "BF16") for node in nodes):
        return "float32", "float32: no arm64 node is labelled as having BF16. If yours have it, set engine.dtype."
    return "bfloat16", "bfloat16: half the memory of float32, and stable where float16 is not."


def _advice_for_older_cpus(given: Dtype | None, shape: Shape, nodes: Sequence[Node]) -> str:
    """It stays advice, because today's nodes must not double a plan's memory, or have it refused."""

    def is_lacking(feature: str) -> bool:
        return not any(has_feature(node, feature) for node in nodes)

    if shape.quantization and scheme_of(shape.quantization) == "int8" and is_lacking("AVX512F"):
        return " On a CPU without AVX-512, int8 is many times slower than a GGUF, whatever the dtype."
    if not shape.quantization and not given and is_lacking("AVX512BF16"):
        return " On a CPU without BF16 instructions, engine.dtype float32 reads prompts several times faster."
    return ""


def _image_features(runtime: Runtime, arch: str, dtype: Dtype) -> tuple[str, ...]:
    if arch == "amd64":
        return ("AVX2",) if runtime.has(Gate.AVX2) or runtime.built_locally else ("AVX512F",)
    # A published arm64 build may use BF16 instructions whatever the dtype.
    portable = runtime.built_locally or "no-bf16" in runtime.tag
    return () if portable and dtype != "bfloat16" else ("BF16",)
