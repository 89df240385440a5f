"""One pass for one service. It is the same whatever event caused it."""

from contextlib import suppress
from dataclasses import dataclass, field, replace

from cpuinfer.api import kinds
from cpuinfer.api.reasons import Outlook, Problem, Reason
from cpuinfer.api.resource import InferenceService
from cpuinfer.controller import converge, report, steering
from cpuinfer.controller.choice import CURRENT, choose
from cpuinfer.controller.context import Context
from cpuinfer.controller.scope import Scope
from cpuinfer.core import diagnosis, rollout
from cpuinfer.core.conditions import Verdict
from cpuinfer.core.objects.meta import selector_query
from cpuinfer.core.objects.workload import internal_url
from cpuinfer.core.revision import Revision, fingerprint
from cpuinfer.core.traffic import Traffic, first_replicas
from cpuinfer.core.updates import UPDATE_FAILED, UPDATING, Key

# No watch tells of a download's progress, the Hub, an event or a user's claim, so those are looked at again.
_POLL_SECONDS = {Reason.Downloading: 3, Reason.SourceUnreachable: 3, Reason.RateLimited: 3}
_USUAL_POLL_SECONDS = 10


@dataclass
class _Outcome:
    problem: Problem | None = None
    revision: Revision | None = None
    traffic: Traffic | None = None
    verdicts: dict[str, Verdict] = field(default_factory=dict)
    outside_url: str | None = None


async def reconcile(context: Context, key: Key) -> float | None:
    context.referrers.forget(key)
    manifest = await context.kube.get(kinds.INFERENCE_SERVICE, *key)
    if manifest is None or "deletionTimestamp" in manifest["metadata"]:
        report.forget(context, key)
        return None
    try:
        service = InferenceService.parse(manifest)
    except Problem as problem:
        await report.publish(context, manifest, problem)
        return None

    scope = await Scope.observe(context, service)
    outcome = await (_look_on(scope) if service.spec.suspend else _act(scope))
    finding = progress = outcome.problem or await _judge(scope, outcome.revision)
    growth = None
    if outcome.revision and not outcome.problem and _is_only_resizing(scope):
        finding, growth = _serving(outcome.revision), progress
    if outcome.traffic:
        outcome.verdicts |= steering.verdicts(scope, outcome.traffic, growth)
    if _is_updating(scope, outcome):
        failed = finding.reason.outlook in (Outlook.STALLED, Outlook.WAITING)
        outcome.verdicts["UpToDate"] = (
            Verdict(False, UPDATE_FAILED, "An automatic update failed, so no other service gets one. See Ready.")
            if failed
            else Verdict(False, UPDATING, "An automatic update is rolling out.")
        )
    await report.publish(context, manifest, finding, _facts(scope, outcome), outcome.verdicts)
    context.queue.saw(key, [manifest, *scope.live])
    return None if progress.reason.outlook is Outlook.FINE else _POLL_SECONDS.get(progress.reason, _USUAL_POLL_SECONDS)


async def _act(scope: Scope) -> _Outcome:
    outcome = _Outcome()
    try:
        choice = await choose(scope)
        outcome.traffic = await converge.apply_children(scope, choice.revision)
        outcome.revision, outcome.verdicts["UpToDate"] = choice.revision, choice.up_to_date
        await converge.retire(scope, choice.revision)
    except Problem as problem:
        # What runs is still kept in repair, and can still be scaled.
        outcome.problem, outcome.revision = problem, scope.running
        if outcome.revision:
            with suppress(Problem):
                outcome.traffic = await converge.apply_children(scope, outcome.revision)
    if outcome.revision and scope.live.get(kinds.SERVICE, scope.service.name):
        try:
            exposed, outcome.outside_url = await converge.expose(scope)
            outcome.verdicts |= {"Exposed": exposed} if exposed else {}
        except Problem as problem:
            outcome.problem = outcome.problem or problem
    if outcome.traffic:
        await converge.monitor(scope, outcome.traffic)
        try:
            await steering.apply_fronts(scope, outcome.traffic)
        except Problem as problem:
            outcome.problem = outcome.problem or problem
    await converge.remove_idle_jobs(scope)
    return outcome


