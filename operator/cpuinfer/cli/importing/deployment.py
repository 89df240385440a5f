"""Converts a Deployment, with the claim, Service and Route or Ingress that go with it."""

from cpuinfer.api.base import Json
from cpuinfer.cli.importing import engines, pod
from cpuinfer.cli.importing.conversion import Conversion, Part
from cpuinfer.cli.importing.neighbours import Neighbours, ObjectMetadata


class _Spec(Part):
    replicas: int | None = None
    strategy: Json = {}
    template: pod.Template


class _Deployment(Part):
    metadata: ObjectMetadata
    spec: _Spec


def convert(neighbours: Neighbours, model: str | None, *, guess: bool) -> list[Conversion]:
    """Returns a conversion for each Deployment of an engine. With `guess`, an image's name may be all that tells."""
    manifests = neighbours.of_kind("Deployment")
    deployments = [_Deployment.read(manifest, "A Deployment") for manifest in manifests]
    servers = {
        (number, index): pod.server_in(each.spec.template.spec, container, neighbours, each.metadata.namespace)
        for number, each in enumerate(deployments)
        for index, container in enumerate(each.spec.template.spec.containers)
    }
    conversions: dict[int, Conversion] = {}
    for (number, index), reader in engines.recognise(servers, guess=guess).items():
        if number not in conversions:
            metadata = deployments[number].metadata
            conversions[number] = Conversion(name=Conversion.name_from(metadata.name), namespace=metadata.namespace)
            neighbours.use(manifests[number])
            engines.read(reader, conversions[number], servers[number, index], model)
            _read(conversions[number], deployments[number], index, neighbours)
    return list(conversions.values())


def _read(conversion: Conversion, deployment: _Deployment, container: int, neighbours: Neighbours) -> None:
    spec, template = deployment.spec, deployment.spec.template
    pod.read(conversion, template, template.spec.containers[container], neighbours)
    conversion.set("replicas", None if spec.replicas == 1 else spec.replicas)
    conversion.set("rollout.strategy", "Replace" if spec.strategy.get("type") == "Recreate" else None)
    neighbours.read_exposure(conversion, template.metadata.labels)
    conversion.note(
        "The operator never takes over an object. Before applying this, delete the Deployment "
        f"{deployment.metadata.name} and any Service, Route or Ingress of that name, or import with another --name."
    )
