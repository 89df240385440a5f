"""Turns the outcome of a pass into conditions. Nothing else writes one."""

from datetime import datetime, timedelta
from typing import NamedTuple

from cpuinfer.api.reasons import Outlook, Problem, Reason
from cpuinfer.api.status import Condition, Status

# Time for a cluster autoscaler or a provisioner to act before a person is called.
PATIENCE = timedelta(minutes=10)


class Verdict(NamedTuple):
    holds: bool
    reason: str
    message: str


def summarise(
    previous: Status, generation: int, now: datetime, finding: Problem, ready_replicas: int, others: dict[str, Verdict]
) -> list[Condition]:
    outlook = finding.reason.outlook
    verdicts = {"Ready": Verdict(outlook is Outlook.FINE, finding.reason.name, finding.message)}
    if ready_replicas:
        verdicts["Available"] = Verdict(True, "ReplicaReady", "At least one replica answers.")
    else:
        verdicts["Available"] = Verdict(False, "NoReplicaReady", "No replica answers.")
    # Flux's convention: these two are present only while they are true.
    if outlook is not Outlook.FINE:
        stalled = outlook is Outlook.STALLED or _out_of_patience(previous, generation, now, finding.reason)
        verdicts["Stalled" if stalled else "Reconciling"] = verdicts["Ready"]._replace(holds=True)
    return [_condition(previous, generation, now, type, verdict) for type, verdict in (verdicts | others).items()]


def _out_of_patience(previous: Status, generation: int, now: datetime, reason: Reason) -> bool:
    earlier = previous.condition("Stalled") or previous.condition("Reconciling")
    if reason.outlook is not Outlook.WAITING or not earlier or not _continues(earlier, generation, reason.name):
        return False
    return earlier.type == "Stalled" or now - datetime.fromisoformat(earlier.last_transition_time) >= PATIENCE


def _continues(earlier: Condition, generation: int, reason: str) -> bool:
    return (earlier.reason, earlier.observed_generation) == (reason, generation)


def _condition(previous: Status, generation: int, now: datetime, type: str, verdict: Verdict) -> Condition:
    earlier = previous.condition(type)
    since = now.strftime("%Y-%m-%dT%H:%M:%SZ")
    # Reconciling starts anew with each reason, which makes it the clock for patience.
    restarted = type == "Reconciling" and earlier and not _continues(earlier, generation, verdict.reason)
    if earlier and earlier.status == str(verdict.holds) and not restarted:
        since = earlier.last_transition_time
    return Condition(
        type=type,
        status="True" if verdict.holds else "False",
        reason=verdict.reason,
        message=verdict.message,
        observed_generation=generation,
        last_transition_time=since,
    )
