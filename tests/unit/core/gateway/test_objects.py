"""A gateway's pod."""

import json

import pytest

from cpuinfer.api.gateway import Gateway
from cpuinfer.api.spec import PodSpec
from cpuinfer.core.cluster import Cluster
from cpuinfer.core.gateway import objects
from cpuinfer.core.settings import Settings

NODE = "kubernetes.io/hostname"


def template(**pod):
    gateway = Gateway.parse({"metadata": {"name": "ai"}, "spec": {"pod": pod}})
    _, deployment = objects.workloads(gateway, Cluster(), Settings())
    return deployment["spec"]["template"]


@pytest.mark.parametrize("field", PodSpec.model_fields.values(), ids=lambda field: field.alias)
def test_every_field_of_pod_reaches_the_pod(field):
    value = {list: [{"name": "marker"}], dict: {"marker": "x"}}.get(type(field.default), "marker")
    if field.alias == "env":
        value = [{"name": "marker", "value": "x"}]
    assert "marker" in json.dumps(template(**{field.alias: value}))


def test_replicas_prefer_different_nodes_unless_the_user_says_how():
    pod = template()
    (apart,) = pod["spec"]["topologySpreadConstraints"]
    assert (apart["topologyKey"], apart["whenUnsatisfiable"]) == (NODE, "ScheduleAnyway")
    assert apart["labelSelector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()

    zones, nodes = ({"topologyKey": key, "whenUnsatisfiable": "DoNotSchedule"} for key in ("zone", NODE))
    assert template(topologySpreadConstraints=[zones])["spec"]["topologySpreadConstraints"] == [zones, apart]
    assert template(topologySpreadConstraints=[nodes])["spec"]["topologySpreadConstraints"] == [nodes]
