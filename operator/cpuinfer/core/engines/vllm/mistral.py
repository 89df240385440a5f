"""Mistral's own format: consolidated weights, params.json, and a tokenizer that transformers does not read."""

from collections.abc import Collection

PARAMS = "params.json"
DTYPE = "bfloat16"
"""That of the weights, which params.json does not state."""


def has_only_own_tokenizer(paths: Collection[str]) -> bool:
    """True if the files have Mistral's tokenizer, and none for transformers."""
    own = any(path == "tekken.json" or path.startswith("tokenizer.model.v") for path in paths)
    return own and "tokenizer.json" not in paths and "tokenizer.model" not in paths


def consolidated_weights(paths: Collection[str]) -> list[str]:
    """The weights in Mistral's format, if their config is there too."""
    weights = [path for path in paths if path.startswith("consolidated") and path.endswith(".safetensors")]
    return weights if PARAMS in paths else []
