"""What every source of models can do."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable
from dataclasses import dataclass

from cpuinfer.api.listing import ModelFile

CONNECT_SECONDS = 5
READ_SECONDS = 20
CHUNK_BYTES = 1 << 20

Chunks = Generator[bytes, None, None]


@dataclass(frozen=True)
class Snapshot:
    pin: str
    """Empty until `Store.settle`, where the source keeps no versions."""
    files: list[ModelFile]


class Store(ABC):
    """One model in one source. Every failure is a `Problem`, whose message reads on from the source's uri."""

    @abstractmethod
    def snapshot(self, pin: str | None) -> Snapshot:
        """All files at `pin`, or with none at the source's revision."""

    @abstractmethod
    def read(self, pin: str, file: ModelFile, offset: int = 0) -> Chunks:
        """The bytes of a file from `offset` on."""

    def settle(self, chosen: Snapshot) -> Snapshot:
        """Completes the pin and the digests once the files are chosen, so that a new README moves no pin."""
        return chosen

    def batches(self, files: list[ModelFile]) -> list[list[ModelFile]]:
        """Batches may be read side by side. The files of one are best read in turn, in the order given."""
        return [[file] for file in files]

    def close(self) -> None:  # noqa: B027
        """Drops any connection."""


def fingerprint(files: Iterable[ModelFile]) -> str:
    """The pin of a source that keeps no versions. Pins are stored, so this may never change."""
    facts = sorted((file.path, file.size, file.origin) for file in files)
    return f"sha256:{hashlib.sha256(json.dumps(facts).encode()).hexdigest()}"


def skip(chunks: Iterable[bytes], count: int) -> Chunks:
    """For a server that answers a request for a range with the whole file."""
    for chunk in chunks:
        if count < len(chunk):
            yield chunk[count:]
        count = max(0, count - len(chunk))
