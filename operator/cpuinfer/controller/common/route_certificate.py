"""Lets a Route name its certificate's Secret, so that the private key stays there."""

from cpuinfer.api import kinds
from cpuinfer.api.base import Json
from cpuinfer.api.reasons import Problem
from cpuinfer.controller.common.scope import BaseScope
from cpuinfer.core.objects.exposure import (
    EXTERNAL_CERTIFICATE,
    certificate_grants,
    certificate_secret,
    grants_name,
    inline_certificate,
)

_GRANTS = (kinds.ROLE, kinds.ROLE_BINDING)


async def is_supported(scope: BaseScope, route: Json) -> bool:
    """True if the cluster keeps that Route's reference to a Secret. OpenShift before 4.19 drops it without a word."""
    if certificate_secret(scope.live.get(kinds.ROUTE, scope.owner.name)):
        return True
    try:
        return bool(certificate_secret(await scope.live.dry_run(route)))
    except Problem as refusal:
        if EXTERNAL_CERTIFICATE not in refusal.message:
            raise
        # Any other complaint is from a server that knows the field, such as that the router lacks its Role so far.
        return "not declared in schema" not in refusal.message


async def apply(scope: BaseScope, route: Json) -> Json:
    """Applies a Route that names a Secret. OpenShift takes it only once its router may read that Secret."""
    await keep_grants(scope, certificate_secret(route))
    try:
        live = await scope.apply(route)
    except Problem:
        live = scope.live.get(kinds.ROUTE, scope.owner.name) or {}
        if not inline_certificate(live):
            raise
    if inline_certificate(live):
        # Applying removes no key that another writer has put there, as a restore does.
        await scope.live.replace(live, "/spec/tls", route["spec"]["tls"])
        return await scope.apply(route)
    return live


def spare_grants(scope: BaseScope) -> None:
    """Keeps the rest of the pass from taking the grants for leftovers. Only `keep_grants` removes them."""
    scope.wanted |= {(kind.name, grants_name(scope.owner)) for kind in _GRANTS}


async def keep_grants(scope: BaseScope, secret: str | None = None) -> None:
    """Lets the router read that Secret, and an earlier one for as long as the Route names it."""
    spare_grants(scope)
    role, binding = (scope.live.get(kind, grants_name(scope.owner)) for kind in _GRANTS)
    granted = {name for rule in (role or {}).get("rules") or [] for name in rule.get("resourceNames", [])}
    in_use = granted and granted & {certificate_secret(scope.live.get(kinds.ROUTE, scope.owner.name))}
    if secrets := sorted(filter(None, {secret, *in_use})):
        for grant in certificate_grants(scope.owner, secrets):
            await scope.apply(grant)
    else:
        for leftover in filter(None, (binding, role)):
            await scope.live.delete(leftover)
