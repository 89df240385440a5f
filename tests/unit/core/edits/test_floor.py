"""Which released pods are replaced unasked, and how little of them changes."""

import json

import pytest

from cpuinfer.api import kinds
from cpuinfer.api.resource import InferenceService
from cpuinfer.api.spec import AuthSpec
from cpuinfer.core.cluster import Cluster
from cpuinfer.core.edits import floor
from cpuinfer.core.edits.records import Records
from cpuinfer.core.objects import secrets, server
from cpuinfer.core.settings import Settings
from support import released, shapes
from support.pods import model_names

COMMENT, KEYS, PASSWORD, CHAT = "a comment", "taken away", "password", "chats"
FAULTS = {
    ("6e13649", "plain"): [COMMENT],
    ("6e13649", "tuned"): [COMMENT, KEYS],
    ("6e13649", "refused"): [COMMENT],
    ("84aa625", "plain"): [COMMENT],
    ("84aa625", "edited"): [],
    ("84aa625", "gguf"): [],
    ("84aa625", "ranker"): [],
    ("84aa625", "own-keys"): [KEYS],
    ("84aa625", "proxied"): [PASSWORD],
    ("84aa625", "base"): [CHAT],
}
TODAY = Settings(
    helper_image="example.com/cpuinfer:new",
    helper_pull_secrets=("login",),
    download_env={"HTTPS_PROXY": "http://me:swordfish@proxy.invalid:3128"},
)


def stored(release, name):
    owner, children = released.read(release, name)
    records = Records.read(child for child in children if child["kind"] == kinds.REVISION.name)
    assert not records.unreadable
    return InferenceService.parse(owner), records.all[0]


@pytest.mark.parametrize(("release", "name"), FAULTS)
def test_each_released_pod_has_these_faults(release, name):
    service, record = stored(release, name)
    faults = floor.faults(record, service, record.auth)
    assert len(faults) == len(FAULTS[release, name])
    assert all(words in fault for words, fault in zip(FAULTS[release, name], faults, strict=True))
    assert bool(floor.unfit(record)) == (name == "ranker")


def test_a_pod_with_a_generated_key_has_a_fault_only_once_another_key_is_asked_for():
    service, record = stored("84aa625", "edited")
    (fault,) = floor.faults(record, service, AuthSpec(apiKeySecretRef={"name": "keys"}))
    assert KEYS in fault


def test_todays_pod_has_none():
    auth = {"apiKeySecretRef": {"name": "keys"}}
    assert floor.faults(shapes.rendered(auth=auth), shapes.service(), AuthSpec.model_validate(auth)) == []


@pytest.mark.parametrize(("release", "name"), [case for case, faults in FAULTS.items() if faults])
def test_mending_ends_the_faults_and_keeps_the_engine_the_plan_and_the_weights(release, name):
    service, record = stored(release, name)
    mended = floor.mended(record, service, Cluster(), TODAY)
    assert mended.template_hash != record.template_hash
    assert Records.read([mended.manifest(service)]).all == (mended,)

    as_if_released = mended.model_copy(update={"contract": 2})
    assert [fault for fault in floor.faults(as_if_released, service, record.auth) if KEYS not in fault] == []
    assert secrets.mounted_keys(mended.template) in (None, secrets.admitted_keys(service))
    assert mended.files.items() >= server.INJECTED.items()
    assert "swordfish" not in json.dumps(mended.manifest(service))
    assert "cpuinfer:0.1.0" not in json.dumps(mended.template)
    assert mended.template["spec"]["imagePullSecrets"] == [{"name": "login"}]

    assert (mended.weights, mended.fingerprint, mended.spec) == (record.weights, record.fingerprint, record.spec)
    assert mended.plan.model_dump(exclude={"notes"}) == record.plan.model_dump(exclude={"notes"})
    old, new = (shapes.vllm(pod.template) for pod in (record, mended))
    assert new | {"args": None} == old | {"args": None}
    assert mended.served_names == [record.model_name, name]
    assert new["args"] == old["args"] or model_names(mended.template) == mended.served_names


def test_a_mended_pod_gets_its_proxy_from_a_secret_and_refuses_chats_without_a_template():
    service, record = stored("84aa625", "proxied")
    fetch = floor.mended(record, service, Cluster(), TODAY).template["spec"]["initContainers"][0]
    assert shapes.variables(fetch)["HTTPS_PROXY"]["secretKeyRef"]["key"] == "HTTPS_PROXY"

    service, record = stored("84aa625", "base")
    assert (
        "--no-chat-template"
        in floor.mended(record, service, Cluster(), TODAY).template["spec"]["containers"][1]["args"]
    )
