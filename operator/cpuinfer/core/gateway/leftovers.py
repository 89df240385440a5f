"""Finds the Secrets of earlier consumers, and tells which of them may be deleted."""

import re
from collections.abc import Iterable, Iterator

from cpuinfer.api.base import Json
from cpuinfer.api.gateway import Gateway
from cpuinfer.core.gateway import keys


def connections(gateway: Gateway, secrets: Iterable[Json]) -> list[Json]:
    """Returns the connection Secrets that belong to no consumer of the gateway."""
    in_use = {keys.connection_name(gateway, consumer.name) for consumer in keys.consumers(gateway)}
    return [
        secret
        for secret in secrets
        if (name := secret["metadata"]["name"]) not in in_use and re.fullmatch(f"{gateway.name}(-.+)?-connection", name)
    ]


def disposable(secrets: Iterable[Json], specs: list[object], manager: str) -> list[Json]:
    """Returns the Secrets that `manager` has filled and that no spec names, in whichever field."""
    named = set(_strings(specs))
    return [secret for secret in secrets if secret["metadata"]["name"] not in named and _is_filled_by(secret, manager)]


def _is_filled_by(secret: Json, manager: str) -> bool:
    """A user's copy has the labels and the owner of the original, but not its managed fields."""
    entries = secret["metadata"].get("managedFields", [])
    return any(entry["manager"] == manager and "f:data" in entry.get("fieldsV1", {}) for entry in entries)


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
