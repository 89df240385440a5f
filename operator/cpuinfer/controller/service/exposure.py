"""Keeps a service's outside address, but never in front of a pod that lacks the key check."""

from cpuinfer.api import kinds
from cpuinfer.api.base import Json
from cpuinfer.controller.common import exposure
from cpuinfer.controller.service.scope import Scope
from cpuinfer.core.edits.publishing import lacks_key_check
from cpuinfer.core.edits.records import Record
from cpuinfer.core.objects import front
from cpuinfer.core.objects.exposure import wanted_kind
from cpuinfer.core.rollout import has_ended
from cpuinfer.core.status.conditions import Verdict, kept

_KEY_CHECK_PENDING = Verdict(False, "KeyCheckPending", "The address is published once every pod checks the API key.")


async def expose(scope: Scope, accepted: Record) -> tuple[Verdict | None, str | None]:
    """Returns the Exposed condition and the URL."""
    service = scope.service
    if accepted.partial and service.spec.expose.type != "None":
        return kept(service.status, "Exposed").get("Exposed"), service.status.url
    is_wanted = wanted_kind(service, scope.cluster, scope.context.settings)
    if is_wanted and lacks_key_check(service, _pods_and_templates(scope, accepted)):
        await exposure.withdraw(scope)
        return _KEY_CHECK_PENDING, None
    return await exposure.expose(scope)


def _pods_and_templates(scope: Scope, accepted: Record) -> list[Json]:
    """Every pod that can take a request now, and the template of every pod that may come."""
    pods = [pod for component in ("server", *front.COMPONENTS) for pod in scope.live.pods(component)]
    return [
        *(pod for pod in pods if not has_ended(pod)),
        *(deployment["spec"]["template"] for deployment in scope.live.all(kinds.DEPLOYMENT)),
        *(record.template for record in scope.in_use(accepted)),
    ]
