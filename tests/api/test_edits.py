"""An edit of several fields is applied whole or not at all, and can be taken back."""

import json

import pytest
from typer.testing import CliRunner

from cpuinfer.api import kinds
from cpuinfer.cli import app
from cpuinfer.cli.errors import CommandError
from support import shapes
from support.api import CIS, eventually
from support.operator import children, finish_rollout, settle, template, touch
from support.pods import has_key_check, model_names, start_pod
from support.shapes import variables
from support.status import condition

OWN_KEYS = {"auth": {"enabled": None, "apiKeySecretRef": {"name": "keys"}}}
ABSENT_TOKEN = {"model": {"tokenSecretRef": {"name": "absent"}}}
INGRESS = {"expose": {"type": "Ingress"}}
TOO_SMALL = {"resources": {"limits": {"memory": "1Gi"}}}
NO_VOLUME = {"pod": {"volumeMounts": [{"name": "absent", "mountPath": "/absent"}]}}


def connection(space):
    return space.secret("model-connection")


def history(space):
    return [(entry["uri"], entry["pin"]) for entry in space.status("model")["history"]]


def rollback(stage, space, *flags):
    where = [f"--kubeconfig={stage.server.kubeconfig}", "-n", space.name]
    return CliRunner().invoke(app, [*where, "rollback", "model", *flags], catch_exceptions=False)


@pytest.mark.parametrize(
    ("start", "edit", "reason"),
    [
        ({}, INGRESS | ABSENT_TOKEN, "SecretNotFound"),
        ({"balancing": "PrefixAware"}, {"auth": {"enabled": False}} | TOO_SMALL, "InsufficientMemory"),
        ({}, INGRESS | TOO_SMALL, "InsufficientMemory"),
        ({}, INGRESS | {"model": {"uri": "acme/absent"}}, "ModelNotFound"),
        ({"balancing": "PrefixAware"}, {"model": {"uri": "acme/large", "name": "new"}} | NO_VOLUME, "AdmissionDenied"),
        (
            {},
            {"model": {"uri": "acme/large"}, "expose": {"type": "Ingress", "labels": {"a b": "c"}}},
            "AdmissionDenied",
        ),
        ({}, {"model": {"uri": "acme/large"}, "expose": {"type": "Route"}}, "InvalidSpec"),
        ({}, {"autoscaling": {"minReplicas": 0}, "balancing": "PrefixAware"} | TOO_SMALL, "InsufficientMemory"),
    ],
)
def test_the_good_half_of_a_refused_edit_waits_too(plain, space, start, edit, reason):
    settle(space, "model", **start)
    before, writes = children(space, "model"), len(plain.writes(space))
    space.edit("model", edit)
    space.reason("model", reason)
    touch(space, "model")
    assert children(space, "model") == before
    assert {resource for _, resource, _ in plain.writes(space)[writes:]} <= {CIS.plural, "events"}


def test_scaling_repair_and_withdrawing_go_on_under_a_spec_that_does_not_parse(space):
    settle(space, "model", **INGRESS)
    # This is white space to pydantic, but not to the API server.
    space.edit("model", {"replicas": 3, "expose": {"type": "None"}, "model": {"revision": "a\u2003b"}})
    space.reason("model", "InvalidSpec")
    assert space.get(kinds.DEPLOYMENT, "model")["spec"]["replicas"] == 3
    assert not space.get(kinds.INGRESS, "model")
    space.delete(kinds.SERVICE, "model")
    eventually(lambda: space.get(kinds.SERVICE, "model"))
    finish_rollout(space, "model", readyReplicas=0)
    space.reason("model", "NoReplicaReady", type="Available")


