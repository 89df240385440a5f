"""What every source of models can do."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable
from dataclasses import dataclass

from cpuinfer.api.listing import ModelFile

CONNECT_SECONDS = 5
READ_SECONDS = 20

Chunks = Generator[bytes, None, None]


@dataclass(frozen=True)
class Snapshot:
    pin: str
    files: list[ModelFile]


class Store(ABC):
    """One model in one source. Every failure is a `Problem`, whose message reads on from the source's uri."""

    @abstractmethod
    def snapshot(self, pin: str | None) -> Snapshot:
        """All files at `pin`, or with none at the source's revision."""

    @abstractmethod
    def read(self, pin: str, file: ModelFile, offset: int = 0) -> Chunks:
        """The bytes of a file from `offset` on."""

    def batches(self, files: list[ModelFile]) -> list[list[ModelFile]]:
        """Batches may be read side by side. The files of one are best read in turn, in the order given."""
        return [[file] for file in files]

    @abstractmethod
    def close(self) -> None:
        """Drops any connection."""


def skip(chunks: Iterable[bytes], count: int) -> Chunks:
    """For a server that answers a request for a range with the whole file."""
    for chunk in chunks:
        if count < len(chunk):
            yield chunk[count:]
        count = max(0, count - len(chunk))
