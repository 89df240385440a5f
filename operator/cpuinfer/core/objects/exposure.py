"""The Route, Ingress or HTTPRoute."""

from typing import NamedTuple

from cpuinfer.api import kinds, quantity
from cpuinfer.api.base import Json
from cpuinfer.api.gateway import Owner
from cpuinfer.api.kinds import HOST_LABEL
from cpuinfer.core.cluster import Cluster
from cpuinfer.core.objects.meta import child, compact, digest
from cpuinfer.core.settings import Settings

# Health and metrics answer without the key, so they stay inside the cluster.
_PATH = "/v1"
_DNS_LABEL_LIMIT = 63


class Certificate(NamedTuple):
    chain: str
    key: str


def wanted_kind(owner: Owner, cluster: Cluster, settings: Settings) -> kinds.Kind | None:
    """Returns the kind of the outside address, or None if there is to be none."""
    wanted = owner.spec.expose.type or settings.expose
    if wanted == "Auto":
        return kinds.ROUTE if kinds.ROUTE in cluster.served else None
    return next((kind for kind in kinds.EXPOSURES if kind.name == wanted), None)


def exposure(owner: Owner, kind: kinds.Kind, certificate: Certificate | None = None) -> Json:
    expose = owner.spec.expose
    seconds = quantity.seconds(expose.timeout)
    if kind == kinds.ROUTE:
        spec, annotations = _route(owner, seconds, certificate)
    elif kind == kinds.INGRESS:
        spec, annotations = _ingress(owner, seconds)
    else:
        spec, annotations = _http_route(owner, seconds), {}
    manifest = child(owner, kind, owner.name, spec=compact(spec))
    metadata = manifest["metadata"]
    labels = expose.labels | metadata["labels"] | ({HOST_LABEL: digest(expose.host)} if expose.host else {})
    metadata |= compact({"labels": labels, "annotations": annotations | expose.annotations})
    return manifest


def _route(owner: Owner, seconds: int, certificate: Certificate | None) -> tuple[Json, dict[str, str]]:
    host = owner.spec.expose.host
    tls = {"termination": "edge", "insecureEdgeTerminationPolicy": "Redirect"}
    generated_label = f"{owner.name}-{owner.namespace}"
    too_long = not host and len(generated_label) > _DNS_LABEL_LIMIT
    spec = {
        "host": host,
        "subdomain": f"{owner.name}-{digest(generated_label)}" if too_long else None,
        "path": _PATH,
        "to": {"kind": "Service", "name": owner.name},
        # The router matches a number against the pod's port, not the Service's.
        "port": {"targetPort": "http"},
        "tls": tls | ({"certificate": certificate.chain, "key": certificate.key} if certificate else {}),
    }
    return spec, {
        "haproxy.router.openshift.io/timeout": f"{seconds}s",
        "haproxy.router.openshift.io/disable_cookies": "true",
        "haproxy.router.openshift.io/balance": "leastconn",
    }


def _ingress(owner: Owner, seconds: int) -> tuple[Json, dict[str, str]]:
    expose = owner.spec.expose
    backend = {"service": {"name": owner.name, "port": {"name": "http"}}}
    paths = [{"path": _PATH, "pathType": "Prefix", "backend": backend}]
    tls = compact({"hosts": expose.host and [expose.host], "secretName": expose.tls and expose.tls.secret_ref.name})
    spec = {
        "ingressClassName": expose.ingress_class_name,
        "rules": [compact({"host": expose.host, "http": {"paths": paths}})],
        "tls": [tls] if tls else None,
    }
    # An Ingress has no fields for these. Each controller ignores the others' annotations.
    return spec, {
        "nginx.ingress.kubernetes.io/proxy-read-timeout": str(seconds),
        "nginx.ingress.kubernetes.io/proxy-buffering": "off",
        # Its default of 1m is less than a batch of texts to embed. This much is what the prefix-aware router takes.
        "nginx.ingress.kubernetes.io/proxy-body-size": "64m",
        "haproxy.org/timeout-server": f"{seconds}s",
        "haproxy.router.openshift.io/timeout": f"{seconds}s",
        "traefik.ingress.kubernetes.io/router.tls": "true",
    }


def _http_route(owner: Owner, seconds: int) -> Json:
    expose = owner.spec.expose
    rule = {
        "matches": [{"path": {"type": "PathPrefix", "value": _PATH}}],
        "backendRefs": [{"name": owner.name, "port": 80}],
        "timeouts": None if expose.omit_timeout else {"request": f"{seconds}s"},
    }
    return {"parentRefs": expose.parent_refs, "hostnames": expose.host and [expose.host], "rules": [compact(rule)]}
