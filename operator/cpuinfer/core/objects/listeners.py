"""Which listeners of Gateway API's Gateways an HTTPRoute reaches. They decide its scheme, its port and its hosts."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from cpuinfer.api import kinds
from cpuinfer.api.base import Json
from cpuinfer.api.gateway import LabelSelector

PARENT = kinds.Kind(kinds.HTTP_ROUTE.group, "v1", "gateways", "Gateway")

ParentKey = tuple[str, str]
"""A Gateway's namespace and name."""


def parent_key(reference: Json, namespace: str) -> ParentKey:
    """Returns what an entry of `parentRefs` names, for a route in that namespace."""
    return str(reference.get("namespace", namespace)), str(reference.get("name"))


def is_gateway(reference: Json) -> bool:
    return (reference.get("group", PARENT.group), reference.get("kind", PARENT.name)) == (PARENT.group, PARENT.name)


def is_encrypted(listener: Json) -> bool:
    return bool(listener["protocol"] == "HTTPS")


@dataclass(frozen=True)
class Parents:
    """Those Gateways of one HTTPRoute that could be read."""

    gateways: Mapping[ParentKey, Json] = field(default_factory=dict)
    namespace_labels: Mapping[str, str] = field(default_factory=dict)
    """Of the route's namespace, by which a listener may choose its routes."""

    def gateway(self, reference: Json, namespace: str) -> Json:
        return self.gateways.get(parent_key(reference, namespace), {}) if is_gateway(reference) else {}

    def named(self, reference: Json, namespace: str) -> list[Json]:
        """Returns the HTTP and HTTPS listeners that the reference asks for."""
        return [
            listener
            for listener in self.gateway(reference, namespace).get("spec", {}).get("listeners", [])
            if listener["protocol"] in ("HTTP", "HTTPS")
            and reference.get("sectionName") in (None, listener["name"])
            and reference.get("port") in (None, listener["port"])
        ]

    def attached(self, reference: Json, namespace: str, host: str | None) -> list[Json]:
        """Returns those of them that take a route from that namespace for that host."""
        is_local = parent_key(reference, namespace)[0] == namespace
        named = self.named(reference, namespace)
        return [listener for listener in named if _serves(listener, host) and self._allows(listener, is_local)]

    def narrowed(self, reference: Json, namespace: str, host: str | None) -> list[Json]:
        """Returns references that leave out the plain listeners, if there is an encrypted one to use instead."""
        listeners = self.attached(reference, namespace, host)
        encrypted = list(filter(is_encrypted, listeners))
        if not encrypted or encrypted == listeners:
            return [reference]
        return [reference | {"sectionName": listener["name"]} for listener in encrypted]

    def _allows(self, listener: Json, is_local: bool) -> bool:
        allowed = listener.get("allowedRoutes", {})
        if allowed.get("kinds") and all(kind["kind"] != kinds.HTTP_ROUTE.name for kind in allowed["kinds"]):
            return False
        match allowed.get("namespaces"):
            case {"from": "All"}:
                return True
            case {"from": "Selector", "selector": selector}:
                return LabelSelector.model_validate(selector).matches(self.namespace_labels)
            case _:
                return is_local


def _serves(listener: Json, host: str | None) -> bool:
    pattern = listener.get("hostname")
    return not host or pattern in (None, host) or (pattern.startswith("*.") and host.endswith(pattern[1:]))
