"""Installing, upgrading and uninstalling, with Helm and with kustomize."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path

import pytest

from generate import CHART
from testbed import ROOT
from testbed.apiserver import ApiServer
from testbed.process import run, wait_until

HOME = "cpuinfer-system"
CRD = "crd/cpuinferenceservices.cpuinference.dev"
GATEWAY_CRD = "crd/cpuinferencegateways.cpuinference.dev"
SERVICE = {
    "apiVersion": "cpuinference.dev/v1alpha1",
    "kind": "CpuInferenceService",
    "metadata": {"name": "kept"},
    "spec": {"model": {"uri": "owner/name"}},
}


@pytest.fixture
def empty(tmp_path: Path) -> Iterator[ApiServer]:
    """An API server of the test's own, since an install is cluster-wide."""
    with ApiServer(tmp_path / "server") as server:
        yield server


def helm(server: ApiServer, *args: str | Path) -> None:
    run("helm", f"--kubeconfig={server.kubeconfig}", f"--namespace={HOME}", *args)


def create_service(server: ApiServer) -> None:
    server.kubectl("wait", "--for=condition=Established", CRD, GATEWAY_CRD)
    gateway = {"apiVersion": SERVICE["apiVersion"], "kind": "CpuInferenceGateway", "metadata": {"name": "ai"}}
    for manifest in (SERVICE, gateway):
        server.kubectl("create", "--filename=-", input=json.dumps(manifest))


def operator_may(server: ApiServer, verb: str, resource: str, namespace: str) -> bool:
    account = f"--as=system:serviceaccount:{HOME}:cpuinfer"
    return server.kubectl("auth", "can-i", verb, resource, "-n", namespace, account, check=False).returncode == 0


def installed(server: ApiServer) -> list[str]:
    kinds = "deployments,serviceaccounts,roles,rolebindings,clusterroles,clusterrolebindings"
    return server.kubectl("get", kinds, "-A", "-l", "app.kubernetes.io/name=cpuinfer", "-o", "name").stdout.split()


def assert_only_the_service_remains(server: ApiServer) -> None:
    assert installed(server) == []
    for kept in (CRD, GATEWAY_CRD, "cpuinferenceservice/kept", "cpuinferencegateway/ai"):
        assert server.kubectl("get", kept, "-o", "jsonpath={.metadata.deletionTimestamp}").stdout == ""


def test_helm_upgrades_the_crd_and_leaves_it_behind(empty: ApiServer, tmp_path: Path) -> None:
    older = Path(shutil.copytree(CHART, tmp_path / "older"))
    crd = older / "files/crd.yaml"
    crd.write_text(crd.read_text().replace("- cis\n", "- old\n"))
    short_names = ("get", CRD, "-o", "jsonpath={.spec.names.shortNames[*]}")
    helm(empty, "install", "cpuinfer", older, "--create-namespace")
    create_service(empty)
    assert empty.kubectl(*short_names).stdout == "old"

    helm(empty, "upgrade", "cpuinfer", CHART)
    assert empty.kubectl(*short_names).stdout == "cis"

    helm(empty, "uninstall", "cpuinfer")
    assert_only_the_service_remains(empty)

    helm(empty, "install", "cpuinfer", CHART)
    assert "deployment.apps/cpuinfer" in installed(empty)


def test_a_list_of_namespaces_confines_the_operator(empty: ApiServer) -> None:
    for namespace in ("watched", "other"):
        empty.kubectl("create", "namespace", namespace)
    helm(empty, "install", "cpuinfer", CHART, "--create-namespace", "--set=watchNamespaces={watched}")
    assert operator_may(empty, "get", "secrets", "watched")
    assert operator_may(empty, "list", "nodes", "watched")
    assert operator_may(empty, "update", "leases", HOME)
    assert not operator_may(empty, "get", "secrets", "other")
    assert not operator_may(empty, "get", "secrets", HOME)
    assert not operator_may(empty, "patch", "cpuinferenceservices", "watched")

    token = "--set=hub.sharedToken.secretName=token,hub.sharedToken.namespaces={watched}"
    helm(empty, "upgrade", "cpuinfer", CHART, "--reuse-values", token)
    assert operator_may(empty, "get", "secrets", HOME)


def test_kustomize_leaves_the_crd_behind(empty: ApiServer) -> None:
    applied = empty.kubectl("apply", "-k", ROOT / "manifests")
    # The namespace enforces `restricted`, so the server warns of a Deployment that would break it.
    assert applied.stderr == ""
    assert "deployment.apps/cpuinfer" in installed(empty)
    assert operator_may(empty, "get", "secrets", "default")
    create_service(empty)

    # No controller is here to finish off the namespace.
    empty.kubectl("delete", "-k", ROOT / "manifests/operator", "--wait=false")
    assert_only_the_service_remains(empty)


def test_deleting_all_the_manifests_spares_the_crd(empty: ApiServer) -> None:
    empty.kubectl("apply", "-k", ROOT / "manifests")
    create_service(empty)
    wait_until(lambda: empty.kubectl("delete", CRD, "--dry-run=server", check=False).returncode, "the policy to load")

    deleted = empty.kubectl("delete", "-k", ROOT / "manifests", "--wait=false", check=False)
    assert "the CRD was kept" in deleted.stderr
    assert_only_the_service_remains(empty)
