"""What is published, and on which terms."""

import itertools
import typing

import pytest

from cpuinfer.api import kinds
from cpuinfer.api.gateway import Gateway
from cpuinfer.api.spec import ExposeType
from cpuinfer.core.cluster import Cluster
from cpuinfer.core.objects.exposure import exposure, wanted_kind
from cpuinfer.core.settings import Settings
from support.shapes import service

EVERYTHING = Cluster(served=frozenset(kinds.EXPOSURES))
TYPES = typing.get_args(ExposeType)


def test_only_its_own_spec_publishes_a_service_that_checks_no_key():
    for own, default in itertools.product((None, *TYPES), TYPES):
        settings, expose = Settings(expose=default), {"type": own}
        kind = wanted_kind(service(auth={"enabled": False}, expose=expose), EVERYTHING, settings)
        assert (kind and kind.name) == (own if own in ("Route", "Ingress", "HTTPRoute") else None), (own, default)

        gateway = Gateway.parse({"metadata": {"name": "ai"}, "spec": {"expose": expose}})
        for guarded in (service(expose=expose), gateway):
            assert bool(wanted_kind(guarded, EVERYTHING, settings)) == ((own or default) != "None")


@pytest.mark.parametrize("host", [None, "llm.example.com"])
@pytest.mark.parametrize("tls", [None, {"secretRef": {"name": "tls"}}])
def test_every_ingress_asks_for_tls_and_for_no_plain_http(host, tls):
    ingress = exposure(service(expose={"host": host, "tls": tls}), kinds.INGRESS)
    (entry,) = ingress["spec"]["tls"]
    assert (entry.get("hosts"), entry.get("secretName")) == (host and [host], tls and "tls")
    annotations = ingress["metadata"]["annotations"]
    assert annotations["nginx.ingress.kubernetes.io/force-ssl-redirect"] == "true"
    assert annotations["alb.ingress.kubernetes.io/listen-ports"] == '[{"HTTPS": 443}]'


@pytest.mark.parametrize(("expose", "limit"), [({}, "0s"), ({"timeout": "10m"}, "600s"), ({"timeout": "1h"}, "3600s")])
def test_an_http_route_limits_an_answer_only_if_asked_to(expose, limit):
    route = exposure(service(expose={"parentRefs": [{"name": "gateway"}], **expose}), kinds.HTTP_ROUTE)
    assert route["spec"]["rules"][0]["timeouts"] == {"request": limit}
