"""The claim's life, and the pin of the weights on it."""

import json

import pytest

from cpuinfer.api import kinds
from support import shapes
from support.api import CIS, eventually
from support.operator import children, release_claims, settle, template, touch
from support.shapes import variables

STORAGE_CLASS = kinds.Kind("storage.k8s.io", "v1", "storageclasses", "StorageClass")


def claim(space):
    return space.get(kinds.CLAIM, "model-cache")


def size(space):
    return claim(space)["spec"]["resources"]["requests"]["storage"]


def bind(space):
    space.patch(kinds.CLAIM, "model-cache", {"status": {"phase": "Bound"}}, "status")


def notes(space):
    return " ".join(space.status("model")["plan"]["notes"])


def test_the_claim_grows_where_its_class_allows_and_never_shrinks(plain, space):
    plain.cluster.create(STORAGE_CLASS, "elastic", provisioner="example.com/disk", allowVolumeExpansion=True)
    settle(space, "model", cache={"storageClassName": "elastic"})
    bind(space)
    assert size(space) == "2Gi"
    settle(space, "model", model={"uri": "acme/large"})
    assert size(space) == "33Gi"
    settle(space, "model", model={"uri": "acme/tiny"})
    assert size(space) == "33Gi"


def test_a_claim_that_cannot_grow_says_so(space):
    settle(space, "model")
    bind(space)
    settle(space, "model", cache={"size": "5Gi"})
    assert size(space) == "2Gi"
    assert "should grow from 2Gi to 5Gi" in notes(space)


def test_a_class_can_be_corrected_until_the_claim_is_bound(space):
    settle(space, "model", cache={"storageClassName": "misspelt"})
    settle(space, "model", cache={"storageClassName": "fast"})
    release_claims(space)
    eventually(lambda: claim(space) and claim(space)["spec"]["storageClassName"] == "fast")
    bind(space)
    space.edit("model", {"cache": {"storageClassName": "faster"}})
    assert "cache.storageClassName" in space.reason("model", "InvalidSpec")
    assert "deletionTimestamp" not in claim(space)["metadata"]


def test_a_retained_claim_has_no_owner_and_is_picked_up(space):
    settle(space, "model")
    settle(space, "model", cache={"retain": True})
    kept = claim(space)["metadata"]
    assert "ownerReferences" not in kept

    key = space.secret("model-connection")["OPENAI_API_KEY"]
    space.delete(CIS, "model")
    settle(space, "model")
    assert space.secret("model-connection")["OPENAI_API_KEY"] != key
    assert claim(space)["metadata"]["uid"] == kept["uid"]
    assert claim(space)["metadata"]["ownerReferences"][0]["uid"] == space.get(CIS, "model")["metadata"]["uid"]


