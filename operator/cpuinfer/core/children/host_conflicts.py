"""Decides which of two services keeps a host. Each publishes the same path, so a router serves only one of them."""

from cpuinfer.api import kinds
from cpuinfer.api.base import Json
from cpuinfer.core.status.conditions import Verdict

CONFLICT = "HostConflict"

_CANARY_ANNOTATION = "nginx.ingress.kubernetes.io/canary"
_CLASS_ANNOTATION = "kubernetes.io/ingress.class"


def host_of(exposed: Json) -> str | None:
    spec = exposed.get("spec", {})
    hosts = [spec.get("host"), *spec.get("hostnames", []), *(rule.get("host") for rule in spec.get("rules", []))]
    return next(filter(None, hosts), None)


def contend(first: Json, second: Json) -> bool:
    """For two objects with one host: true unless they are meant to coexist."""
    if any(exposed["metadata"].get("annotations", {}).get(_CANARY_ANNOTATION) == "true" for exposed in (first, second)):
        return False
    if first["kind"] != second["kind"]:
        return True
    if first["kind"] == kinds.ROUTE.name:
        # Labels choose a router shard. A router that gets both Routes rejects the newer one itself.
        return _shard_labels(first) == _shard_labels(second)
    if first["kind"] == kinds.HTTP_ROUTE.name:
        return bool(_gateways(first) & _gateways(second))
    classes = {_ingress_class(first), _ingress_class(second)}
    return len(classes) == 1 or None in classes


def holder(wanted: Json, own: list[Json], rivals: list[Json]) -> Json | None:
    """The rival that had the host first, if any. `own` has the service's live objects with that host."""
    if wanted["kind"] == kinds.INGRESS.name and not _ingress_class(wanted):
        # The API server has given the live Ingress the cluster's default class.
        default = next((mine["spec"].get("ingressClassName") for mine in own if mine["kind"] == wanted["kind"]), None)
        wanted = wanted | {"spec": wanted["spec"] | {"ingressClassName": default}}
    for rival in sorted(rivals, key=_age):
        preceded = any(contend(mine, rival) and _age(mine) < _age(rival) for mine in own)
        if contend(wanted, rival) and not preceded:
            return rival
    return None


def conflict(host: str, rival: Json) -> Verdict:
    metadata = rival["metadata"]
    other_controller = ""
    if rival["kind"] == kinds.INGRESS.name:
        other_controller = " If they use different controllers, set expose.ingressClassName on both."
    return Verdict(
        False,
        CONFLICT,
        f"The {rival['kind']} {metadata['name']} in the namespace {metadata['namespace']} already serves {host}/v1. "
        f"Choose another expose.host, or free that one.{other_controller}",
    )


def _age(live: Json) -> tuple[str, str, str]:
    metadata = live["metadata"]
    return metadata["creationTimestamp"], metadata["namespace"], metadata["name"]


def _ingress_class(ingress: Json) -> str | None:
    annotations = ingress["metadata"].get("annotations", {})
    name: str | None = ingress["spec"].get("ingressClassName") or annotations.get(_CLASS_ANNOTATION)
    return name


def _shard_labels(route: Json) -> dict[str, str]:
    return {key: value for key, value in route["metadata"].get("labels", {}).items() if not key.startswith(kinds.GROUP)}


def _gateways(route: Json) -> set[tuple[str, str]]:
    namespace = route["metadata"]["namespace"]
    parents = route["spec"].get("parentRefs", [])
    return {(str(parent.get("namespace", namespace)), str(parent.get("name"))) for parent in parents}
