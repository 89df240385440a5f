"""Reads whether a router has admitted the Route, Ingress or HTTPRoute, and under which address."""

import re

from cpuinfer.api import kinds
from cpuinfer.api.base import Json
from cpuinfer.core.messages import quote
from cpuinfer.core.objects.exposure import ALB_PORTS, TRAEFIK_TLS
from cpuinfer.core.objects.listeners import Parents, is_encrypted, parent_key
from cpuinfer.core.status.conditions import Verdict

LISTENER_NOT_READY = "ListenerNotReady"

_WAYS_TO_A_CERTIFICATE = (
    "Upgrade to OpenShift 4.19, remove expose.tls to use the router's certificate, "
    "or set expose.type to Ingress, for which OpenShift itself copies the key into a Route."
)
CERTIFICATE_UNSUPPORTED = Verdict(
    False,
    "CertificateUnsupported",
    "This cluster's Routes cannot name a Secret, and the operator copies no private key out of one. "
    + _WAYS_TO_A_CERTIFICATE,
)
KEY_IN_ROUTE = Verdict(
    False,
    "KeyInRoute",
    "The Route holds a private key, which everyone who may read Routes can read. This cluster's Routes cannot name a "
    "Secret, so that certificate stays until it expires, and no change to expose.tls or its Secret reaches it. "
    + _WAYS_TO_A_CERTIFICATE,
)

_ALB_REDIRECT = "alb.ingress.kubernetes.io/ssl-redirect"
_USUAL_PORTS = {"http": 80, "https": 443}

Admission = tuple[Verdict, str | None]
"""The Exposed condition, and the URL if there is one that works."""


def admission(live: Json, parents: Parents) -> Admission:
    if live["kind"] == kinds.ROUTE.name:
        return _of_route(live)
    if live["kind"] == kinds.INGRESS.name:
        return _of_ingress(live)
    return _of_http_route(live, parents)


def _of_route(route: Json) -> Admission:
    host = route["spec"].get("host")
    answers = [
        answer for answer in route.get("status", {}).get("ingress", []) if host in (None, "", answer.get("host"))
    ]
    for answer in answers:
        if _all_true(_conditions(answer, "Admitted")):
            return _admitted(route), _url("https", answer.get("host"))
    return _not_admitted(route, [condition for answer in answers for condition in _conditions(answer, "Admitted")])


def _of_ingress(ingress: Json) -> Admission:
    balancers = ingress.get("status", {}).get("loadBalancer", {}).get("ingress", [])
    if not balancers:
        return _not_admitted(ingress, [])
    host = ingress["spec"]["rules"][0].get("host") or balancers[0].get("hostname") or balancers[0].get("ip")
    # The operator asks for TLS, and expose.annotations can take that back.
    annotations = ingress["metadata"].get("annotations", {})
    ports = dict(re.findall(r'"(HTTPS?)"\s*:\s*(\d{1,5})', annotations.get(ALB_PORTS, "")))
    if annotations.get(TRAEFIK_TLS) == "false" or ports.keys() == {"HTTP"}:
        way_out = "Remove the annotation that turns TLS off from expose.annotations."
        return _unencrypted(ingress, way_out), _url("http", host, int(ports.get("HTTP", 80)))
    url = _url("https", host, int(ports.get("HTTPS", 443)))
    if "HTTP" in ports and _ALB_REDIRECT not in annotations:
        return _unencrypted(ingress, f"Add {_ALB_REDIRECT} to expose.annotations."), url
    return _admitted(ingress), url


