"""Taking a service's key away works at once, whatever else is wrong."""

import pytest

from cpuinfer.api import kinds
from support.api import eventually
from support.operator import settle, template, touch
from support.pods import accepted_keys, start_pod

REFUSED = {"resources": {"limits": {"memory": "1Gi"}}}
TROUBLES = {
    "none": {},
    "refused": REFUSED,
    "unparsed": {"model": {"revision": "a\u2003b"}},
    "suspended": {"suspend": True},
}


def own(name):
    return {"auth": {"apiKeySecretRef": {"name": name}}}


def published(space):
    return space.secret("model-connection")["OPENAI_API_KEY"]


@pytest.mark.parametrize("trouble", TROUBLES.values(), ids=TROUBLES)
def test_a_running_pod_has_the_keys_of_the_latest_spec_and_no_others(space, trouble):
    for name in ("leaked", "new"):
        space.put_secret(name, {"OPENAI_API_KEY": f"sk-{name}\nsk-{name}-2"})
    settle(space, "model", **own("leaked"))
    pod = start_pod(space, "model")

    def becomes(keys):
        eventually(lambda: (accepted_keys(space, pod), published(space)) == (keys, "".join(keys[:1])))

    becomes(["sk-leaked", "sk-leaked-2"])
    space.edit("model", own("new") | trouble)
    becomes(["sk-new", "sk-new-2"])
    space.put_secret("new", {"OPENAI_API_KEY": "# sk-new"})
    becomes([])
    space.put_secret("new", {"OPENAI_API_KEY": "sk-back"})
    becomes(["sk-back"])
    space.delete(kinds.SECRET, "new")
    becomes([])
    space.edit("model", own("leaked"))
    becomes(["sk-leaked", "sk-leaked-2"])

    space.edit("model", {"auth": None})
    eventually(lambda: "leaked" not in published(space))
    becomes([published(space)])


def test_a_change_of_keys_replaces_no_pod_and_the_kubelet_is_made_to_look(space):
    space.put_secret("keys", {"OPENAI_API_KEY": "sk-new"})
    settle(space, "model")
    before, pod = template(space, "model"), start_pod(space, "model")["metadata"]["name"]
    settle(space, "model", **own("keys"))
    version = space.get(kinds.SECRET, "model-admitted-keys")["metadata"]["resourceVersion"]
    eventually(lambda: space.get(kinds.POD, pod)["metadata"]["annotations"].get(kinds.CONFIG_ANNOTATION) == version)
    assert template(space, "model") == before


def test_a_mistaken_reference_locks_the_generated_key_out_and_reverting_brings_it_back(space):
    settle(space, "model")
    pod, key = start_pod(space, "model"), published(space)
    space.edit("model", own("misspelt"))
    space.reason("model", "SecretNotFound")
    assert accepted_keys(space, pod) == []
    settle(space, "model", auth=None)
    assert accepted_keys(space, pod) == [published(space)] == [key]


def test_a_refused_edit_that_turns_the_key_check_off_leaves_the_keys_revocable(space):
    space.put_secret("keys", {"OPENAI_API_KEY": "sk-1"})
    settle(space, "model", **own("keys"))
    pod = start_pod(space, "model")
    space.edit("model", {"auth": {"enabled": False, "apiKeySecretRef": None}} | REFUSED)
    space.reason("model", "InsufficientMemory")
    assert accepted_keys(space, pod) == ["sk-1"]
    space.delete(kinds.SECRET, "keys")
    eventually(lambda: accepted_keys(space, pod) == [])


def test_the_secret_may_go_in_the_commit_that_turns_the_key_check_off(space):
    space.put_secret("keys", {"OPENAI_API_KEY": "sk-1"})
    settle(space, "model", **own("keys"))
    pod = start_pod(space, "model")
    space.edit("model", {"auth": {"enabled": False, "apiKeySecretRef": None}})
    space.reason("model", "Scheduling")
    space.delete(kinds.SECRET, "keys")
    touch(space, "model")
    assert accepted_keys(space, pod) == ["sk-1"]


def test_asking_for_a_key_check_withdraws_the_address_although_the_edit_is_refused(space):
    settle(space, "model", auth={"enabled": False}, expose={"type": "Ingress", "host": f"{space.name}.example.com"})
    assert space.get(kinds.INGRESS, "model")
    space.edit("model", {"auth": None} | REFUSED)
    space.reason("model", "InsufficientMemory")
    assert not space.get(kinds.INGRESS, "model")


def test_the_router_of_a_suspended_service_is_restarted_to_forget_a_key(space):
    space.put_secret("keys", {"OPENAI_API_KEY": "sk-1\nsk-2"})
    settle(space, "model", balancing="PrefixAware", **own("keys"))
    before = template(space, "model-router")
    touch(space, "model")
    space.edit("model", {"suspend": True})
    eventually(lambda: space.status("model"))
    assert template(space, "model-router") == before
    space.put_secret("keys", {"OPENAI_API_KEY": "sk-1"})
    eventually(lambda: template(space, "model-router") != before)
