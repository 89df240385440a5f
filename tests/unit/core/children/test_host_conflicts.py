"""Which of two services keeps a host."""

import pytest

from cpuinfer.api import kinds
from cpuinfer.core.children.host_conflicts import contend, holder
from cpuinfer.core.objects.exposure import exposure
from cpuinfer.core.objects.listeners import Parents
from support.listeners import listener
from support.shapes import service

INGRESS, ROUTE, HTTP_ROUTE = kinds.INGRESS, kinds.ROUTE, kinds.HTTP_ROUTE
OLD_CLASS = "kubernetes.io/ingress.class"
SHARED_GATEWAY = {"parentRefs": [{"name": "gateway", "namespace": "infra"}]}
LOCAL_GATEWAY = {"parentRefs": [{"name": "gateway"}]}
UNREAD = Parents()
NO_HOST = {"host": None}


def exposed(name, kind=INGRESS, day=1, **expose):
    manifest = exposure(service(name, {"namespace": name}, expose={"host": "llm.example.com", **expose}), kind)
    manifest["metadata"]["creationTimestamp"] = f"2026-01-0{day}T00:00:00Z"
    return manifest


@pytest.mark.parametrize(
    ("kind", "first", "second", "expected"),
    [
        (INGRESS, {}, {}, True),
        (INGRESS, {"ingressClassName": "inside"}, {}, True),
        (INGRESS, {"ingressClassName": "inside"}, {"ingressClassName": "inside"}, True),
        (INGRESS, {"ingressClassName": "inside"}, {"ingressClassName": "outside"}, False),
        (INGRESS, {}, {"annotations": {"nginx.ingress.kubernetes.io/canary": "true"}}, False),
        (INGRESS, {"annotations": {OLD_CLASS: "inside"}}, {"annotations": {OLD_CLASS: "outside"}}, False),
        (INGRESS, {"annotations": {OLD_CLASS: "inside"}}, {"ingressClassName": "inside"}, True),
        (INGRESS, NO_HOST, NO_HOST, True),
        (INGRESS, NO_HOST, {}, False),
        (INGRESS, NO_HOST | {"ingressClassName": "inside"}, NO_HOST | {"ingressClassName": "outside"}, False),
        (HTTP_ROUTE, SHARED_GATEWAY | NO_HOST, SHARED_GATEWAY | NO_HOST, True),
        (HTTP_ROUTE, LOCAL_GATEWAY | NO_HOST, LOCAL_GATEWAY | NO_HOST, False),
        (ROUTE, {}, {}, True),
        (ROUTE, {}, {"labels": {"shard": "inside"}}, False),
        (HTTP_ROUTE, SHARED_GATEWAY, SHARED_GATEWAY, True),
        (HTTP_ROUTE, LOCAL_GATEWAY, LOCAL_GATEWAY, False),
    ],
)
def test_one_host_on_different_routers_is_no_conflict(kind, first, second, expected):
    first, second = exposed("a", kind, **first), exposed("b", kind, **second)
    assert contend(first, second, UNREAD) == contend(second, first, UNREAD) == expected


def test_a_route_contends_with_an_ingress():
    assert contend(exposed("a", ROUTE), exposed("b", INGRESS), UNREAD)


@pytest.mark.parametrize("days", [(1, 2), (1, 1)])
def test_of_two_that_both_have_the_host_exactly_one_keeps_it(days):
    first, second = exposed("a", day=days[0]), exposed("b", day=days[1])
    assert holder(first, [first], [second], UNREAD) is None
    assert holder(second, [second], [first], UNREAD) is first


def test_an_older_service_cannot_take_a_host_by_an_edit():
    newer = exposed("b", day=2, ingressClassName="outside")
    wanted = exposed("a", ingressClassName="outside")
    assert holder(wanted, [], [newer], UNREAD) is newer
    assert holder(wanted, [exposed("a", ingressClassName="inside")], [newer], UNREAD) is newer


def test_the_default_class_that_the_api_server_filled_in_counts():
    other = exposed("b", day=2, ingressClassName="inside")
    assert holder(exposed("a"), [exposed("a", ingressClassName="default")], [other], UNREAD) is None
    assert holder(exposed("a", day=3), [exposed("a", day=3, ingressClassName="inside")], [other], UNREAD) is other


def on(section, host=None):
    return {
        "host": host,
        "parentRefs": [SHARED_GATEWAY["parentRefs"][0] | ({"sectionName": section} if section else {})],
    }


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (on("a"), on("b"), False),
        (on("a"), on(None), True),
        (on("a"), on(None, "a.example.com"), True),
        (on("b"), on(None, "a.example.com"), False),
        (on("wildcard"), on("wildcard"), True),
        (on("wildcard"), on("wildcard", "c.example.com"), False),
    ],
)
def test_an_http_route_without_a_host_holds_those_of_its_listeners(first, second, expected):
    hosts = {"a": "a.example.com", "b": "b.example.com", "wildcard": "*.example.com"}
    listeners = [listener(name, hostname=host) for name, host in hosts.items()]
    parents = Parents({("infra", "gateway"): {"spec": {"listeners": listeners}}})
    first, second = exposed("a", HTTP_ROUTE, **first), exposed("b", HTTP_ROUTE, **second)
    assert contend(first, second, parents) == contend(second, first, parents) == expected
