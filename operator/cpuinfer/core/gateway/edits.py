"""How a gateway goes from one spec to the next. A ControllerRevision holds the spec that was accepted last."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from pydantic import ValidationError

from cpuinfer.api import kinds
from cpuinfer.api.base import Json
from cpuinfer.api.gateway import Consumer, Gateway, GatewaySpec
from cpuinfer.api.reasons import Problem, Reason
from cpuinfer.core.cluster import Cluster
from cpuinfer.core.gateway.keys import consumers
from cpuinfer.core.gateway.members import Member
from cpuinfer.core.gateway.names import Names
from cpuinfer.core.objects.exposure import wanted_kind
from cpuinfer.core.objects.meta import child, digest
from cpuinfer.core.settings import Settings

_FORMAT = 1


class Record(NamedTuple):
    number: int
    spec: GatewaySpec | None
    """None if there is no record, or if this release cannot read it."""

    @classmethod
    def newest(cls, revisions: Iterable[Json]) -> "Record":
        if not (revision := max(revisions, key=lambda live: live["revision"], default=None)):
            return cls(0, None)
        with suppress(ValidationError, LookupError, TypeError):
            return cls(revision["revision"], GatewaySpec.model_validate(revision["data"]["spec"]))
        return cls(revision["revision"], None)

    def holds(self, spec: GatewaySpec) -> bool:
        return self.spec is not None and _recorded(self.spec) == _recorded(spec)

    def manifest(self, gateway: Gateway) -> Json:
        name = f"{gateway.name}-{digest([gateway.metadata.uid, self.number])}"
        data = {"format": _FORMAT, "spec": self.spec and _recorded(self.spec)}
        return child(gateway, kinds.REVISION, name, revision=self.number, data=data)


def check_aliases(accepted: GatewaySpec, asked: GatewaySpec, members: Sequence[Member]) -> None:
    """Raises a Problem if the edit would break an alias that works. So one commit can add a service and move to it."""
    before, after = Names.resolve(accepted, members), Names.resolve(asked, members)
    for alias in asked.aliases:
        if before.is_available(alias.name) and not after.is_available(alias.name):
            services = ", ".join(service.name for service in alias.services if service.weight)
            raise Problem(
                Reason.AliasUnavailable,
                f"The edit would leave the alias {alias.name} with no service that can answer: {services}. "
                "It is applied as soon as one of them is selected and ready.",
            )


def with_new_keys(accepted: GatewaySpec | None, gateway: Gateway) -> list[Consumer]:
    """Returns the consumers that the edit adds, or whose keys it takes from another place."""
    before = {(consumer.name, consumer.api_key_secret_ref) for consumer in (accepted.consumers if accepted else ())}
    return [consumer for consumer in consumers(gateway) if (consumer.name, consumer.api_key_secret_ref) not in before]


def in_force(manifest: Json, accepted: GatewaySpec, cluster: Cluster, settings: Settings) -> Gateway:
    """Returns the accepted spec with the parts of a refused edit that never wait: scaling, and withdrawing the address.

    The edit is read field by field, because it may not parse as a whole.
    """
    asked = manifest["spec"]
    only_type = Gateway.parse(manifest | {"spec": {"expose": {"type": asked.get("expose", {}).get("type")}}})
    changes: Json = {"replicas": asked.get("replicas", 1)}
    if wanted_kind(only_type, cluster, settings) is None:
        changes["expose"] = accepted.expose.model_copy(update={"type": "None"})
    return only_type.model_copy(update={"spec": accepted.model_copy(update=changes)})


def removed_consumers(manifest: Json, accepted: GatewaySpec) -> set[str]:
    """Returns the consumers that the latest edit no longer has. A revocation does not wait for the rest of it."""
    staying = {consumer.get("name") for consumer in manifest["spec"].get("consumers", [])}
    return {consumer.name for consumer in accepted.consumers} - staying


def _recorded(spec: GatewaySpec) -> Json:
    return spec.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude={"replicas"})
