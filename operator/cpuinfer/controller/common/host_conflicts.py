"""Gives a host to one service or gateway. The cluster tells whose it is: the one whose object has that host."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from cpuinfer.api import kinds
from cpuinfer.api.base import Json
from cpuinfer.api.gateway import Gateway
from cpuinfer.api.kinds import HOST_LABEL
from cpuinfer.api.resource import InferenceService, ServiceKey
from cpuinfer.api.status import BaseStatus
from cpuinfer.controller.common.scope import BaseScope
from cpuinfer.core.children import host_conflicts
from cpuinfer.core.objects.listeners import Parents
from cpuinfer.core.status.conditions import Verdict

_KINDS = {kind.name: kind for kind in kinds.EXPOSURES}
_LIST_SECONDS = 5


@asynccontextmanager
async def claim_host(scope: BaseScope, wanted: Json, parents: Parents) -> AsyncIterator[Verdict | None]:
    """Yields the conflict, if there is one. No other pass claims that host until the block ends."""
    host = host_conflicts.host_of(wanted)
    if not host and wanted["kind"] == kinds.ROUTE.name:
        # OpenShift generates one, and its router rejects the newer of two Routes that get the same.
        yield None
        return
    async with scope.context.shared.host_locks.setdefault(_claim(wanted), asyncio.Lock()):
        holder = await _holder(scope, wanted, parents)
        yield host_conflicts.conflict(host, holder) if holder else None


def _claim(exposed: Json) -> str:
    return host_conflicts.host_of(exposed) or f"any host of a {exposed['kind']}"


def _searches(scope: BaseScope, wanted: Json) -> list[tuple[kinds.Kind, str]]:
    """Returns the kinds and the label selectors that find whatever may contend with that object."""
    own_kind, ours = _KINDS[wanted["kind"]], kinds.COMPONENT_LABEL
    hostless = own_kind, f"{ours},!{HOST_LABEL}"
    # An HTTPRoute without a host has those of its listeners, which another may name.
    inherits = own_kind == kinds.HTTP_ROUTE
    if not host_conflicts.host_of(wanted):
        return [(own_kind, ours) if inherits else hostless]
    same_host = f"{ours},{HOST_LABEL}={wanted['metadata']['labels'][HOST_LABEL]}"
    searches = [(kind, same_host) for kind in kinds.EXPOSURES if kind in scope.cluster.served]
    return [*searches, hostless] if inherits else searches


async def _holder(scope: BaseScope, wanted: Json, parents: Parents) -> Json | None:
    context, host = scope.context, host_conflicts.host_of(wanted)
    namespaces = context.settings.watched_namespaces or ("",)
    lists = await asyncio.gather(
        *(_list(scope, kind, name, selector) for kind, selector in _searches(scope, wanted) for name in namespaces)
    )
    rivals = [live for found in lists for live in found if _owner(live) != _owner(wanted)]
    # Not from those lists: what an earlier release made has no host label yet.
    own = [live for live in scope.live if live["kind"] in _KINDS and host_conflicts.host_of(live) == host]

    holder = host_conflicts.holder(wanted, own, rivals, parents) or await _absent_holder(scope, wanted, rivals, parents)
    if holder:
        context.shared.contested_hosts[_claim(wanted)] = holder
        context.referrers.add(scope.key, (_KINDS[holder["kind"]], *_owner(holder)[1]))
        scope.look_again = True
    else:
        for rival in rivals:
            if host_conflicts.contend(wanted, rival, parents):
                kind, key = _owner(rival)
                context.shared.queues[kind].add(key)
    return holder


async def _list(scope: BaseScope, kind: kinds.Kind, namespace: str, selector: str) -> list[Json]:
    with scope.attempt_optional(f"look for another {kind.name} with this host"):
        async with asyncio.timeout(_LIST_SECONDS):
            found = await scope.context.kube.list_cached(kind, namespace, labelSelector=selector)
        return [live for live in found if "deletionTimestamp" not in live["metadata"]]
    return []


async def _absent_holder(scope: BaseScope, wanted: Json, rivals: list[Json], parents: Parents) -> Json | None:
    """Returns the last holder of the host, if its service still wants it.

    A service keeps its host while its object is gone for a moment, as when it waits for its pods to check keys.
    """
    last = scope.context.shared.contested_hosts.get(_claim(wanted))
    if not last or _owner(last) == _owner(wanted) or not host_conflicts.contend(wanted, last, parents):
        return None
    if _owner(last) not in map(_owner, rivals):
        kind, key = _owner(last)
        manifest = await scope.context.kube.get(kind, *key)
        if manifest and _still_wants(manifest, last, scope.context.settings.expose):
            return last
    del scope.context.shared.contested_hosts[_claim(wanted)]
    return None


def _still_wants(manifest: Json, last: Json, default_type: str) -> bool:
    exposed = BaseStatus.model_validate(manifest.get("status", {})).condition("Exposed")
    if "deletionTimestamp" in manifest["metadata"] or not exposed or exposed.reason == host_conflicts.CONFLICT:
        return False
    expose = manifest["spec"].get("expose", {})
    host, wanted_type = host_conflicts.host_of(last), expose.get("type", default_type)
    return bool(expose.get("host") == host and (wanted_type != "None" if host else wanted_type == last["kind"]))


def _owner(live: Json) -> tuple[kinds.Kind, ServiceKey]:
    metadata = live["metadata"]
    resource = InferenceService if kinds.SERVICE_LABEL in metadata["labels"] else Gateway
    return resource.KIND, (metadata["namespace"], metadata["labels"].get(resource.LABEL, ""))
