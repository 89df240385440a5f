"""After a rollback, the CRDs, the specs and the records are newer than the operator."""

import pytest

from cpuinfer.api import kinds
from support.api import CIG, CIS
from support.operator import CRD, new_stage, settle


@pytest.fixture(scope="module")
def newer(tmp_path_factory, hub):
    with new_stage(tmp_path_factory.mktemp("newer"), hub) as stage:
        spec = "/spec/versions/0/schema/openAPIV3Schema/properties/spec"
        for kind in (CIS, CIG):
            paths = (spec, f"{spec}/properties/pod")
            added = [{"op": "add", "path": f"{path}/properties/later", "value": {"type": "string"}} for path in paths]
            stage.cluster.patch(CRD, f"{kind.plural}.{kind.group}", added)
        with stage.operator():
            yield stage


def workload(space):
    made = (kinds.DEPLOYMENT, kinds.SERVICE, kinds.SECRET, kinds.REVISION)
    return {
        child["metadata"]["uid"]: child["metadata"]["resourceVersion"] for kind in made for child in space.list(kind)
    }


def record_later_field(space):
    """Adds the record that a later operator would have written for the edit."""
    newest = max(space.list(kinds.REVISION), key=lambda revision: revision["revision"])
    data = newest["data"]
    data["spec"]["later"] = "yes"
    if "number" in data:
        data["number"] += 1
    metadata = {key: newest["metadata"][key] for key in ("labels", "ownerReferences")}
    space.create(kinds.REVISION, "a-later", metadata, revision=newest["revision"] + 1, data=data)


@pytest.mark.parametrize("kind", [CIS, CIG], ids=["service", "gateway"])
@pytest.mark.parametrize("recorded", [False, True], ids=["new", "recorded"])
def test_a_spec_with_an_unknown_field_is_refused_and_nothing_changes(newer, kind, recorded):
    space = newer.space()
    if kind == CIS:
        settle(space, "a")
    else:
        space.create(CIG, "a", spec={})
        space.reason("a", "Scheduling", kind=CIG, timeout=60)
    before = workload(space)

    edit = {"later": "yes", "pod": {"later": "yes", "priorityClassName": "high"}}
    space.edit("a", edit, kind)
    if recorded:
        space.reason("a", "InvalidSpec", kind=kind)
        record_later_field(space)
        before = workload(space)
        space.edit("a", {"later": "still"}, kind)
    message = space.reason("a", "InvalidSpec", kind=kind)
    assert all(words in message for words in ("spec.later is not", "spec.pod.later is not", "The CRD is newer"))
    assert space.get(kind, "a")["spec"]["pod"] == edit["pod"]
    assert workload(space) == before
