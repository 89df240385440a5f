"""One large file over several connections."""

import os
import threading
import time
import tracemalloc
from pathlib import Path

import pytest

from cpuinfer.api.reasons import Problem
from cpuinfer.fetch import pieces
from cpuinfer.fetch.cache import Entry
from cpuinfer.fetch.download import download
from cpuinfer.fetch.stores import Access
from fetch.support import fetch, finish, folder_of, interrupt, order_for, read_folder, safetensors, start

PIECE = 1 << 19
WEIGHTS = "model.safetensors"
SIZE = 20 * PIECE + 1000
FILES = {"config.json": b'{"model_type": "llama"}', WEIGHTS: safetensors(SIZE)}
PROBE = (1, 2)
WAIT = 30


@pytest.fixture
def order(hub, tmp_path, monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_BYTES", PIECE)
    return order_for(tmp_path, "acme/tiny", hub.publish("acme/tiny", FILES))


def ranges(hub):
    return sorted((start, end) for path, start, end in hub.ranges if path == WEIGHTS and (start, end) != PROBE)


def partial_of(order):
    return Path(order.root, "partial", folder_of(order).name)


def test_six_connections_carry_it_at_once_and_are_used_again(hub, order):
    all_open = threading.Barrier(6, timeout=WAIT)

    def meet(path, offset, chunk):
        if path == WEIGHTS and offset in range(0, 6 * PIECE, PIECE):
            all_open.wait()
        return chunk

    hub.on_send = meet
    fetch(order)
    assert read_folder(folder_of(order)) == FILES
    assert ranges(hub) == [(start, min(start + PIECE, SIZE)) for start in range(0, SIZE, PIECE)]
    # The listing, config.json and the question whether ranges are served may each take one more.
    assert hub.connections <= 6 + 3


def test_a_slow_piece_holds_the_others_back(hub, tmp_path, monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_BYTES", PIECE)
    shards = {f"model-0000{number}-of-00003.safetensors": safetensors(40 * PIECE + number) for number in (1, 2, 3)}
    order = order_for(tmp_path, "acme/tiny", hub.publish("acme/tiny", {"config.json": b"{}", **shards}))
    fetch(order_for(tmp_path, "acme/warm", hub.publish("acme/warm", FILES)))
    hub.on_send = lambda path, offset, chunk: (time.sleep(0.5) if offset == 0 else None) or chunk
    tracemalloc.start()
    try:
        fetch(order)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    # Six pieces, the stand-in's own buffers and the client. One file is 40 pieces.
    assert peak < 16 * PIECE
    assert read_folder(folder_of(order)).items() >= shards.items()


def test_a_killed_download_leaves_the_start_of_the_file_and_resumes(hub, tmp_path):
    """In a process of its own, and so with pieces of the real size."""
    content, killed = safetensors(42 << 20), threading.Event()
    stall = 9 << 20

    def hold(path, offset, chunk):
        if path == WEIGHTS and offset == stall:
            killed.wait(2 * WAIT)
        return chunk

    hub.on_send = hold
    order = order_for(tmp_path, "acme/tiny", hub.publish("acme/tiny", FILES | {WEIGHTS: content}))
    process = start("download", order)
    # The later pieces have arrived too, but they are not on disk, and so not counted.
    for line in process.stdout:
        done = int(line.split()[1].rstrip(","))
        if done > stall - (1 << 20):
            break
    process.kill()
    killed.set()
    assert finish(process).code == -9
    assert len(ranges(hub)) >= 6
    left = read_folder(partial_of(order))
    assert done <= sum(map(len, left.values()))
    assert left.keys() == FILES.keys()
    assert len(left[WEIGHTS]) <= stall
    assert content.startswith(left[WEIGHTS])

    hub.ranges.clear()
    fetch(order)
    assert ranges(hub)[0][0] == len(left[WEIGHTS])
    assert sum(end - start for start, end in ranges(hub)) == len(content) - len(left[WEIGHTS])
    assert read_folder(folder_of(order))[WEIGHTS] == content


def test_a_file_that_one_connection_began_is_finished_in_pieces(hub, order, monkeypatch):
    def cut(path, offset, chunk):
        if offset >= 3 * PIECE:
            hub.raw_answer = lambda path: [] if path.endswith(WEIGHTS) else None
            raise ConnectionError
        return chunk

    with monkeypatch.context() as earlier:
        earlier.setattr(pieces, "CONNECTIONS", 1)
        earlier.setattr(hub, "on_send", cut)
        with pytest.raises(Problem, match="SourceUnreachable"):
            fetch(order)
    hub.raw_answer = lambda path: None
    hub.ranges.clear()
    reports = []
    left = {name: len(content) for name, content in read_folder(partial_of(order)).items()}
    assert left[WEIGHTS]
    download(order, Access(), reports.append)
    assert ranges(hub)[0] == (left[WEIGHTS], left[WEIGHTS] + PIECE)
    assert (reports[0].done, reports[-1].done) == (sum(left.values()), sum(map(len, FILES.values())))
    assert read_folder(folder_of(order)) == FILES
    assert Entry(Path(order.root), folder_of(order).name).check()


@pytest.mark.parametrize("resumed", [False, True])
def test_a_server_that_ignores_ranges_sends_the_file_once(hub, order, resumed):
    if resumed:
        fetch(order)
        interrupt(order, WEIGHTS)
        hub.ranges.clear()
    hub.serves_ranges = False
    fetch(order)
    # The first answer is dropped after its headers.
    assert ranges(hub) == [(0, SIZE)] * 2
    assert read_folder(folder_of(order)) == FILES


def test_a_server_that_stops_serving_ranges(hub, order):
    def stop(path, offset, chunk):
        hub.serves_ranges &= offset < 15 * PIECE
        return chunk

    hub.on_send = stop
    fetch(order)
    assert read_folder(folder_of(order)) == FILES


def test_a_server_that_refuses_a_range(hub, order):
    refusals = [[b"HTTP/1.1 416 No\r\nConnection: close\r\n\r\n"]]
    hub.raw_answer = lambda path: refusals.pop() if path.endswith(WEIGHTS) and refusals else None
    fetch(order)
    assert ranges(hub) == [(0, SIZE)]


def test_a_server_that_drops_all_but_long_answers(hub, order):
    """As one does that admits a single connection."""

    def drop(path, offset, chunk):
        if path == WEIGHTS and offset != 1 and (WEIGHTS, 0, SIZE) not in hub.ranges:
            raise ConnectionError
        return chunk

    hub.on_send = drop
    fetch(order)
    assert read_folder(folder_of(order)) == FILES


def test_a_dropped_piece_costs_nothing_before_it(hub, order):
    drops = [9 * PIECE + PIECE // 2]

    def drop(path, offset, chunk):
        if offset in drops:
            raise ConnectionError(drops.pop())
        return chunk

    hub.on_send = drop
    fetch(order)
    starts = [start for start, _ in ranges(hub)]
    assert starts[:11] == [*range(0, 10 * PIECE, PIECE), 9 * PIECE + PIECE // 2]
    assert read_folder(folder_of(order)) == FILES


def test_a_wrong_piece_fails_the_digest_and_the_file_is_fetched_whole(hub, order):
    wrong = [7 * PIECE]
    hub.on_send = lambda path, offset, chunk: chunk[::-1] if offset in wrong and wrong.pop() else chunk
    fetch(order)
    assert hub.ranges[-1] == (WEIGHTS, 0, SIZE)
    assert read_folder(folder_of(order)) == FILES


def test_a_corrupt_source_is_never_served(hub, order):
    hub.on_send = lambda path, offset, chunk: chunk[::-1] if offset == 7 * PIECE else chunk
    with pytest.raises(Problem, match=f"CorruptModel: .*{WEIGHTS} arrived"):
        fetch(order)
    assert not folder_of(order).exists()


def test_nothing_follows_a_short_piece():
    content = os.urandom(600)

    def read(offset, length):
        yield content[offset : offset + length - (offset == 200)]

    assert b"".join(pieces.read_in_pieces(read, 0, 600, 6)) == content[:299]
