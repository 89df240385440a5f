"""Published models' dimensions. hack/llamacpp_caches.py holds the same code against llama-server's log."""

import pytest

from cpuinfer.core.engines.llamacpp.facts import Facts
from cpuinfer.core.engines.llamacpp.kv_cache import CacheShape, round_up
from support import gguf

GEMMA = {"block_count": 34, "attention__head_count_kv": 4, "attention__key_length": 256, "attention__value_length": 256}
LATENT = {"attention__key_length": 576, "attention__value_length": 512, "attention__key_length_mla": 192}
SSM = {"ssm__conv_kernel": 4, "ssm__inner_size": 1024, "ssm__state_size": 128, "ssm__group_count": 1}
INDEXER = {"attention__indexer__key_length": 128}
SSM_STATE = 4 * (3 * (1024 + 2 * 128) + 128 * 1024)
LAYER = 3 * (64 + 64) * 2


def shape(architecture="llama", types=(), **changes):
    return CacheShape.of(Facts.parse(gguf.listing(gguf.model(architecture, **changes)).config, "model.gguf"), *types)


@pytest.mark.parametrize(
    ("architecture", "changes", "expected"),
    [
        ("llama", {}, 8192 * 30 * LAYER),
        ("llama", {"attention__head_count_kv": None}, 8192 * 90 * LAYER),
        ("phi3", {"attention__sliding_window": 2047}, 8192 * 30 * LAYER),
        ("glm4moe", {"nextn_predict_layers": 1}, 8192 * 29 * LAYER),
        ("gemma3", GEMMA | {"attention__sliding_window": 1024}, (5 * 8192 + 29 * 1536) * 4096),
        ("gemma2", {}, (15 * 8192 + 15 * 4608) * LAYER),
        (
            "gemma4",
            {
                "block_count": 4,
                "attention__sliding_window": 512,
                "attention__sliding_window_pattern": [True, False, True, False],
                "attention__shared_kv_layers": 2,
                "attention__key_length_swa": 32,
                "attention__value_length_swa": 32,
            },
            8192 * LAYER + 1024 * LAYER // 2,
        ),
        ("deepseek2", LATENT | {"attention__head_count_kv": 1}, 8192 * 30 * 576 * 2),
        ("granitehybrid", SSM | {"attention__head_count_kv": [0] * 27 + [3] * 3}, 8192 * 3 * LAYER + 27 * SSM_STATE),
        ("qwen35", SSM | {"block_count": 24}, 8192 * 6 * LAYER + 18 * SSM_STATE),
        ("qwen35", SSM | {"block_count": 2, "attention__recurrent_layers": [True, False]}, 8192 * LAYER + SSM_STATE),
        ("falcon-h1", SSM, 30 * (8192 * LAYER + SSM_STATE)),
        ("mamba2", SSM | {"attention__head_count": 0, "attention__head_count_kv": None}, 30 * SSM_STATE),
        ("lfm2", {"shortconv__l_cache": 3, "attention__head_count_kv": [0, 3] * 15}, 15 * (8192 * LAYER + 4 * 576 * 2)),
        ("nomic-bert", {}, 0),
        ("glm5-next", LATENT | INDEXER | {"attention__head_count_kv": 1}, 8192 * 30 * (576 + 3 * 128) * 2),
        (
            "qwen4exp",
            SSM
            | INDEXER
            | {"block_count": 4, "ple__conv_kernel": 4, "ple__ngram_size": 3, "hyper_connection__count": 4},
            8192 * (LAYER + 2 * 128 * 2) + 3 * SSM_STATE + 4 * 3 * 3 * 4 * 576,
        ),
    ],
)
def test_the_bytes_of_a_slot(architecture, changes, expected):
    assert shape(architecture, **changes).slot_bytes(8192, 512) == expected


def test_a_quantized_cache_and_a_context_that_is_no_whole_block():
    assert shape(types=("q8_0", "q4_0")).slot_bytes(1000, 512) == 1024 * 30 * 3 * 64 * (34 + 18) // 32


def test_only_windows_and_states_need_checkpoints():
    assert shape().checkpoint_bytes(8192, 512) == 0
    assert shape("gemma2").checkpoint_bytes(8192, 512) == 15 * 4608 * LAYER


def compressed_layer(architecture, ratio, context):
    """What llama_kv_cache_dsv4 allocates for a layer with keys of 512, an indexer of 128 and a window of 128."""
    window, rows = round_up(min(context, 128 + 512)) * 512 * 2, round_up(-(-context // ratio))
    if architecture == "deepseek41":
        return window + rows * (512 + 128) * 2 + 2 * 4 * ratio * 512
    if ratio == 4:
        return window + rows * (512 + 128) * 2 + 2 * 4 * 8 * 2 * (512 + 128)
    return window + rows * 512 * 2 + 2 * 4 * ratio * 512


@pytest.mark.parametrize("context", [256, 16384])
@pytest.mark.parametrize("pattern", [None, [True] * 30])
@pytest.mark.parametrize(
    ("architecture", "ratio"), [("deepseek4", 4), ("deepseek4", 128), ("deepseek41", 1), ("deepseek41", 2)]
)
def test_a_compressed_cache_is_sized_from_above(architecture, ratio, pattern, context):
    keys = {"attention__head_count_kv": 1, "attention__key_length": 512, "attention__value_length": 512}
    keys |= INDEXER | {"attention__sliding_window": 128, "attention__sliding_window_pattern": pattern}
    assert shape(architecture, **keys).slot_bytes(context, 512) >= 30 * compressed_layer(architecture, ratio, context)
