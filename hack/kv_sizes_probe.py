"""Asks vLLM's config code what a token keeps in the KV cache, for each architecture with a default config.

kv_sizes.py runs it in vLLM's environment. It writes one line of JSON for each architecture to the file it is given.
"""

import json
import re
import sys
import tempfile
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any
from unittest.mock import MagicMock

import transformers
from vllm.config import ModelConfig, ParallelConfig
from vllm.model_executor.models import registry
from vllm.transformers_utils import configs


class MockTorchvision:
    """Lets the modules of models that see be imported. PyPI's torchvision does not load beside a CPU build of torch."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=True) if name.partition(".")[0] == "torchvision" else None

    def create_module(self, spec: ModuleSpec) -> MagicMock:
        return MagicMock(__spec__=spec, __path__=[])

    def exec_module(self, module: object) -> None:
        pass


def default_config(architecture: str) -> Any:
    if hasattr(transformers, architecture):
        config = getattr(transformers, architecture).config_class()
    else:
        name = re.sub(r"(For[A-Z].*|(LMHead)?Model)$", "Config", architecture)
        config = (getattr(configs, name, None) or getattr(transformers, name))()
    config.architectures = [architecture]
    return config


def token_values(model: Any) -> int:
    if model.attn_type in ("encoder_only", "attention_free"):
        return 0
    whole = model.model_arch_config
    if whole.per_layer_overrides:
        layers = [whole[index] for index in range(whole.total_num_hidden_layers)]
        return sum(2 * layer.total_num_kv_heads * layer.head_size for layer in layers)
    one_worker = ParallelConfig()
    keys = model.get_num_layers_by_block_type(one_worker) * model.get_num_kv_heads(one_worker) * model.get_head_size()
    return int(keys if model.use_mla else 2 * keys)


def ask(architecture: str) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        try:
            default_config(architecture).save_pretrained(folder)
        except Exception as error:
            return {"no_config": repr(error)}
        config = json.loads((Path(folder) / "config.json").read_text())
        try:
            model = ModelConfig(model=folder, skip_tokenizer_init=True, dtype="bfloat16")
            return {"config": config, "token_values": token_values(model)}
        except Exception as error:
            return {"config": config, "refused": repr(error)}


def main() -> None:
    # vLLM would start a new Python for each architecture.
    registry._run_in_subprocess = lambda inspect: inspect()
    sys.meta_path.append(MockTorchvision())
    with Path(sys.argv[1]).open("w") as answers:
        for architecture in sorted(registry.ModelRegistry.get_supported_archs()):
            print(json.dumps({"architecture": architecture} | ask(architecture)), file=answers, flush=True)


if __name__ == "__main__":
    main()
