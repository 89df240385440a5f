"""Keeps the claims that a spec names from being deleted, and deletes a service's own once nothing needs it."""

from cpuinfer.api import kinds
from cpuinfer.api.base import Json
from cpuinfer.controller.service.scope import Scope
from cpuinfer.core.children import ownership
from cpuinfer.core.edits.records import Record
from cpuinfer.core.objects import cache


async def protect(scope: Scope, spec: Json) -> None:
    """Takes the owner off each claim that the spec, which need not be valid, names or asks to keep."""
    own = cache.own_claim_name(scope.service)
    with scope.attempt("remove the owner of a claim that is to be kept"):
        if cache.keeps_claim(scope.service, spec) and (claim := scope.live.get(kinds.CLAIM, own)) and _is_owned(claim):
            await scope.live.set_owners(claim, ownership.without_service(claim))
        for name in sorted(cache.named_claims(spec) - {own}):
            if name.endswith(cache.OWN_SUFFIX):
                await _borrow(scope, name)


async def _borrow(scope: Scope, name: str) -> None:
    """Marks another service's claim, or that service would put itself back as the owner."""
    kube = scope.context.kube
    claim = await kube.get(kinds.CLAIM, scope.service.namespace, name)
    if not claim or kinds.COMPONENT_LABEL not in claim["metadata"].get("labels", {}):
        return
    if _is_owned(claim) or not cache.is_lent(claim):
        annotations = claim["metadata"].get("annotations", {}) | {cache.LENT_ANNOTATION: scope.service.name}
        fields = {"annotations": annotations, "ownerReferences": ownership.without_service(claim)}
        operations = [{"op": "add", "path": f"/metadata/{field}", "value": value} for field, value in fields.items()]
        await kube.patch(kinds.CLAIM, claim, operations)


async def remove_unused(scope: Scope, in_use: list[Record]) -> None:
    """Deletes an unused claim if the service owns it. One without an owner was kept on purpose."""
    service = scope.service
    claim = scope.live.get(kinds.CLAIM, name := cache.own_claim_name(service))
    is_needed = service.spec.cache.retain or any(record.shared_claim == name for record in in_use)
    if is_needed or not claim or not _is_owned(claim) or "deletionTimestamp" in claim["metadata"]:
        return
    # A service that has only just named it has had no pass yet.
    neighbours = await scope.context.kube.list(kinds.INFERENCE_SERVICE, service.namespace)
    if not any(name in cache.named_claims(neighbour["spec"]) for neighbour in neighbours):
        await scope.live.delete(claim)


def _is_owned(claim: Json) -> bool:
    return ownership.owners(claim) != ownership.without_service(claim)
