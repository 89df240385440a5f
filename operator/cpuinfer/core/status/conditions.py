"""Turns the outcome of a pass into conditions. Nothing else writes one."""

from datetime import datetime, timedelta
from typing import NamedTuple, TypeVar

from cpuinfer.api.findings import Finding
from cpuinfer.api.reasons import Outlook, Reason
from cpuinfer.api.status import BaseStatus, Condition

# Time for a cluster autoscaler or a provisioner to act before a person is called.
PATIENCE = timedelta(minutes=10)

AnyStatus = TypeVar("AnyStatus", bound=BaseStatus)


class Verdict(NamedTuple):
    """A condition without its type, its generation and its time."""

    holds: bool
    reason: str
    message: str


def summarise(
    previous: AnyStatus,
    generation: int,
    now: datetime,
    finding: Finding,
    ready_replicas: int,
    others: dict[str, Verdict],
) -> AnyStatus:
    """Returns the previous status, with the conditions for this finding."""
    outlook = finding.reason.outlook
    verdicts = {"Ready": Verdict(outlook is Outlook.FINE, finding.reason.name, finding.message)}
    if ready_replicas:
        verdicts["Available"] = Verdict(True, "ReplicaReady", "At least one replica answers.")
    else:
        verdicts["Available"] = Verdict(False, "NoReplicaReady", "No replica answers.")
    # Flux's convention: these two are present only while they are true.
    if outlook is not Outlook.FINE:
        stalled = is_stalled(previous, generation, now, finding.reason)
        verdicts["Stalled" if stalled else "Reconciling"] = verdicts["Ready"]._replace(holds=True)
    conditions = [_condition(previous, generation, now, type, verdict) for type, verdict in (verdicts | others).items()]
    since = _waiting_since(previous, generation, now, finding.reason)
    return previous.model_copy(
        update={"observed_generation": generation, "conditions": conditions, "waiting_since": since}
    )


def is_stalled(previous: BaseStatus, generation: int, now: datetime, reason: Reason) -> bool:
    """True if only a person can help: at once for some reasons, and for others once they have lasted."""
    if since := _waiting_since(previous, generation, now, reason):
        was_stalled = _continues(previous.condition("Stalled"), generation, reason)
        return was_stalled or now - datetime.fromisoformat(since) >= PATIENCE
    return reason.outlook is Outlook.STALLED


def kept(previous: BaseStatus, *types: str) -> dict[str, Verdict]:
    """Returns the conditions of those types as they were, for a pass that has learnt nothing new of them."""
    conditions = (condition for condition in previous.conditions if condition.type in types)
    return {old.type: Verdict(old.status == "True", old.reason, old.message) for old in conditions}


def timestamp(now: datetime) -> str:
    return now.strftime("%Y-%m-%dT%H:%M:%SZ")


def _waiting_since(previous: BaseStatus, generation: int, now: datetime, reason: Reason) -> str | None:
    if reason.outlook is not Outlook.WAITING:
        return None
    if previous.waiting_since and _continues(previous.condition("Ready"), generation, reason):
        return previous.waiting_since
    return timestamp(now)


def _continues(earlier: Condition | None, generation: int, reason: Reason) -> bool:
    return earlier is not None and (earlier.reason, earlier.observed_generation) == (reason.name, generation)


def _condition(previous: BaseStatus, generation: int, now: datetime, type: str, verdict: Verdict) -> Condition:
    earlier = previous.condition(type)
    since = timestamp(now)
    if earlier and earlier.status == str(verdict.holds):
        since = earlier.last_transition_time
    return Condition(
        type=type,
        status="True" if verdict.holds else "False",
        reason=verdict.reason,
        message=verdict.message,
        observed_generation=generation,
        last_transition_time=since,
    )