@pytest.mark.parametrize("start", [{}, INGRESS], ids=["new address", "open address"])
def test_nothing_is_published_until_the_last_pod_without_a_key_check_is_gone(space, start):
    settle(space, "model", auth={"enabled": False}, **start)
    keyless = start_pod(space, "model")
    space.edit("model", {"auth": None} | INGRESS)
    space.reason("model", "KeyCheckPending", type="Exposed")
    assert has_key_check(start_pod(space, "model"))
    finish_rollout(space, "model")
    space.reason("model", "Serving")
    assert not space.get(kinds.INGRESS, "model")

    space.delete(kinds.POD, keyless["metadata"]["name"])
    eventually(lambda: space.get(kinds.INGRESS, "model"))


def test_only_a_name_that_every_pod_answers_to_is_published(space):
    settle(space, "model", model={"uri": "acme/tiny", "name": "old"})
    old = start_pod(space, "model")
    assert (model_names(old), connection(space)["MODEL"]) == (["old", "model"], "old")

    space.edit("model", {"model": {"uri": "acme/large", "name": "new"}})
    space.reason("model", "Scheduling")
    assert connection(space)["MODEL"] == "model"
    space.delete(kinds.POD, old["metadata"]["name"])
    finish_rollout(space, "model")
    eventually(lambda: connection(space)["MODEL"] == "new")


def test_a_revert_brings_back_the_same_weights_and_three_specs_are_kept(idle, hub):
    space, files = idle.space(), shapes.hub_files(shapes.TINY)
    first = hub.publish("acme/history", files)
    with idle.operator(space):
        settle(space, "model", model={"uri": "acme/history"}, cache={"mode": "EmptyDir"})
        before = template(space, "model")
        settle(space, "model", model={"uri": "acme/tiny"})
    assert hub.publish("acme/history", files) != first

    with idle.operator(space):
        settle(space, "model", model={"uri": "acme/history"})
        assert template(space, "model") == before
        assert [uri for uri, _ in history(space)] == ["hf://acme/history", "hf://acme/tiny"]
        assert history(space)[0][1] == first

        for length in (512, 1024, 2048):
            settle(space, "model", model={"uri": "acme/tiny"}, engine={"maxModelLen": length})
            settle(space, "model", expose={"timeout": f"{length}s"})
        assert [uri for uri, _ in history(space)] == ["hf://acme/tiny"] * 3
        assert len(space.owned(kinds.REVISION, "model")) == 3


def test_rollback_undoes_a_refused_edit_and_then_the_one_that_served(plain, space):
    settle(space, "model")
    with pytest.raises(CommandError, match="nothing to go back to"):
        rollback(plain, space)
    first = template(space, "model")
    space.patch(CIS, "model", {"metadata": {"annotations": {kinds.REPLAN_ANNOTATION: "1"}}})
    settle(space, "model", model={"uri": "acme/large"})
    second = template(space, "model")
    space.edit("model", TOO_SMALL | {"replicas": 2})
    space.reason("model", "InsufficientMemory")

    assert "-      memory: 1Gi" in rollback(plain, space).stdout
    settle(space, "model")
    assert template(space, "model") == second

    change = rollback(plain, space, "--dry-run").stdout
    assert "-    uri: acme/large\n+    uri: acme/tiny\n" in change
    assert space.get(CIS, "model")["spec"]["model"]["uri"] == "acme/large"
    assert rollback(plain, space).stdout == change
    settle(space, "model")
    assert template(space, "model") == first
    assert space.get(CIS, "model")["spec"] == {"model": {"uri": "acme/tiny"}, "replicas": 2}
    with pytest.raises(CommandError, match="no entry 99"):
        rollback(plain, space, "--to=99")


def test_rollback_gives_back_no_access(plain, space):
    for name in ("leaked", "keys"):
        space.put_secret(name, {"OPENAI_API_KEY": f"sk-{name}"})
    settle(space, "model", auth={"enabled": False}, expose={"type": "Ingress", "host": f"{space.name}.example.com"})
    settle(space, "model", model={"uri": "acme/large"}, auth={"enabled": None, "apiKeySecretRef": {"name": "leaked"}})
    settle(space, "model", expose={"type": "None", "host": None}, **OWN_KEYS)
    spec = space.get(CIS, "model")["spec"]
    rollback(plain, space)
    assert space.get(CIS, "model")["spec"] == spec | {"model": {"uri": "acme/tiny"}}


