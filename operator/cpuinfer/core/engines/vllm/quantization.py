"""Which quantized checkpoints a vLLM version can run, and on which instruction sets."""

import re

from cpuinfer.api.base import Json
from cpuinfer.api.reasons import Problem, Reason
from cpuinfer.core.engines.vllm.catalog import catalogs
from cpuinfer.core.engines.vllm.config_facts import EXPERT_KEYS, first_weights, section
from cpuinfer.core.engines.vllm.images import Runtime
from cpuinfer.core.engines.vllm.versions import Gate, spell

_GGUF_ADVICE = "If the model has a GGUF, set model.uri to that, and llama.cpp serves it on any CPU."
# The kernel for the experts of each scheme on amd64. All of them need AMX.
_EXPERT_KERNELS = {
    "mxfp4": "CPUExpertsMxfp4",
    "int8": "CPUExpertsInt8",
    **dict.fromkeys(("int4", "awq", "gptq"), "CPUExpertsInt4"),
}


def has_quantized_experts(model_config: Json) -> bool:
    """True for a mixture of experts with a `quantization_config`."""
    config = model_config | section(model_config, "llm_config") | section(model_config, "text_config")
    return bool(config.get("quantization_config")) and any(map(config.get, EXPERT_KEYS))


def needed_features(config: Json | None, runtime: Runtime, arch: str, *, has_experts: bool) -> tuple[str, ...]:
    """Returns the instruction sets that a quantized checkpoint needs.

    Raises a Problem for what is known not to run. A method that is not known here is left for vLLM to judge.
    """
    if config is None:
        return ()
    scheme = scheme_of(config)
    # Only experts are stored as mxfp4.
    for_experts = _expert_features(scheme, runtime, arch) if has_experts or scheme == "mxfp4" else ()
    return (*_linear_features(config, runtime, arch), *for_experts)


def kernel_family(config: Json) -> str | None:
    """Returns the family of linear kernels for a scheme that no gate covers, as a catalog names it."""
    scheme = scheme_of(config)
    if scheme == "modelopt_fp4" or (scheme == "fp4" and first_weights(config).get("strategy") == "tensor_group"):
        return "NVFP4"
    return "MXFP8" if scheme in ("mxfp8", "modelopt_mxfp8") else None


def _expert_features(scheme: str, runtime: Runtime, arch: str) -> tuple[str, ...]:
    if arch != "amd64":
        if scheme == "mxfp4":
            raise _unsupported(f"mxfp4 has no kernels for {arch}. {_GGUF_ADVICE}")
        return ()
    # AMD's zentorch builds bring integer kernels of their own.
    if not (kernel := _EXPERT_KERNELS.get(scheme)) or (scheme != "mxfp4" and re.search(r"\bzen|_zen", runtime.image)):
        return ()
    # The first version with a kernel lies between two catalogs.
    if any(runtime.version <= catalog.version and kernel not in catalog.expert_kernels for catalog in catalogs()):
        # With 8-bit activations, which a listing does not record, these have an older kernel that needs no AMX.
        if scheme == "int4":
            return ()
        raise _unsupported(
            f"vLLM {spell(runtime.version)} has no CPU kernels for experts in {scheme}. "
            f"Set runtime.image to one with vLLM {catalogs()[-1].vllm}, for nodes with AMX. {_GGUF_ADVICE}"
        )
    return ("AMXTILE",)


def _linear_features(config: Json, runtime: Runtime, arch: str) -> tuple[str, ...]:
    def require(gate: Gate) -> None:
        if not runtime.has(gate):
            raise _unsupported(f"{gate.explain(runtime.version)}. Choose a newer runtime.image or another model.uri.")

    def on_amd64(feature: str) -> tuple[str, ...]:
        if arch != "amd64":
            raise _unsupported(f"{scheme} has no kernels for {arch}. Choose another model.uri or pod.nodeSelector.")
        return (feature,)

    match scheme := scheme_of(config):
        case "awq" | "gptq":
            if not runtime.has(Gate.IPEX_QUANTIZATION):
                require(Gate.OWN_QUANTIZATION)
            return on_amd64("AVX512F")
        case "int4":
            require(Gate.INT4_WEIGHTS)
            return ("AVX512F",) if arch == "amd64" else ()
        case "int8" if arch == "amd64":
            return () if runtime.has(Gate.INT8_ON_AVX2) else ("AVX512F",)
        case "int8":
            require(Gate.INT8_ON_ARM)
        case "fp8":
            require(Gate.FP8_BLOCKS if _block_scaled(config) else Gate.FP8_TENSORS)
            return on_amd64("AMXTILE")
        case "gguf" | "bitsandbytes":
            raise _unsupported(f"{scheme} has no CPU kernels in vLLM. Set model.uri to the unquantized model.")
    return ()


def scheme_of(config: Json) -> str:
    if config.get("quant_method") != "compressed-tensors":
        return str(config.get("quant_method")).lower()
    weights = first_weights(config)
    return f"{'fp' if weights.get('type') == 'float' else 'int'}{weights.get('num_bits')}"


def _block_scaled(config: Json) -> bool:
    return bool(config.get("weight_block_size")) or first_weights(config).get("strategy") == "block"


def _unsupported(cause: str) -> Problem:
    return Problem(Reason.UnsupportedQuantization, f"This checkpoint is quantized, and {cause}")
