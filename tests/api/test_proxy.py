"""A proxy's password stays in Secrets."""

import json

import pytest

from cpuinfer.api import kinds
from support.api import CIS, eventually
from support.operator import settle, template, touch

# Nothing listens there. The operator reaches the stand-in Hub directly.
URL = "http://me:hunter2$(x)@127.0.0.1:9"
SECRET = "model-proxy-urls"


def behind(url):
    return {"HTTPS_PROXY": url, "NO_PROXY": "127.0.0.1,localhost"}


def seen_by(space, container):
    """The container's variables, resolved as the kubelet would."""
    found = {}
    for entry in container["env"]:
        reference = entry.get("valueFrom", {}).get("secretKeyRef")
        found[entry["name"]] = space.secret(reference["name"]).get(reference["key"]) if reference else entry["value"]
    return found


def download_proxy(space):
    return seen_by(space, template(space, "model")["spec"]["initContainers"][0])["HTTPS_PROXY"]


def readable_without_secrets(space):
    shown = (CIS, kinds.DEPLOYMENT, kinds.REVISION, kinds.JOB, kinds.CONFIG_MAP, kinds.EVENT)
    return json.dumps([space.list(kind) for kind in shown])


@pytest.fixture
def space(idle):
    return idle.space()


def test_the_password_is_only_in_a_secret_that_follows_the_operator(idle, space):
    with idle.operator(space, env=behind(URL)) as operator:
        settle(space, "model")
        assert "hunter2" not in readable_without_secrets(space) + operator.log.read_text()
        assert download_proxy(space) == URL
        writes = idle.writes(space)
        touch(space, "model")
        assert [write for write in idle.writes(space)[len(writes) :] if write[1] == "secrets"] == []
    pod = template(space, "model")

    with idle.operator(space, env=behind("http://127.0.0.1:9")):
        eventually(lambda: download_proxy(space) == "http://127.0.0.1:9", timeout=60)
        assert "hunter2" not in json.dumps(space.secret(SECRET))
        assert template(space, "model") == pod

        settle(space, "model", engine={"maxModelLen": 128})
        eventually(lambda: not space.get(kinds.SECRET, SECRET))
        assert download_proxy(space) == "http://127.0.0.1:9"


def test_a_job_has_it_before_any_spec_is_accepted_and_a_namesake_is_left_alone(idle, space):
    space.put_secret("taken-proxy-urls", {"HTTPS_PROXY": "theirs"})
    space.create(CIS, "taken", spec={"model": {"uri": "acme/tiny"}})
    space.create(CIS, "model", spec={"model": {"uri": "s3://bucket/model"}})
    with idle.operator(space, env=behind(URL)):
        space.reason("model", "Inspecting", timeout=60)
        space.reason("taken", "NameConflict")
    (job,) = space.owned(kinds.JOB, "model")
    assert seen_by(space, job["spec"]["template"]["spec"]["containers"][0])["HTTPS_PROXY"] == URL
    assert "hunter2" not in readable_without_secrets(space)
    assert space.secret("taken-proxy-urls") == {"HTTPS_PROXY": "theirs"}
    assert not space.get(kinds.DEPLOYMENT, "taken")
