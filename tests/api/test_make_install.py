"""`make install`, with real Helm and an engine that only notes how it is called."""

import json
import os
import re

import pytest

from cpuinfer import __version__
from support.chart import earlier_chart, helm, operator_container
from testbed import ROOT
from testbed.apiserver import ApiServer
from testbed.process import Failure, run

REPOSITORY = "registry.test:5000/team/cpuinfer"
# No pod runs here.
NO_WAIT = "--wait=hookOnly"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with ApiServer(tmp_path_factory.mktemp("make")) as server:
        yield server


def set_nodes(server, *platforms):
    server.kubectl("delete", "nodes", "--all")
    for index, platform in enumerate(platforms):
        info = dict(zip(("operatingSystem", "architecture"), platform.split("/"), strict=True))
        node = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": f"n{index}"}, "status": {"nodeInfo": info}}
        server.kubectl("create", "--filename=-", input=json.dumps(node))


@pytest.fixture
def make(server, tmp_path):
    """Returns the image, and the engine's calls with IMAGE in its place."""
    calls = tmp_path / "calls"

    def make(target, *variables, engine="podman", script=""):
        calls.write_text("")
        (tmp_path / engine).write_text(f'#!/bin/sh\necho "$*" >>{calls}\n{script}\n')
        (tmp_path / engine).chmod(0o755)
        own = (f"KUBECONFIG={server.kubeconfig}", f"KUBECACHEDIR={tmp_path}", f"PATH={os.environ['PATH']}")
        command = ("make", "--silent", "-C", ROOT, target, f"IMAGE={REPOSITORY}", f"ENGINE={tmp_path / engine} --flag")
        image = run("env", "-i", f"HOME={tmp_path}", *own, *command, *variables).stdout.strip()
        return image, calls.read_text().replace(image, "IMAGE").replace(str(ROOT), ".").splitlines()

    return make


def test_it_upgrades_an_earlier_install_with_the_users_values_and_the_new_defaults(server, make, tmp_path):
    set_nodes(server, "linux/arm64", "linux/arm64", "windows/amd64")
    earlier = f"--set-string=image.repository=old,image.tag=0.1.0,image.digest=sha256:{'a' * 64},logLevel=DEBUG"
    helm(server, "upgrade", "--install", "cpuinfer", earlier_chart(tmp_path, "0.1.0"), "--create-namespace", earlier)
    before = operator_container(server)
    with pytest.raises(Failure, match="podman failed"):
        make("install", f"HELM_ARGS={NO_WAIT}", script='test "$2" != push')
    assert operator_container(server) == before

    more = f"HELM_ARGS={NO_WAIT} --set 'proxy.noProxy=a b'"
    image, calls = make("install", "BASE=python:3", "BUILD_ARGS=--layers", "PUSH_ARGS=--quiet", more)
    assert re.fullmatch(rf"{REPOSITORY}:{__version__}-[0-9a-f]{{12}}", image)
    assert calls == [
        "--flag build --platform=linux/arm64 --build-arg=BASE=python:3 --layers --tag=IMAGE .",
        "--flag push --quiet IMAGE",
    ]
    container = operator_container(server)
    env = {variable["name"]: variable.get("value") for variable in container["env"]}
    assert container["image"] == env["CPUINFER_HELPER_IMAGE"] == image
    assert (env["CPUINFER_LOG_LEVEL"], env["NO_PROXY"]) == ("DEBUG", "a b")
    assert container["resources"]["limits"]["memory"] == "768Mi"


def test_a_mixed_cluster_gets_one_image_for_all_its_platforms(server, make):
    set_nodes(server, "linux/arm64", "linux/amd64")
    both = "--platform=linux/amd64,linux/arm64"
    image, calls = make("image")
    assert calls[1:] == [f"--flag build {both} --manifest=IMAGE .", "--flag manifest push --all IMAGE docker://IMAGE"]
    assert make("image", engine="docker") == (image, [f"--flag buildx build {both} --tag=IMAGE --push ."])
    assert image not in (make("image", "PLATFORMS=linux/amd64")[0], make("image", "BASE=python:3")[0])


@pytest.mark.parametrize(
    ("variable", "words"),
    [
        ("IMAGE=", "Set IMAGE"),
        ("IMAGE=registry.test/cpuinfer:0.1.0", "no tag"),
        ("IMAGE=registry.test:5000", "no tag"),
        ("ENGINE=no-such-engine", "no-such-engine is not installed"),
        ("HELM_ARGS=--kube-context absent", "nodes cannot be read"),
        ("PLATFORMS=", "no Linux node"),
    ],
)
def test_a_mistake_is_named_before_anything_is_built(server, make, tmp_path, variable, words):
    set_nodes(server)
    with pytest.raises(Failure, match=words):
        make("install", variable)
    assert (tmp_path / "calls").read_text() == ""
