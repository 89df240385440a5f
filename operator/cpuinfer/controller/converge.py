"""Makes the children match a revision, and removes what is left over."""

import secrets as entropy
from contextlib import suppress
from datetime import UTC, datetime

from cpuinfer.api import kinds
from cpuinfer.api.base import Json
from cpuinfer.api.reasons import Problem, Reason
from cpuinfer.controller.jobs import finished_pod
from cpuinfer.controller.live import identity
from cpuinfer.controller.scope import Scope
from cpuinfer.controller.steering import steer
from cpuinfer.core.admission import admission
from cpuinfer.core.children import Credentials, children
from cpuinfer.core.conditions import Verdict
from cpuinfer.core.objects import cache, exposure, jobs, monitoring, secrets, server
from cpuinfer.core.revision import Revision
from cpuinfer.core.rollout import template_hash
from cpuinfer.core.traffic import Traffic


async def apply_children(scope: Scope, revision: Revision) -> Traffic:
    service, traffic = scope.service, steer(scope, revision)
    credentials = Credentials(await _api_key(scope), await scope.references.shared_token())
    claim = scope.live.get(kinds.CLAIM, cache.own_claim_name(service))
    manifests = children(service, revision, credentials, claim, traffic)
    scope.wanted.update(map(identity, manifests))
    for manifest in manifests:
        scope.live.check_free(manifest)
    for manifest in manifests:
        if claim and manifest["kind"] == kinds.CLAIM.name:
            await _update_claim(scope, manifest, claim)
        else:
            await scope.apply(manifest)
    for leftover in (*scope.live.all(kinds.SECRET), *scope.live.all(kinds.BUDGET)):
        if identity(leftover) not in scope.wanted:
            await scope.live.delete(leftover)
    return traffic


async def _api_key(scope: Scope) -> str:
    # A missing Secret has been reported already, and the last key stays good meanwhile.
    with suppress(Problem):
        if key := await scope.references.api_key():
            return key
    # Also with auth off: OpenAI's clients insist on some key, and a pod that is being replaced still checks this one.
    live = scope.live.get(kinds.SECRET, secrets.connection_name(scope.service))
    return secrets.read(live, secrets.API_KEY).decode(errors="replace") or f"sk-{entropy.token_hex(24)}"


async def _update_claim(scope: Scope, manifest: Json, live: Json) -> None:
    bound = live["status"].get("phase") == "Bound"
    if not bound and cache.immutable_difference(scope.service, live):
        # It holds nothing yet, and this is how a wrong class is corrected.
        await scope.live.delete(live)
        return
    size, wanted = (each["spec"]["resources"]["requests"]["storage"] for each in (live, manifest))
    if size != wanted:
        with suppress(Problem):
            if bound:
                await scope.apply(manifest)
                return
        cause = "its class or the quota does not allow that" if bound else "it is not bound yet"
        scope.notes.append(f"The claim should grow from {size} to {wanted}, but {cause}.")
    await scope.apply(cache.resized(manifest, size))


async def expose(scope: Scope) -> tuple[Verdict | None, str | None]:
    """The Exposed condition and the outside URL. Only a name conflict keeps the service from being Ready."""
    service = scope.service
    kind = exposure.wanted_kind(service, scope.cluster, scope.context.settings)
    if kind and kind not in scope.cluster.served:
        missing = f"This cluster does not serve {kind.name}s. Install their CRD, or change expose.type."
        return Verdict(False, "KindNotServed", missing), None
    live = None
    if kind:
        try:
            certificate = await scope.references.certificate()
            live = await scope.apply(exposure.exposure(service, kind, certificate))
        except Problem as problem:
            if problem.reason is Reason.NameConflict:
                raise
            return Verdict(False, problem.reason.name, problem.message), None
    for other in kinds.EXPOSURES:
        if other != kind and (leftover := scope.live.get(other, service.name)):
            await scope.live.delete(leftover)
    return admission(live) if live else (None, None)


async def monitor(scope: Scope, traffic: Traffic) -> None:
    """Somebody's own monitor of the same name, or a refusal, is no reason not to be Ready."""
    for manifest in monitoring.objects(scope.service, traffic, scope.cluster, scope.context.settings):
        try:
            await scope.apply(manifest)
        except Problem as problem:
            scope.notes.append(f"No {manifest['kind']} was made. {problem.message}")
    for kind in kinds.MONITORS:
        if (leftover := scope.live.get(kind, scope.service.name)) and identity(leftover) not in scope.wanted:
            await scope.live.delete(leftover)


async def retire(scope: Scope, revision: Revision) -> None:
    """Removes what earlier revisions needed, once no pod of theirs is left, not even a draining one."""
    service, live = scope.service, scope.live
    pods = [pod for pod in live.pods("server") if pod["status"].get("phase") != "Failed"]
    if not scope.rollout.is_complete or any(template_hash(pod) != revision.template_hash for pod in pods):
        return
    earlier = [record for record in scope.records if not revision.is_recorded_in(record)]
    # The records say which weights are on the claim, so they go last.
    if not await _prune_cache(scope, revision, [Revision.of(record) for record in earlier]):
        return
    spare = {revision.shared_claim, *cache.users_claims(service)}
    claims = [] if service.spec.cache.retain else live.all(kinds.CLAIM)
    files = server.files_name(service, revision.files)
    for leftover in (
        *(claim for claim in claims if claim["metadata"]["name"] not in spare),
        *(each for each in live.all(kinds.CONFIG_MAP) if each["metadata"]["name"] != files and each.get("immutable")),
        *earlier,
    ):
        await live.delete(leftover)


async def _prune_cache(scope: Scope, revision: Revision, earlier: list[Revision]) -> bool:
    service = scope.service
    kept = {weights.path(service.name) for weights in revision.weights}
    stale = {
        weights.path(service.name)
        for each in earlier
        for weights in each.weights
        if each.shared_claim == revision.shared_claim and weights.cached_bytes
    }
    if not revision.shared_claim or stale <= kept:
        return True
    job = jobs.pruning(
        service,
        revision.weights,
        revision.shared_claim,
        revision.single_node_claims,
        datetime.now(UTC),
        scope.cluster,
        scope.context.settings,
    )
    try:
        return await finished_pod(scope, job) is not None
    except Problem as problem:
        scope.notes.append(f"Earlier weights are still on the claim. {problem.message}")
        return False


async def remove_idle_jobs(scope: Scope) -> None:
    for job in scope.live.all(kinds.JOB):
        if identity(job) not in scope.wanted:
            await scope.live.delete(job)
