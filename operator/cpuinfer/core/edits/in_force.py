"""The spec that a service's children follow while its latest edit is not accepted."""

from contextlib import suppress
from typing import Any

from cpuinfer.api.base import Json
from cpuinfer.api.reasons import Problem
from cpuinfer.api.resource import InferenceService
from cpuinfer.core.cluster import Cluster
from cpuinfer.core.edits.records import Record
from cpuinfer.core.objects.cache import own_claim_name
from cpuinfer.core.objects.exposure import wanted_kind
from cpuinfer.core.settings import Settings

_NOT_EXPOSED = {"type": "None"}


def in_force(manifest: Json, accepted: Record, cluster: Cluster, settings: Settings) -> InferenceService:
    """The accepted spec, with the few parts of the edit that never wait.

    Those are scaling, withdrawing an address and keeping the claim.
    The edit is read field by field, because it may not parse as a whole.
    """
    asked = manifest["spec"]
    spec = accepted.spec or _reconstructed(manifest, accepted)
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
    if _withdraws_address(manifest, cluster, settings):
        changes["expose"] = spec.get("expose", {}) | _NOT_EXPOSED
    return InferenceService.parse(manifest | {"spec": _with_valid(manifest, spec, changes)})


def keeps_claim(service: InferenceService, spec: Json) -> bool:
    """Whether that spec, which need not be valid, asks that the service's own claim outlives it."""
    own, cache, model = own_claim_name(service), spec.get("cache", {}), spec.get("model", {})
    uris = [source.get("uri", "") for source in (model, model.get("draft", {}), *model.get("adapters", []))]
    is_source = any(f"{uri}/".startswith(f"pvc://{own}/") for uri in uris)
    return bool(cache.get("retain")) or cache.get("claimName") == own or is_source


def _withdraws_address(manifest: Json, cluster: Cluster, settings: Settings) -> bool:
    expose = {"type": manifest["spec"].get("expose", {}).get("type")}
    return wanted_kind(InferenceService.named_like(manifest, expose=expose), cluster, settings) is None


def _reconstructed(manifest: Json, record: Record) -> Json:
    """What a record without a spec still tells. Children that depend on more than this are left as they are."""
    asked = manifest["spec"]
    spec = {"model": {"uri": record.weights[0].uri}, "auth": record.auth.to_json()}
    if record.shared_claim:
        # As if it were the user's, so that it is neither resized nor replaced.
        spec["cache"] = {"claimName": record.shared_claim}
    changes = {field: asked[field] for field in ("autoscaling", "balancing", "rollout") if field in asked}
    if asked.get("auth", {}).get("enabled", True) and not record.auth.enabled:
        # That release could publish a pod without a key check under a refused edit.
        changes["expose"] = _NOT_EXPOSED
    return _with_valid(manifest, spec, changes)


def _with_valid(manifest: Json, spec: Json, changes: dict[str, Any]) -> Json:
    for field, value in changes.items():
        with suppress(Problem):
            InferenceService.parse(manifest | {"spec": spec | {field: value}})
            spec = spec | {field: value}
    return spec
