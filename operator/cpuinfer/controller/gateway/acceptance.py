"""Accepts a gateway's spec whole, or not at all. Writing its record is what accepts it."""

from contextlib import suppress

from cpuinfer.api import kinds
from cpuinfer.api.gateway import Consumer
from cpuinfer.api.reasons import Problem
from cpuinfer.controller.common import exposure
from cpuinfer.controller.common.live_children import identity
from cpuinfer.controller.gateway.credentials import keys_of
from cpuinfer.controller.gateway.scope import Scope
from cpuinfer.core.gateway import edits, keys, objects
from cpuinfer.core.gateway.edits import Record
from cpuinfer.core.gateway.keys import Keys
from cpuinfer.core.gateway.names import Names
from cpuinfer.core.planning.placement import check_pod


async def accept(scope: Scope, earlier: Record) -> Record:
    """Checks the spec and records it. For one that cannot work, it raises before anything that runs is touched."""
    gateway, live = scope.gateway, scope.live
    if earlier.holds(gateway.spec):
        return earlier
    check_pod(gateway.spec.pod)
    changed = edits.with_new_keys(earlier.spec, gateway)
    held = await _check_keys(scope, changed)
    if earlier.spec:
        edits.check_aliases(earlier.spec, gateway.spec, scope.members)

    manifests = [
        *(objects.connection(gateway, consumer, held[consumer.name][0]) for consumer in changed),
        objects.configuration(gateway, Names.resolve(gateway.spec, scope.members), held),
        *objects.workloads(gateway, scope.cluster, scope.context.settings),
    ]
    await live.dry_run_all(manifests)
    if earlier.spec and earlier.spec.expose != gateway.spec.expose:
        await exposure.dry_run(scope)
    record = Record(earlier.number + 1, gateway.spec)
    await live.create(record.manifest(gateway))
    return record


async def _check_keys(scope: Scope, changed: list[Consumer]) -> Keys:
    """Raises for a fault in the keys of those consumers. Another's Secret that has gone bad holds up no edit."""
    held = {consumer.name: await keys_of(scope, consumer) for consumer in changed}
    for consumer in keys.consumers(scope.gateway):
        if consumer.name not in held:
            with suppress(Problem):
                held[consumer.name] = await keys_of(scope, consumer)
    admitting, shared = keys.without_shared(held)
    if shared and any(admitting[consumer.name] != held[consumer.name] for consumer in changed):
        raise shared
    return held


async def keep_only(scope: Scope, record: Record) -> None:
    """Deletes the earlier records, and replaces a restored one with a copy that the gateway owns."""
    scope.wanted.add(identity(await scope.live.create(record.manifest(scope.gateway))))
    await scope.remove_unwanted(kinds.REVISION)
