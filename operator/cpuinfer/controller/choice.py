"""Chooses the revision to run: the recorded one for this spec, or a newly rendered one."""

from dataclasses import dataclass

from cpuinfer.api import kinds
from cpuinfer.api.reasons import Problem, Reason
from cpuinfer.controller.scope import Scope
from cpuinfer.controller.weights import find_weights
from cpuinfer.core.children import Credentials, children
from cpuinfer.core.conditions import Verdict
from cpuinfer.core.objects import cache
from cpuinfer.core.placement import check_pod
from cpuinfer.core.revision import Revision, baseline, differences, fingerprint, render
from cpuinfer.core.storage import Inputs

CURRENT = Verdict(True, "Current", "This operator would render the same pod today.")
_REPLAN = f"To take that, give the annotation {kinds.REPLAN_ANNOTATION} a new value."


@dataclass(frozen=True)
class Choice:
    revision: Revision
    up_to_date: Verdict = CURRENT


async def choose(scope: Scope) -> Choice:
    """Raises a Problem, before anything that runs is touched, for a spec that cannot work."""
    service, references = scope.service, scope.references
    check_pod(service.spec.pod)
    # Whatever is missing would otherwise show up later, as a pod that cannot start.
    await references.token()
    await references.api_key()
    await references.credentials_version()
    chat_template = await references.chat_template()
    access_modes = await _access_modes(scope)

    wanted = fingerprint(service, chat_template)
    recorded = next((each for each in scope.revisions if each.fingerprint == wanted), None)
    inputs = Inputs(
        recorded.weights if recorded else await find_weights(scope, access_modes), chat_template, access_modes
    )
    # The shared claim's size is not in the fingerprint, so a recorded revision would not be refused for it below.
    cache.check_size(service, sum(each.cached_bytes for each in inputs.weights))
    try:
        fresh = render(service, inputs, scope.cluster, scope.context.settings)
    except Problem as problem:
        if recorded is None:
            raise
        return Choice(recorded, Verdict(False, "Outdated", f"A replan would be refused: {problem.message}"))

    if recorded and recorded.template_hash == fresh.template_hash:
        return Choice(recorded)
    fresh = fresh.model_copy(update={"baseline": baseline(service, inputs, scope.cluster, scope.context.settings)})
    return await _consider_update(scope, recorded, fresh) if recorded else Choice(await _record(scope, fresh))


async def _consider_update(scope: Scope, recorded: Revision, fresh: Revision) -> Choice:
    gate, change = scope.context.updates, f"A replan would change {', '.join(differences(recorded, fresh))}."
    manual = (scope.service.spec.rollout.updates or scope.context.settings.updates) == "Manual"
    # Nodes come and go under an autoscaler, and no model should restart for that.
    if manual or recorded.baseline == fresh.baseline:
        return Choice(recorded, Verdict(False, "Outdated", f"{change} {_REPLAN}"))
    # A service that is down has nothing to lose, and its own troubles must not halt everybody's update.
    if not scope.rollout.count("readyReplicas") and scope.key not in gate.under_way:
        return Choice(await _record(scope, fresh))
    if gate.admit(scope.key):
        return Choice(await _record(scope, fresh.model_copy(update={"automatic": True})))
    if gate.halted:
        halted = f"{change} Automatic updates have stopped because another service's failed."
        return Choice(recorded, Verdict(False, "UpdatesHalted", halted))
    return Choice(recorded, Verdict(False, "UpdateQueued", f"{change} Other services are being updated first."))


async def _record(scope: Scope, revision: Revision) -> Revision:
    for manifest in children(scope.service, revision, Credentials(api_key="")):
        scope.live.check_free(manifest)
    number = max((record["revision"] for record in scope.records), default=0) + 1
    await scope.live.create(revision.record(scope.service, number))
    return revision


async def _access_modes(scope: Scope) -> dict[str, list[str]]:
    service = scope.service
    modes = {}
    if own := scope.live.get(kinds.CLAIM, cache.own_claim_name(service)):
        modes[own["metadata"]["name"]] = own["spec"]["accessModes"]
        if own["status"].get("phase") == "Bound" and (field := cache.immutable_difference(service, own)):
            raise Problem(
                Reason.InvalidSpec,
                f"{field} differs from the bound claim {own['metadata']['name']}, which cannot change. "
                "Revert it, or scale to 0 and delete the claim.",
            )
    for name in cache.users_claims(service):
        claim = await scope.context.kube.get(kinds.CLAIM, service.namespace, name)
        if claim is None:
            field = "cache.claimName" if name == service.spec.cache.claim_name else "the pvc:// uri in model"
            raise Problem(Reason.ClaimUnbound, f"The claim {name} does not exist. Create it, or correct {field}.")
        modes[name] = claim["spec"]["accessModes"]
    return modes