def test_rollback_leaves_a_service_from_git_to_git(plain, space):
    settle(space, "model")
    settle(space, "model", engine={"maxModelLen": 512})
    space.patch(CIS, "model", {"metadata": {"labels": {"kustomize.toolkit.fluxcd.io/name": "models"}}})
    with pytest.raises(CommandError, match="Flux manages model"):
        rollback(plain, space)
    assert "engine" in space.get(CIS, "model")["spec"]
    rollback(plain, space, "--force")
    assert "engine" not in space.get(CIS, "model")["spec"]


def test_the_weights_of_a_failed_edit_make_room_for_the_next(space, hub):
    pins = [hub.publish(f"acme/{name}", shapes.hub_files(shapes.TINY)) for name in ("serves", "fails", "next")]
    settle(space, "model", model={"uri": "acme/serves"})
    for name in ("fails", "next"):
        space.edit("model", {"model": {"uri": f"acme/{name}"}})
        space.reason("model", "Scheduling")

    (job,) = space.owned(kinds.JOB, "model")
    order = json.loads(variables(job["spec"]["template"]["spec"]["containers"][0])["CPUINFER_FETCH"])
    assert {item["pin"] for item in order["items"]} == {pins[0], pins[2]}
    owner = {"apiVersion": "batch/v1", "kind": "Job"} | {key: job["metadata"][key] for key in ("name", "uid")}
    pod = job["spec"]["template"]
    space.create(kinds.POD, "pruner", pod["metadata"] | {"ownerReferences": [owner]}, spec=pod["spec"])
    space.patch(kinds.POD, "pruner", {"status": {"phase": "Succeeded"}}, "status")
    eventually(lambda: not space.owned(kinds.JOB, "model") and len(space.owned(kinds.REVISION, "model")) == 2)


def test_any_text_reaches_the_pod(space):
    text = "Hi 😀 é \x7f \x85 \u2028 \ufeff \\ud83d {{ messages }}"
    pod = {"env": [{"name": "GREETING", "value": text}], "annotations": {"greeting": text}}
    settle(space, "model", model={"uri": "acme/tiny", "chatTemplate": {"inline": text}}, pod=pod)
    assert space.owned(kinds.CONFIG_MAP, "model")[0]["data"]["chat-template.jinja"] == text
    assert template(space, "model")["metadata"]["annotations"]["greeting"] == text
    assert variables(shapes.vllm(template(space, "model")))["GREETING"] == text


@pytest.mark.parametrize(
    ("content", "cause"),
    [("# team-a\n  # sk-old\n", "only comments"), ("sk-1\n".encode("utf-16-le").decode(), "UTF-16")],
)
def test_a_key_file_without_a_usable_key_has_a_reason_and_publishes_nothing(space, content, cause):
    space.put_secret("keys", {"OPENAI_API_KEY": "# team-a\nsk-1\n"})
    settle(space, "model", **OWN_KEYS)
    assert connection(space)["OPENAI_API_KEY"] == "sk-1"
    space.put_secret("keys", {"OPENAI_API_KEY": content})
    assert cause in space.reason("model", "InvalidApiKeys")
    assert connection(space)["OPENAI_API_KEY"] == ""


def test_a_second_key_in_the_connection_secret_is_not_lost(space):
    settle(space, "model")
    settle(space, "model", auth={"apiKeySecretRef": {"name": "model-connection"}})
    space.put_secret("model-connection", {"OPENAI_API_KEY": "sk-1\nsk-2"})
    assert "a Secret of your own" in space.reason("model", "InvalidSpec")
    assert connection(space)["OPENAI_API_KEY"] == "sk-1\nsk-2"
    assert condition(space.status("model"), "Available")["status"] == "True"
