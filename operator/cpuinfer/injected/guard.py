"""ASGI middleware that runs inside vLLM: it checks the API key, makes health truthful and drains before a stop.

Run as a script, it is the preStop hook. This file is mounted into images that we do not build, so it uses the
standard library of Python 3.9 alone. The sidecar of other engines is made of the same `Load` and `Watchdog`.
"""

from __future__ import annotations

import asyncio
import hashlib
import hmac
import http.client
import io
import json
import os
import re
import secrets
import signal
import sys
import time
import wave
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

AsgiScope = dict[str, Any]
Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
App = Callable[[AsgiScope, Receive, Send], Awaitable[None]]
Clock = Callable[[], float]

FROZEN_LINE = "cpuinfer: the engine has made no progress"
TRIAL_FAILED_LINE = "cpuinfer: a trial request failed"
READY_LINE = "cpuinfer: the engine has answered a trial request"
METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8"
IN_FLIGHT_METRIC = "cpuinfer_requests_in_flight"
IDLE_METRIC = "cpuinfer_idle_seconds"
NO_BFLOAT16_METRIC = "cpuinfer_cpu_lacks_bfloat16"
KEY_NEEDED = "Send a valid API key as 'Authorization: Bearer <key>'."
JSON_TYPE = "application/json"
DRAIN_HEADER = "x-cpuinfer-drain"
# Every model pod can write there, whatever its image and its user.
SHARED_MEMORY = Path("/dev/shm")

TRIALS: dict[str, tuple[str, Message]] = {
    "generate": ("/v1/completions", {"prompt": "Hello", "max_tokens": 1}),
    "embed": ("/v1/embeddings", {"input": "Hello"}),
    "rerank": ("/v1/rerank", {"query": "Hello", "documents": ["Hello"]}),
    "classify": ("/classify", {"input": "Hello"}),
    # Without a language, the model would hear the sound twice: first to detect one.
    "transcribe": ("/v1/audio/transcriptions", {"language": "en", "max_completion_tokens": 1}),
}
# An outside address publishes only /v1.
ALIASES = {"/v1/classify": "/classify"}

# Cache use is among them because no token is counted until the last chunk of a long prompt.
PROGRESS = (
    b"vllm:prompt_tokens_total",
    b"vllm:generation_tokens_total",
    b"vllm:kv_cache_usage_perc",
    b"vllm:gpu_cache_usage_perc",
)


class Process(NamedTuple):
    pid: int
    parent: int
    cpu_ticks: int


class Load:
    """The clients' requests: how many there are, and when the last one ended."""

    quiet_seconds = 6.0
    """Time for endpoints to be withdrawn, and for vLLM to close idle connections, which it does after five."""

    def __init__(self, clock: Clock = time.monotonic) -> None:
        self.clock = clock
        self.requests = 0
        self.request_at = self.clock()

    @contextmanager
    def counting(self) -> Iterator[None]:
        self.requests += 1
        try:
            yield
        finally:
            self.requests -= 1
            self.request_at = self.clock()

    @property
    def idle_seconds(self) -> int:
        return 0 if self.requests else int(self.clock() - self.request_at)

    def gauges(self) -> bytes:
        """The contract's two metrics. An engine's own count the trials too, so they cannot tell idleness."""
        in_flight = gauge(IN_FLIGHT_METRIC, "Clients' requests that have not ended, running or waiting.", self.requests)
        return in_flight + gauge(
            IDLE_METRIC, "Time since a client's request ended, and 0 during one.", self.idle_seconds
        )

    async def drain(self, give_up: Callable[[], bool]) -> None:
        """Returns when there has been no request for a while."""
        began = self.clock()
        while not give_up():
            if not self.requests and self.clock() - max(began, self.request_at) > self.quiet_seconds:
                return
            await asyncio.sleep(0.1)


