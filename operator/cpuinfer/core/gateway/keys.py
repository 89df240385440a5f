"""A gateway's consumers, the keys that each one holds, and the Secrets that those are in."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from cpuinfer.api import kinds
from cpuinfer.api.base import Json
from cpuinfer.api.gateway import Consumer, Gateway
from cpuinfer.api.reasons import Problem, Reason
from cpuinfer.core.objects import secrets

SOLE_CONSUMER = Consumer(name="default")
"""It stands for every client of a gateway that lists no consumers."""

Hashes = Mapping[str, Sequence[str]]
"""Those of each consumer's keys, by the consumer's name."""


def consumers(gateway: Gateway) -> list[Consumer]:
    return gateway.spec.consumers or [SOLE_CONSUMER]


def connection_name(gateway: Gateway, consumer: str) -> str:
    return f"{gateway.name}-{consumer}-connection" if gateway.spec.consumers else secrets.connection_name(gateway)


def source(gateway: Gateway, consumer: Consumer) -> str:
    """Where the consumer's keys are read, as `secret/key`."""
    if reference := consumer.api_key_secret_ref:
        return f"{reference.name}/{reference.key}"
    return f"{connection_name(gateway, consumer.name)}/{secrets.API_KEY}"


def is_generated(connection: Json) -> bool:
    """True if the Secret's key is its consumer's own. A copy of a user's key ends with the reference to it."""
    metadata = connection["metadata"]
    return not metadata.get("annotations", {}).get(kinds.KEY_SOURCE_ANNOTATION) and "deletionTimestamp" not in metadata


def check_not_overwritten(gateway: Gateway, changed: Sequence[Consumer]) -> None:
    """Raises a Problem if a consumer reads its keys where another's are published, and either one has changed."""
    readers = {source(gateway, consumer): consumer for consumer in consumers(gateway) if consumer.api_key_secret_ref}
    for writer in consumers(gateway):
        name = connection_name(gateway, writer.name)
        reader = readers.get(f"{name}/{secrets.API_KEY}", writer)
        if reader.name != writer.name and (reader in changed or writer in changed):
            raise Problem(
                Reason.InvalidApiKeys,
                f"The consumer {reader.name} reads its keys from {name}, which is the Secret of the consumer "
                f"{writer.name}. Copy the keys to a Secret of your own, or rename {writer.name}.",
            )


def without_shared(hashes: Hashes) -> tuple[Hashes, Problem | None]:
    """Takes out each key that two consumers hold, since it cannot tell whose models and limits apply."""
    holders = defaultdict(list)
    for consumer, own in hashes.items():
        for key in set(own):
            holders[key].append(consumer)
    sharers = min((names for names in holders.values() if len(names) > 1), default=None)
    if not sharers:
        return hashes, None
    message = f"The consumers {' and '.join(sharers)} have the same key, which admits nobody. Give each its own."
    unique = {consumer: [key for key in own if len(holders[key]) == 1] for consumer, own in hashes.items()}
    return unique, Problem(Reason.InvalidApiKeys, message)
