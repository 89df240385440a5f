"""Converts the servers among Kubernetes objects of any kinds."""

from cpuinfer.api.base import Json
from cpuinfer.cli.importing import deployment
from cpuinfer.cli.importing.conversion import CannotImport, Conversion
from cpuinfer.cli.importing.neighbours import Neighbours


def convert(objects: list[Json], model: str | None) -> tuple[list[Conversion], list[str]]:
    """Returns a conversion for each server, and remarks on the objects that belong to none."""
    neighbours = Neighbours(objects)
    conversions = deployment.convert(neighbours, model, guess=True)
    if not conversions:
        found = ", ".join(dict.fromkeys(repr(manifest.get("kind")) for manifest in objects)) or "none"
        raise CannotImport(
            f"Found no Deployment and no compose service that runs vLLM or llama-server. Kinds in the files: {found}."
        )
    return conversions, neighbours.leftovers()
