"""Every pod against OpenShift's default security context constraint, and what the chart and the bundle do there."""

import sys

import pytest
import yaml

from cpuinfer.core.engines.vllm.images import PROFILES
from generate import CHART
from support.templates import OPENSHIFT, containers, every_pod
from testbed import ROOT
from testbed.process import Failure, run

VOLUME_TYPES = {
    "configMap",
    "csi",
    "downwardAPI",
    "emptyDir",
    "ephemeral",
    "persistentVolumeClaim",
    "projected",
    "secret",
}
SECRET = {"name": "login"}
SOURCES = [
    {"model": {"uri": "oci://registry.example.com/model:1", "credentialsSecretRef": SECRET}},
    {"model": {"uri": "pvc://models/a"}, "cache": {"mode": "Shared"}},
    {"cache": {"mode": "PerReplica"}, "engine": {"threadBinding": "nobind"}},
    {"cache": {"mode": "EmptyDir"}, "auth": {"apiKeySecretRef": SECRET}},
]


def refusals(spec):
    """What restricted-v2 would object to. Users, groups and SELinux levels must be left for it to assign."""
    pod = spec.get("securityContext", {})
    found = {field for field in ("hostNetwork", "hostPID", "hostIPC") if spec.get(field)}
    found |= pod.keys() & {"fsGroup", "sysctls"}
    found |= {field for volume in spec["volumes"] for field in volume} - {"name", *VOLUME_TYPES}
    for container in containers(spec):
        security = pod | container.get("securityContext", {})
        found |= security.keys() & {"runAsUser", "seLinuxOptions"}
        found |= {field for field in ("privileged", "allowPrivilegeEscalation") if security.get(field)}
        found |= set(security.get("capabilities", {}).get("add", [])) - {"NET_BIND_SERVICE"}
        found |= {security.get("seccompProfile", {}).get("type")} - {None, "RuntimeDefault"}
        found |= {"hostPort" for port in container.get("ports", []) if "hostPort" in port}
    return found


def chart(*options):
    rendered = run("helm", "template", "cpuinfer", CHART, "--namespace=home", *options)
    return {manifest["kind"]: manifest for manifest in yaml.safe_load_all(rendered.stdout)}


@pytest.mark.parametrize("spec", SOURCES)
@pytest.mark.parametrize("profile", PROFILES, ids=lambda profile: profile.name)
def test_restricted_v2_admits_every_pod_but_the_server_that_needs_root(profile, spec):
    pods = every_pod(OPENSHIFT, runtime={"profile": profile.name}, **spec)
    assert {name: refusals(pod["spec"]) for name, pod in pods.items()} == {
        "server": {"runAsUser"} if profile.needs_root else set(),
        **{name: set() for name in ("inspection", "pruning", "waker", "router")},
    }


def test_restricted_v2_would_refuse_the_pods_that_are_made_for_other_clusters():
    assert [refusals(pod["spec"]) for pod in every_pod().values()] == [{"runAsUser", "fsGroup"}] * 5


def test_restricted_v2_admits_the_operator_and_an_autoscaler_may_evict_it():
    template = chart("--set=caBundle.configMapName=roots,podAnnotations.team=a")["Deployment"]["spec"]["template"]
    assert not refusals(template["spec"])
    assert template["metadata"]["annotations"] == {
        "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes": "tmp",
        "team": "a",
    }


def test_the_operator_is_scraped_where_pod_monitors_exist():
    served = "--api-versions=monitoring.coreos.com/v1/PodMonitor"
    objects = chart(served, "--set=monitoring.labels.release=kps")
    monitor, template = objects["PodMonitor"], objects["Deployment"]["spec"]["template"]
    assert monitor["metadata"]["labels"]["release"] == "kps"
    assert monitor["spec"]["selector"]["matchLabels"].items() <= template["metadata"]["labels"].items()
    assert monitor["spec"]["podMetricsEndpoints"][0]["port"] == template["spec"]["containers"][0]["ports"][0]["name"]
    assert "PodMonitor" not in chart()
    assert "PodMonitor" not in chart(served, "--set=monitoring.enabled=false")


@pytest.mark.parametrize("image", ["example.com:5000/mine:2", f"example.com/mine@sha256:{'a' * 64}"])
def test_one_command_puts_an_image_everywhere_in_a_bundle(image, tmp_path):
    vllm = f"example.com/vllm-cpu-rhel9:3.4.0@sha256:{'b' * 64}"
    llama = "example.com/llama.cpp:server-b12627"
    run(sys.executable, ROOT / "hack/bundle.py", image, tmp_path, f"--vllm-image={vllm}", f"--llamacpp-image={llama}")
    text = (tmp_path / "manifests/cpuinfer.clusterserviceversion.yaml").read_text()
    assert "ghcr.io" not in text
    assert "registry.redhat.io" not in text
    assert [related["image"] for related in yaml.safe_load(text)["spec"]["relatedImages"]] == [image, vllm, llama]
    role = yaml.safe_load((tmp_path / "manifests/cpuinfer-edit.clusterrole.yaml").read_text())
    assert role["metadata"]["labels"]["rbac.authorization.k8s.io/aggregate-to-admin"] == "true"
    assert ["cpuinferenceservices/scale", "cpuinferencegateways/scale"] in [rule["resources"] for rule in role["rules"]]


def test_a_bundles_image_needs_a_tag(tmp_path):
    with pytest.raises(Failure, match="not an image with a tag or a digest"):
        run(sys.executable, ROOT / "hack/bundle.py", "example.com:5000/mine", tmp_path)
