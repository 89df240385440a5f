"""What vLLM needs in order to load a model that has more than text, another format, or code of its own."""

from cpuinfer.api.listing import Listing
from cpuinfer.api.quantity import GIB
from cpuinfer.api.reasons import Problem, Reason
from cpuinfer.api.spec import Spec
from cpuinfer.core.engines.vllm import mistral
from cpuinfer.core.engines.vllm.config_facts import config_code_repository
from cpuinfer.core.engines.vllm.flags import Flags
from cpuinfer.core.engines.vllm.images import Runtime
from cpuinfer.core.engines.vllm.memory import MEDIA_CACHE
from cpuinfer.core.engines.vllm.model_config import Shape
from cpuinfer.core.engines.vllm.versions import Gate

# vLLM has config classes of its own for these types, and runs none that the model names.
_BUILT_IN_CONFIGS = (
    "chatglm",
    "deepseek_vl_v2",
    "kimi_k2",
    "kimi_vl",
    "ovis",
    "RefinedWeb",
    "RefinedWebModel",
    "ultravox",
)


def loading_flags(listing: Listing, shape: Shape, runtime: Runtime) -> Flags:
    """Returns the flags for the model's format and inputs. The same flag in `extraArgs` comes later, and wins."""
    arguments, paths = [], {file.path for file in listing.files}
    if shape.takes_media and not shape.source_tokens and runtime.has(Gate.MEDIA_LIMITS):
        # vLLM would encode the largest image at each start, and keep 4Gi of inputs in each of two processes.
        arguments += ["--skip-mm-profiling", f"--mm-processor-cache-gb={MEDIA_CACHE / GIB}"]
    if mistral.has_only_own_tokenizer(paths):
        arguments.append("--tokenizer-mode=mistral")
        if mistral.consolidated_weights(paths) and not runtime.has(Gate.FINDS_MISTRAL_FORMAT):
            arguments += ["--config-format=mistral", "--load-format=mistral"]
    return Flags(tuple(arguments))


def check_code(spec: Spec, listing: Listing) -> None:
    """Raises a Problem if vLLM, which runs offline, would have to download the model's code."""
    built_in = listing.config.get("model_type") in _BUILT_IN_CONFIGS
    of_config = None if built_in else config_code_repository(listing.config)
    repository = of_config or listing.tokenizer_code_repository
    # An image may bring the code in a cache of its own.
    has_own_cache = any(variable.name == "HF_HUB_CACHE" for variable in spec.pod.env)
    if repository and spec.engine.trust_remote_code and not has_own_cache:
        raise Problem(
            Reason.UnsupportedModel,
            f"The model's code is in another repository, {repository}, and vLLM runs offline. "
            "Remove engine.trustRemoteCode if transformers knows this model. Otherwise, serve a copy of the model that "
            f"has that repository's .py files, and no '{repository}--' in its auto_map.",
        )
