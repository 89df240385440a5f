"""Tells what a restore has brought back from what a deleted resource of the same name has left behind."""

from cpuinfer.api import kinds
from cpuinfer.api.base import Json
from cpuinfer.api.resource import Resource


def owners(live: Json) -> list[Json]:
    found: list[Json] = live["metadata"].get("ownerReferences", [])
    return found


def has_earlier_owner(resource: Resource, live: Json) -> bool:
    """True if the object's controller has another UID than the resource."""
    return any(owner.get("controller") and owner["uid"] != resource.metadata.uid for owner in owners(live))


def is_namesakes(resource: Resource, live: Json, manager: str) -> bool:
    """True for the key or a record of a deleted resource of the same name, which must not pass to this one.

    A restored object has an earlier owner too, but `manager` has not written to it since it was created.
    """
    if live["kind"] not in (kinds.REVISION.name, kinds.SECRET.name) or not has_earlier_owner(resource, live):
        return False
    metadata = live["metadata"]
    entries = [entry for entry in metadata.get("managedFields", []) if entry["manager"] == manager]
    return any(entry.get("time", "") >= metadata["creationTimestamp"] for entry in entries)


def without_service(live: Json) -> list[Json]:
    """Returns the object's owner references, except those to a service or a gateway."""
    return [owner for owner in owners(live) if owner["kind"] not in (kinds.INFERENCE_SERVICE.name, kinds.GATEWAY.name)]
