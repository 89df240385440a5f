"""Leader election with a Lease.

The client library's own never gives the Lease up, and goes on leading while a renewal hangs.
"""

import asyncio
import logging
import socket
import time
import uuid
from contextlib import suppress
from datetime import UTC, datetime

from cpuinfer.adapters.kubernetes import TRANSIENT_ERRORS, Kube
from cpuinfer.api.kinds import LEASE

log = logging.getLogger(__name__)

NAME = "cpuinfer"
_DURATION_SECONDS = 15
_RENEW_WITHIN_SECONDS = 10
_RETRY_SECONDS = 2


class Lease:
    def __init__(self, kube: Kube, namespace: str) -> None:
        self._kube = kube
        self._namespace = namespace
        self._identity = f"{socket.gethostname()}_{uuid.uuid4()}"
        self._seen_version = ""
        self._seen_at = 0.0

    async def acquire(self) -> None:
        while not await self._try_to_hold():  # noqa: ASYNC110 (another process ends the wait)
            await asyncio.sleep(_RETRY_SECONDS)
        log.info("Became the leader")

    async def keep(self) -> None:
        """Returns when the Lease could not be renewed, before another replica may take it."""
        loop = asyncio.get_running_loop()
        with suppress(TimeoutError):
            async with asyncio.timeout(_RENEW_WITHIN_SECONDS) as deadline:
                while True:
                    await asyncio.sleep(_RETRY_SECONDS)
                    attempted_at = loop.time()
                    if await self._try_to_hold():
                        deadline.reschedule(attempted_at + _RENEW_WITHIN_SECONDS)
        log.warning("Lost the lead")

    async def release(self) -> None:
        """Saves the next leader the wait."""
        with suppress(*TRANSIENT_ERRORS):
            async with asyncio.timeout(_RETRY_SECONDS):
                lease = await self._kube.get(LEASE, self._namespace, NAME)
                if lease and lease["spec"].get("holderIdentity") == self._identity:
                    await self._kube.replace(LEASE, lease | {"spec": {}})

    async def _try_to_hold(self) -> bool:
        spec = {
            "holderIdentity": self._identity,
            "leaseDurationSeconds": _DURATION_SECONDS,
            "renewTime": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
        }
        try:
            lease = await self._kube.get(LEASE, self._namespace, NAME)
            if lease is None:
                await self._kube.create(LEASE, {"metadata": {"name": NAME, "namespace": self._namespace}, "spec": spec})
                return True
            # Expiry is measured on our own clock, from when we last saw a change: clocks of two nodes differ.
            if lease["metadata"]["resourceVersion"] != self._seen_version:
                self._seen_version, self._seen_at = lease["metadata"]["resourceVersion"], time.monotonic()
            expired = time.monotonic() - self._seen_at > _DURATION_SECONDS
            if lease["spec"].get("holderIdentity") not in (None, "", self._identity) and not expired:
                return False
            await self._kube.replace(LEASE, lease | {"spec": spec})
        except TRANSIENT_ERRORS as error:
            log.warning("Cannot hold the Lease: %r", error)
            return False
        return True
