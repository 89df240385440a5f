"""Reads the services of a gateway's namespace."""

import asyncio

from cpuinfer.api import kinds
from cpuinfer.api.resource import ServiceKey
from cpuinfer.controller.common.context import KindContext
from cpuinfer.controller.common.references import Referenced
from cpuinfer.core.gateway.members import Member


def any_service(namespace: str) -> Referenced:
    """What a gateway refers to, so that a change to any service of the namespace wakes it."""
    return kinds.INFERENCE_SERVICE, namespace, "*"


async def read_members(context: KindContext, key: ServiceKey) -> list[Member]:
    namespace, _ = key
    context.referrers.add(key, any_service(namespace))
    services, secrets = await asyncio.gather(
        context.kube.list(kinds.INFERENCE_SERVICE, namespace),
        context.kube.list_cached(kinds.SECRET, namespace, labelSelector=kinds.SERVICE_LABEL),
    )
    by_name = {secret["metadata"]["name"]: secret for secret in secrets}
    return [member for service in services if (member := Member.of(service, by_name))]
