"""The helper image, in a registry that needs a password or is slow."""

import socket
from contextlib import contextmanager

import pytest

from cpuinfer.api import kinds
from support.serving import Served
from testbed import ROOT
from testbed.registry import LOGIN, registry_server
from testbed.sealed import CTR
from testbed.stack import OPERATOR_NAMESPACE

pytestmark = [pytest.mark.slow, pytest.mark.sealed, pytest.mark.alone]


@pytest.fixture
def private_image(cluster):
    # On loopback, which the node shares with the tests, containerd needs no TLS.
    with registry_server(private=True) as registry:
        image = f"{registry.host}/helper:1"
        cluster.run(*CTR, "images", "push", "--plain-http", "--user", ":".join(LOGIN), image, cluster.operator_image())
        yield registry, image
        cluster.run(*CTR, "images", "remove", image)


@contextmanager
def chart_values(cluster, values):
    options = (f"--namespace={OPERATOR_NAMESPACE}", "--wait", "--timeout=3m", "--force-conflicts")
    chart = ROOT / "charts/cpuinfer"
    cluster.run("helm", "upgrade", "cpuinfer", chart, "--reuse-values", f"--set-string={values}", *options)
    try:
        yield
    finally:
        cluster.run("helm", "rollback", "cpuinfer", *options)


@pytest.fixture
def registry(cluster, private_image):
    """With the operator set to take its helper from there."""
    registry, image = private_image
    with chart_values(cluster, f"helperImage={image},helperPullSecrets[0]=helper-login"):
        yield registry


@pytest.fixture
def silent_registry(cluster, space):
    """The helper comes from a port that never answers. It closes before `space`, whose pod cannot end during a pull."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        image = f"127.0.0.1:{listener.getsockname()[1]}/helper:1"
        with chart_values(cluster, f"helperImage={image}"):
            yield


def test_it_is_pulled_once_the_namespace_has_the_secret_that_the_advice_names(cluster, registry, space):
    served = Served(cluster, space, "model")
    message = served.reason("ImagePullFailed")
    assert f"{registry.host}/helper:1" in message
    assert "helperPullSecrets" in message

    login = {".dockerconfigjson": registry.docker_config()}
    space.put_secret("helper-login", login, type="kubernetes.io/dockerconfigjson")
    served.reason("Loading")
    pulls = [event["message"] for event in space.list(kinds.EVENT) if event["reason"] == "Pulled"]
    assert any(f'Successfully pulled image "{registry.host}/helper:1"' in message for message in pulls)


def test_a_mount_that_succeeds_at_last_is_not_blamed_for_a_slow_pull(cluster, silent_registry, space):
    pod = {
        "volumes": [{"name": "more", "configMap": {"name": "late"}}],
        "volumeMounts": [{"name": "more", "mountPath": "/more"}],
    }
    served = Served(cluster, space, "model", pod=pod)
    served.reason("MountFailed")
    space.create(kinds.CONFIG_MAP, "late")
    space.reason("model", "Scheduling", timeout=120)
    assert "Pulling" in [event["reason"] for event in space.list(kinds.EVENT)]
