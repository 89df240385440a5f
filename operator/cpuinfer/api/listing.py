"""What is known of a model before it is downloaded."""

from cpuinfer.api.base import Json, Model


class ModelFile(Model):
    path: str
    size: int
    digest: str | None = None
    """`algorithm:hex`, where the source has one."""


class Listing(Model):
    revision: str
    """The commit or digest that pins these files."""
    files: list[ModelFile]
    """Only what vLLM loads: one set of weights, the configuration and the tokenizer."""
    weight_bytes: int
    config: Json
    """`config.json`, or an adapter's `adapter_config.json`."""
