"""The default dtype on amd64."""

from dataclasses import replace

import pytest

from cpuinfer.api.quantity import GIB
from cpuinfer.cli.benchmark import tuning
from cpuinfer.core.cluster import Cluster
from cpuinfer.core.edits.rendering import baseline
from cpuinfer.core.settings import Settings
from support.shapes import EIGHT_B, TINY, altered, inputs_for, node, rendered, service, vllm


def machine(*features, gib=256, **fields):
    return replace(node(features=features, **fields), memory=gib * GIB)


OLD, NEW = machine("AVX2"), machine("AVX2", "AVX512F", "AVX512BF16")


@pytest.mark.parametrize(
    ("nodes", "spec", "dtype"),
    [
        ([OLD], {}, "float32"),
        ([OLD, machine("AVX2", "AVX512F"), machine("AVX")], {}, "float32"),
        ([NEW, machine("AVX2", labels={"pool": "old"})], {"pod": {"nodeSelector": {"pool": "old"}}}, "float32"),
        ([OLD], {"resources": {"limits": {"memory": "64Gi"}}, "engine": {"maxModelLen": 8192}}, "float32"),
        ([], {}, "bfloat16"),
        ([OLD, machine()], {}, "bfloat16"),
        ([OLD, NEW], {}, "bfloat16"),
        ([machine("AVX2", "AMXBF16")], {}, "bfloat16"),
        ([OLD], {"engine": {"dtype": "bfloat16"}}, "bfloat16"),
        ([NEW], {"engine": {"dtype": "float32"}}, "float32"),
    ],
)
def test_float32_is_chosen_where_every_allowed_node_is_known_to_lack_bf16(nodes, spec, dtype):
    pod = rendered(EIGHT_B, nodes, **spec)
    assert f"--dtype={dtype}" in vllm(pod.template)["args"]
    assert any(note.startswith(dtype) for note in pod.plan.notes)


@pytest.mark.parametrize(
    ("nodes", "spec", "cause"),
    [
        ([machine("AVX2", gib=64)], {}, "half of any node"),
        ([machine("AVX2", gib=32), machine("AVX")], {}, "half of any node"),
        ([OLD], {"resources": {"limits": {"memory": "30Gi"}}}, "resources"),
        ([OLD], {"resources": {"limits": {"memory": "64Gi"}}}, "resources"),
        ([OLD], {"resources": {"requests": {"memory": "30Gi"}}}, "resources"),
        ([OLD], {"engine": {"kvCacheGiB": 2, "maxModelLen": 12000}}, "kvCacheGiB"),
    ],
)
def test_bfloat16_stays_where_float32_does_not_fit_or_costs_context(nodes, spec, cause):
    plan = rendered(EIGHT_B, nodes, **spec).plan
    assert plan.dtype == "bfloat16"
    assert any(cause in note for note in plan.notes if "lack BF16" in note)


def test_a_quantized_model_stays_in_bfloat16():
    quantized = altered(TINY, quantization_config={"quant_method": "awq"})
    assert rendered(quantized, [machine("AVX2", "AVX512F")]).plan.dtype == "bfloat16"


def test_nodes_that_change_the_dtype_leave_the_baseline_alone():
    assert rendered(nodes=[OLD]).plan.dtype != rendered(nodes=[NEW]).plan.dtype
    old, new = (baseline(service(), inputs_for(service()), Cluster((one,)), Settings()) for one in (OLD, NEW))
    assert old == new is not None


def test_a_trial_of_tune_keeps_the_dtype_of_the_service():
    assert tuning.copy(service(), rendered().plan, "copy", {})["spec"]["engine"]["dtype"] == "bfloat16"
