"""Writes the status, and an Event for each change of reason."""

import logging
from collections.abc import Mapping
from datetime import UTC, datetime

from cpuinfer.adapters.kubernetes import TRANSIENT_ERRORS
from cpuinfer.api import kinds
from cpuinfer.api.base import Json
from cpuinfer.api.reasons import Outlook, Problem, Reason
from cpuinfer.api.status import Condition, Status
from cpuinfer.controller import metrics
from cpuinfer.controller.context import Context
from cpuinfer.core.conditions import Verdict, summarise
from cpuinfer.core.updates import Key

log = logging.getLogger(__name__)

_ANNOUNCED = ("Ready", "Exposed", "Autoscaling", "Balancing")
# Every start goes through these.
_PASSING = ("Pending", "RouterNotReady", "WakerNotReady")
_TRANSIENT_FAULTS = (Reason.SourceUnreachable, Reason.RateLimited, Reason.EngineFrozen)


async def publish(
    context: Context,
    manifest: Json,
    finding: Problem,
    facts: Mapping[str, object] | None = None,
    verdicts: dict[str, Verdict] | None = None,
) -> None:
    metadata = manifest["metadata"]
    key, generation = (metadata["namespace"], metadata["name"]), metadata["generation"]
    previous = Status.model_validate(manifest.get("status", {}))
    status = previous.model_copy(update={**(facts or {}), "observed_generation": generation})
    conditions = summarise(previous, generation, datetime.now(UTC), finding, status.ready_replicas, verdicts or {})
    status = status.model_copy(update={"conditions": conditions})

    if _comparable(status) != _comparable(previous):
        written = await context.kube.set_status(kinds.INFERENCE_SERVICE, manifest, status.to_json())
        # An edit that slipped in meanwhile is in that version too, and still needs its pass.
        if all(written["metadata"].get(each) == metadata.get(each) for each in ("generation", "annotations")):
            context.queue.saw(key, [written])
        for condition in conditions:
            earlier = previous.condition(condition.type)
            if condition.type in _ANNOUNCED and (not earlier or earlier.reason != condition.reason):
                await _announce(context, manifest, condition)
    metrics.READY.labels(*key).set(finding.reason.outlook is Outlook.FINE)
    for due in context.updates.note(key, status):
        context.queue.add(due)


def forget(context: Context, key: Key) -> None:
    metrics.READY.remove(*key)
    context.autoscalers.forget(key)
    for due in context.updates.note(key, None):
        context.queue.add(due)


def _comparable(status: Status) -> Json:
    return status.to_json() | {"conditions": {each.type: each for each in status.conditions}}


def _is_warning(condition: Condition) -> bool:
    if condition.type != "Ready":
        return condition.status == "False" and condition.reason not in _PASSING
    reason = Reason[condition.reason]
    return reason.outlook in (Outlook.WAITING, Outlook.STALLED) or reason in _TRANSIENT_FAULTS


async def _announce(context: Context, manifest: Json, condition: Condition) -> None:
    metadata = manifest["metadata"]
    fields = {"service": f"{metadata['namespace']}/{metadata['name']}", "reason": condition.reason}
    log.info(condition.message, extra=fields)
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    subject = {"apiVersion": manifest["apiVersion"], "kind": manifest["kind"]}
    event = {
        "metadata": {"generateName": f"{metadata['name']}.", "namespace": metadata["namespace"]},
        "involvedObject": subject | {field: metadata[field] for field in ("name", "namespace", "uid")},
        "type": "Warning" if _is_warning(condition) else "Normal",
        "reason": condition.reason,
        "message": condition.message,
        "source": {"component": "cpuinfer"},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }
    try:
        await context.kube.create(kinds.EVENT, event)
    except TRANSIENT_ERRORS as error:
        log.warning("Cannot record an Event: %r", error, extra=fields)
