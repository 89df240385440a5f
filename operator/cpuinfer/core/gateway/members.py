"""What a gateway needs to know of a service."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from cpuinfer.api import kinds, quantity
from cpuinfer.api.base import Json
from cpuinfer.api.gateway import GatewaySpec
from cpuinfer.api.gateway_config import Backend
from cpuinfer.api.reasons import Problem
from cpuinfer.api.resource import InferenceService
from cpuinfer.api.status import Plan
from cpuinfer.core.engines.registry import DEFAULT_ENGINE, ENGINES
from cpuinfer.core.objects import secrets
from cpuinfer.core.objects.workload import internal_url
from cpuinfer.injected import guard

# A waker must have the time to say itself that the model did not start.
_SPARE_SECONDS = 30


@dataclass(frozen=True)
class Member:
    """A service that has a plan and a connection Secret."""

    service: InferenceService
    plan: Plan
    labels: dict[str, str]
    created: str
    key: str
    sent_name: str
    """The name that all of its pods answer to, even during a change of model."""

    @classmethod
    def of(cls, manifest: Json, secrets_by_name: Mapping[str, Json]) -> Self | None:
        metadata, service = manifest["metadata"], InferenceService.named_like(manifest)
        # Under an edit that does not parse, the service goes on serving.
        with suppress(Problem):
            service = InferenceService.parse(manifest)
        labels, plan = metadata.get("labels", {}), service.status.plan
        connection = secrets_by_name.get(secrets.connection_name(service))
        if not plan or not connection or kinds.COPY_LABEL in labels or "deletionTimestamp" in metadata:
            return None
        name = secrets.read(connection, secrets.MODEL).decode(errors="replace")
        # Its pods read the same Secret as a file of keys. No header can hold a control character.
        key = next(filter(str.isprintable, guard.split_keys(secrets.read(connection, secrets.API_KEY))), "")
        return cls(service, plan, labels, metadata["creationTimestamp"], key, name or service.name)

    @property
    def name(self) -> str:
        return self.service.name

    @property
    def is_available(self) -> bool:
        """True if a request would be answered now, or held until the service has woken."""
        status = self.service.status
        is_waking = self.service.spec.can_sleep and bool(status.history) and not status.condition("Stalled")
        return bool(status.ready_replicas) or status.is_asleep or is_waking

    def claims(self) -> dict[str, str]:
        """Returns the names that it answers to beside its own, each with the name to send to it."""
        adapters = {adapter.name: adapter.name for adapter in self.service.spec.model.adapters}
        return {self.plan.model_name or self.sent_name: self.sent_name} | adapters

    def backend(self, gateway: GatewaySpec) -> Backend:
        spec = self.service.spec
        engine = ENGINES.get(self.plan.engine or "", DEFAULT_ENGINE)
        slots = self.plan.max_num_seqs or spec.engine.max_num_seqs or engine.usual_batch
        if spec.autoscaling:
            batch = max(slots, spec.autoscaling.target_concurrency) * spec.autoscaling.most
        else:
            batch = slots * max(1, spec.replicas)
        timeout = max(quantity.seconds(expose.timeout) for expose in (spec.expose, gateway.expose))
        return Backend(
            url=internal_url(self.service),
            key=self.key,
            available=self.is_available,
            batch=batch,
            silence_seconds=timeout + _SPARE_SECONDS,
        )
