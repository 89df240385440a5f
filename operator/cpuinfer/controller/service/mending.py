"""Replaces pods that have a known fault, a few services at a time, also under `Manual` and under a refused edit."""

from cpuinfer.api.reasons import Problem
from cpuinfer.api.spec import AuthSpec
from cpuinfer.controller.service.scope import Scope
from cpuinfer.core.edits import floor
from cpuinfer.core.edits.records import Record
from cpuinfer.core.edits.update_limit import KNOWN_FAULT
from cpuinfer.core.objects import workload
from cpuinfer.core.status.conditions import Verdict

_REPLACE = "With rollout.strategy Replace, new pods would cost requests. Set it to Surge, or replan the service."


async def mend(scope: Scope, record: Record, auth: AuthSpec) -> tuple[Record, Verdict | None]:
    """Returns the record to follow, and the UpToDate condition if its pods still have a fault."""
    service, gate = scope.service, scope.context.updates
    faults = floor.faults(record, service, auth)
    if not faults:
        return record, None
    is_serving = scope.rollout.count("readyReplicas") > 0
    if is_serving and service.spec.rollout.strategy == "Replace":
        return record, verdict(faults, _REPLACE)
    if is_serving and not gate.admit(scope.key):
        wait = "Updates have stopped because another service's failed." if gate.halted else "Other services go first."
        return record, verdict(faults, wait)

    fields = {"number": scope.records.next_number, "served_at": None, "automatic": is_serving}
    mended = floor.mended(record, service, scope.cluster, scope.context.settings).model_copy(update=fields)
    with scope.attempt("replace pods that have a known fault"):
        try:
            await scope.live.dry_run(workload.deployment(service, mended.template, replicas=1))
        except Problem as problem:
            return record, verdict(faults, f"New pods are refused: {problem.message}")
        return await scope.store(mended), None
    return record, verdict(faults, "See Ready.")


def verdict(faults: list[str], way_out: str) -> Verdict:
    return Verdict(False, KNOWN_FAULT, " ".join([*(f"The pods {fault}." for fault in faults), way_out]))
