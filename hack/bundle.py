"""Derives the OLM bundle, for OperatorHub, from the rendered chart."""

import json
from collections.abc import Iterator
from pathlib import Path

import yaml

from cpuinfer import __version__
from cpuinfer.api import manifests
from cpuinfer.api.base import Json
from testbed import ROOT

BUNDLE = ROOT / "bundle"
ANNOTATIONS = {
    f"operators.operatorframework.io.bundle.{key}": value
    for key, value in {
        "mediatype.v1": "registry+v1",
        "manifests.v1": "manifests/",
        "metadata.v1": "metadata/",
        "package.v1": "cpuinfer",
        "channels.v1": "alpha",
        "channel.default.v1": "alpha",
    }.items()
} | {"com.redhat.openshift.versions": "v4.17"}


def files(chart: Json, objects: list[Json]) -> Iterator[tuple[Path, str]]:
    """Each file and what it should hold, given Chart.yaml and what the chart renders."""
    (crd,) = _of_kind(objects, "CustomResourceDefinition")
    crd = crd | {"metadata": {"name": crd["metadata"]["name"]}}
    version = _service_version(chart, crd, objects)
    yield BUNDLE / "manifests/cpuinfer.clusterserviceversion.yaml", manifests.dump([version])
    yield BUNDLE / "manifests/cpuinference.dev_cpuinferenceservices.yaml", manifests.dump([crd])
    yield BUNDLE / "metadata/annotations.yaml", manifests.dump([{"annotations": ANNOTATIONS}])
    labels = "".join(f"LABEL {key}={value}\n" for key, value in ANNOTATIONS.items())
    yield BUNDLE / "Dockerfile", f"FROM scratch\n{labels}COPY manifests /manifests/\nCOPY metadata /metadata/\n"


def _of_kind(objects: list[Json], kind: str) -> list[Json]:
    return [each for each in objects if each["kind"] == kind]


def _granted(objects: list[Json], kind: str) -> list[Json]:
    """The operator's own roles. OLM makes the ones for users itself."""
    bound = {binding["roleRef"]["name"] for binding in _of_kind(objects, f"{kind}Binding")}
    rules = [rule for role in _of_kind(objects, kind) if role["metadata"]["name"] in bound for rule in role["rules"]]
    return [{"serviceAccountName": "cpuinfer", "rules": rules}]


def _service_version(chart: Json, crd: Json, objects: list[Json]) -> Json:
    (deployment,) = _of_kind(objects, "Deployment")
    (served,) = crd["spec"]["versions"]
    image = deployment["spec"]["template"]["spec"]["containers"][0]["image"]
    example = yaml.safe_load((ROOT / "examples/tinyllama.yaml").read_text())
    owned = {
        "name": crd["metadata"]["name"],
        "version": served["name"],
        "kind": crd["spec"]["names"]["kind"],
        "displayName": "CPU inference service",
        "description": served["schema"]["openAPIV3Schema"]["description"],
    }
    install = {
        "clusterPermissions": _granted(objects, "ClusterRole"),
        "permissions": _granted(objects, "Role"),
        "deployments": [{"name": deployment["metadata"]["name"], "spec": deployment["spec"]}],
    }
    modes = ("OwnNamespace", "SingleNamespace", "MultiNamespace", "AllNamespaces")
    return {
        "apiVersion": "operators.coreos.com/v1alpha1",
        "kind": "ClusterServiceVersion",
        "metadata": {
            "name": f"cpuinfer.v{__version__}",
            "annotations": {
                "alm-examples": json.dumps([example]),
                "capabilities": "Basic Install",
                "categories": "AI/Machine Learning",
                "containerImage": image,
                "description": chart["description"],
                "operatorframework.io/suggested-namespace": deployment["metadata"]["namespace"],
            },
            "labels": {f"operatorframework.io/arch.{arch}": "supported" for arch in ("amd64", "arm64")},
        },
        "spec": {
            "displayName": "cpuinfer",
            "description": f"{chart['description']}. It sizes the KV cache, memory and threads from the model.",
            "keywords": chart["keywords"],
            "provider": {"name": "cpuinfer"},
            "version": __version__,
            "minKubeVersion": chart["kubeVersion"].removeprefix(">=").removesuffix("-0"),
            "installModes": [{"type": mode, "supported": mode == "AllNamespaces"} for mode in modes],
            "customresourcedefinitions": {"owned": [owned]},
            "install": {"strategy": "deployment", "spec": install},
        },
    }
