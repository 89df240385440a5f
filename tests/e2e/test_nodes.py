"""Drains, moves and a lost machine, on two real nodes. The last tests share one service, in this order."""

import pytest

from cpuinfer.api import kinds
from support.api import eventually
from support.load import ask, continuous_load
from support.serving import Served
from support.status import condition
from testbed.second_node import LOCAL_CLASS, TOLERATION

pytestmark = [pytest.mark.slow, pytest.mark.sealed]

# Half of the time after which the scheduler tries every waiting pod again of its own accord.
BEFORE_THE_SWEEP = 150
OPENSHIFT_UID = 1000680000
POOL = "testbed/pool"


@pytest.fixture(autouse=True)
def nodes(cluster, second_node):
    yield
    cluster.kubectl("label", "nodes", "--all", f"{POOL}-")
    cluster.kubectl("uncordon", "node2")


def serve(cluster, space, name, pod, **spec):
    return Served.gguf(cluster, space, name, pod={"tolerations": [TOLERATION]} | pod, **spec)


def join_pool(cluster, node, pool):
    cluster.kubectl("label", "node", node, f"{POOL}={pool}", "--overwrite")


def drain(cluster):
    cluster.kubectl("drain", "node2", "--delete-emptydir-data", "--timeout=8m")


def places(served):
    return sorted(pod["spec"].get("nodeName", "") for pod in served.pods())


def wait_until_it_serves_on(served, node):
    """A reason from before the cure may still stand at first."""
    eventually(lambda: places(served) == [node], BEFORE_THE_SWEEP)
    served.reason("Serving")
    assert "Paris" in served.complete()


def claim_uid(served):
    return served.space.get(kinds.CLAIM, f"{served.name}-cache")["metadata"]["uid"]


def warnings(served):
    return [event["reason"] for event in served.space.events(served.name) if event["type"] == "Warning"]


def test_two_replicas_on_two_nodes_lose_no_request_in_a_drain_or_a_scale_down(cluster, space):
    spread = {
        "maxSkew": 1,
        "topologyKey": "kubernetes.io/hostname",
        "whenUnsatisfiable": "DoNotSchedule",
        "nodeTaintsPolicy": "Honor",
        "labelSelector": {"matchLabels": {kinds.SERVICE_LABEL: "pair"}},
    }
    pod = {"topologySpreadConstraints": [spread]}
    served = serve(cluster, space, "pair", pod, replicas=2, cache={"mode": "PerReplica"}).wait()
    assert places(served) == ["node1", "node2"]

    # With this many connections, it is all but certain that each pod has some.
    with continuous_load(served, [4, *[30] * 6]) as streamed, continuous_load(served, [30] * 5, send=ask) as whole:
        eventually(served.all_pods_have_requests, timeout=180)
        drain(cluster)
        streamed.wait_for_more(3)
        whole.wait_for_more(3)
    assert streamed.faults + whole.faults == []
    served.wait()
    assert places(served) == ["node1", "node1"]

    with continuous_load(served, [4, *[40] * 11], send=ask) as whole:
        eventually(served.all_pods_have_requests, timeout=180)
        served.edit(replicas=1)
        eventually(lambda: len(served.pods()) == 1, timeout=300)
        whole.wait_for_more(3)
    assert whole.faults == []


def test_a_volume_that_cannot_leave_its_node_is_named_at_once_and_kept(cluster, space, second_node):
    with second_node.local_volumes():
        join_pool(cluster, "node2", "a")
        cache = {"storageClassName": LOCAL_CLASS}
        served = serve(cluster, space, "local", {"nodeSelector": {POOL: "a"}}, cache=cache)
        served.reason("Serving")
        before = claim_uid(served)

        join_pool(cluster, "node1", "a")
        drain(cluster)
        message = space.reason("local", "VolumeNodeConflict", type="Stalled", timeout=60)
        assert f"kubectl delete pvc local-cache -n {space.name}" in message
        assert claim_uid(served) == before

        cluster.kubectl("delete", "pvc", "local-cache", "-n", space.name, "--timeout=60s")
        eventually(lambda: places(served) == ["node1"], BEFORE_THE_SWEEP)
        served.reason("Serving")


@pytest.fixture(scope="module")
def mover(cluster, module_space, second_node):
    """A default cache, whose volume can be mounted on either node, under the identity that OpenShift would assign."""
    join_pool(cluster, "node2", "a")
    identity = {"runAsUser": OPENSHIFT_UID, "runAsGroup": 0, "fsGroup": OPENSHIFT_UID}
    return serve(cluster, module_space, "mover", {"nodeSelector": {POOL: "a"}, "securityContext": identity}).wait()


def test_it_downloads_and_serves_under_a_uid_of_openshifts_kind(mover):
    assert mover.run("sh", "-c", "id -u; id -g").split() == [str(OPENSHIFT_UID), "0"]
    assert {path.stat().st_uid for path in mover.cache.rglob("*.gguf")} == {OPENSHIFT_UID}
    assert "Paris" in mover.complete()


def test_a_drain_moves_a_lone_replica_and_its_claim_with_nobody_acting(cluster, mover):
    assert places(mover) == ["node2"]
    before = claim_uid(mover)
    join_pool(cluster, "node1", "a")
    drain(cluster)
    wait_until_it_serves_on(mover, "node1")
    assert claim_uid(mover) == before
    assert warnings(mover) == []


def test_a_change_of_node_selector_names_the_strategy_that_completes_it(cluster, mover):
    join_pool(cluster, "node2", "b")
    mover.edit(pod={"nodeSelector": {POOL: "b"}})
    message = mover.space.reason("mover", "RolloutBlocked", timeout=60)
    assert "mover-cache" in message
    assert "rollout.strategy: Replace" in message
    assert "Paris" in mover.complete()

    mover.edit(rollout={"strategy": "Replace"})
    wait_until_it_serves_on(mover, "node2")


def test_a_replica_that_must_join_another_on_a_cordoned_node_says_so(cluster, mover):
    join_pool(cluster, "node1", "b")
    (holder,) = mover.pods()
    cluster.kubectl("cordon", "node2")
    mover.edit(replicas=2)
    message = mover.space.reason("mover", "ClaimInUse", type="Stalled", timeout=60)
    assert f"kubectl delete pod {holder['metadata']['name']}" in message

    mover.edit(replicas=1)
    eventually(lambda: places(mover) == ["node2"], timeout=60)
    mover.reason("Serving")


def test_a_lost_node_is_named_and_the_service_moves_once_it_is_declared_off(cluster, mover, second_node):
    join_pool(cluster, "node1", "b")
    before = claim_uid(mover)
    second_node.power_off()
    # Kubernetes itself takes 50 seconds to notice.
    message = mover.space.reason("mover", "NodeLost", type="Stalled", timeout=BEFORE_THE_SWEEP)
    assert condition(mover.space.status("mover"), "Available")["status"] == "False"

    cure = "taint node node2 node.kubernetes.io/out-of-service=nodeshutdown:NoExecute"
    assert f"kubectl {cure}" in message
    cluster.kubectl(*cure.split())
    wait_until_it_serves_on(mover, "node1")
    assert claim_uid(mover) == before
