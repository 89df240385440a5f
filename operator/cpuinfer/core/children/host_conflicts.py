"""Decides which of two services keeps a host. Each publishes the same path, so a router serves only one of them.

An Ingress or an HTTPRoute without a host takes every host that nobody names, which only one can have too.
"""

from cpuinfer.api import kinds
from cpuinfer.api.base import Json
from cpuinfer.core.objects.listeners import ParentKey, Parents, parent_key
from cpuinfer.core.status.conditions import Verdict

CONFLICT = "HostConflict"

_CANARY_ANNOTATION = "nginx.ingress.kubernetes.io/canary"
_CLASS_ANNOTATION = "kubernetes.io/ingress.class"


def host_of(exposed: Json) -> str | None:
    spec = exposed.get("spec", {})
    hosts = [spec.get("host"), *spec.get("hostnames", []), *(rule.get("host") for rule in spec.get("rules", []))]
    return next(filter(None, hosts), None)


def contend(first: Json, second: Json, parents: Parents) -> bool:
    """True if they take the same address, and are not meant to coexist."""
    if any(exposed["metadata"].get("annotations", {}).get(_CANARY_ANNOTATION) == "true" for exposed in (first, second)):
        return False
    if first["kind"] == second["kind"] == kinds.HTTP_ROUTE.name:
        return bool(_entrances(first, parents) & _entrances(second, parents))
    if host_of(first) != host_of(second):
        return False
    if first["kind"] != second["kind"]:
        # A name leads to one router. Without one, each router is reached at its own address.
        return host_of(first) is not None
    if first["kind"] == kinds.ROUTE.name:
        # Labels choose a router shard. A router that gets both Routes rejects the newer one itself.
        return _shard_labels(first) == _shard_labels(second)
    classes = {_ingress_class(first), _ingress_class(second)}
    return len(classes) == 1 or None in classes


def holder(wanted: Json, own: list[Json], rivals: list[Json], parents: Parents) -> Json | None:
    """The rival that had the host first, if any. `own` has the service's live objects with that host."""
    if wanted["kind"] == kinds.INGRESS.name and not _ingress_class(wanted):
        # The API server has given the live Ingress the cluster's default class.
        default = next((mine["spec"].get("ingressClassName") for mine in own if mine["kind"] == wanted["kind"]), None)
        wanted = wanted | {"spec": wanted["spec"] | {"ingressClassName": default}}
    for rival in sorted(rivals, key=_age):
        preceded = any(contend(mine, rival, parents) and _age(mine) < _age(rival) for mine in own)
        if contend(wanted, rival, parents) and not preceded:
            return rival
    return None


def conflict(host: str | None, rival: Json) -> Verdict:
    metadata = rival["metadata"]
    other_controller = ""
    if rival["kind"] == kinds.INGRESS.name:
        other_controller = " If they use different controllers, set expose.ingressClassName on both."
    named = host or host_of(rival)
    address = f"{named}/v1" if named else "/v1 without a host of its own"
    way_out = "Choose another expose.host, or free that one." if host else "Set expose.host."
    subject = f"The {rival['kind']} {metadata['name']} in the namespace {metadata['namespace']}"
    return Verdict(False, CONFLICT, f"{subject} already serves {address}. {way_out}{other_controller}")


def _age(live: Json) -> tuple[str, str, str]:
    metadata = live["metadata"]
    return metadata["creationTimestamp"], metadata["namespace"], metadata["name"]


def _ingress_class(ingress: Json) -> str | None:
    annotations = ingress["metadata"].get("annotations", {})
    name: str | None = ingress["spec"].get("ingressClassName") or annotations.get(_CLASS_ANNOTATION)
    return name


def _shard_labels(route: Json) -> dict[str, str]:
    return {key: value for key, value in route["metadata"].get("labels", {}).items() if not key.startswith(kinds.GROUP)}


def _entrances(route: Json, parents: Parents) -> set[tuple[ParentKey, str | None]]:
    """Returns each Gateway with each host that the route takes there: its own, or else those of the listeners."""
    namespace, host = route["metadata"]["namespace"], host_of(route)
    return {
        (parent_key(reference, namespace), host or listener.get("hostname"))
        for reference in route["spec"].get("parentRefs", [])
        for listener in parents.named(reference, namespace) or [{}]
    }