def test_a_users_claim_is_never_touched(space):
    spec = {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Gi"}}}
    theirs = space.create(kinds.CLAIM, "model-cache", spec=spec)
    settle(space, "model", cache={"claimName": "model-cache"})
    assert "podAffinity" not in template(space, "model")["spec"].get("affinity", {})
    settle(space, "model", cache={"claimName": None, "mode": "EmptyDir"})
    assert claim(space) == theirs


def test_the_shared_claim_goes_once_no_pod_needs_it(space):
    settle(space, "model")
    space.edit("model", {"cache": {"mode": "EmptyDir"}})
    space.reason("model", "Scheduling")
    assert "deletionTimestamp" not in claim(space)["metadata"]
    settle(space, "model")
    assert "deletionTimestamp" in claim(space)["metadata"]


def test_the_pin_moves_only_with_the_uri_or_the_revision(idle, hub):
    space = idle.space()
    first = hub.publish("acme/moving", shapes.hub_files(shapes.TINY))
    with idle.operator(space):
        settle(space, "model", model={"uri": "acme/moving"})
    second = hub.publish("acme/moving", shapes.hub_files(shapes.TINY))
    space.delete(kinds.REVISION, space.owned(kinds.REVISION, "model")[0]["metadata"]["name"])

    with idle.operator(space):
        space.patch(CIS, "model", {"metadata": {"annotations": {kinds.REPLAN_ANNOTATION: "1"}}})
        settle(space, "model", model={"uri": "https://huggingface.co/acme/moving"}, engine={"maxModelLen": 512})
        assert space.status("model")["plan"]["revision"] == first
        settle(space, "model", model={"revision": second})
        assert space.status("model")["plan"]["revision"] == second

        (job,) = space.owned(kinds.JOB, "model")
        pruner = job["spec"]["template"]["spec"]["containers"][0]
        assert pruner["command"][-1] == "prune"
        assert [item["pin"] for item in json.loads(variables(pruner)["CPUINFER_FETCH"])["items"]] == [second]


def test_a_source_that_a_user_chose_is_read_by_a_job(space):
    space.create(CIS, "model", spec={"model": {"uri": "s3://bucket/model", "s3": {"endpoint": "http://s3.invalid"}}})
    assert "is listing s3://bucket/model" in space.reason("model", "Inspecting")
    assert sorted(kind for kind, _ in children(space, "model")) == ["ConfigMap", "Job"]


def test_replicas_on_one_claim_are_placed_on_one_node(idle):
    space = idle.space()
    idle.server.start_scheduler()
    room = {"cpu": "64", "memory": "256Gi", "pods": "100"}
    for name in ("one", "two", "three"):
        labels = {"kubernetes.io/hostname": name, "kubernetes.io/arch": "amd64"}
        idle.cluster.create(
            kinds.NODE, name, metadata={"labels": labels}, status={"allocatable": room, "capacity": room}
        )
        idle.cluster.patch(kinds.NODE, name, {"spec": {"taints": None}})

    def nodes_of(name):
        pod = template(space, name)
        # Nothing here binds a claim, and an unbound one would keep the pod from being placed at all.
        pod["spec"]["volumes"] = [{"name": volume["name"], "emptyDir": {}} for volume in pod["spec"]["volumes"]]
        for index in range(3):
            space.create(kinds.POD, f"{name}-{index}", metadata=pod["metadata"], spec=pod["spec"])
        eventually(lambda: all("nodeName" in pod["spec"] for pod in space.owned(kinds.POD, name)), timeout=60)
        return {pod["spec"]["nodeName"] for pod in space.owned(kinds.POD, name)}

    try:
        with idle.operator(space):
            settle(space, "model")
            settle(space, "spread", cache={"accessMode": "ReadWriteMany"})
        assert len(nodes_of("model")) == 1
        assert len(nodes_of("spread")) == 3
        assert "cache.mode" in notes(space)
    finally:
        idle.cluster.send("DELETE", idle.cluster.path(kinds.NODE))


def test_a_claim_that_its_own_service_mounts_again_is_kept_without_a_fight(plain, space):
    settle(space, "model", pod={"volumes": [{"name": "more", "persistentVolumeClaim": {"claimName": "model-cache"}}]})
    writes = len(plain.writes(space))
    touch(space, "model")
    assert not claim(space)["metadata"].get("ownerReferences")
    assert kinds.CLAIM.plural not in [resource for _, resource, _ in plain.writes(space)[writes:]]


@pytest.mark.parametrize(
    "naming",
    [
        {"cache": {"claimName": "model-cache"}},
        {"model": {"uri": "pvc://model-cache/somewhere"}},
        {"pod": {"volumes": [{"name": "more", "persistentVolumeClaim": {"claimName": "model-cache"}}]}},
        {"cache": {"claimName": "model-cache"}, "suspend": True, "engine": {"maxModelLen": 10**6}},
    ],
    ids=["cache", "source", "volume", "not in force"],
)
def test_a_claim_that_another_service_names_outlives_its_first_use(space, naming):
    settle(space, "model")
    space.create(CIS, "other", spec={"model": {"uri": "acme/tiny"}} | naming)
    eventually(lambda: space.status("other"))
    touch(space, "model")
    assert not claim(space)["metadata"].get("ownerReferences")
    settle(space, "model", cache={"mode": "PerReplica"})
    touch(space, "model")
    assert "deletionTimestamp" not in claim(space)["metadata"]
