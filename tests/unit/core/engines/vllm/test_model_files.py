import pytest

from cpuinfer.api.listing import ModelFile
from cpuinfer.api.reasons import Problem
from cpuinfer.core.engines.vllm.model_files import choose_adapter, choose_model, config_file, index_file

SHARDS = ["model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"]
PICKLES = ["pytorch_model-00001-of-00002.bin", "pytorch_model-00002-of-00002.bin"]
INDEX = "model.safetensors.index.json"
COPIES = [*PICKLES, "consolidated.safetensors", "original/model.safetensors", "onnx/model.onnx", "model.gguf"]


def listing(*paths: str) -> list[ModelFile]:
    return [ModelFile(path=path, size=1) for path in paths]


def paths(files: list[ModelFile]) -> list[str]:
    return sorted(file.path for file in files)


def index_of(*names: str) -> set[str]:
    return set(names)


@pytest.mark.parametrize(
    ("present", "chosen"),
    [
        ([*SHARDS, *COPIES], SHARDS),
        ([*SHARDS, "model.safetensors"], ["model.safetensors"]),
        ([*SHARDS, "model-00001-of-00003.safetensors"], SHARDS),
        (["model.safetensors", "model.fp16.safetensors", "adapter_model.safetensors"], ["model.safetensors"]),
        (["layers-0.safetensors", "outside.safetensors", *COPIES], ["layers-0.safetensors", "outside.safetensors"]),
        (["consolidated.safetensors"], ["consolidated.safetensors"]),
        ([*PICKLES, "training_args.bin", "optimizer.pt", "tf_model.h5"], PICKLES),
    ],
)
def test_one_set_of_weights_without_an_index(present: list[str], chosen: list[str]) -> None:
    assert paths(choose_model(listing(*present)).weights) == chosen


def test_the_index_decides() -> None:
    choice = choose_model(listing(INDEX, "model.safetensors", "params.json", *SHARDS, *COPIES), index_of(*SHARDS))
    assert paths(choice.files) == [*SHARDS, INDEX]


@pytest.mark.parametrize("index", [None, set(), index_of(*SHARDS), index_of("../model.safetensors")])
def test_an_unusable_index_is_left_behind(index: set[str] | None) -> None:
    assert paths(choose_model(listing(INDEX, "model.safetensors"), index).files) == ["model.safetensors"]


def test_the_index_follows_the_format() -> None:
    both = listing(INDEX, "pytorch_model.bin.index.json", *PICKLES)
    assert index_file(both) == both[1]
    assert index_file(both + listing(*SHARDS)) == both[0]


@pytest.mark.parametrize(("present", "index"), [(SHARDS[0], None), ("a.safetensors", index_of("a.safetensors", "b"))])
def test_a_missing_shard_is_refused(present: str, index: set[str] | None) -> None:
    with pytest.raises(Problem, match="InvalidModel: only 1 of the 2"):
        choose_model(listing(INDEX, present), index)


def test_supporting_files() -> None:
    loaded = [
        *("config.json", "generation_config.json", "preprocessor_config.json", "modeling_custom.py"),
        *("tokenizer.json", "tokenizer.model.v3", "spiece.model", "vocab.txt", "merges.txt", "qwen.tiktoken"),
        *("chat_template.jinja", "additional_chat_templates/tools.jinja"),
    ]
    ignored = ["README.md", "LICENSE.txt", "trainer_state.json", "onnx/config.json", "../config.json", "/x.json"]
    assert paths(choose_model(listing("model.safetensors", *loaded, *ignored)).supporting) == sorted(loaded)


def test_sentence_transformers_modules() -> None:
    loaded = ["1_Pooling/config.json", "2_Dense/config.json", "2_Dense/model.safetensors", "model.safetensors"]
    choice = choose_model(listing(*loaded, "modules.json", "2_Dense/pytorch_model.bin"))
    assert paths(choice.files) == [*loaded, "modules.json"]


def test_adapter() -> None:
    loaded = ["adapter_config.json", "adapter_model.safetensors"]
    assert paths(choose_adapter(listing(*loaded, "adapter_model.bin", "tokenizer.json")).files) == loaded
    with pytest.raises(Problem, match=r"UnsupportedModel: .*adapter_model"):
        choose_adapter(listing("adapter_config.json"))


@pytest.mark.parametrize(
    ("present", "message"),
    [
        (["config.json", "onnx/model.onnx"], "UnsupportedModel: there are no weights"),
        (["model.safetensors"], "InvalidModel: there is no config.json"),
        (["llama/config.json"], "InvalidModel: .*llama/ has one"),
        (["adapter_config.json"], "InvalidModel: .*model.adapters"),
    ],
)
def test_refusals(present: list[str], message: str) -> None:
    files = listing(*present)
    with pytest.raises(Problem, match=message):
        config_file(files, adapter=False) and choose_model(files)
