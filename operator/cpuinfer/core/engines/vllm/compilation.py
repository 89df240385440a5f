"""Whether a model is compiled when the spec does not say. docs/performance.md has the gain and the price."""

from cpuinfer.api import quantity
from cpuinfer.api.spec import Spec
from cpuinfer.core.engines.vllm.images import Runtime
from cpuinfer.core.engines.vllm.model_config import Shape
from cpuinfer.core.engines.vllm.versions import Gate
from cpuinfer.core.weights import Weights, cache_size


def objection(spec: Spec, weights: list[Weights], shape: Shape, runtime: Runtime, arch: str) -> str | None:
    """Returns the reason not to compile the model, or None if there is none."""
    if shape.task != "generate" or shape.quantization or spec.model.adapters or arch != "amd64":
        return "a gain is known only for unquantized text generation on amd64, without adapters"
    if shape.takes_media:
        return "no gain is known for a model that takes images or sound"
    if not runtime.profile.has_compiler or not runtime.has(Gate.COMPILING_UNASKED):
        return "this image is not known to do it well"
    if spec.can_sleep:
        return "waking would take longer"
    if spec.cache_mode != "Shared" or not weights[0].cached_bytes:
        return "without a shared cache every new pod would do it again"
    if spec.cache.size and quantity.parse(spec.cache.size) < cache_size(weights, revisions=1):
        return "cache.size leaves no room for kernels"
    return None


def note(objection: str | None) -> str:
    """Returns the plan's note on whether the model is compiled."""
    if objection:
        return f"Not compiled: {objection}. engine.compile changes that."
    return "Compiled, which is faster and lengthens the first start most. engine.compile: false starts sooner."
