"""Models that see, Mistral's own format, and code in another repository."""

import pytest

from cpuinfer.api import quantity
from cpuinfer.api.reasons import Problem, Reason
from support.checkpoints import checkpoint, config, listed
from support.shapes import TINY, altered, listing, rendered, vllm

MEDIA_FLAGS = {"--skip-mm-profiling", "--mm-processor-cache-gb=0.25"}
PARAMS = {"dim": 576, "n_layers": 30, "n_heads": 9, "n_kv_heads": 3, "hidden_dim": 1536, "vocab_size": 49152}
MISTRAL = {"params.json": PARAMS, "consolidated.safetensors": TINY[1], "tekken.json": {}}
FOREIGN_CODE = config("code-in-another-repo"), 550_000_000
TRUSTING = {"trustRemoteCode": True}


def arguments(shape, **spec):
    return set(vllm(rendered(shape, **spec).template)["args"])


def paths(model):
    return {file.path for file in model.files}


@pytest.mark.parametrize(
    "model", [listing(altered(TINY, vision_config={})), listing(TINY, ["preprocessor_config.json"])], ids=range(2)
)
def test_a_model_that_sees_starts_without_encoding_and_its_cache_is_in_the_budget(model):
    assert arguments(model) >= MEDIA_FLAGS | {"--enforce-eager"}
    text_only = rendered(engine={"compile": False}).plan.memory
    blind = rendered(model, engine={"extraArgs": ["--language-model-only"]}).plan.memory
    assert quantity.parse(blind) - quantity.parse(text_only) == 512 * quantity.MIB


def test_neither_a_text_model_nor_an_old_vllm_gets_those_flags():
    assert not MEDIA_FLAGS & (
        arguments(TINY) | arguments(altered(TINY, vision_config={}), runtime={"version": "0.9.1"})
    )


def test_mistrals_tokenizer_comes_with_mistrals_weights():
    model = checkpoint(TINY, MISTRAL | {"tokenizer_config.json": {}})
    assert paths(model) == {"config.json", "tokenizer_config.json", *MISTRAL}
    assert not model.lacks_chat_template
    assert {"--tokenizer-mode=mistral", "--tool-call-parser=mistral"} <= arguments(model)
    assert {"--config-format=mistral", "--load-format=mistral"} <= arguments(model, runtime={"version": "0.9.1"})


def test_a_listing_with_the_other_weights_gets_the_tokenizer_too():
    found = arguments(listing(TINY, ["tekken.json"]), runtime={"version": "0.9.1"})
    assert {argument for argument in found if "mistral" in argument} == {"--tokenizer-mode=mistral"}


def test_a_repository_with_both_tokenizers_keeps_the_files_of_transformers():
    model = checkpoint(TINY, MISTRAL | {"tokenizer.json": {}})
    assert paths(model) == {"config.json", "model.safetensors", "tekken.json", "tokenizer.json"}
    assert "--tokenizer-mode=mistral" not in arguments(model)


def test_params_json_alone_describes_a_model():
    plan, usual = rendered(listed(MISTRAL)).plan, rendered().plan
    assert (plan.task, plan.kv_cache_tokens, plan.memory) == ("generate", usual.kv_cache_tokens, usual.memory)


@pytest.mark.parametrize("where", ["config", "tokenizer"])
def test_code_in_another_repository_is_refused_by_its_name(where):
    tokenizer = {"auto_map": {"AutoTokenizer": ["acme/shared-code--tokens.Tokenizer", None]}}
    model = checkpoint(FOREIGN_CODE) if where == "config" else checkpoint(TINY, {"tokenizer_config.json": tokenizer})
    with pytest.raises(Problem, match="another repository, acme/shared-code, ") as refusal:
        rendered(model, engine=TRUSTING)
    assert refusal.value.reason is Reason.UnsupportedModel


@pytest.mark.parametrize(
    ("shape", "pod"),
    [
        (altered(FOREIGN_CODE, auto_map={"AutoConfig": "conf.Conf", "AutoModel": "acme/code--model.Model"}), {}),
        (altered(FOREIGN_CODE, model_type="chatglm"), {}),
        (FOREIGN_CODE, {"env": [{"name": "HF_HUB_CACHE", "value": "/opt/hub"}]}),
    ],
    ids=["only the model's class", "a config that vLLM has", "a cache in the image"],
)
def test_code_that_needs_no_download_passes(shape, pod):
    assert "--trust-remote-code" in arguments(checkpoint(shape), engine=TRUSTING, pod=pod)


def test_code_that_is_not_trusted_is_not_needed():
    assert "--trust-remote-code" not in arguments(
        checkpoint((FOREIGN_CODE[0] | {"model_type": "nomic_bert"}, FOREIGN_CODE[1]))
    )
