"""What the gateway costs: beside direct calls to a real model, and under load in front of a stand-in."""

import asyncio
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import aiohttp
import httpx2
from aiohttp import web

from benchmarks.contenders import Address, arena, planned_gguf
from benchmarks.figures import Spread, Table
from benchmarks.rounds import Load, interleave, warm_up
from cpuinfer.api import kinds
from cpuinfer.api.gateway_config import key_hash
from support.api import eventually
from support.gateways import ServedGateway
from support.serving import answers
from testbed.process import free_ports
from testbed.providers import current
from testbed.stack import DEMO_MODEL

LOADS = (Load(1, 16, 128), Load(8, 16, 32))
ROUNDS = 9
PAIRS, STREAMS, REQUESTS, READINGS = 300, 500, 100_000, 5
# Five tokens a second, as a large model on a CPU gives them.
STREAM_TOKENS, TOKEN_SECONDS = 100, 0.2
_EVENT = b'data: {"id":"cmpl-1","object":"text_completion","choices":[{"index":0,"text":" word"}],"usage":null}\n\n'


def run() -> Iterator[Table]:
    yield _with_a_stand_in()
    yield _with_a_model()


def _with_a_model() -> Table:
    with arena() as space:
        ours = planned_gguf(space, "model").wait()
        gateway = ServedGateway(current(), space, "ai").create().wait()
        address = f"http://{space.get(kinds.SERVICE, 'ai')['spec']['clusterIP']}"
        servers = {"direct": ours.through(ours.name), "gateway": Address(address, gateway.connection["OPENAI_API_KEY"])}
        with gateway.http():
            for server in servers.values():
                warm_up(server)
        direct, added = asyncio.run(_first_tokens(*servers.values()))
        speeds = interleave(servers, LOADS, ROUNDS)

    table = Table("A gateway's pod in front of llama.cpp's", ["Measure", "Value"])
    table.add("First token of a direct call, ms", direct)
    table.add("Added to the first token, ms", added)
    for load in LOADS:
        table.add(f"Tokens a second, {load}", Spread.of(speeds["gateway", load]))
        table.add("The same, as a ratio to direct calls", Spread.ratio(speeds["gateway", load], speeds["direct", load]))
    return table


def _with_a_stand_in() -> Table:
    table = Table("The gateway on one core, in front of a stand-in", ["Measure", "Value"])
    with _processes() as (direct, gateway, pid):
        waits, added = asyncio.run(_first_tokens(direct, gateway))
        table.add("First token of a direct call, ms", waits)
        table.add("Added to the first token, ms", added)
        table.add("Memory at rest, MiB", _status(pid, "VmRSS"))

        seconds, cpu = asyncio.run(_streams(direct)), _cpu_seconds(pid)
        through = asyncio.run(_streams(gateway))
        table.add(f"Tokens a second of {STREAMS} open streams, as a ratio to direct calls", seconds / through)
        table.add("Their share of the core", (_cpu_seconds(pid) - cpu) / through)
        table.add("Peak memory with them, MiB", _status(pid, "VmHWM"))

        for reading in range(1, READINGS + 1):
            asyncio.run(_many(gateway, REQUESTS // READINGS))
            table.add(f"Memory after {reading * REQUESTS // READINGS:,} requests, MiB", _status(pid, "VmRSS"))
    return table


@contextmanager
def _processes() -> Iterator[tuple[Address, Address, int]]:
    """The gateway has the last core, and the stand-in and the clients have the others."""
    backend, port, metrics_port = free_ports(3)
    direct, gateway = Address(f"http://127.0.0.1:{backend}", "a"), Address(f"http://127.0.0.1:{port}", "team")
    limits = {"concurrentRequests": 1000, "tokensPerMinute": 10**9}
    config = {
        "format": 1,
        "backends": {"a": {"url": direct.url, "key": direct.key, "batch": STREAMS, "silenceSeconds": 600}},
        "routes": {DEMO_MODEL: {"targets": [{"backend": "a", "model": "a"}]}},
        "consumers": {name: {"keyHashes": [key_hash(name.encode())], **limits} for name in ("team", "other")},
    }
    cores = os.sched_getaffinity(0)
    with tempfile.NamedTemporaryFile("w") as file, tempfile.TemporaryFile() as log:
        json.dump(config, file)
        file.flush()
        flags = "--host=127.0.0.1", f"--port={port}", f"--metrics-port={metrics_port}", f"--config={file.name}"
        ours = subprocess.Popen([sys.executable, "-m", "cpuinfer.front.gateway", *flags], stdout=log)
        stand_in = subprocess.Popen([sys.executable, "-m", __name__, str(backend)])
        try:
            for pid, own in ((ours.pid, {max(cores)}), (stand_in.pid, cores - {max(cores)}), (0, cores - {max(cores)})):
                os.sched_setaffinity(pid, own)
            for address in (direct, gateway):
                with httpx2.Client(base_url=address.url, trust_env=False) as http:
                    eventually(lambda: answers(http, "/health"), 120)
            yield direct, gateway, ours.pid
        finally:
            os.sched_setaffinity(0, cores)
            for process in (ours, stand_in):
                process.kill()
                process.wait()


def _client() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0, force_close=True), raise_for_status=True)


