"""What the status says of an outside address."""

import pytest
import yaml

from cpuinfer.api import kinds
from cpuinfer.core.objects.exposure import ALB_PORTS, TRAEFIK_TLS, exposure
from cpuinfer.core.objects.listeners import Parents
from cpuinfer.core.status.addresses import admission
from support.listeners import accepting, listener
from support.shapes import service
from testbed import ROOT

HOST = "llm.example.com"
PLAIN, SECURE = listener("plain", "HTTP"), listener("secure")
EKS = (ROOT / "docs/platforms.md").read_text().partition("## EKS")[2]
ALB_EXAMPLE = yaml.safe_load(EKS.split("```")[1].removeprefix("yaml"))["spec"]["expose"]["annotations"]
NOT_PROGRAMMED = [{"type": "Programmed", "status": "False", "message": "no such certificate"}]


def accepted(listeners, host=HOST, status=None, **reference):
    gateway = {"metadata": {"name": "edge"}, "spec": {"listeners": listeners}}
    gateway["status"] = {"addresses": [{"type": "IPAddress", "value": "2001:db8::1"}]} | (status or {})
    parents = Parents({(reference.get("namespace", "default"), "edge"): gateway}, {"team": "a"})
    route = exposure(
        service(expose={"host": host, "parentRefs": [{"name": "edge", **reference}]}), kinds.HTTP_ROUTE, parents
    )
    return route | {"status": accepting(route)}, parents


def told(live, parents=None):
    verdict, url = admission(live, parents or Parents())
    return verdict.reason, url


@pytest.mark.parametrize(
    ("listeners", "host", "reference", "expected"),
    [
        ([PLAIN, SECURE], HOST, {}, ("Admitted", f"https://{HOST}")),
        ([SECURE | {"port": 8443}], HOST, {}, ("Admitted", f"https://{HOST}:8443")),
        ([PLAIN], HOST, {}, ("Unencrypted", f"http://{HOST}")),
        ([PLAIN, SECURE], HOST, {"sectionName": "plain"}, ("Unencrypted", f"http://{HOST}")),
        ([PLAIN, SECURE], HOST, {"port": 80}, ("Unencrypted", f"http://{HOST}")),
        ([PLAIN, listener("tunnel", "TLS")], HOST, {}, ("Unencrypted", f"http://{HOST}")),
        ([PLAIN, SECURE | {"hostname": "*.example.com"}], HOST, {}, ("Admitted", f"https://{HOST}")),
        ([PLAIN, SECURE | {"hostname": "*.example.com"}], "example.com", {}, ("Unencrypted", "http://example.com")),
        ([PLAIN, SECURE | {"hostname": "other.example.com"}], HOST, {}, ("Unencrypted", f"http://{HOST}")),
        ([SECURE | {"hostname": HOST}], None, {}, ("Admitted", f"https://{HOST}")),
        ([SECURE], None, {}, ("Admitted", "https://[2001:db8::1]")),
        ([SECURE | {"hostname": "*.example.com"}], None, {}, ("AddressUnknown", None)),
        ([SECURE], HOST, {"kind": "ListenerSet"}, ("AddressUnknown", None)),
    ],
)
def test_an_http_route_has_the_scheme_host_and_port_of_its_listener(listeners, host, reference, expected):
    assert told(*accepted(listeners, host, **reference)) == expected


@pytest.mark.parametrize(
    ("allowed", "scheme"),
    [
        ({}, "http"),
        ({"namespaces": {"from": "All"}}, "https"),
        ({"namespaces": {"from": "All"}, "kinds": [{"kind": "GRPCRoute"}]}, "http"),
        ({"namespaces": {"from": "Selector", "selector": {"matchLabels": {"team": "a"}}}}, "https"),
        ({"namespaces": {"from": "Selector", "selector": {"matchLabels": {"team": "b"}}}}, "http"),
    ],
)
def test_a_listener_that_does_not_allow_the_route_does_not_count(allowed, scheme):
    listeners = [PLAIN | {"allowedRoutes": {"namespaces": {"from": "All"}}}, SECURE | {"allowedRoutes": allowed}]
    assert told(*accepted(listeners, namespace="infra"))[1] == f"{scheme}://{HOST}"


@pytest.mark.parametrize(
    "status", [{"conditions": NOT_PROGRAMMED}, {"listeners": [{"name": "secure", "conditions": NOT_PROGRAMMED}]}]
)
def test_a_listener_that_takes_no_traffic_gives_no_url(status):
    verdict, url = admission(*accepted([PLAIN, SECURE], status=status))
    assert (verdict.holds, url) == (False, None)
    assert "no such certificate" in verdict.message


def test_an_answer_about_an_earlier_route_does_not_count():
    route, parents = accepted([SECURE])
    assert told(route | {"spec": route["spec"] | {"parentRefs": [{"name": "other"}]}}, parents) == ("Pending", None)
    route["metadata"]["generation"] = 2
    route["status"]["parents"][0]["conditions"][0]["observedGeneration"] = 1
    assert told(route, parents) == ("Pending", None)


@pytest.mark.parametrize(
    ("annotations", "expected"),
    [
        ({}, ("Admitted", "https://192.0.2.1")),
        ({TRAEFIK_TLS: "false"}, ("Unencrypted", "http://192.0.2.1")),
        ({ALB_PORTS: '[{"HTTP": 8080}]'}, ("Unencrypted", "http://192.0.2.1:8080")),
        ({ALB_PORTS: '[{"HTTP": 80}, {"HTTPS":8443}]'}, ("Unencrypted", "https://192.0.2.1:8443")),
        (ALB_EXAMPLE, ("Admitted", "https://192.0.2.1")),
    ],
)
def test_an_ingress_has_the_scheme_that_its_annotations_leave_it(annotations, expected):
    ingress = exposure(service(expose={"annotations": annotations}), kinds.INGRESS)
    assert told(ingress | {"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}}}) == expected
