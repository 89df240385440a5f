"""What goes on while the operator has no pod."""

import pytest

from cpuinfer.api import kinds
from support.api import Space, eventually
from support.gateways import ServedGateway
from support.load import stream
from support.serving import Served
from testbed.stack import OPERATOR_NAMESPACE

pytestmark = [pytest.mark.slow, pytest.mark.alone]


def test_a_gateway_restarts_and_serves(cluster, space):
    Served.gguf(cluster, space, "blue").wait()
    gateway = ServedGateway(cluster, space, "ai").create().wait()
    home = Space(space.http, OPERATOR_NAMESPACE)
    replicas = home.get(kinds.DEPLOYMENT, "cpuinfer")["spec"]["replicas"]
    home.patch(kinds.DEPLOYMENT, "cpuinfer", {"spec": {"replicas": 0}})
    try:
        eventually(lambda: not home.list(kinds.POD), timeout=60)
        space.delete(kinds.POD, old := gateway.pods()[0]["metadata"]["name"])
        eventually(lambda: old not in [pod["metadata"]["name"] for pod in gateway.pods()], timeout=60)
        with gateway.http() as http:
            assert stream(http, "blue", 3) == 3
    finally:
        home.patch(kinds.DEPLOYMENT, "cpuinfer", {"spec": {"replicas": replicas}})
        eventually(lambda: home.get(kinds.DEPLOYMENT, "cpuinfer")["status"].get("readyReplicas"), timeout=120)
