"""Keeps the Route, Ingress or HTTPRoute."""

from cpuinfer.adapters.kubernetes import TRANSIENT_ERRORS
from cpuinfer.api import kinds
from cpuinfer.api.base import Json
from cpuinfer.api.reasons import Problem, Reason
from cpuinfer.controller.common.host_conflicts import claim_host
from cpuinfer.controller.common.scope import BaseScope, failure
from cpuinfer.core.objects.exposure import exposure, wanted_kind
from cpuinfer.core.status.addresses import admission
from cpuinfer.core.status.conditions import Verdict


async def expose(scope: BaseScope) -> tuple[Verdict | None, str | None]:
    """Applies or withdraws the outside address, and returns the Exposed condition and the URL.

    Only a name conflict keeps the resource from being Ready.
    """
    kind = wanted_kind(scope.owner, scope.cluster, scope.context.settings)
    if kind is None:
        await withdraw(scope)
        return None, None
    if kind not in scope.cluster.served:
        return Verdict(False, "KindNotServed", _not_served(kind)), None

    try:
        # The Service of that name may be somebody else's, which must not be published.
        if not scope.live.get(kinds.SERVICE, scope.owner.name):
            return None, None
        manifest = await _manifest(scope, kind)
        async with claim_host(scope, manifest) as conflict:
            if conflict:
                await withdraw(scope)
                return conflict, None
            live = await scope.apply(manifest)
    except (Problem, *TRANSIENT_ERRORS) as error:
        problem = error if isinstance(error, Problem) else failure(f"apply the {kind.name}", error)
        if problem.reason is Reason.NameConflict:
            scope.problems.append(problem)
        scope.look_again = True
        return Verdict(False, problem.reason.name, problem.message), None
    await withdraw(scope, but=kind)
    return admission(live)


async def dry_run(scope: BaseScope) -> None:
    """Raises if the address that the spec asks for cannot be made."""
    if kind := wanted_kind(scope.owner, scope.cluster, scope.context.settings):
        if kind not in scope.cluster.served:
            raise Problem(Reason.InvalidSpec, _not_served(kind))
        await scope.live.dry_run(await _manifest(scope, kind))


async def _manifest(scope: BaseScope, kind: kinds.Kind) -> Json:
    return exposure(scope.owner, kind, await scope.references.certificate(scope.owner.spec.expose))


async def withdraw(scope: BaseScope, but: kinds.Kind | None = None) -> None:
    for kind in kinds.EXPOSURES:
        leftover = None
        if kind != but:
            with scope.attempt_optional(f"look for an earlier {kind.name}"):
                leftover = scope.live.get(kind, scope.owner.name)
        if leftover:
            with scope.attempt(f"withdraw the {kind.name}"):
                await scope.live.delete(leftover)


def _not_served(kind: kinds.Kind) -> str:
    return f"This cluster does not serve {kind.name}s. Install their CRD, or change expose.type."
