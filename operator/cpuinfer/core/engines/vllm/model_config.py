"""Reads the dimensions that sizing needs from a model's `config.json`. It knows key names, and no architectures."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from cpuinfer.api.base import Json
from cpuinfer.api.listing import Listing
from cpuinfer.api.spec import Task
from cpuinfer.core.engines.vllm.config_facts import (
    CONTEXT_KEYS,
    EXPERT_KEYS,
    MODEL_KEYS,
    ROPE_KEYS,
    malformed,
    quantization_facts,
    section,
)
from cpuinfer.core.engines.vllm.tasks import POOLING_TASKS, find_task

# Each is far above any model's. Together they keep every number of a plan within what Kubernetes can store.
_LONGEST_CONTEXT = 2**31 - 1
_LONGEST_ENCODER_CONTEXT = 2**24
_MOST_LAYERS = _MOST_HEADS = 2**12
_WIDEST_HEAD = 2**16
_WIDEST_LAYER = 2**20
_LARGEST_VOCABULARY = 2**24
_MOST_VALUES_FOR_A_TOKEN = 2**28

_LAYER_KEYS = ("num_hidden_layers", "n_layer", "n_layers", "num_layers")
_WHISPER_SOURCE_TOKENS = 1500


@dataclass(frozen=True)
class Shape:
    """A model's task and the dimensions that sizing needs."""

    task: Task
    causal_checkpoint: bool
    """True if it was saved with a language-model head, whatever it is used for."""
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
    source_tokens: int
    """In an encoder-decoder, the encoder's output, which each request keeps in the KV cache too. Otherwise zero."""
    context: int | None
    checkpoint_bytes: int
    stored_width: int
    """Bytes for each value on disk, for weights that are not quantized."""
    quantization: Json | None
    notes: tuple[str, ...]


class _Config:
    """One object of a config. It gives only the keys that a listing keeps, so that none can be forgotten there."""

    def __init__(self, values: Json, kept: frozenset[str]) -> None:
        self._values, self._kept = values, kept
        self.guessed: list[str] = []

    def has(self, key: str) -> bool:
        if key not in self._kept:
            raise KeyError(f"{key} is not recorded. Add it to config_facts.py.")
        return key in self._values

    def get(self, key: str, default: Any = None) -> Any:
        return self._values[key] if self.has(key) else default

    def section(self, key: str) -> Json:
        return section(self._values, key) if self.has(key) else {}

    def find(self, *keys: str, most: int = _LONGEST_CONTEXT) -> int | None:
        """Returns the number under the first of these keys that has one."""
        for key in filter(self.has, keys):
            value = self._values[key]
            # Some models list a value for each layer. The largest is the safe one.
            members = value if isinstance(value, list) else [value]
            numbers = [_number(key, member, most) for member in members if member]
            if numbers:
                return math.ceil(max(numbers))
        return None

    def need(self, *keys: str, guess: int, most: int) -> int:
        """Returns what `find` does, or else the guess, which it notes in `guessed`."""
        if (found := self.find(*keys, most=most)) is None:
            self.guessed.append(keys[0])
        return found or guess


def _number(key: str, value: Any, most: int) -> float:
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    if not (is_number and value > 0 and value <= most):
        raise malformed(key, f"is not a positive number of at most {most}")
    return float(value)


