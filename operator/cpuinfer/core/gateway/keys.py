"""A gateway's consumers, and the keys that each one holds."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from cpuinfer.api.gateway import Consumer, Gateway
from cpuinfer.api.reasons import Problem, Reason
from cpuinfer.core.objects import secrets

SOLE_CONSUMER = Consumer(name="default")
"""It stands for every client of a gateway that lists no consumers."""

Keys = Mapping[str, Sequence[str]]
"""By the consumer's name."""


def consumers(gateway: Gateway) -> list[Consumer]:
    return gateway.spec.consumers or [SOLE_CONSUMER]


def connection_name(gateway: Gateway, consumer: str) -> str:
    return f"{gateway.name}-{consumer}-connection" if gateway.spec.consumers else secrets.connection_name(gateway)


def without_shared(keys: Keys) -> tuple[Keys, Problem | None]:
    """Takes out each key that two consumers hold, since it cannot tell whose models and limits apply."""
    holders = defaultdict(list)
    for consumer, own in keys.items():
        for key in set(own):
            holders[key].append(consumer)
    sharers = min((names for names in holders.values() if len(names) > 1), default=None)
    if not sharers:
        return keys, None
    message = f"The consumers {' and '.join(sharers)} have the same key, which admits nobody. Give each its own."
    unique = {consumer: [key for key in own if len(holders[key]) == 1] for consumer, own in keys.items()}
    return unique, Problem(Reason.InvalidApiKeys, message)