class Watchdog:
    """Decides whether the engine works: a busy one moves its counters, and an idle one passes a trial.

    A subclass says how to reach the engine.
    """

    sample_seconds = 5.0
    idle_seconds = 30.0
    """An engine that shows no progress for this long is given a trial."""
    progress: tuple[bytes, ...]
    """The names of the counters."""

    def __init__(self, clock: Clock = time.monotonic) -> None:
        self.clock = clock
        self.model = os.environ["CPUINFER_MODEL"]
        self.task = os.environ["CPUINFER_TASK"]
        self.step_seconds = float(os.environ["CPUINFER_STEP_SECONDS"])
        self.proven = False
        self.frozen = False
        self.passed_at = self.progress_at = self.clock()

    async def post(self, path: str, content_type: str, body: bytes) -> tuple[int, bytes]:
        raise NotImplementedError

    async def metrics(self) -> bytes:
        raise NotImplementedError

    def processes(self) -> list[Process]:
        raise NotImplementedError

    async def watch(self) -> None:
        trial: asyncio.Task[None] | None = None
        counters: list[bytes] = []
        ticks, computing_at = 0, self.clock()
        while True:
            silence = self.clock() - self.progress_at
            if (trial is None or trial.done()) and (not self.proven or silence > self.idle_seconds):
                trial = asyncio.ensure_future(self.try_engine())
            # One step can take minutes, but only in an engine that is using the CPU.
            is_computing = self.clock() - computing_at < self.idle_seconds
            patience = self.idle_seconds + (self.step_seconds if is_computing else self.idle_seconds)
            if self.frozen:
                # Only progress ends a freeze. The preStop hook that follows one uses the container's CPU too.
                patience = self.idle_seconds
            was_frozen, self.frozen = self.frozen, self.proven and silence > patience
            if self.frozen and not was_frozen:
                report(f"{FROZEN_LINE} for {silence:.0f} s.")

            await asyncio.sleep(self.sample_seconds)
            lines = (await self.metrics()).splitlines()
            earlier_counters, counters = counters, [line for line in lines if line.startswith(self.progress)]
            if counters != earlier_counters:
                self.progress_at = self.clock()
            earlier_ticks, ticks = ticks, sum(process.cpu_ticks for process in self.processes())
            if ticks > earlier_ticks + 1:
                computing_at = self.clock()

    async def try_engine(self) -> None:
        path, request = TRIALS[self.task]
        fields = {"model": self.model, **request}
        if self.task == "transcribe":
            status, answer = await self.post(path, *upload(fields, silent_wav()))
        else:
            status, answer = await self.post(path, JSON_TYPE, json.dumps(fields).encode())
        if status != 200:
            report(f"{TRIAL_FAILED_LINE}: {status} {' '.join(answer[:300].decode(errors='replace').split())}")
            return
        if not self.proven:
            report(READY_LINE)
        self.proven = True
        self.passed_at = self.progress_at = self.clock()


