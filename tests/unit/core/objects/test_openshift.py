"""Every pod against OpenShift's default security context constraint."""

import pytest

from cpuinfer.core.engines.vllm.images import PROFILES
from support.scc import refusals
from support.templates import OPENSHIFT, every_pod

SECRET = {"name": "login"}
SOURCES = [
    {"model": {"uri": "oci://registry.example.com/model:1", "credentialsSecretRef": SECRET}},
    {"model": {"uri": "pvc://models/a"}, "cache": {"mode": "Shared"}},
    {"cache": {"mode": "PerReplica"}, "engine": {"threadBinding": "nobind"}},
    {"cache": {"mode": "EmptyDir"}, "auth": {"apiKeySecretRef": SECRET}},
]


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
