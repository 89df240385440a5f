"""The spec that a service's children follow while its latest edit is not accepted."""

from contextlib import suppress
from typing import Any

from cpuinfer.api.base import Json
from cpuinfer.api.reasons import Problem
from cpuinfer.api.resource import InferenceService
from cpuinfer.core.cluster import Cluster
from cpuinfer.core.edits.records import Record
from cpuinfer.core.objects.cache import keeps_claim
from cpuinfer.core.objects.exposure import wanted_kind
from cpuinfer.core.settings import Settings

_NOT_EXPOSED = {"type": "None"}


def in_force(manifest: Json, accepted: Record, cluster: Cluster, settings: Settings) -> InferenceService:
    """The accepted spec, with the few parts of the edit that never wait.

    Those are scaling, withdrawing an address and keeping the claim.
    The edit is read field by field, because it may not parse as a whole.
    """
    asked = manifest["spec"]
    spec = accepted.spec
    if accepted.partial:
        known = {field: asked[field] for field in ("autoscaling", "balancing", "rollout", "pod") if field in asked}
        spec = _with_valid(manifest, spec, known)
    service = InferenceService.parse(manifest | {"spec": spec})
    recorded = service.spec
    # Otherwise its default would follow the autoscaler's new bounds.
    spec = spec | {"cache": spec.get("cache", {}) | {"mode": recorded.cache_mode}}

    autoscaling = asked.get("autoscaling")
    if autoscaling and autoscaling.get("minReplicas") == 0 and not recorded.can_sleep:
        # Sleeping takes another pod and a waker, so it waits with the rest.
        autoscaling = autoscaling | {"minReplicas": 1}
    changes = {"replicas": asked.get("replicas", 1), "autoscaling": autoscaling}
    if keeps_claim(service, asked):
        changes["cache"] = spec["cache"] | {"retain": True}
    lacks_key_check = _wants_key_check(asked) and not recorded.auth.enabled
    if lacks_key_check or _withdraws_address(manifest, recorded.auth.enabled, cluster, settings):
        changes["expose"] = spec.get("expose", {}) | _NOT_EXPOSED
    return InferenceService.parse(manifest | {"spec": _with_valid(manifest, spec, changes)})


def _withdraws_address(manifest: Json, checks_keys: bool, cluster: Cluster, settings: Settings) -> bool:
    """Whether the edit's `expose.type` gives no address to the pods that run now."""
    expose = {"type": manifest["spec"].get("expose", {}).get("type")}
    service = InferenceService.named_like(manifest, expose=expose, auth={"enabled": checks_keys})
    return wanted_kind(service, cluster, settings) is None


def _wants_key_check(spec: Json) -> bool:
    return bool(spec.get("auth", {}).get("enabled", True))


def _with_valid(manifest: Json, spec: Json, changes: dict[str, Any]) -> Json:
    for field, value in changes.items():
        with suppress(Problem):
            InferenceService.parse(manifest | {"spec": spec | {field: value}})
            spec = spec | {field: value}
    return spec