class Guard(Watchdog):
    """The middleware. vLLM finds it by its `--middleware` flag."""

    progress = PROGRESS
    speech_rest_seconds = 600.0
    """The time between trials of a speech model that nobody waits for.

    Whisper pads any sound to 30 seconds, so a large one computes for seconds on even the shortest.
    """

    def __init__(self, app: App, clock: Clock = time.monotonic) -> None:
        super().__init__(clock)
        self.app = app
        self.keys_file = os.environ.get("CPUINFER_KEYS")
        self.load = Load(clock)
        self.drains = 0
        self.watching: asyncio.Task[None] | None = None
        self.probe_scope: AsgiScope = {}
        """That of a probe. The guard's own requests copy it, since it holds the server's state."""

    async def __call__(self, scope: AsgiScope, receive: Receive, send: Send) -> None:
        path = scope.get("path")
        if path == "/health/startup":
            await self.health(scope, receive, send, may_pass=True)
        elif path == "/health" or (path == "/" and scope.get("method") == "GET"):
            # The load balancers of GKE and AWS check the root, and have no key.
            await self.health(scope, receive, send, may_pass=not self.frozen)
        elif path == "/health/drain" and is_from_hook(scope):
            await self.drain(receive)
            await respond(send, 200, "Drained.")
        elif path in ("/metrics", "/metrics/"):
            await self.publish_metrics(scope, send)
        elif scope["type"] == "lifespan" or is_preflight(scope):
            await self.app(scope, receive, send)
        elif self.is_authorized(scope):
            await self.serve(scope, receive, send)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close", "code": 1008})
        else:
            await respond(send, 401, KEY_NEEDED)

    def is_authorized(self, scope: AsgiScope) -> bool:
        return admits(self.keys_file, dict(scope["headers"]).get(b"authorization", b""))

    async def publish_metrics(self, scope: AsgiScope, send: Send) -> None:
        status, engines_own = await self.call(scope, "GET", "/metrics")
        if status != 200:
            await respond(send, status, "The engine gave no metrics.")
            return
        headers = [(b"content-type", METRICS_TYPE.encode())]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": self.load.gauges() + cpu_gauge() + engines_own})

    async def serve(self, scope: AsgiScope, receive: Receive, send: Send) -> None:
        async def send_amended(message: Message) -> None:
            # The prefix router asks this route for a prompt's tokens. It turns to /tokenize on 404, but not on 403.
            if message.get("status") == 403 and scope["path"].endswith("/render"):
                message = {**message, "status": 404}
            # A client that keeps its connection would go on talking to this pod after it has left the Service.
            await send(with_header(message, b"connection", b"close") if self.drains else message)

        if path := ALIASES.get(scope["path"]):
            scope = {**scope, "path": path, "raw_path": path.encode()}
        with self.load.counting():
            await self.app(scope, receive, send_amended)

    async def drain(self, receive: Receive) -> None:
        """Holds the preStop hook until no request is left."""
        hung_up = asyncio.ensure_future(disconnection(receive))
        self.drains += 1
        try:
            await self.load.drain(give_up=lambda: self.frozen or hung_up.done())
        finally:
            self.drains -= 1
            hung_up.cancel()

    async def health(self, scope: AsgiScope, receive: Receive, send: Send, may_pass: bool) -> None:
        if self.watching is None or self.watching.done():
            self.probe_scope = dict(scope)
            self.watching = asyncio.ensure_future(self.watch())
        if self.proven and may_pass:
            await self.app({**scope, "path": "/health", "raw_path": b"/health"}, receive, send)
        else:
            await respond(send, 503, "The engine is frozen." if self.frozen else "The engine has not answered yet.")

    async def try_engine(self) -> None:
        may_rest = self.task == "transcribe" and self.proven and not (self.frozen or self.load.requests)
        if may_rest and self.clock() - self.passed_at < self.speech_rest_seconds:
            self.progress_at = self.clock()
        else:
            await super().try_engine()

    async def post(self, path: str, content_type: str, body: bytes) -> tuple[int, bytes]:
        return await self.call(self.probe_scope, "POST", path, content_type, body)

    async def metrics(self) -> bytes:
        return (await self.call(self.probe_scope, "GET", "/metrics"))[1]

    def processes(self) -> list[Process]:
        return other_processes()

    async def call(
        self, scope: AsgiScope, method: str, path: str, content_type: str = JSON_TYPE, body: bytes = b""
    ) -> tuple[int, bytes]:
        """A request to vLLM that never leaves the process."""
        inbox: asyncio.Queue[Message] = asyncio.Queue()
        inbox.put_nowait({"type": "http.request", "body": body})
        sent: list[Message] = []

        async def send(message: Message) -> None:
            sent.append(message)

        headers = [(b"content-type", content_type.encode()), (b"content-length", b"%d" % len(body))]
        request = {**scope, "method": method, "path": path, "raw_path": path.encode(), "query_string": b""}
        try:
            await self.app({**request, "type": "http", "headers": headers}, inbox.get, send)
        except Exception as error:
            return 500, repr(error).encode()
        return sent[0]["status"], b"".join(message.get("body", b"") for message in sent)


def admits(keys_file: str | None, authorization: bytes) -> bool:
    """True if that Authorization header holds one of the keys, or if there is no key check."""
    if keys_file is None:
        return True
    scheme, _, offered = authorization.partition(b" ")
    # Read each time: the kubelet swaps the file when the Secret changes.
    keys = split_keys(Path(keys_file).read_bytes())
    return scheme.lower() == b"bearer" and any(hmac.compare_digest(offered.strip(), key.encode()) for key in keys)


def silent_wav() -> bytes:
    """Returns half a second of silence, at the rate that speech models take."""
    file = io.BytesIO()
    with wave.open(file, "wb") as sound:
        sound.setnchannels(1)
        sound.setsampwidth(2)
        sound.setframerate(16_000)
        sound.writeframes(bytes(16_000))
    return file.getvalue()