async def _ask(http: aiohttp.ClientSession, server: Address, tokens: int) -> float:
    """Returns the seconds until the first token, once all have come."""
    request = {"model": DEMO_MODEL, "prompt": "Hello", "max_tokens": tokens, "stream": True}
    began, headers = time.perf_counter(), {"Authorization": f"Bearer {server.key}"}
    async with http.post(f"{server.url}/v1/completions", json=request, headers=headers) as response:
        arrivals = [time.perf_counter() - began async for line in response.content if line.startswith(b"data: {")]
    if len(arrivals) < tokens:
        raise RuntimeError(f"{len(arrivals)} of {tokens} tokens came.")
    return arrivals[0]


async def _first_tokens(direct: Address, gateway: Address) -> tuple[Spread, Spread]:
    """Returns a direct call's wait and what the gateway adds, in ms. Each round is the median of its pairs."""
    waits, added = [], []
    async with _client() as http:
        for _ in range(5):
            pairs = []
            for number in range(PAIRS // 5):
                pair = {}
                for server in (direct, gateway) if number % 2 else (gateway, direct):
                    await asyncio.sleep(0.02)
                    pair[server] = 1000 * await _ask(http, server, 1)
                pairs.append(pair)
            waits.append(statistics.median(pair[direct] for pair in pairs))
            added.append(statistics.median(pair[gateway] - pair[direct] for pair in pairs))
    return Spread.of(waits), Spread.of(added)


async def _streams(server: Address) -> float:
    """Opens them within five seconds, and returns the mean time that one took."""

    async def stream(number: int) -> float:
        await asyncio.sleep(5 * number / STREAMS)
        began = time.perf_counter()
        await _ask(http, server, STREAM_TOKENS)
        return time.perf_counter() - began

    async with _client() as http:
        return statistics.mean(await asyncio.gather(*map(stream, range(STREAMS))))


async def _many(server: Address, count: int) -> None:
    async def client() -> None:
        for _ in range(count // 8):
            await _ask(http, server, 1)

    async with _client() as http:
        await asyncio.gather(*(client() for _ in range(8)))


def _status(pid: int, field: str) -> float:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) / 1024 for line in lines if line.startswith(f"{field}:"))


def _cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


async def _stand_in(request: web.Request) -> web.StreamResponse:
    fields = await request.json() if request.can_read_body else {}
    response, began = web.StreamResponse(headers={"Content-Type": "text/event-stream"}), time.monotonic()
    await response.prepare(request)
    for number in range(fields.get("max_tokens", 0)):
        await asyncio.sleep(began + number * TOKEN_SECONDS - time.monotonic())
        await response.write(_EVENT)
    if fields.get("stream_options"):
        await response.write(b'data: {"choices":[],"usage":{"prompt_tokens":1,"completion_tokens":1}}\n\n')
    await response.write_eof(b"data: [DONE]\n\n")
    return response


if __name__ == "__main__":
    app = web.Application()
    app.add_routes([web.route("*", "/{path:.*}", _stand_in)])
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), access_log=None, print=None)
