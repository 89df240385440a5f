"""Names, labels and ownership."""

import hashlib
import json
from typing import Any

from cpuinfer.api.base import Json
from cpuinfer.api.kinds import COMPONENT_LABEL, Kind
from cpuinfer.api.resource import Resource


def digest(value: Any) -> str:
    """Returns a hash of ten characters, which a name of the greatest length still has room for."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:10]


def literal(text: str) -> str:
    """Escapes text for a container's command or variable, where Kubernetes would expand `$(NAME)`."""
    return text.replace("$", "$$")


def compact(fields: Json) -> Json:
    """Returns the fields without those that are None, an empty list or an empty dict."""
    return {key: value for key, value in fields.items() if value not in (None, [], {})}


def selector(owner: Resource, component: str | None = None) -> dict[str, str]:
    """Returns the labels of one component's pods, by default of the owner's main one."""
    return {owner.LABEL: owner.name, COMPONENT_LABEL: component or owner.COMPONENT}


def selector_query(owner: Resource, component: str | None = None) -> str:
    """The pods' selector, as a list request and `/scale` spell it."""
    return ",".join(f"{label}={value}" for label, value in selector(owner, component).items())


def labels(owner: Resource, component: str | None = None) -> dict[str, str]:
    # The owner's labels are not copied: Argo CD would prune a child that carries its tracking label.
    return selector(owner, component) | {"app.kubernetes.io/managed-by": "cpuinfer"}


def child(owner: Resource, kind: Kind, name: str, *, owned: bool = True, **body: Any) -> Json:
    """Returns a manifest with the owner's namespace and labels and, if `owned`, an owner reference to it."""
    reference = {
        "apiVersion": owner.KIND.api_version,
        "kind": owner.KIND.name,
        "name": owner.name,
        "uid": owner.metadata.uid,
        "controller": True,
    }
    metadata = {
        "name": name,
        "namespace": owner.namespace,
        "labels": labels(owner),
        "ownerReferences": [reference] if owned and owner.metadata.uid else None,
    }
    return {"apiVersion": kind.api_version, "kind": kind.name, "metadata": compact(metadata), **body}


def is_ours(owner: Resource, live: Json) -> bool:
    """True if the object belongs to that service or gateway.

    Its controller decides. Where it has none, as with a retained claim or a restored backup, its labels do.
    The owner's label alone is not enough, because users put it on their own objects to have those backed up too.
    """
    metadata = live["metadata"]
    for reference in metadata.get("ownerReferences", []):
        if reference.get("controller"):
            return bool((reference["kind"], reference["name"]) == (owner.KIND.name, owner.name))
    found = metadata.get("labels", {})
    return found.get(owner.LABEL) == owner.name and COMPONENT_LABEL in found
