"""The operator's own Prometheus metrics."""

from prometheus_client import Counter, Gauge, Histogram

LEADER = Gauge("cpuinfer_leader", "Whether this replica reconciles.")
QUEUE_DEPTH = Gauge("cpuinfer_queue_depth", "Services and gateways that wait for a pass.")
PASS_SECONDS = Histogram("cpuinfer_reconcile_duration_seconds", "How long a pass takes.")
PASS_ERRORS = Counter("cpuinfer_reconcile_errors", "Passes that failed and will be retried.")
HUB_LISTINGS = Counter("cpuinfer_hub_listings", "Times that a model was listed on the Hub.", ["result"])
READY = Gauge("cpuinfer_service_ready", "Whether a service's Ready condition is true.", ["namespace", "service"])
