"""A Route's private key stays in its Secret. Webhooks do what OpenShift's own API server adds to the Route's schema."""

import json

import pytest

from cpuinfer.api import kinds
from support import admission
from support.api import CIG, CIS, eventually
from support.operator import settle, touch
from support.status import condition

REVIEW = kinds.Kind("authorization.k8s.io", "v1", "subjectaccessreviews", "SubjectAccessReview")
KEY = "the-private-key"
COPIED = {"certificate": "chain", "key": KEY}


def router_may_read(space, secret):
    def is_allowed(verb):
        attributes = {"namespace": space.name, "resource": "secrets", "name": secret, "verb": verb}
        review = {"user": "system:serviceaccount:openshift-ingress:router", "resourceAttributes": attributes}
        path = f"/apis/{REVIEW.api_version}/{REVIEW.plural}"
        return space.send("POST", path, json={"spec": review})["status"]["allowed"]

    return all(map(is_allowed, ("get", "list", "watch")))


def named_secret(route):
    return route["spec"]["tls"].get("externalCertificate", {}).get("name")


@pytest.fixture
def space(project):
    for name in ("first", "second"):
        project.put_secret(name, {"tls.crt": "chain", "tls.key": KEY}, type="kubernetes.io/tls")
    return project


@pytest.fixture
def current(openshift, space):
    """Refuses a Route that names a Secret which the router may not read."""

    def answer(request):
        secret = named_secret(request["object"])
        if not secret or router_may_read(space, secret):
            return {"allowed": True}
        message = "spec.tls.externalCertificate: Forbidden: router serviceaccount does not have permission"
        return {"allowed": False, "status": {"code": 422, "message": message}}

    with admission.webhook(openshift, space, kinds.ROUTE, answer):
        yield space


def before_4_19(request):
    if not named_secret(request["object"]):
        return {"allowed": True}
    return admission.patch([{"op": "remove", "path": "/spec/tls/externalCertificate"}])


def tls(secret):
    return {"tls": secret and {"secretRef": {"name": secret}}}


def route(space):
    found = space.get(kinds.ROUTE, "model")
    assert found
    return found


def give_copied_key(space, manager):
    """Leaves the Route as 84aa625 made it, or as a restore brings that one back."""
    settle(space, "model", expose={"host": f"{space.name}.example.com"})
    space.edit("model", {"suspend": True})
    eventually(lambda: space.status("model"))
    live = route(space)
    live["spec"]["tls"] |= COPIED
    live["metadata"] = {field: live["metadata"][field] for field in ("name", "labels", "ownerReferences")}
    headers, query = {"Content-Type": "application/apply-patch+yaml"}, {"fieldManager": manager, "force": "true"}
    space.send("PATCH", space.path(kinds.ROUTE, "model"), content=json.dumps(live), headers=headers, params=query)
    admitted = {"host": live["spec"]["host"], "conditions": [{"type": "Admitted", "status": "True"}]}
    space.patch(kinds.ROUTE, "model", {"status": {"ingress": [admitted]}}, "status")
    space.edit("model", {"suspend": False, "expose": tls("first")})


@pytest.mark.parametrize("kind", [CIS, CIG], ids=["service", "gateway"])
def test_the_router_reads_the_secret_that_the_route_names_and_no_other(current, kind):
    space = current
    space.create(
        kind, "model", spec={"expose": tls("first")} | ({"model": {"uri": "acme/tiny"}} if kind == CIS else {})
    )
    for secret in ("first", "second", None):
        space.edit("model", {"expose": tls(secret)}, kind)

        def is_followed(secret=secret):
            assert KEY not in json.dumps(route(space))
            assert named_secret(route(space)) == secret
            readable = [name for name in ("first", "second", "model-connection") if router_may_read(space, name)]
            return readable == ([secret] if secret else [])

        eventually(is_followed)
    eventually(lambda: not space.list(kinds.ROLE) and not space.list(kinds.ROLE_BINDING))


def test_the_grant_lasts_as_long_as_the_route(current):
    space = current
    settle(space, "model", expose=tls("first"))
    eventually(lambda: named_secret(route(space)))
    space.delete(kinds.SECRET, "first")
    space.reason("model", "SecretNotFound", type="Exposed")
    assert router_may_read(space, "first")
    space.edit("model", {"expose": {"type": "None"}})
    eventually(lambda: not router_may_read(space, "first"))


@pytest.mark.parametrize("manager", ["cpuinfer", "restore"])
def test_a_copied_key_leaves_the_route_which_stays(current, manager):
    space = current
    give_copied_key(space, manager)
    uid = route(space)["metadata"]["uid"]
    eventually(lambda: named_secret(route(space)) == "first")
    assert (route(space)["metadata"]["uid"], route(space)["spec"]["tls"].keys() & COPIED) == (uid, set())
    space.reason("model", "Admitted", type="Exposed")


def test_an_older_cluster_gets_no_key_and_no_route_with_the_wrong_certificate(openshift, space):
    with admission.webhook(openshift, space, kinds.ROUTE, before_4_19):
        settle(space, "model", expose=tls("first"))
        assert "4.19" in space.reason("model", "CertificateUnsupported", type="Exposed")
        assert (space.get(kinds.ROUTE, "model"), router_may_read(space, "first")) == (None, False)

        settle(space, "model", expose=tls(None))
        running = route(space)
        space.edit("model", {"expose": tls("first")})
        assert "4.19" in space.reason("model", "InvalidSpec")
        assert route(space) == running


def test_on_an_older_cluster_a_running_route_keeps_its_certificate_and_says_so(openshift, space):
    with admission.webhook(openshift, space, kinds.ROUTE, before_4_19):
        give_copied_key(space, "cpuinfer")
        space.reason("model", "KeyInRoute", type="Exposed")
        space.put_secret("first", {"tls.crt": "renewed", "tls.key": "renewed"})
        space.edit("model", {"expose": {"timeout": "5m"}})
        status = eventually(lambda: space.status("model"))
        assert (condition(status, "Exposed")["status"], status["url"]) == ("False", f"https://{space.name}.example.com")
        assert route(space)["metadata"]["annotations"]["haproxy.router.openshift.io/timeout"] == "300s"
        assert route(space)["spec"]["tls"].items() >= COPIED.items()
    touch(space, "model")
    eventually(lambda: KEY not in json.dumps(route(space)))
