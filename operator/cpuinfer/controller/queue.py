"""A work queue with the guarantees of client-go's: a key waits at most once, and is never worked on twice at once."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from cpuinfer.adapters.kubernetes import TRANSIENT_ERRORS
from cpuinfer.controller import metrics
from cpuinfer.core.updates import Key

log = logging.getLogger(__name__)

_FIRST_RETRY_SECONDS = 0.25
_LONGEST_RETRY_SECONDS = 60


class WorkQueue:
    def __init__(self) -> None:
        self._due: asyncio.Queue[Key] = asyncio.Queue()
        self._dirty: set[Key] = set()
        self._working: set[Key] = set()
        self._timers: dict[Key, asyncio.TimerHandle] = {}
        self._retry_seconds: dict[Key, float] = {}
        metrics.QUEUE_DEPTH.set_function(self._due.qsize)

    def add(self, key: Key) -> None:
        if key not in self._dirty and key not in self._working:
            self._due.put_nowait(key)
        self._dirty.add(key)

    async def work(self, handle: Callable[[Key], Awaitable[float | None]]) -> None:
        """One worker. `handle` may return the seconds after which it wants the key again."""
        while True:
            key = await self._due.get()
            self._dirty.remove(key)
            self._working.add(key)
            if timer := self._timers.pop(key, None):
                timer.cancel()
            delay = await self._attempt(handle, key)
            self._working.remove(key)
            if key in self._dirty:
                self._due.put_nowait(key)
            elif delay is not None:
                self._timers[key] = asyncio.get_running_loop().call_later(delay, self.add, key)

    async def _attempt(self, handle: Callable[[Key], Awaitable[float | None]], key: Key) -> float | None:
        retry_seconds = self._retry_seconds.pop(key, _FIRST_RETRY_SECONDS)
        try:
            with metrics.PASS_SECONDS.time():
                delay = await handle(key)
        except Exception as error:
            metrics.PASS_ERRORS.inc()
            unexpected = not isinstance(error, TRANSIENT_ERRORS)
            log.warning("Pass failed: %r", error, exc_info=unexpected, extra={"service": "/".join(key)})
            self._retry_seconds[key] = min(2 * retry_seconds, _LONGEST_RETRY_SECONDS)
            return retry_seconds
        log.debug("Reconciled", extra={"service": "/".join(key)})
        return delay
