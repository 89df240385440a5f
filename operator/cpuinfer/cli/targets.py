"""What `chat` and `bench` talk to: a service, or a model of a gateway."""

from contextlib import AbstractAsyncContextManager, suppress

from cpuinfer.adapters.kubeconfig import UserKube
from cpuinfer.adapters.kubernetes import ApiError
from cpuinfer.adapters.openai import ModelClient
from cpuinfer.api.resource import InferenceService
from cpuinfer.cli import cluster
from cpuinfer.cli.errors import CommandError
from cpuinfer.cli.gateways import Through, find_gateway, get_gateway

Target = InferenceService | Through


async def find(kube: UserKube, name: str, model: str | None, consumer: str | None) -> Target:
    if model or consumer:
        return Through.choose(await get_gateway(kube, name), model, consumer)
    try:
        return await cluster.get_service(kube, name)
    except CommandError:
        # Whoever may not read gateways is still told which services there are.
        with suppress(ApiError):
            if gateway := await find_gateway(kube, name):
                return Through.choose(gateway, None, None)
        raise


def reach(kube: UserKube, target: Target, port_forward: bool) -> AbstractAsyncContextManager[ModelClient]:
    if isinstance(target, Through):
        return target.reach(kube, port_forward)
    return cluster.reach(kube, target, port_forward)
