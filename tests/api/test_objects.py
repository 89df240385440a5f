"""What the example becomes, on a cluster with Routes and on one without."""

import json

import pytest
import yaml

from cpuinfer.api import kinds
from support.api import CIS, NAMESPACE, Space, eventually
from support.operator import finish_rollout, settle, template
from support.shapes import variables, vllm
from support.status import condition
from testbed import ROOT

EXAMPLE = yaml.safe_load((ROOT / "examples/tinyllama.yaml").read_text())


def apply_example(space):
    space.put_secret("hf-secret", {"HF_TOKEN": "hf_pastedWithANewline\n"})
    space.create(CIS, "tinyllama", spec=EXAMPLE["spec"], metadata={"labels": {"argocd.argoproj.io/instance": "app"}})
    space.reason("tinyllama", "Scheduling")


@pytest.fixture(params=["space", "project"])
def anywhere(request):
    space = request.getfixturevalue(request.param)
    apply_example(space)
    return space


def test_the_deployment(anywhere, hub):
    pod = template(anywhere, "tinyllama")["spec"]
    server, (fetch,) = pod["containers"][0], pod["initContainers"]
    commit = hub.find("TinyLlama/TinyLlama-1.1B-Chat-v1.0").branches["main"]

    assert server["image"] == "registry.redhat.io/rhaii/vllm-cpu-rhel9:3.4.0"
    assert commit in server["args"][0]
    assert variables(server)["VLLM_CPU_KVCACHE_SPACE"] == "1"
    assert variables(server)["LD_PRELOAD"] == "/usr/lib64/libomp.so"
    assert "HF_TOKEN" not in variables(server)
    assert variables(fetch)["HF_TOKEN"]["secretKeyRef"]["name"] == "hf-secret"
    assert variables(fetch)["HF_ENDPOINT"] == hub.url
    assert json.loads(variables(fetch)["CPUINFER_FETCH"])["items"][0]["pin"] == commit
    assert "imagePullSecrets" not in pod
    assert {"name": "shm", "emptyDir": {"medium": "Memory", "sizeLimit": "1Gi"}} in pod["volumes"]
    probes = [server[f"{kind}Probe"]["httpGet"]["path"] for kind in ("startup", "readiness", "liveness")]
    assert probes == ["/health/startup", "/health", "/health"]
    for container in (server, fetch):
        assert [set(container["resources"][part]) for part in ("requests", "limits")] == [{"cpu", "memory"}] * 2


def test_the_other_children(anywhere):
    service, claim = anywhere.get(kinds.SERVICE, "tinyllama"), anywhere.get(kinds.CLAIM, "tinyllama-cache")
    connection = anywhere.secret("tinyllama-connection")

    assert service["spec"]["ports"] == [{"name": "http", "port": 80, "targetPort": 8000, "protocol": "TCP"}]
    assert service["spec"]["selector"] == {kinds.SERVICE_LABEL: "tinyllama", kinds.COMPONENT_LABEL: "server"}
    assert claim["spec"]["accessModes"] == ["ReadWriteOnce"]
    assert claim["spec"]["resources"]["requests"]["storage"] == "6Gi"
    assert len(connection.pop("OPENAI_API_KEY")) > 40
    assert connection == {
        "OPENAI_BASE_URL": f"http://tinyllama.{anywhere.name}.svc/v1",
        "MODEL": "tinyllama",
    }
    uid = anywhere.get(CIS, "tinyllama")["metadata"]["uid"]
    for kind in (kinds.DEPLOYMENT, kinds.SERVICE, kinds.CLAIM, kinds.SECRET, kinds.CONFIG_MAP, kinds.REVISION):
        owned = anywhere.owned(kind, "tinyllama")
        assert len(owned) == (2 if kind == kinds.SECRET else 1)
        for child in owned:
            assert [owner["uid"] for owner in child["metadata"]["ownerReferences"]] == [uid]
            assert "argocd.argoproj.io/instance" not in child["metadata"]["labels"]


