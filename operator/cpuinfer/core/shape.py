"""Reads the dimensions that sizing needs from a model's `config.json`. It knows key names, and no architectures."""

import math
from dataclasses import dataclass
from typing import Any

from cpuinfer.api.base import Json
from cpuinfer.api.listing import Listing
from cpuinfer.api.reasons import Problem, Reason
from cpuinfer.api.spec import Task

_CONTEXT_KEYS = (
    *("max_position_embeddings", "n_positions", "max_target_positions"),
    *("max_seq_len", "max_seq_length", "max_sequence_length", "seq_len", "seq_length"),
)
_EXPERT_KEYS = ("num_experts", "num_local_experts", "n_routed_experts")
_LARGEST_DIMENSION = 2**31


@dataclass(frozen=True)
class Shape:
    task: Task
    causal_checkpoint: bool
    """Saved with a language-model head, whatever it is used for."""
    layers: int
    attention_layers: int
    """The layers that keep keys and values. Zero for an encoder."""
    hidden: int
    intermediate: int
    vocabulary: int
    heads: int
    kv_heads: int
    head_size: int
    latent_size: int | None
    """Under latent attention, what one token keeps in one layer."""
    state_size: int
    """The values that one request keeps in all recurrent layers."""
    context: int | None
    checkpoint_bytes: int
    stored_width: int
    """Bytes for each value on disk, for weights that are not quantized."""
    quantization: Json | None
    notes: tuple[str, ...]


class _Config:
    """The language model's part of a config, which may be nested in a multimodal one."""

    def __init__(self, config: Json) -> None:
        self.values = config | _section(config, "llm_config") | _section(config, "text_config")
        self.guessed: list[str] = []

    def find(self, *keys: str) -> int | None:
        for key in keys:
            value = self.values.get(key)
            # Some models list a value for each layer. The largest is the safe one.
            numbers = [_number(key, each) for each in (value if isinstance(value, list) else [value]) if each]
            if numbers:
                return math.ceil(max(numbers))
        return None

    def need(self, *keys: str, guess: int) -> int:
        if (found := self.find(*keys)) is None:
            self.guessed.append(keys[0])
        return found or guess


def _number(key: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < _LARGEST_DIMENSION:
        raise Problem(Reason.InvalidModel, f"config.json is malformed: {key} is not a positive number of a usual size.")
    return value


def _section(config: Json, key: str) -> Json:
    value = config.get(key) or {}
    if not isinstance(value, dict):
        raise Problem(Reason.InvalidModel, f"config.json is malformed: {key} is not an object.")
    return value


def read_shape(listing: Listing, task: Task | None) -> Shape:
    config = _Config(listing.config)
    architectures = str(listing.config.get("architectures"))
    causal = "CausalLM" in architectures or "LMHead" in architectures
    task = task or _task(listing, architectures)

    layers = config.need("num_hidden_layers", "n_layer", "n_layers", "num_layers", guess=32)
    hidden = config.need("hidden_size", "n_embd", "d_model", "dim", guess=4096)
    heads = config.need("num_attention_heads", "n_head", "n_heads", guess=1)
    intermediate = config.find("intermediate_size", "n_inner", "ffn_dim", "hidden_dim") or 4 * hidden
    vocabulary = config.find("vocab_size") or 262144
    kv_heads = config.find("num_key_value_heads", "num_kv_heads", "n_kv_heads")
    encoder = task != "generate" and not causal and not kv_heads
    recurrent_layers = 0 if encoder else _recurrent_layers(config, layers)
    latent_rank = config.find("kv_lora_rank")

    # A config may omit its dtype or misstate it, so float32 is believed only if the files are that large.
    declared = config.values.get("dtype") or config.values.get("torch_dtype")
    fewest_values = layers * (4 * hidden + 2 * intermediate) * hidden + vocabulary * hidden
    maybe_float32 = declared == "float32" or not (declared or config.find(*_EXPERT_KEYS))
    context = _context(config)

    return Shape(
        task=task,
        causal_checkpoint=causal,
        layers=layers,
        attention_layers=0 if encoder else layers - recurrent_layers,
        hidden=hidden,
        intermediate=intermediate,
        vocabulary=vocabulary,
        heads=heads,
        kv_heads=kv_heads or (1 if config.values.get("multi_query") else heads),
        head_size=config.find("head_dim") or math.ceil(hidden / heads),
        latent_size=latent_rank and latent_rank + (config.find("qk_rope_head_dim") or 64),
        state_size=recurrent_layers * 2 * hidden * (config.find("mamba_d_state", "ssm_state_size") or 128),
        context=min(filter(None, (context, listing.max_seq_length)), default=None),
        checkpoint_bytes=listing.weight_bytes,
        stored_width=4 if maybe_float32 and listing.weight_bytes >= 3.5 * fewest_values else 2,
        quantization=_section(config.values, "quantization_config") or None,
        notes=tuple(_notes(config, context, recurrent_layers)),
    )


def _task(listing: Listing, architectures: str) -> Task:
    if "SequenceClassification" in architectures:
        return "rerank"
    if any(file.path == "modules.json" for file in listing.files):
        return "embed"
    # A bare `...Model` has no head to generate with.
    headless = architectures.endswith(("Model']", "MaskedLM']")) and "LMHead" not in architectures
    return "embed" if headless and "auto_map" not in listing.config else "generate"


def _recurrent_layers(config: _Config, layers: int) -> int:
    types = config.values.get("layer_types") or config.values.get("layers_block_type")
    recurrent = sum(each in ("mamba", "linear_attention", "conv") for each in types) if isinstance(types, list) else 0
    # A model with no attention at all is sized as if it had only that, which is more.
    return recurrent if recurrent < layers else 0


def _context(config: _Config) -> int | None:
    """The longest context that vLLM will accept."""
    context = config.find("model_max_length") or min(filter(None, map(config.find, _CONTEXT_KEYS)), default=None)
    rope = _Config(_section(config.values, "rope_parameters") or _section(config.values, "rope_scaling"))
    kind, factor = rope.values.get("rope_type") or rope.values.get("type"), rope.values.get("factor")
    # vLLM makes this one exception by name: that model's stated context is scaled already.
    if not context or not factor or "gemma3" in str(config.values.get("model_type")):
        return context
    if kind == "yarn":
        # Older versions scale the original length and newer ones take the stated one. All accept the smaller.
        original = rope.find("original_max_position_embeddings") or context
        return min(context, int(original * _number("factor", factor)))
    return int(context * _number("factor", factor)) if kind in ("linear", "dynamic") else context


def _notes(config: _Config, context: int | None, recurrent_layers: int) -> list[str]:
    window = config.values.get("sliding_window") if config.values.get("use_sliding_window", True) else None
    notes = {
        f"config.json leaves out {', '.join(config.guessed)}, so a large model's values are assumed.": config.guessed,
        f"Layers with a sliding window of {window} tokens are sized as full ones, which is on the safe side.": (
            isinstance(window, int) and 0 < window < (context or math.inf)
        ),
        f"{recurrent_layers} recurrent layers keep a state in place of a KV cache; its size is an estimate.": (
            recurrent_layers
        ),
        "All experts stay in memory, though few run for each token.": config.find(*_EXPERT_KEYS),
        "Images and audio need memory beyond this plan; raise resources.limits.memory to use them.": (
            config.values.keys() & {"vision_config", "audio_config"}
        ),
    }
    return [note for note, applies in notes.items() if applies]
