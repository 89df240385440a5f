"""The Deployment, and the Service and disruption budget that go with it."""

from cpuinfer.api import kinds
from cpuinfer.api.base import Json
from cpuinfer.api.gateway import Owner
from cpuinfer.api.resource import InferenceService
from cpuinfer.core.objects.meta import child, selector
from cpuinfer.core.pod_contract import PORT

# The status judges progress by its cause. The Deployment's own clock would give up on a long download.
_PROGRESS_DEADLINE_SECONDS = 6 * 3600


def deployment(service: InferenceService, template: Json, replicas: int) -> Json:
    if service.spec.rollout.strategy == "Surge":
        rolling_update = {"maxSurge": 1, "maxUnavailable": 0}
    else:
        rolling_update = {"maxSurge": 0, "maxUnavailable": 1}
    spec = {
        "replicas": replicas,
        "selector": {"matchLabels": selector(service)},
        "strategy": {"type": "RollingUpdate", "rollingUpdate": rolling_update},
        "revisionHistoryLimit": 2,
        "progressDeadlineSeconds": _PROGRESS_DEADLINE_SECONDS,
        "template": template,
    }
    return child(service, kinds.DEPLOYMENT, service.name, spec=spec)


def cluster_service(owner: Owner, component: str | None = None) -> Json:
    """Returns the main Service, which selects the pods of that component."""
    port = {"name": "http", "port": 80, "targetPort": PORT, "protocol": "TCP"}
    return child(owner, kinds.SERVICE, owner.name, spec={"selector": selector(owner, component), "ports": [port]})


def internal_url(owner: Owner) -> str:
    return f"http://{owner.name}.{owner.namespace}.svc"


def disruption_budget(owner: Owner) -> Json:
    spec = {
        "selector": {"matchLabels": selector(owner)},
        "maxUnavailable": 1,
        "unhealthyPodEvictionPolicy": "AlwaysAllow",
    }
    return child(owner, kinds.BUDGET, owner.name, spec=spec)
