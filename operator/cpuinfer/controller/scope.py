"""One service, as one pass sees it."""

from dataclasses import dataclass, field
from typing import Self

from cpuinfer.api import kinds
from cpuinfer.api.base import Json
from cpuinfer.api.resource import InferenceService
from cpuinfer.controller.context import Context
from cpuinfer.controller.live import Live, identity
from cpuinfer.controller.references import References
from cpuinfer.core.cluster import Cluster
from cpuinfer.core.revision import Revision
from cpuinfer.core.rollout import Rollout
from cpuinfer.core.updates import Key


@dataclass
class Scope:
    context: Context
    service: InferenceService
    cluster: Cluster
    live: Live
    references: References
    wanted: set[tuple[str, str]] = field(default_factory=set)
    """The children that this pass has asked for. Others are left over."""
    notes: list[str] = field(default_factory=list)
    missing_metrics: str | None = None
    _parsed: dict[str, Revision] = field(default_factory=dict)

    @classmethod
    async def observe(cls, context: Context, service: InferenceService) -> Self:
        cluster = context.survey.cluster
        references = References(context.kube, context.referrers, service, context.settings)
        return cls(context, service, cluster, await Live.read(context.kube, service, cluster), references)

    @property
    def key(self) -> Key:
        return self.service.namespace, self.service.name

    @property
    def records(self) -> list[Json]:
        """Newest first."""
        return sorted(self.live.all(kinds.REVISION), key=lambda record: -record["revision"])

    @property
    def revisions(self) -> list[Revision]:
        records = {record["metadata"]["uid"]: record for record in self.records}
        self._parsed = {uid: self._parsed.get(uid) or Revision.of(record) for uid, record in records.items()}
        return list(self._parsed.values())

    @property
    def rollout(self) -> Rollout:
        return Rollout(self.live.get(kinds.DEPLOYMENT, self.service.name) or {})

    @property
    def running(self) -> Revision | None:
        """The revision that the Deployment has, or would get back if it were lost."""
        revisions, template_hash = self.revisions, self.rollout.template_hash
        return next((each for each in revisions if each.template_hash == template_hash), next(iter(revisions), None))

    async def apply(self, manifest: Json) -> Json:
        self.wanted.add(identity(manifest))
        return await self.live.apply(manifest)