def upload(fields: Message, wav: bytes) -> tuple[str, bytes]:
    """Returns the content type and the body of a form with those fields and that file."""
    boundary = secrets.token_hex()
    opening = f"--{boundary}\r\nContent-Disposition: form-data; name="
    head = "".join(f'{opening}"{name}"\r\n\r\n{value}\r\n' for name, value in fields.items())
    head += f'{opening}"file"; filename="trial.wav"\r\nContent-Type: audio/wav\r\n\r\n'
    return f"multipart/form-data; boundary={boundary}", head.encode() + wav + f"\r\n--{boundary}--\r\n".encode()


def report(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def gauge(name: str, meaning: str, value: int) -> bytes:
    return f"# HELP {name} {meaning}\n# TYPE {name} gauge\n{name} {value}\n".encode()


@cache
def cpu_gauge(cpuinfo: Path = Path("/proc/cpuinfo")) -> bytes:
    """Few clusters label their nodes with the CPU's instructions, so the pod tells."""
    lacks = cpuinfo.exists() and "bf16" not in cpuinfo.read_text()
    return gauge(NO_BFLOAT16_METRIC, "1 if the CPU has no instructions for bfloat16.", int(lacks))


def with_header(message: Message, name: bytes, value: bytes) -> Message:
    if message["type"] != "http.response.start":
        return message
    return {**message, "headers": [*message.get("headers", []), (name, value)]}


def split_keys(content: bytes) -> list[str]:
    """The keys in a file, one a line, without blank lines and comments. A file that is not UTF-8 text has none."""
    try:
        text = content.decode()
    except UnicodeDecodeError:
        return []
    # UTF-16 without a byte order mark is valid UTF-8, with a NUL beside each letter.
    if "\0" in text:
        return []
    # Joined files have a byte order mark in the middle. splitlines() would also end a comment at a form feed.
    lines = [line.strip() for line in re.split(r"[\r\n]", text.replace("\ufeff", ""))]
    return [line for line in lines if line and not line.startswith("#")]


def is_preflight(scope: AsgiScope) -> bool:
    """True for a CORS preflight. A browser sends no key with it, and vLLM answers it before any route."""
    names = {name for name, _ in scope["headers"]}
    return scope.get("method") == "OPTIONS" and {b"origin", b"access-control-request-method"} <= names


def is_from_hook(scope: AsgiScope) -> bool:
    """True if the caller has shown that it can write a file in this container.

    Its address proves nothing: a mesh's sidecar and a forwarded port also call from loopback.
    """
    return drain_marker(dict(scope["headers"]).get(DRAIN_HEADER.encode(), b"")).exists()


def drain_marker(token: bytes) -> Path:
    """Returns the file that proves a drain's token, which is hashed so that it cannot name another file."""
    return SHARED_MEMORY / f"cpuinfer-drain-{hashlib.sha256(token).hexdigest()}"


async def disconnection(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


async def respond(send: Send, status: int, message: str) -> None:
    body = json.dumps({"error": {"message": message, "code": status}} if status >= 400 else {}).encode()
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    if status == 401:
        headers.append((b"www-authenticate", b"Bearer"))
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})


def stop(port: int) -> None:
    """Waits until the server has drained, or kills one that is still loading."""
    token = secrets.token_hex()
    marker = drain_marker(token.encode())
    marker.touch()
    connection = http.client.HTTPConnection("127.0.0.1", port)
    try:
        connection.request("GET", "/health/drain", headers={DRAIN_HEADER: token})
    except ConnectionRefusedError:
        # While it loads, vLLM swallows SIGTERM and would hold its memory for the whole grace period.
        for process in other_processes():
            if process.parent == 0:
                os.kill(process.pid, signal.SIGKILL)
    else:
        connection.getresponse()
    finally:
        connection.close()
        marker.unlink()


def other_processes() -> list[Process]:
    """Returns the other processes of this container, which are those of the pod that share its cgroup."""
    return processes_with("cgroup", lambda cgroup: cgroup == Path("/proc/self/cgroup").read_bytes())


def processes_with(file: str, fits: Callable[[bytes], bool]) -> list[Process]:
    """Returns the other processes of the pod whose file of that name in /proc fits."""
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if int(folder.name) != os.getpid() and fits((folder / file).read_bytes()):
                stat = (folder / "stat").read_text().rpartition(")")[2].split()
                found.append(Process(int(folder.name), parent=int(stat[1]), cpu_ticks=int(stat[11]) + int(stat[12])))
    return found


if __name__ == "__main__":
    stop(int(sys.argv[1]))
