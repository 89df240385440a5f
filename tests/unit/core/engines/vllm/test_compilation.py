"""When a model is compiled without being asked."""

import pytest

from cpuinfer.api import quantity
from support.shapes import ENCODER, TINY, rendered, vllm


def note(revision):
    [found] = [text for text in revision.plan.notes if "engine.compile" in text]
    return found


def test_the_plainest_service_is_compiled():
    revision = rendered()
    assert revision.plan.compile
    assert "--enforce-eager" not in vllm(revision.template)["args"]


@pytest.mark.parametrize(
    ("shape", "spec", "cause"),
    [
        (ENCODER, {}, "text generation"),
        (TINY, {"pod": {"nodeSelector": {"kubernetes.io/arch": "arm64"}}}, "amd64"),
        (TINY, {"runtime": {"image": "example.com/mine:1"}}, "image"),
        (TINY, {"runtime": {"version": "0.17.0"}}, "image"),
        (TINY, {"autoscaling": {"minReplicas": 0}}, "waking"),
        (TINY, {"autoscaling": {"maxReplicas": 2}}, "shared cache"),
        (TINY, {"cache": {"mode": "EmptyDir"}}, "shared cache"),
        (TINY, {"cache": {"size": "400Mi"}}, "cache.size"),
    ],
)
def test_it_is_left_out_where_it_does_not_pay_unless_asked_for(shape, spec, cause):
    revision = rendered(shape, **spec)
    assert "--enforce-eager" in vllm(revision.template)["args"]
    assert cause in note(revision)
    assert rendered(shape, **spec, engine={"compile": True}).plan.compile


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
def test_it_never_costs_a_memory_limit_its_cache(dtype):
    engines = {"dtype": dtype}, {"dtype": dtype, "compile": False}
    limit = quantity.parse(rendered(engine=engines[1]).plan.memory)
    seen = set()
    for spare in range(0, 400, 50):
        resources = {"limits": {"memory": str(limit + spare * quantity.MIB)}}
        unasked, eager = (rendered(resources=resources, engine=engine).plan for engine in engines)
        assert unasked.kv_cache_gib == eager.kv_cache_gib
        seen.add(unasked.compile)
    assert seen == {True, False}