def _of_http_route(route: Json, parents: Parents) -> Admission:
    namespace, host = route["metadata"]["namespace"], next(iter(route["spec"].get("hostnames", [])), None)
    answers = [(reference, _answer(route, reference)) for reference in route["spec"].get("parentRefs", [])]
    accepted = [reference for reference, conditions in answers if _all_true(conditions)]
    if not accepted:
        return _not_admitted(route, [condition for _, conditions in answers for condition in conditions])

    entrances = [
        (parents.gateway(reference, namespace), listener)
        for reference in accepted
        for listener in parents.attached(reference, namespace, host)
    ]
    if not entrances:
        unknown = "The operator cannot read its listeners, so it knows neither the URL nor whether it has TLS."
        return Verdict(True, "AddressUnknown", f"The HTTPRoute was admitted. {unknown}"), None
    working = [entrance for entrance in entrances if not _fault(*entrance)]
    # An encrypted listener that is broken is no reason to send clients to a plain one.
    is_tls_offered = any(is_encrypted(listener) for _, listener in entrances)
    usable = [(gateway, listener) for gateway, listener in working if is_encrypted(listener) == is_tls_offered]
    if not usable:
        fault = next(filter(None, (_fault(*entrance) for entrance in entrances)))
        return Verdict(False, LISTENER_NOT_READY, fault), None

    url = next(filter(None, (_listener_url(*entrance, host) for entrance in usable)), None)
    if not all(is_encrypted(listener) for _, listener in entrances):
        return _unencrypted(route, "Give the Gateway an HTTPS listener, and name no other in expose.parentRefs."), url
    if not url:
        return Verdict(True, "AddressUnknown", "The HTTPRoute was admitted. Set expose.host to get a URL."), None
    return _admitted(route), url


def _answer(route: Json, reference: Json) -> list[Json]:
    """Returns what that parent has said of the route as it is now."""
    namespace, generation = route["metadata"]["namespace"], route["metadata"].get("generation")

    def target(reference: Json) -> tuple[object, ...]:
        return parent_key(reference, namespace), reference.get("sectionName")

    return [
        condition
        for answer in route.get("status", {}).get("parents", [])
        if target(answer["parentRef"]) == target(reference)
        for condition in _conditions(answer, "Accepted", "ResolvedRefs")
        if condition.get("observedGeneration") in (None, generation)
    ]


def _fault(gateway: Json, listener: Json) -> str | None:
    """Returns the Gateway's own word that the listener takes no traffic, as when its certificate is missing."""
    status = gateway.get("status", {})
    own = [entry for entry in status.get("listeners", []) if entry["name"] == listener["name"]]
    for entry in (*own, status):
        if refusal := _first_false(_conditions(entry, "Programmed")):
            name = gateway["metadata"]["name"]
            return f"The listener {listener['name']} of the Gateway {name} takes no traffic: {_cause(refusal)}"
    return None


def _listener_url(gateway: Json, listener: Json, host: str | None) -> str | None:
    addresses = gateway.get("status", {}).get("addresses", [])
    addresses = [address["value"] for address in addresses if address.get("type") in (None, "IPAddress", "Hostname")]
    host = host or listener.get("hostname") or next(iter(addresses), None)
    return None if not host or host.startswith("*") else _url(listener["protocol"].lower(), host, listener["port"])


def _url(scheme: str, host: str | None, port: int | None = None) -> str | None:
    if not host:
        return None
    suffix = "" if port in (None, _USUAL_PORTS[scheme]) else f":{port}"
    return f"{scheme}://[{host}]{suffix}" if ":" in host else f"{scheme}://{host}{suffix}"


def _admitted(live: Json) -> Verdict:
    return Verdict(True, "Admitted", f"The {live['kind']} was admitted.")


def _unencrypted(live: Json, way_out: str) -> Verdict:
    fact = f"The {live['kind']} is served over plain HTTP, where anyone on the way can read keys and prompts."
    return Verdict(True, "Unencrypted", f"{fact} {way_out}")


def _not_admitted(live: Json, conditions: list[Json]) -> Admission:
    kind = live["kind"]
    if refusal := _first_false(conditions):
        return Verdict(False, "Rejected", f"The {kind} was rejected: {_cause(refusal)} {_way_out(live, refusal)}"), None
    return Verdict(False, "Pending", f"No router has admitted the {kind} yet."), None


def _way_out(live: Json, refusal: Json) -> str:
    rules = live["spec"].get("rules", [])
    if refusal.get("reason") == "UnsupportedValue" and any("timeouts" in rule for rule in rules):
        return "If the Gateway supports no timeouts, set expose.omitTimeout to true."
    return "Change expose."


def _conditions(answer: Json, *types: str) -> list[Json]:
    return [condition for condition in answer.get("conditions", []) if condition["type"] in types]


def _all_true(conditions: list[Json]) -> bool:
    return bool(conditions) and all(condition["status"] == "True" for condition in conditions)


def _first_false(conditions: list[Json]) -> Json | None:
    return next((condition for condition in conditions if condition["status"] == "False"), None)


def _cause(condition: Json) -> str:
    return quote(condition.get("message") or condition.get("reason", ""))