def read_shape(listing: Listing, task: Task | None) -> Shape:
    """Reads a model's shape, and its task unless one is given. Raises a Problem for a malformed config."""
    # The language model's part may be nested in a multimodal config.
    language = listing.config | section(listing.config, "llm_config") | section(listing.config, "text_config")
    config, outer = _Config(language, MODEL_KEYS), _Config(listing.config, MODEL_KEYS)
    architectures = str(outer.get("architectures"))
    causal = "CausalLM" in architectures or "LMHead" in architectures
    task = task or find_task(listing)

    layers = config.find("decoder_layers", most=_MOST_LAYERS) or config.need(*_LAYER_KEYS, guess=32, most=_MOST_LAYERS)
    hidden = config.need("hidden_size", "n_embd", "d_model", "dim", guess=4096, most=_WIDEST_LAYER)
    heads = config.need(
        "num_attention_heads", "n_head", "n_heads", "decoder_attention_heads", guess=1, most=_MOST_HEADS
    )
    intermediate = (
        config.find("intermediate_size", "n_inner", "ffn_dim", "hidden_dim", most=_WIDEST_LAYER) or 4 * hidden
    )
    vocabulary = config.find("vocab_size", most=_LARGEST_VOCABULARY) or 262144
    kv_heads = config.find("num_key_value_heads", "num_kv_heads", "n_kv_heads", most=_MOST_HEADS)
    encoder = task in POOLING_TASKS and not causal and not kv_heads
    recurrent_layers = 0 if encoder else _recurrent_layers(config, layers)
    state_width = config.find("mamba_d_state", "ssm_state_size", most=_WIDEST_HEAD) if recurrent_layers else None
    latent_rank = config.find("kv_lora_rank", most=_WIDEST_HEAD)

    # A config may omit its dtype or misstate it, so float32 is believed only if the files are that large.
    declared = config.get("dtype") or config.get("torch_dtype")
    fewest_values = layers * (4 * hidden + 2 * intermediate) * hidden + vocabulary * hidden
    maybe_float32 = declared == "float32" or not (declared or config.find(*EXPERT_KEYS))
    context = _context(config)

    shape = Shape(
        task=task,
        causal_checkpoint=causal,
        layers=layers,
        attention_layers=0 if encoder else layers - recurrent_layers,
        hidden=hidden,
        intermediate=intermediate,
        vocabulary=vocabulary,
        heads=heads,
        kv_heads=kv_heads or (1 if config.get("multi_query") else heads),
        head_size=config.find("head_dim", most=_WIDEST_HEAD) or math.ceil(hidden / heads),
        latent_size=latent_rank and latent_rank + (config.find("qk_rope_head_dim", most=_WIDEST_HEAD) or 64),
        state_size=recurrent_layers * 2 * hidden * (state_width or 128),
        source_tokens=_source_tokens(config),
        context=min(filter(None, (context, listing.max_seq_length)), default=None),
        checkpoint_bytes=listing.weight_bytes,
        stored_width=4 if maybe_float32 and listing.weight_bytes >= 3.5 * fewest_values else 2,
        quantization=quantization_facts(config.section("quantization_config")) or None,
        notes=tuple(_notes(config, context, recurrent_layers)),
    )
    _check_products(shape)
    return shape


def _check_products(shape: Shape) -> None:
    """Raises a Problem for dimensions that are each possible, but together describe no model."""
    token_values = shape.attention_layers * (shape.latent_size or 2 * shape.kv_heads * shape.head_size)
    if token_values > _MOST_VALUES_FOR_A_TOKEN:
        raise malformed(
            "num_hidden_layers, num_key_value_heads and head_dim",
            f"make a token keep {token_values} values, over the limit of {_MOST_VALUES_FOR_A_TOKEN}",
        )
    # An encoder's context is never shortened, and its memory grows with it.
    if not shape.attention_layers and (shape.context or 0) > _LONGEST_ENCODER_CONTEXT:
        raise malformed("max_position_embeddings", f"is over an encoder's limit of {_LONGEST_ENCODER_CONTEXT}")


def _source_tokens(config: _Config) -> int:
    if config.get("model_type") != "whisper":
        return 0
    return config.find("max_source_positions", most=_LONGEST_ENCODER_CONTEXT) or _WHISPER_SOURCE_TOKENS


def _recurrent_layers(config: _Config, layers: int) -> int:
    types = config.get("layer_types") or config.get("layers_block_type")
    recurrent = sum(kind in ("mamba", "linear_attention", "conv") for kind in types) if isinstance(types, list) else 0
    # A model with no attention at all is sized as if it had only that, which is more.
    return recurrent if recurrent < layers else 0


def _context(config: _Config) -> int | None:
    """The longest context that vLLM will accept."""
    context = config.find("model_max_length") or min(filter(None, map(config.find, CONTEXT_KEYS)), default=None)
    rope = _Config(config.section("rope_parameters") or config.section("rope_scaling"), ROPE_KEYS)
    kind, factor = rope.get("rope_type") or rope.get("type"), rope.get("factor")
    # vLLM makes this one exception by name: that model's stated context is scaled already.
    if not context or not factor or "gemma3" in str(config.get("model_type")):
        return context
    if kind == "yarn":
        # Older versions scale the original length and newer ones take the stated one. All accept the smaller.
        original = rope.find("original_max_position_embeddings") or context
        return min(context, int(original * _number("factor", factor, _LONGEST_CONTEXT)))
    if kind in ("linear", "dynamic"):
        return int(context * _number("factor", factor, _LONGEST_CONTEXT // context))
    return context


def _notes(config: _Config, context: int | None, recurrent_layers: int) -> Iterator[str]:
    window = config.get("sliding_window") if config.get("use_sliding_window", True) else None
    if config.guessed:
        yield f"config.json leaves out {', '.join(config.guessed)}, so a large model's values are assumed."
    if isinstance(window, int) and 0 < window < (context or math.inf):
        yield f"Layers with a sliding window of {window} tokens are sized as full ones, which is on the safe side."
    if recurrent_layers:
        yield f"{recurrent_layers} recurrent layers keep a state in place of a KV cache; its size is an estimate."
    if config.find(*EXPERT_KEYS):
        yield "All experts stay in memory, though few run for each token."
    if config.has("vision_config") or config.has("audio_config"):
        yield "Images and audio need memory beyond this plan; raise resources.limits.memory to use them."
