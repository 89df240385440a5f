"""The KV cache, the context and the memory."""

import pytest

from cpuinfer.api import quantity
from cpuinfer.api.listing import ModelFile
from cpuinfer.api.quantity import GIB, MIB
from cpuinfer.api.reasons import Problem, Reason
from support.shapes import EIGHT_B, ENCODER, ONE_B, TINY, altered, decoder, listing, rendered, vllm

LATENT = altered(EIGHT_B, kv_lora_rank=512, qk_rope_head_dim=64)
UNFORKED = {"runtime": {"preload": ""}}

SMOLLM_1_7B = decoder(24, 2048, 32, 32, 8192, 49152, 8192), 3_422_777_952


def plan(shape=TINY, limit=None, **spec):
    return rendered(shape, **({"resources": {"limits": {"memory": limit}}} if limit else {}), **spec).plan


def request(shape=TINY, **spec):
    return int(quantity.parse(plan(shape, **spec).memory))


def version(number):
    return {"version": number}


@pytest.mark.parametrize(
    ("shape", "dtype", "logged"),
    [
        (TINY, "bfloat16", 46_592),
        (TINY, "float32", 23_296),
        ((decoder(32, 960, 15, 5, 2560, 49152, 8192), 723_674_912), "bfloat16", 26_112),
        ((decoder(12, 768, 12, 12, 3072, 50257, 1024), 274_000_000), "bfloat16", 29_056),
    ],
)
def test_a_gibibyte_holds_the_tokens_that_vllm_logged(shape, dtype, logged):
    assert plan(shape, engine={"dtype": dtype, "kvCacheGiB": 1}).kv_cache_tokens == logged


def test_the_request_covers_what_sampling_a_large_batch_took():
    shape = decoder(32, 960, 15, 5, 2560, 49152, 8192), 723_674_912
    assert request(shape, engine={"maxNumSeqs": 408, "kvCacheGiB": 2, "compile": False}, **UNFORKED) >= 4651 * MIB


def test_what_a_fork_shares_leaves_the_request_and_stays_in_the_limit():
    forked, unforked = plan(EIGHT_B), plan(EIGHT_B, **UNFORKED)
    assert quantity.parse(unforked.memory) - quantity.parse(forked.memory) == 256 * MIB
    assert quantity.parse(unforked.memory_limit) - quantity.parse(forked.memory_limit) < 30 * MIB
    assert request(runtime={"profile": "custom"}, engine={"compile": True}) == request(**UNFORKED)


@pytest.mark.parametrize(
    ("shape", "context", "kv_gib"), [(TINY, 8192, 1), (ONE_B, 2048, 1), (EIGHT_B, 8192, 4), (LATENT, 8192, 2)]
)
def test_with_nothing_fixed_four_users_fit(shape, context, kv_gib):
    found = plan(shape)
    assert (found.max_model_len, found.kv_cache_gib) == (context, kv_gib)
    assert found.kv_cache_tokens >= 4 * context


def test_a_given_context_sizes_the_memory_with_one_block_to_spare():
    # 131072 tokens are exactly 16Gi.
    assert plan(EIGHT_B, engine={"maxModelLen": 131072}).kv_cache_gib == 17
    assert request(EIGHT_B, engine={"maxModelLen": 131072}) - request(EIGHT_B) == 13 * GIB


def test_a_limit_alone_shortens_the_context_and_says_so():
    found = plan(EIGHT_B, "21Gi", runtime=version("0.18.0"))
    assert (found.kv_cache_gib, found.max_model_len, found.memory_limit) == (1, 8064, "21Gi")
    assert "Context of 8064 tokens, shortened from 131072 to fit resources.limits.memory." in found.notes


def test_a_generous_limit_buys_context_but_no_cache_that_would_stay_empty():
    found = plan(EIGHT_B, "1Ti")
    assert (found.max_model_len, found.kv_cache_gib) == (131072, 64)


def test_a_given_cache_sets_the_context():
    found = plan(EIGHT_B, engine={"kvCacheGiB": 8})
    assert found.max_model_len == 16384
    assert any("to suit engine.kvCacheGiB" in note for note in found.notes)


def test_the_limit_is_a_tenth_above_the_request():
    found = plan(EIGHT_B)
    assert 1.1 <= quantity.parse(found.memory_limit) / quantity.parse(found.memory) <= 1.12


def test_only_a_version_whose_memory_check_is_not_corrected_needs_room_for_the_page_cache():
    assert plan(EIGHT_B, "24Gi", runtime=version("0.36.0")).memory_limit == "24Gi"
    with pytest.raises(Problem, match="15 files at start-up"):
        plan(EIGHT_B, "24Gi", runtime=version("0.37.0"))
    found = plan(EIGHT_B, runtime=version("0.37.0"))
    assert quantity.parse(found.memory_limit) - quantity.parse(found.memory) >= EIGHT_B[1] - MIB


def test_a_pickle_is_held_whole_beside_the_weights_while_they_load():
    pickled = listing(EIGHT_B).model_copy(update={"files": [ModelFile(path="pytorch_model.bin", size=EIGHT_B[1])]})
    assert quantity.parse(plan(pickled).memory_limit) > 2 * EIGHT_B[1]
    with pytest.raises(Problem, match="files at start-up"):
        plan(pickled, "24Gi")
    assert plan(pickled, "24Gi", runtime=version("0.18.0")).memory_limit == "24Gi"


