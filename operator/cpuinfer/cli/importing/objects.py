"""Converts the servers among Kubernetes objects of any kinds."""

from cpuinfer.api.base import Json
from cpuinfer.cli.importing import deployment, kserve, kubeai
from cpuinfer.cli.importing.conversion import CannotImport, Conversion
from cpuinfer.cli.importing.neighbours import Neighbours


def convert(objects: list[Json], model: str | None) -> tuple[list[Conversion], list[str]]:
    """Returns a conversion for each server, and remarks on the objects that belong to none."""
    neighbours = Neighbours(objects)
    conversions = [*kserve.convert(neighbours, model), *kubeai.convert(neighbours, model)]
    conversions += deployment.convert(neighbours, model, guess=not conversions)
    if not conversions:
        found = ", ".join(dict.fromkeys(repr(manifest.get("kind")) for manifest in objects)) or "none"
        raise CannotImport(
            "Found no Deployment or compose service that runs vLLM or llama-server, no InferenceService of vLLM or "
            f"Hugging Face, and no KubeAI Model of VLLM or OLlama. Kinds in the files: {found}."
        )
    return conversions, neighbours.leftovers()
