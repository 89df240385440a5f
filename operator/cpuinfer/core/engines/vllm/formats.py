"""The number formats that `cpuinfer compare` offers for vLLM, and what a model's checkpoint would be in each."""

from dataclasses import replace

from cpuinfer.api.base import Json
from cpuinfer.api.listing import Listing, ModelFile
from cpuinfer.core.engines.vllm.config_facts import EXPERT_KEYS
from cpuinfer.core.engines.vllm.model_config import language_config, read_shape
from cpuinfer.core.engines.vllm.quantization import scheme_of
from cpuinfer.core.planning.forecast import NO_REVISION, Format, Outline, Work

_BFLOAT16 = Format("bfloat16", None, 16, 16, 16, Work(1, 1, 1, 1, 1, 1), perplexity=1)
_INT8 = Format("int8", "int8", 8, 16, 16, Work(1, 1, 1, 1, 1, 1), perplexity=1.05, repository_suffix="-W8A8")
_INT8_CONFIG = {
    "quant_method": "compressed-tensors",
    "config_groups": {"first": {"weights": {"type": "int", "num_bits": 8}}},
}
# How much longer matrices take than with BF16 instructions, at the same rate of float32 arithmetic.
_FLOAT32_SLOWDOWN = 2
_EMULATED_SLOWDOWN = {"AVX512F": 6, "AVX2": 14}


def formats(features: list[str]) -> list[Format]:
    if any("BF16" in feature for feature in features):
        return [_BFLOAT16, _INT8]
    emulated = _slower(_BFLOAT16, _EMULATED_SLOWDOWN["AVX512F" if "AVX512F" in features else "AVX2"])
    wide = replace(_BFLOAT16, name="float32", layer_bits=32, embedding_bits=32, kv_bits=32)
    return [emulated, _slower(replace(wide, fields={"engine.dtype": "float32"}), _FLOAT32_SLOWDOWN), _INT8]


def _slower(format: Format, factor: float) -> Format:
    costs = format.costs
    slower = costs._replace(further_tokens=factor * costs.further_tokens, prompts=factor * costs.prompts)
    return replace(format, costs=slower)


def outline(listing: Listing) -> Outline:
    shape, config = read_shape(listing, None), language_config(listing.config)
    is_tied = bool(config.get("tie_word_embeddings", True))
    scheme, parameters = None, shape.checkpoint_bytes // shape.stored_width
    if shape.quantization:
        # Only the layers are quantized, and a scheme that names no 8 bits has 4.
        scheme, embeddings = scheme_of(shape.quantization), shape.vocabulary * shape.hidden * (1 if is_tied else 2)
        parameters = embeddings + max(0, shape.checkpoint_bytes - 2 * embeddings) * (1 if "8" in scheme else 2)
    return Outline(
        stored_as=scheme,
        task=shape.task,
        parameters=parameters,
        layers=shape.layers,
        hidden=shape.hidden,
        intermediate=shape.intermediate,
        heads=shape.heads,
        head_size=shape.head_size,
        token_values=shape.token_values(),
        vocabulary=shape.vocabulary,
        context=shape.context,
        is_tied=is_tied,
        expert_share=_expert_share(config),
    )


def _expert_share(config: Json) -> float:
    match config.get("num_experts_per_tok"), next(filter(None, map(config.get, EXPERT_KEYS)), None):
        case int(used), int(experts) if 0 < used < experts:
            return used / experts
    return 1


def imagined_listing(model: Outline, format: Format) -> Listing:
    config: Json = {
        "architectures": ["LlamaForCausalLM"],
        "dtype": "bfloat16",
        "num_hidden_layers": model.layers,
        "hidden_size": model.hidden,
        "intermediate_size": model.intermediate,
        "num_attention_heads": model.heads,
        "num_key_value_heads": model.kv_heads,
        "head_dim": model.head_size,
        "vocab_size": model.vocabulary,
        "max_position_embeddings": model.context,
    }
    if format.stored_as:
        config["quantization_config"] = _INT8_CONFIG
    file = ModelFile(path="model.safetensors", size=(format if format.stored_as else _BFLOAT16).weight_bytes(model))
    return Listing(revision=NO_REVISION, files=[file], weight_bytes=file.size, config=config)
