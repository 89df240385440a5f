"""Routes, Ingresses and HTTPRoutes."""

from cpuinfer.api import kinds
from support.api import CIS, eventually
from support.operator import settle
from support.status import condition

GATEWAY = {"type": "HTTPRoute", "parentRefs": [{"name": "gateway"}]}


def present(space):
    return [kind.name for kind in kinds.EXPOSURES if space.get(kind, "model")]


def test_changing_the_type_removes_the_old_object(project):
    settle(project, "model")
    assert present(project) == ["Route"]
    for expose in ({"type": "Ingress"}, GATEWAY, {"type": "Route"}):
        settle(project, "model", expose=expose)
        assert present(project) == [expose["type"]]
    settle(project, "model", expose={"type": "None"})
    assert present(project) == []
    assert condition(project.status("model"), "Exposed") == {}


def test_a_route_takes_a_host_and_follows_its_certificate(project):
    expose = {"host": "route.example.com", "tls": {"secretRef": {"name": "tls"}}, "timeout": "1h30m"}
    settle(project, "model", expose=expose)
    assert "expose.tls" in project.reason("model", "SecretNotFound", type="Exposed")

    for serial in ("first", "renewed"):
        project.put_secret("tls", {"tls.crt": serial, "tls.key": "key"})
        eventually(lambda serial=serial: present(project) and route(project)["spec"]["tls"]["certificate"] == serial)
    assert route(project)["spec"]["host"] == "route.example.com"
    assert route(project)["metadata"]["annotations"]["haproxy.router.openshift.io/timeout"] == "5400s"


def route(space):
    return space.get(kinds.ROUTE, "model")


def test_a_rejected_route_says_why(project):
    settle(project, "model", expose={"host": "taken.example.com"})
    refusal = {"type": "Admitted", "status": "False", "reason": "HostAlreadyClaimed", "message": "another route has it"}
    ingress = [{"host": "taken.example.com", "conditions": [refusal]}]
    project.patch(kinds.ROUTE, "model", {"status": {"ingress": ingress}}, "status")
    assert "another route has it" in project.reason("model", "Rejected", type="Exposed")
    assert project.status("model")["url"].endswith(".svc")


def test_the_longest_name_still_gets_a_valid_host(project):
    name = "a" * 52
    settle(project, name)
    assert len(project.get(kinds.ROUTE, name)["spec"]["subdomain"]) == 63


def test_an_http_route_is_exposed_once_its_gateway_accepts_it(project):
    settle(project, "model", expose=GATEWAY | {"host": "gateway.example.com"})
    assert project.get(kinds.HTTP_ROUTE, "model")["spec"]["rules"][0]["timeouts"] == {"request": "600s"}
    accepted = {"type": "Accepted", "status": "True", "reason": "Accepted", "message": ""}
    parent = {
        "parentRef": {"name": "gateway"},
        "controllerName": "example.com/gateway",
        "conditions": [accepted | {"lastTransitionTime": "2026-01-01T00:00:00Z"}],
    }
    project.patch(kinds.HTTP_ROUTE, "model", {"status": {"parents": [parent]}}, "status")
    project.reason("model", "Admitted", type="Exposed")
    assert project.status("model")["url"] == "https://gateway.example.com"


def test_a_kind_that_arrives_later_is_noticed_and_watched(idle, shared):
    space = idle.space()
    with idle.operator(space):
        space.create(CIS, "model", spec={"model": {"uri": "acme/tiny"}, "expose": GATEWAY})
        assert "expose.type" in space.reason("model", "KindNotServed", type="Exposed")
        settle(space, "model")

        idle.serve(kinds.HTTP_ROUTE, shared)
        space.reason("model", "Pending", type="Exposed")
        space.delete(kinds.HTTP_ROUTE, "model")
        eventually(lambda: space.get(kinds.HTTP_ROUTE, "model"))