def test_the_cache_leaves_a_sixth_of_a_limit_for_sound():
    hearing = altered(EIGHT_B, audio_config={})
    assert plan(EIGHT_B, "36Gi").kv_cache_gib - plan(hearing, "36Gi").kv_cache_gib in (5, 6)


def test_a_limit_on_an_older_version_keeps_its_context():
    assert plan(EIGHT_B, "32G", runtime=version("0.18.0")).max_model_len == 20_480


def test_the_default_cache_is_at_most_half_the_weights_and_holds_a_whole_context():
    found = plan(SMOLLM_1_7B)
    assert (found.kv_cache_gib, found.max_model_len) == (2, 8192)


def test_the_request_has_a_margin_above_what_a_larger_model_took():
    assert request(SMOLLM_1_7B, **UNFORKED) >= 1.02 * 7448 * MIB


def test_float32_doubles_bfloat16_weights_and_bfloat16_halves_float32_ones():
    assert "4.1 weights" in " ".join(plan(ONE_B, engine={"dtype": "float32"}).notes)
    assert "2 weights" in " ".join(plan((ONE_B[0] | {"torch_dtype": "float32"}, 2 * ONE_B[1])).notes)


def test_quantized_weights_stay_as_they_are_but_for_the_embeddings():
    shape = EIGHT_B[0] | {"quantization_config": {"quant_method": "awq"}}, 5 * GIB
    assert "(5 weights" in " ".join(plan(shape).notes)
    assert "(7 weights" in " ".join(plan(shape, engine={"dtype": "float32"}).notes)


def test_an_encoder_has_no_cache():
    found = plan(ENCODER)
    assert (found.kv_cache_gib, found.kv_cache_tokens, found.max_model_len) == (0, 0, 512)
    # There, zero would mean four.
    assert plan(ENCODER, runtime=version("0.9.1")).kv_cache_gib == 1


@pytest.mark.parametrize(("shape", "runtime"), [(LATENT, {}), (EIGHT_B, version("0.8.5"))])
def test_a_prompt_that_is_read_in_one_step_takes_memory_to_match(shape, runtime):
    short, long = ({"kvCacheGiB": 20, "maxModelLen": tokens} for tokens in (2048, 65536))
    assert request(shape, runtime=runtime, engine=long) - request(shape, runtime=runtime, engine=short) > 8 * GIB
    assert plan(shape, "1Ti", runtime=runtime).max_model_len == 8192


def test_each_worker_has_its_own_cache_and_shared_memory():
    revision = rendered(EIGHT_B, engine={"tensorParallelSize": 2})
    assert (revision.plan.kv_cache_gib, revision.plan.kv_cache_tokens) == (2, 32768)
    assert "4 KV cache" in " ".join(revision.plan.notes)
    assert {"name": "shm", "emptyDir": {"medium": "Memory", "sizeLimit": "2Gi"}} in revision.template["spec"]["volumes"]


def test_a_small_request_is_kept_with_a_warning():
    found = plan(resources={"requests": {"memory": "1G"}})
    assert found.memory == "1G"
    assert any("may be evicted" in note for note in found.notes)


def test_the_start_may_take_longer_for_more_weights_and_fewer_cpus():
    def patience(shape, cpu):
        return vllm(rendered(shape, resources={"requests": {"cpu": cpu}}).template)["startupProbe"]["failureThreshold"]

    assert 600 <= patience(TINY, 1) < patience(TINY, "500m") < patience(EIGHT_B, "500m")


@pytest.mark.parametrize(
    ("spec", "reason", "words"),
    [
        ({"limit": "8Gi"}, "InsufficientMemory", r"\(15 weights, 1 KV cache, .*resources.limits.memory is 8Gi"),
        ({"limit": "30Gi", "engine": {"maxModelLen": 131072}}, "InsufficientMemory", "lower engine.maxModelLen"),
        ({"limit": "40Gi", "engine": {"kvCacheGiB": 40}}, "InsufficientMemory", "lower engine.kvCacheGiB"),
        ({"engine": {"maxModelLen": 131073}}, "ContextTooLong", "131073 and the model was made for 131072"),
        ({"engine": {"maxModelLen": 8192, "kvCacheGiB": 1}}, "ContextTooLong", "8064 tokens.*kvCacheGiB to 2"),
        ({"engine": {"maxNumSeqs": 4096}}, "InvalidSpec", "raise engine.maxNumBatchedTokens"),
        ({"engine": {"maxNumBatchedTokens": 512}, "runtime": version("0.8.5")}, "InvalidSpec", "in one step"),
        ({"resources": {"requests": {"memory": "65Gi"}, "limits": {"memory": "64Gi"}}}, "InvalidSpec", "not exceed"),
    ],
)
def test_what_cannot_fit_is_refused_with_the_numbers_and_the_field(spec, reason, words):
    with pytest.raises(Problem, match=words) as refusal:
        plan(EIGHT_B, **spec)
    assert refusal.value.reason is Reason[reason]