async def _look_on(scope: Scope) -> _Outcome:
    """Under `suspend` the status still follows the pods."""
    scope.context.autoscalers.forget(scope.key)
    status = scope.service.status
    kept = (each for each in status.conditions if each.type in ("Exposed", "UpToDate"))
    verdicts = {each.type: Verdict(each.status == "True", each.reason, each.message) for each in kept}
    outcome = _Outcome(revision=scope.running, verdicts=verdicts, outside_url=status.url)
    try:
        wanted = fingerprint(scope.service, await scope.references.chat_template())
        if not outcome.revision or outcome.revision.fingerprint != wanted or not scope.rollout.deployment:
            outcome.problem = Problem(Reason.Suspended, "The current spec is not applied. Unset suspend to apply it.")
        elif scope.service.spec.can_sleep and not scope.rollout.wanted:
            outcome.problem = Problem(Reason.Suspended, "The service sleeps, and nothing wakes it. Unset suspend.")
    except Problem as problem:
        outcome.problem = problem
    return outcome


async def _judge(scope: Scope, revision: Revision | None) -> Problem:
    progress = scope.rollout
    if revision is None or not progress.deployment:
        return diagnosis.diagnose(diagnosis.Observed(pods=[]))
    if scope.service.spec.can_sleep and not progress.wanted:
        if fault := steering.front_fault(scope, "waker"):
            return Problem(Reason.WakerNotReady, fault)
        return Problem(Reason.Sleeping, "The service is idle. A request wakes it, and is answered.")
    if progress.is_complete:
        if not progress.count("replicas"):
            return Problem(Reason.ScaledToZero, "The service has no replicas.")
        return _serving(revision)

    pods = [pod for pod in scope.live.pods("server") if rollout.is_active(pod)]
    current = [pod for pod in pods if rollout.template_hash(pod) == progress.template_hash]
    unready = [pod for pod in current if not rollout.is_ready(pod)]
    if current and not unready and not progress.creation_failure:
        if len(pods) > len(current):
            return Problem(Reason.RollingOut, "New pods answer, and the old ones are being stopped.")
        return Problem(Reason.Loading, "Waiting for the Deployment to report all of its replicas.")
    seen = replace(
        await scope.context.evidence.gather(scope.service.namespace, unready),
        creation_failure=progress.creation_failure,
        surging=scope.service.spec.rollout.strategy == "Surge" and len(pods) > len(current),
        version_assumed=revision.version_assumed,
        needs_root=revision.needs_root,
    )
    return diagnosis.diagnose(seen)


def _serving(revision: Revision) -> Problem:
    return Problem(Reason.Serving, f"{revision.model_name} is answering.")


def _is_only_resizing(scope: Scope) -> bool:
    """A replica that the load has asked for does not make the service unready while it starts."""
    spec, progress = scope.service.spec, scope.rollout
    if not spec.autoscaling or not progress.deployment or not progress.wanted:
        return False
    hashes = {rollout.template_hash(pod) for pod in scope.live.pods("server") if rollout.is_active(pod)}
    return hashes == {progress.template_hash} and progress.count("readyReplicas") >= first_replicas(spec)


def _is_updating(scope: Scope, outcome: _Outcome) -> bool:
    automatic = outcome.revision is not None and outcome.revision.automatic
    # The earlier record goes when the rollout ends, so later trouble is not put down to the update.
    replacing = len(scope.records) > 1 and not scope.rollout.is_complete
    return automatic and replacing and outcome.verdicts.get("UpToDate") == CURRENT


def _facts(scope: Scope, outcome: _Outcome) -> dict[str, object]:
    service, revision = scope.service, outcome.revision
    facts: dict[str, object] = {
        "replicas": scope.rollout.count("replicas"),
        "ready_replicas": scope.rollout.count("readyReplicas"),
        "selector": selector_query(service),
    }
    if revision:
        facts |= {
            "url": outcome.outside_url or internal_url(service),
            "plan": revision.plan.model_copy(update={"notes": [*revision.plan.notes, *dict.fromkeys(scope.notes)]}),
            "pins": [weights.pin for weights in revision.weights],
        }
    return facts