def test_the_pod_passes_restricted(anywhere):
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    Space(anywhere.http, None).patch(NAMESPACE, anywhere.name, {"metadata": {"labels": labels}})
    assert anywhere.create(kinds.POD, "trial", spec=template(anywhere, "tinyllama")["spec"])["status"]["phase"]


def test_only_plain_kubernetes_is_given_a_user(space, project):
    for namespace in (space, project):
        apply_example(namespace)
    assert {"runAsUser", "fsGroup"} <= template(space, "tinyllama")["spec"]["securityContext"].keys()
    assert not {"runAsUser", "fsGroup"} & template(project, "tinyllama")["spec"]["securityContext"].keys()


def test_the_default_image_suits_the_platform(space, project):
    for namespace in (space, project):
        settle(namespace, "model")
    assert vllm(template(space, "model"))["image"] == "docker.io/vllm/vllm-openai-cpu:v0.32.0"
    assert vllm(template(project, "model"))["image"] == "registry.redhat.io/rhaii/vllm-cpu-rhel9:3.4.0"


def test_the_route_and_its_url(project):
    apply_example(project)
    route = project.get(kinds.ROUTE, "tinyllama")
    assert route["spec"]["port"] == {"targetPort": "http"}
    assert route["spec"]["path"] == "/v1"
    assert route["spec"]["tls"] == {"termination": "edge", "insecureEdgeTerminationPolicy": "Redirect"}
    assert route["metadata"]["annotations"]["haproxy.router.openshift.io/timeout"] == "600s"
    project.reason("tinyllama", "Pending", type="Exposed")

    admitted = {"host": "tinyllama.apps.example.com", "conditions": [{"type": "Admitted", "status": "True"}]}
    project.patch(kinds.ROUTE, "tinyllama", {"status": {"ingress": [admitted]}}, "status")
    project.reason("tinyllama", "Admitted", type="Exposed")
    assert project.status("tinyllama")["url"] == "https://tinyllama.apps.example.com"


def test_without_routes_the_address_is_the_services(space):
    apply_example(space)
    status = space.status("tinyllama")
    assert status["url"] == f"http://tinyllama.{space.name}.svc"
    assert condition(status, "Exposed") == {}


def test_ready_means_the_current_spec(space):
    settle(space, "model")
    space.edit("model", {"engine": {"maxModelLen": 1024}})
    space.reason("model", "Scheduling")
    finish_rollout(space, "model", replicas=2, updatedReplicas=1, readyReplicas=1)
    eventually(lambda: space.status("model")["replicas"] == 2)
    assert [condition(space.status("model"), type)["status"] for type in ("Ready", "Available")] == ["False", "True"]

    finish_rollout(space, "model")
    space.reason("model", "Serving")


def test_the_users_object_is_left_as_it_was(space):
    settle(space, "model")
    service = space.get(CIS, "model")
    assert service["spec"] == {"model": {"uri": "acme/tiny"}, "replicas": 1}
    assert not service["metadata"].keys() & {"annotations", "finalizers", "labels"}


def test_scaling_changes_no_template(space, plain):
    settle(space, "model")
    before = template(space, "model")
    plain.server.kubectl("scale", "cis/model", "--replicas=3", "-n", space.name)
    eventually(lambda: space.get(kinds.DEPLOYMENT, "model")["spec"]["replicas"] == 3)
    assert template(space, "model") == before
    selector = space.send("GET", space.path(CIS, "model", "scale"))["status"]["selector"]
    assert selector == f"{kinds.SERVICE_LABEL}=model,{kinds.COMPONENT_LABEL}=server"
    settle(space, "model", replicas=0)


def test_a_disruption_budget_only_where_replicas_can_spread(space):
    settle(space, "model", replicas=2)
    assert space.get(kinds.BUDGET, "model") is None
    settle(space, "model", cache={"mode": "PerReplica"})
    assert space.get(kinds.BUDGET, "model")["spec"]["maxUnavailable"] == 1
    settle(space, "model", replicas=1)
    assert space.get(kinds.BUDGET, "model") is None
