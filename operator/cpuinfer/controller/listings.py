"""Lists models on the Hub in the background, once for all the services that ask, so that no worker waits for it."""

import asyncio
import hashlib
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

from cpuinfer.api.listing import Listing
from cpuinfer.api.reasons import Problem, Reason
from cpuinfer.api.sources import Source
from cpuinfer.controller import metrics
from cpuinfer.core.updates import Key
from cpuinfer.fetch.inspect import inspect

_FRESH_SECONDS = 60
_FIRST_RETRY_SECONDS = 2
_FORGET_SECONDS = 600
# Most answers come in this time, and then no Inspecting status has to be written.
_WAIT_SECONDS = 0.5


@dataclass
class _Entry:
    answer: Listing | Problem | None = None
    expires_at: float = 0
    retry_seconds: float = _FIRST_RETRY_SECONDS
    task: asyncio.Task[None] | None = None
    waiters: set[Key] = field(default_factory=set)


class HubListings:
    def __init__(self, wake: Callable[[Key], None]) -> None:
        self._wake = wake
        self._entries: dict[tuple[Source, str | None, bool, bytes], _Entry] = {}
        self._threads = ThreadPoolExecutor(max_workers=16, thread_name_prefix="hub")

    async def get(self, asker: Key, source: Source, pin: str | None, adapter: bool, token: str | None) -> Listing:
        # What one credential may see, another may not.
        credential = hashlib.sha256((token or "").encode()).digest()
        entry = self._entries.setdefault((source, pin, adapter, credential), _Entry())
        if entry.task is None and time.monotonic() >= entry.expires_at:
            # A failure stands until the retry has an answer, which keeps the status steady.
            entry.answer = entry.answer if isinstance(entry.answer, Problem) else None
            read = partial(inspect, source, token=token, pin=pin, adapter=adapter)
            entry.task = asyncio.create_task(self._refresh(entry, read))
            await asyncio.wait([entry.task], timeout=_WAIT_SECONDS)
        if isinstance(entry.answer, Listing):
            return entry.answer
        entry.waiters.add(asker)
        problem = entry.answer or Problem(Reason.Inspecting, f"Listing {source.location} on the Hub.")
        raise Problem(problem.reason, problem.message)

    def forget_old(self) -> None:
        horizon = time.monotonic() - _FORGET_SECONDS
        self._entries = {key: each for key, each in self._entries.items() if each.task or each.expires_at > horizon}

    async def _refresh(self, entry: _Entry, read: Callable[[], Listing]) -> None:
        try:
            entry.answer = await asyncio.get_running_loop().run_in_executor(self._threads, read)
            lifetime, result = float(_FRESH_SECONDS), "Listed"
        except Exception as error:
            unexpected = Problem(Reason.SourceUnreachable, f"Reading the Hub failed with {type(error).__name__}.")
            entry.answer = error if isinstance(error, Problem) else unexpected
            lifetime, result = entry.retry_seconds, entry.answer.reason.name
            entry.retry_seconds = min(2 * lifetime, _FRESH_SECONDS)
        metrics.HUB_LISTINGS.labels(result).inc()
        entry.expires_at, entry.task = time.monotonic() + lifetime, None
        while entry.waiters:
            self._wake(entry.waiters.pop())
