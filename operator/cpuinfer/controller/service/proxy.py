"""Keeps the proxy's credentials in a service's namespace for as long as a pod there reads them."""

from cpuinfer.api import kinds
from cpuinfer.api.base import Json
from cpuinfer.controller.service.scope import Scope
from cpuinfer.core.objects import proxy


async def provide(scope: Scope, templates: list[Json]) -> None:
    for secret in proxy.secrets_for(scope.service, scope.context.settings, templates):
        await scope.apply(secret)


async def remove_unwanted(scope: Scope) -> None:
    name = proxy.secret_name(scope.service)
    if (kinds.SECRET.name, name) not in scope.wanted and (secret := scope.live.get(kinds.SECRET, name)):
        await scope.live.delete(secret)
