"""What is read from a config.json."""

import pytest

from cpuinfer.api.reasons import Problem, Reason
from cpuinfer.core.engines.vllm.model_config import read_shape
from support.shapes import EIGHT_B, ENCODER, TINY, altered, listing

GPT2_KEYS = {"n_layer": 12, "n_embd": 768, "n_head": 12, "n_positions": 1024, "vocab_size": 50257}
GPT2 = GPT2_KEYS | {"architectures": ["ExampleLMHeadModel"]}, 548_105_171


def read(shape, task=None, **fields):
    return read_shape(listing(shape, **fields), task)


@pytest.mark.parametrize(
    ("shape", "layers_heads_and_size"),
    [
        (TINY, (30, 3, 64)),
        (GPT2, (12, 12, 64)),
        (altered(TINY, head_dim=128), (30, 3, 128)),
        (altered(TINY, num_key_value_heads=None), (30, 9, 64)),
        (altered(TINY, num_key_value_heads=None, multi_query=True), (30, 1, 64)),
        (altered(TINY, num_key_value_heads=[1, 3, 0]), (30, 3, 64)),
        (({"hidden_size": 8, "text_config": TINY[0]}, TINY[1]), (30, 3, 64)),
        (altered(TINY, layer_types=["mamba"] * 26 + ["attention"] * 4), (4, 3, 64)),
        (altered(TINY, layer_types=["mamba"] * 30), (1, 3, 64)),
        (ENCODER, (0, 12, 32)),
    ],
)
def test_what_keeps_keys_and_values(shape, layers_heads_and_size):
    found = read(shape)
    assert (found.attention_layers, found.kv_heads, found.head_size) == layers_heads_and_size


def test_latent_attention_keeps_its_rank_and_its_rotary_part():
    assert read(altered(TINY, kv_lora_rank=512, qk_rope_head_dim=32)).latent_size == 544


@pytest.mark.parametrize(
    ("changes", "context"),
    [
        ({}, 8192),
        ({"max_position_embeddings": None}, None),
        ({"seq_len": 4096}, 4096),
        ({"model_max_length": 131072}, 131072),
        ({"rope_scaling": {"rope_type": "llama3", "factor": 8}}, 8192),
        ({"rope_scaling": {"type": "linear", "factor": 2.0}}, 16384),
        ({"rope_scaling": {"type": "linear", "factor": 8}, "model_type": "gemma3_text"}, 8192),
        ({"rope_parameters": {"rope_type": "yarn", "factor": 4, "original_max_position_embeddings": 8192}}, 8192),
        ({"rope_parameters": {"rope_type": "yarn", "factor": 4, "original_max_position_embeddings": 1024}}, 4096),
    ],
)
def test_the_context_is_one_that_vllm_accepts(changes, context):
    assert read(altered(TINY, **changes)).context == context


def test_a_sentence_transformer_has_its_own_shorter_context():
    assert read(ENCODER, max_seq_length=256).context == 256


@pytest.mark.parametrize(
    ("shape", "width"),
    [
        (TINY, 2),
        (GPT2, 4),
        (ENCODER, 4),
        ((TINY[0] | {"torch_dtype": None, "dtype": "float32"}, 2 * TINY[1]), 4),
        (altered(TINY, torch_dtype="float32"), 2),
        (altered(EIGHT_B, torch_dtype=None), 2),
    ],
)
def test_float32_weights_are_believed_only_if_the_files_are_that_large(shape, width):
    assert read(shape).stored_width == width


@pytest.mark.parametrize(
    ("shape", "files", "task"),
    [
        (TINY, [], "generate"),
        (GPT2, [], "generate"),
        (ENCODER, [], "embed"),
        (TINY, ["modules.json"], "embed"),
        (altered(ENCODER, architectures=["ExampleForSequenceClassification"]), ["modules.json"], "rerank"),
        (altered(TINY, architectures=["ExampleModel"], auto_map={}), [], "generate"),
    ],
)
def test_the_task_follows_from_the_files(shape, files, task):
    assert read(shape, extra_files=files).task == task


def test_a_decoder_that_embeds_still_keeps_a_cache():
    assert read(TINY, "embed").attention_layers == 30


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"sliding_window": 1024}, "sliding window of 1024"),
        ({"num_local_experts": 8}, "All experts"),
        ({"num_hidden_layers": None}, "leaves out num_hidden_layers"),
        ({"layer_types": ["linear_attention", "full_attention"]}, "recurrent layers"),
    ],
)
def test_an_estimate_is_noted(changes, words):
    (note,) = read(altered(TINY, **changes)).notes
    assert words in note


@pytest.mark.parametrize(
    "changes", [{"sliding_window": 1024, "use_sliding_window": False}, {"sliding_window": 9000}, {"sliding_window": -1}]
)
def test_a_window_that_never_applies_is_not_noted(changes):
    assert read(altered(TINY, **changes)).notes == ()


@pytest.mark.parametrize("key", ["hidden_size", "max_position_embeddings", "text_config", "quantization_config"])
@pytest.mark.parametrize("value", ["many", -1, True, float("nan"), 1e300])
def test_a_malformed_value_is_refused_by_name(key, value):
    with pytest.raises(Problem, match=f"config.json is malformed: {key}") as refusal:
        read(altered(TINY, **{key: value}))
    assert refusal.value.reason is Reason.InvalidModel
