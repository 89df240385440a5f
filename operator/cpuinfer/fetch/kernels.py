"""A place in the cache for vLLM's compiled kernels, which suit only the image and the CPU that built them."""

import hashlib
from pathlib import Path

LINK = Path("/tmp/kernels")

_CPUINFO = Path("/proc/cpuinfo")
_IDENTITY = {"model name", "flags", "CPU implementer", "CPU part", "Features"}


def link_kernels(root: Path, image_hash: str, link: Path = LINK, cpuinfo: Path = _CPUINFO) -> None:
    """The pod's spec cannot know the node's CPU, so it names `link`."""
    lines = {line for line in cpuinfo.read_text().splitlines() if line.partition(":")[0].strip() in _IDENTITY}
    cpu_hash = hashlib.sha256("\n".join(sorted(lines)).encode()).hexdigest()[:12]
    folder = root / "kernels" / f"{image_hash}-{cpu_hash}"
    folder.mkdir(parents=True, exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to(folder)
