"""The bounds on a request's images, and their memory."""

import json

import pytest

from cpuinfer.api import quantity
from cpuinfer.api.reasons import Problem
from support.shapes import TINY, altered, rendered, variables, vllm

SEEING = altered(TINY, vision_config={}, model_type="gemma3")
QWEN = altered(SEEING, model_type="qwen2_5_vl")
COUNTS, SCALING, PIXELS = "--limit-mm-per-prompt", "--mm-processor-kwargs", "VLLM_MAX_IMAGE_PIXELS"
PHONE_PHOTO = 8160 * 6144


def container(shape=SEEING, **spec):
    return vllm(rendered(shape, **spec).template)


def bounds(shape=SEEING, **spec):
    pairs = (argument.partition("=") for argument in container(shape, **spec)["args"])
    return {flag: json.loads(value) for flag, _, value in pairs if flag in (COUNTS, SCALING) and value}


def request(*extra, shape=SEEING):
    return quantity.parse(rendered(shape, engine={"extraArgs": list(extra)}).plan.memory)


def test_the_plan_holds_the_decoded_images_that_a_request_may_have():
    pixels, counts = int(variables(container())[PIXELS]), bounds()[COUNTS]
    assert (pixels >= PHONE_PHOTO, counts) == (True, {"image": 4, "video": 0})
    # vLLM 0.32 took 3,502Mi for four rotated JPEGs of 50 megapixels.
    assert request(COUNTS, '{"image": 2}') - request(COUNTS, '{"image": 1}') > 3502 * quantity.MIB / 4


@pytest.mark.parametrize(("family", "side"), [("qwen2_5_vl", 28), ("qwen3_vl", 32), ("qwen3_5_moe", 32)])
def test_a_request_full_of_photos_is_scaled_down_to_fit_the_context(family, side):
    shape = altered(SEEING, model_type=family)
    found = bounds(shape)
    assert found[COUNTS]["image"] * found[SCALING]["max_pixels"] / side**2 < rendered(shape).plan.max_model_len


def test_each_model_and_version_gets_only_the_bounds_that_it_takes():
    assert SCALING not in bounds()
    assert bounds(QWEN, runtime={"version": "0.18.0"}).keys() == {COUNTS, SCALING}
    assert PIXELS not in variables(container(runtime={"version": "0.18.0"}))
    assert not bounds(QWEN, runtime={"version": "0.9.1"})
    for blind in (TINY, altered(TINY, audio_config={})):
        assert not bounds(blind)
        assert PIXELS not in variables(container(blind))


def test_a_tight_limit_lowers_the_number_of_images_before_it_is_refused():
    counts = [bounds(resources={"limits": {"memory": f"{gib}Gi"}})[COUNTS]["image"] for gib in (6, 7, 9)]
    assert counts == sorted(set(counts))
    with pytest.raises(Problem, match=r"InsufficientMemory: .* images"):
        rendered(SEEING, resources={"limits": {"memory": "4Gi"}})


@pytest.mark.parametrize(
    "extra",
    [[COUNTS, '{"image": 1}'], ["--limit_mm_per_prompt.image=1"], [COUNTS, '{"video": 2, "image": {"count": 1}}']],
)
def test_the_users_own_count_stands_alone_and_sizes_the_plan(extra):
    assert COUNTS not in bounds(engine={"extraArgs": extra})
    assert request(COUNTS, '{"image": 0}') < request(*extra) < request() == request(COUNTS, '{"image": 999}')


def test_the_users_own_scaling_and_pixels_win():
    own = ["--mm-processor-kwargs.max_pixels", "4000000"]
    assert SCALING not in bounds(QWEN, engine={"extraArgs": own})
    assert request(*own, shape=QWEN) > request(shape=QWEN)
    assert variables(container(pod={"env": [{"name": PIXELS, "value": "0"}]}))[PIXELS] == "0"
