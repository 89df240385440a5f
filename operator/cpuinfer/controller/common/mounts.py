"""Makes a changed Secret reach the pods that mount it."""

from collections.abc import Iterable

from cpuinfer.api import kinds
from cpuinfer.api.base import Json
from cpuinfer.controller.common.live_children import LiveChildren


async def refresh(live: LiveChildren, pods: Iterable[Json], secret: Json) -> None:
    """Annotates the pods. The kubelet refreshes a mounted Secret once a minute, and at once when its pod changes."""
    version = secret["metadata"].get("resourceVersion", "")
    for pod in pods:
        if pod["metadata"].get("annotations", {}).get(kinds.CONFIG_ANNOTATION) != version:
            await live.annotate(pod, kinds.CONFIG_ANNOTATION, version)
