"""The ServiceMonitor and the alert rules, for the Prometheus operator."""

from typing import NamedTuple

from cpuinfer.api import kinds
from cpuinfer.api.base import Json
from cpuinfer.api.resource import InferenceService
from cpuinfer.core.cluster import Cluster
from cpuinfer.core.engines.protocol import MetricNames
from cpuinfer.core.objects.meta import child, selector
from cpuinfer.core.scaling.traffic import Traffic
from cpuinfer.core.settings import Settings
from cpuinfer.injected.guard import IN_FLIGHT_METRIC

SERIES_LABEL = "inference_service"


class _Alert(NamedTuple):
    name: str
    query: str
    """PromQL that has a result while something is wrong."""
    duration: str
    summary: str


def objects(
    service: InferenceService, metrics: MetricNames, traffic: Traffic, cluster: Cluster, settings: Settings
) -> list[Json]:
    """Returns those of the two objects whose kinds the cluster serves."""
    specs = {kinds.SERVICE_MONITOR: _monitor(service, traffic), kinds.ALERT_RULES: _rules(service, metrics)}
    served = [kind for kind in specs if settings.monitoring and kind in cluster.served]
    manifests = [child(service, kind, service.name, spec=specs[kind]) for kind in served]
    for manifest in manifests:
        manifest["metadata"]["labels"] = {**settings.monitoring_labels, **manifest["metadata"]["labels"]}
    return manifests


def _monitor(service: InferenceService, traffic: Traffic) -> Json:
    backend = {kinds.BACKEND_LABEL: "true"} if traffic.fronts else {}
    naming = {"action": "replace", "targetLabel": SERIES_LABEL, "replacement": service.name}
    endpoint = {"port": "http", "path": "/metrics", "interval": "15s", "relabelings": [naming]}
    return {"selector": {"matchLabels": selector(service) | backend}, "endpoints": [endpoint]}


def _rules(service: InferenceService, metrics: MetricNames) -> Json:
    ours = {"namespace": service.namespace, SERIES_LABEL: service.name}
    matchers = ",".join(f'{label}="{value}"' for label, value in ours.items())
    rules = [
        {
            "alert": alert.name,
            "expr": alert.query.replace("OURS", matchers),
            "for": alert.duration,
            "labels": {"severity": "warning", **ours},
            "annotations": {"summary": f"{service.namespace}/{service.name}: {alert.summary}"},
        }
        for alert in _alerts(metrics)
    ]
    return {"groups": [{"name": "cpuinfer", "rules": rules}]}


def _alerts(metrics: MetricNames) -> list[_Alert]:
    """Returns the alerts. In each query, OURS stands for the labels that select the service's series."""

    def rate(metric: str, window: str, matchers: str = "OURS") -> str:
        return f"rate({metric}{{{matchers}}}[{window}])"

    def total(metric: str) -> str:
        return f"sum({metric}{{OURS}})"

    failures = rate(metrics.responses, "5m", 'OURS,status="5xx"')
    first_tokens = rate(f"{metrics.first_token_seconds}_bucket", "10m")
    alerts = [
        _Alert(
            "CpuInferenceReplicaDown",
            "up{OURS} == 0",
            "20m",
            "A replica does not answer. The service's Ready condition names the cause.",
        ),
        _Alert(
            "CpuInferenceRequestsFailing",
            f"sum({failures}) / sum({rate(metrics.responses, '5m')}) > 0.05",
            "10m",
            "More than 5% of requests fail. See the pods' logs.",
        ),
        _Alert(
            "CpuInferenceQueueStanding",
            # The first part also sees requests that wait before the engine's queue, and is empty for early pods.
            f"{total(IN_FLIGHT_METRIC)} - {total(metrics.running)} > 0 or {total(metrics.waiting)} > 0",
            "15m",
            "Requests are always waiting. Add replicas, or raise autoscaling.maxReplicas.",
        ),
        _Alert(
            "CpuInferenceSlowFirstToken",
            f"histogram_quantile(0.95, sum by (le) ({first_tokens})) > 30",
            "15m",
            "One request in twenty waits over 30 s for its first token. Add replicas or CPUs.",
        ),
    ]
    if metrics.preemptions:
        summary = "The KV cache is full, so requests are computed twice. Raise engine.kvCacheGiB."
        alerts.append(_Alert("CpuInferenceCacheFull", f"sum({rate(metrics.preemptions, '5m')}) > 0", "15m", summary))
    return alerts
