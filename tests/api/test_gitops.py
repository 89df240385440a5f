"""How Helm and Argo CD judge ready, starting and stalled services."""

import json
import subprocess

import lupa.lua51
import pytest

from support.api import CIS, eventually
from support.operator import finish_rollout, settle
from testbed import ROOT


def argo_health(service):
    lua = lupa.lua51.LuaRuntime()
    lua.globals().obj = lua.table_from(service, recursive=True)
    return dict(lua.execute((ROOT / "examples/extras/argocd-health.lua").read_text()))


def test_argo_cd(idle, space):
    unseen = idle.space().create(CIS, "model", spec={"model": {"uri": "acme/tiny"}})
    assert argo_health(unseen)["status"] == "Progressing"

    settle(space, "model")
    assert argo_health(space.get(CIS, "model")) == {"status": "Healthy", "message": "Serving: acme/tiny is answering."}
    for edit, reason, health in (
        ({"engine": {"maxModelLen": 512}}, "Scheduling", "Progressing"),
        ({"engine": {"maxModelLen": 9000}}, "ContextTooLong", "Degraded"),
        ({"suspend": True}, "Suspended", "Suspended"),
    ):
        assert argo_health(space.patch(CIS, "model", {"spec": edit}))["status"] == "Progressing"
        space.reason("model", reason)
        assert argo_health(space.get(CIS, "model"))["status"] == health


@pytest.fixture
def helm_install(plain, space, tmp_path):
    def start(uri):
        (tmp_path / "templates").mkdir()
        (tmp_path / "Chart.yaml").write_text("{apiVersion: v2, name: model, version: 1.0.0}")
        service = {"apiVersion": CIS.api_version, "kind": CIS.name, "metadata": {"name": "model"}}
        (tmp_path / "templates/service.yaml").write_text(json.dumps(service | {"spec": {"model": {"uri": uri}}}))
        target = (f"--kubeconfig={plain.server.kubeconfig}", f"--namespace={space.name}")
        command = ["helm", "install", "model", tmp_path, "--wait", "--timeout=10m", *target]
        started.append(subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True))
        eventually(lambda: space.get(CIS, "model"))
        return started[0]

    started = []
    yield start
    for process in started:
        process.kill()
        process.communicate()


def test_helm_waits_for_the_model(space, helm_install):
    helm = helm_install("acme/tiny")
    space.reason("model", "Scheduling")
    with pytest.raises(subprocess.TimeoutExpired):
        helm.wait(timeout=3)
    finish_rollout(space, "model")
    assert helm.wait(timeout=30) == 0


def test_helm_gives_up_on_a_stalled_service_before_its_timeout(helm_install):
    helm = helm_install("acme/absent")
    assert helm.wait(timeout=30) == 1
    assert "Failed" in helm.stderr.read()
