"""What `kubectl apply` refuses, before the operator sees it."""

import pytest
import yaml

from support.api import CIS, Refused
from testbed import ROOT

MODEL = {"model": {"uri": "acme/tiny"}}


@pytest.fixture(scope="module")
def quiet(idle):
    return idle.space()


@pytest.mark.parametrize(
    ("spec", "named"),
    [
        ({"model": {}}, "spec.model.uri"),
        ({"model": {"uri": "no-owner"}}, "spec.model.uri"),
        ({"model": {"uri": "ftp://host/model"}}, "spec.model.uri"),
        ({"model": {"uri": "acme/tiny", "chatTemplate": {}}}, "either inline or configMapKeyRef"),
        ({"model": {"uri": "a/b", "adapters": [{"name": "x", "uri": "a/c"}] * 2}}, "Duplicate value"),
        ({"engine": {"maxModelLength": 5}}, "maxModelLength"),
        ({"engine": {"kvCacheGiB": 0}}, "spec.engine.kvCacheGiB"),
        ({"engine": {"kvCacheGiB": 0.5}}, "spec.engine.kvCacheGiB"),
        ({"engine": {"dtype": "half"}}, "spec.engine.dtype"),
        ({"engine": {"threadBinding": "all of them"}}, "spec.engine.threadBinding"),
        ({"runtime": {"version": "newest"}}, "spec.runtime.version"),
        ({"resources": {"limits": {"memory": "8GB"}}}, "spec.resources.limits.memory"),
        ({"resources": {"limits": {"cpu": 0}}}, "spec.resources.limits.cpu"),
        ({"resources": {"limits": {"cpu": "-1"}}}, "spec.resources.limits.cpu"),
        ({"replicas": -1}, "spec.replicas"),
        ({"cache": {"claimName": "mine", "size": "1Gi"}}, "claimName"),
        ({"cache": {"claimName": "mine", "mode": "EmptyDir"}}, "claimName needs mode Shared"),
        ({"expose": {"type": "HTTPRoute"}}, "needs parentRefs"),
        ({"expose": {"timeout": "600"}}, "spec.expose.timeout"),
        ({"expose": {"host": "https://llm.example.com"}}, "spec.expose.host"),
        ({"auth": {"enabled": False, "apiKeySecretRef": {"name": "keys"}}}, "needs enabled"),
    ],
)
def test_a_bad_spec_is_refused_by_name(quiet, spec, named):
    with pytest.raises(Refused, match=named):
        quiet.create(CIS, "bad", spec=MODEL | spec)


@pytest.mark.parametrize("name", ["llama-3.2", "7b", "a" * 53])
def test_a_name_that_a_service_cannot_have_is_refused(quiet, name):
    with pytest.raises(Refused, match="at most 52 lower-case"):
        quiet.create(CIS, name, spec=MODEL)


def test_a_new_service_is_not_healthy_before_it_is_reconciled(quiet):
    assert quiet.create(CIS, "a" * 52, spec=MODEL)["status"] == {"observedGeneration": -1}


# KEDA's kind is not served here, so its example has a test of its own.
EXAMPLES = sorted(path for path in (ROOT / "examples").rglob("*.yaml") if path.stem != "keda")


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_every_example_is_accepted(idle, quiet, path):
    applied = idle.server.kubectl("apply", "--dry-run=server", "-n", quiet.name, "-f", path)
    assert len(applied.stdout.splitlines()) == len(list(yaml.safe_load_all(path.read_text())))
