"""A service's children as the API server has them, and the writes that change them."""

import asyncio
import logging
from collections.abc import Iterator
from http import HTTPStatus
from typing import Self

from cpuinfer.adapters.kubernetes import ApiError, Kube
from cpuinfer.api import kinds
from cpuinfer.api.base import Json
from cpuinfer.api.reasons import Problem, Reason
from cpuinfer.api.resource import InferenceService
from cpuinfer.core import diagnosis, drift, rollout
from cpuinfer.core.cluster import Cluster
from cpuinfer.core.objects import cache, front, secrets
from cpuinfer.core.objects.meta import is_ours

log = logging.getLogger(__name__)

_LISTED = (kinds.REVISION, kinds.POD, kinds.JOB, kinds.CONFIG_MAP)
_KINDS = {kind.name: kind for kind in kinds.CHILDREN}
_REFUSALS = (HTTPStatus.BAD_REQUEST, HTTPStatus.FORBIDDEN, HTTPStatus.UNPROCESSABLE_ENTITY)
# Server-side apply reports an unknown or mistyped field as an internal error.
_UNPARSED = "failed to create typed patch object"


def identity(manifest: Json) -> tuple[str, str]:
    return manifest["kind"], manifest["metadata"]["name"]


class Live:
    def __init__(self, kube: Kube, service: InferenceService, objects: list[Json]) -> None:
        self._kube, self._service = kube, service
        self._objects = {identity(each): each for each in objects}
        self._has_fronts = False

    @classmethod
    async def read(cls, kube: Kube, service: InferenceService, cluster: Cluster) -> Self:
        """Fixed names are read without a selector, so that somebody else's object of that name is seen too."""
        optional = [kind for kind in (*kinds.EXPOSURES, *kinds.MONITORS) if kind in cluster.served]
        named = [
            *((kind, service.name) for kind in (kinds.DEPLOYMENT, kinds.SERVICE, kinds.BUDGET, *optional)),
            (kinds.SERVICE, front.backend_name(service)),
            (kinds.CLAIM, cache.own_claim_name(service)),
            (kinds.SECRET, secrets.connection_name(service)),
            (kinds.SECRET, secrets.token_copy_name(service)),
        ]
        selector = f"{kinds.SERVICE_LABEL}={service.name}"
        found, lists = await asyncio.gather(
            asyncio.gather(*(kube.get(kind, service.namespace, name) for kind, name in named)),
            asyncio.gather(*(kube.list_cached(kind, service.namespace, labelSelector=selector) for kind in _LISTED)),
        )
        live = cls(kube, service, [*filter(None, found), *(each for items in lists for each in items)])
        if live.get(kinds.SERVICE, front.backend_name(service)):
            await live.read_fronts()
        return live

    async def read_fronts(self) -> None:
        """Most services have none, and are spared these requests."""
        if not self._has_fronts:
            self._has_fronts, service = True, self._service
            named = [(kinds.DEPLOYMENT, "waker"), *((kind, "router") for kind in (kinds.DEPLOYMENT, *kinds.GRANTS))]
            reads = (self._kube.get(kind, service.namespace, front.name(service, each)) for kind, each in named)
            self._objects |= {identity(each): each for each in await asyncio.gather(*reads) if each}

    def __iter__(self) -> Iterator[Json]:
        return iter(self._objects.values())

    def get(self, kind: kinds.Kind, name: str) -> Json | None:
        live = self._objects.get((kind.name, name))
        return live if live and self._is_ours(live) else None

    def all(self, kind: kinds.Kind) -> list[Json]:
        return [each for each in self._objects.values() if each["kind"] == kind.name and self._is_ours(each)]

    def pods(self, component: str) -> list[Json]:
        pods = (each for each in self._objects.values() if each["kind"] == kinds.POD.name)
        return [pod for pod in pods if pod["metadata"]["labels"].get(kinds.COMPONENT_LABEL) == component]

    def ready_pods(self, component: str) -> list[Json]:
        return [pod for pod in self.pods(component) if rollout.is_active(pod) and rollout.is_ready(pod)]

    def check_free(self, manifest: Json) -> None:
        live = self._objects.get(identity(manifest))
        if live and not is_ours(self._service, live):
            kind, name = identity(manifest)
            raise Problem(
                Reason.NameConflict,
                f"The {kind} {name} exists and does not belong to this service. Delete it, or rename the service.",
            )

    async def apply(self, manifest: Json) -> Json:
        self.check_free(manifest)
        manifest = drift.stamped(manifest)
        live = self._objects.get(identity(manifest))
        if live and self._is_inherited(live):
            await self.delete(live)
            live = None
        if live and ("deletionTimestamp" in live["metadata"] or drift.is_applied(manifest, live)):
            return live
        if manifest["kind"] == kinds.SECRET.name:
            # A generated key must never overwrite one that was written since we looked.
            if live is None:
                return await self._write(manifest, create=True)
            manifest["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"]
        return await self._write(manifest, create=False)

    async def create(self, manifest: Json) -> Json:
        """For the kinds that cannot change."""
        return self._objects.get(identity(manifest)) or await self._write(manifest, create=True)

    async def delete(self, live: Json) -> None:
        if "deletionTimestamp" not in live["metadata"]:
            await self._kube.delete(_KINDS[live["kind"]], live)
            live["metadata"]["deletionTimestamp"] = None
            self._log("Deleted", live)

    async def _write(self, manifest: Json, create: bool) -> Json:
        write = self._kube.create if create else self._kube.apply
        try:
            self._objects[identity(manifest)] = await write(_KINDS[manifest["kind"]], manifest)
        except ApiError as error:
            if error.status in _REFUSALS or _UNPARSED in error.message:
                raise diagnosis.refused(error.message) from None
            raise
        self._log("Applied", manifest)
        return self._objects[identity(manifest)]

    def _is_ours(self, live: Json) -> bool:
        return is_ours(self._service, live) and not self._is_inherited(live)

    def _is_inherited(self, live: Json) -> bool:
        """A deleted namesake's children linger until they are collected. Its pins and its key end with it."""
        owners = {owner["uid"] for owner in live["metadata"].get("ownerReferences", []) if owner.get("controller")}
        return live["kind"] in (kinds.REVISION.name, kinds.SECRET.name) and not owners <= {self._service.metadata.uid}

    def _log(self, verb: str, manifest: Json) -> None:
        service = f"{self._service.namespace}/{self._service.name}"
        log.info("%s %s %s", verb, *identity(manifest), extra={"service": service})
