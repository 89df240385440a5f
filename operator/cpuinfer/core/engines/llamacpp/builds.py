"""llama.cpp's builds: how to tell an image's, and what differs between them. No other module compares build numbers."""

import re
from dataclasses import dataclass
from enum import Enum

from cpuinfer.api.reasons import Problem, Reason
from cpuinfer.api.spec import RuntimeSpec

OLDEST = 9222
"""The oldest build that has been run. Every flag that has no gate below exists from this one on."""
NEWEST = 12651

# The build of each numbered release that is known. A later release is taken for the latest of these.
_RELEASES = {(0, 5): 11146, (1, 0): 12359}


class Gate(Enum):
    """A member's value is the first build that has it, and the first that no longer does."""

    MMAP_FLAGS = 0, 10875
    LOAD_MODE_FLAG = 10875, None
    # It may be older, and assuming it too late only costs memory.
    RERANKS_IN_STEPS = 11312, None
    # It went some time after b11312. Assuming it for too long only costs memory.
    ENCODER_LOGITS = 0, 12627


@dataclass(frozen=True)
class Runtime:
    """An image, with its build of llama.cpp."""

    image: str
    build: int
    build_assumed: bool

    def has(self, gate: Gate) -> bool:
        since, until = gate.value
        return self.build >= since and (until is None or self.build < until)

    @property
    def note(self) -> str:
        if self.build_assumed:
            return f"llama.cpp. The tag names no build, so b{self.build} is assumed: set runtime.version."
        return f"llama.cpp b{self.build}."


def identify(spec: RuntimeSpec, default_image: str) -> Runtime:
    """Finds the image's build: from the spec where it gives one, and otherwise from the tag."""
    image = spec.image or default_image
    name, _, tag = image.partition("@")[0].rpartition("/")[2].partition(":")
    # llama.cpp went from 0.9 to 1.0.
    if "vllm" in name or re.match(r"v?0\.\d\d", spec.version or ""):
        raise Problem(
            Reason.InvalidSpec,
            "runtime.image or runtime.version is vLLM's, and this model is a GGUF, so llama.cpp serves it. "
            "Remove them, or name an image with llama-server.",
        )
    build = _build_in(spec.version or tag, releases_count=bool(spec.version) or tag.startswith("server"))
    if build is not None and build < OLDEST:
        field = "runtime.version" if spec.version else "runtime.image"
        raise Problem(
            Reason.InvalidSpec, f"{field} names llama.cpp b{build}, and b{OLDEST} is the oldest that works. Raise it."
        )
    return Runtime(image, build or NEWEST, build_assumed=build is None)


def _build_in(text: str, releases_count: bool) -> int | None:
    if numbered := re.search(r"(?:^|-)b(\d{1,6})(?:-|$)", text):
        return int(numbered[1])
    # Any other image's number is its builder's own.
    if releases_count and (release := re.search(r"(?:^|-)v?(\d{1,3})\.(\d{1,3})", text)):
        return max(
            (build for key, build in _RELEASES.items() if key <= (int(release[1]), int(release[2]))), default=None
        )
    return None
