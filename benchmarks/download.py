"""One large file over one connection and over several, from a stand-in Hub that limits each connection's rate."""

import os
import tempfile
import time
from collections.abc import Iterator
from unittest import mock

from benchmarks.figures import Spread, Table
from cpuinfer.api.sources import FetchItem, FetchOrder, GgufChoice
from cpuinfer.fetch import pieces
from cpuinfer.fetch.download import download
from cpuinfer.fetch.stores import Access
from testbed.hub import StandInHub

_MEBIBYTES = 96
_MEBIBYTES_PER_SECOND = 8
_ROUNDS = 3


def _slowly(_path: str, _offset: int, chunk: bytes) -> bytes:
    time.sleep(len(chunk) / (_MEBIBYTES_PER_SECOND << 20))
    return chunk


def _seconds(item: FetchItem, connections: int) -> float:
    with tempfile.TemporaryDirectory() as root, mock.patch.object(pieces, "CONNECTIONS", connections):
        start = time.perf_counter()
        download(FetchOrder(root=root, items=[item]), Access(), lambda _: None)
        return time.perf_counter() - start


def run() -> Iterator[Table]:
    with StandInHub() as hub, mock.patch.dict(os.environ, HF_ENDPOINT=hub.url):
        pin = hub.publish("acme/large", {"model.gguf": os.urandom(_MEBIBYTES << 20)})
        item = FetchItem(uri="acme/large", pin=pin, gguf=GgufChoice())
        # This loads the client's libraries.
        _seconds(item, 1)
        hub.on_send = _slowly
        rounds = [(_seconds(item, 1), _seconds(item, pieces.CONNECTIONS)) for _ in range(_ROUNDS)]
    one, several = zip(*rounds, strict=True)
    table = Table(
        f"A file of {_MEBIBYTES} MiB, at {_MEBIBYTES_PER_SECOND} MiB/s for each connection",
        ["Download", "One connection, s", f"{pieces.CONNECTIONS} connections, s", "Times as fast"],
    )
    table.add("One file", Spread.of(one), Spread.of(several), Spread.ratio(one, several))
    yield table
