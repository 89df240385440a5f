"""Accepts a gateway's spec whole, or not at all. Writing its record is what accepts it."""

from cpuinfer.api import kinds
from cpuinfer.controller.common import exposure
from cpuinfer.controller.common.live_children import identity
from cpuinfer.controller.gateway.credentials import keys_of
from cpuinfer.controller.gateway.scope import Scope
from cpuinfer.core.gateway import edits, keys, objects
from cpuinfer.core.gateway.edits import Record
from cpuinfer.core.gateway.names import Names
from cpuinfer.core.planning.placement import check_pod


async def accept(scope: Scope, earlier: Record) -> Record:
    """Checks the spec and records it. For one that cannot work, it raises before anything that runs is touched."""
    gateway, live = scope.gateway, scope.live
    if earlier.holds(gateway.spec):
        return earlier
    check_pod(gateway.spec.pod)
    held = {consumer.name: await keys_of(scope, consumer) for consumer in keys.consumers(gateway)}
    if problem := keys.without_shared(held)[1]:
        raise problem
    if earlier.spec:
        edits.check_aliases(earlier.spec, gateway.spec, scope.members)

    manifests = [
        *(objects.connection(gateway, consumer, own[0]) for consumer, own in held.items()),
        objects.configuration(gateway, Names.resolve(gateway.spec, scope.members), held),
        *objects.workloads(gateway, scope.cluster, scope.context.settings),
    ]
    await live.dry_run_all(manifests)
    if earlier.spec and earlier.spec.expose != gateway.spec.expose:
        await exposure.dry_run(scope)
    record = Record(earlier.number + 1, gateway.spec)
    await live.create(record.manifest(gateway))
    return record


async def keep_only(scope: Scope, record: Record) -> None:
    """Deletes the earlier records, and replaces a restored one with a copy that the gateway owns."""
    scope.wanted.add(identity(await scope.live.create(record.manifest(scope.gateway))))
    await scope.remove_unwanted(kinds.REVISION)
