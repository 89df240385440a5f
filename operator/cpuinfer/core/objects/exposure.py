"""The Route, Ingress or HTTPRoute."""

from cpuinfer.api import kinds, quantity
from cpuinfer.api.base import Json
from cpuinfer.api.gateway import Owner
from cpuinfer.api.kinds import HOST_LABEL
from cpuinfer.api.resource import InferenceService, Resource
from cpuinfer.core.cluster import Cluster
from cpuinfer.core.objects.listeners import Parents
from cpuinfer.core.objects.meta import child, compact, digest
from cpuinfer.core.settings import Settings

EXTERNAL_CERTIFICATE = "externalCertificate"
ALB_PORTS = "alb.ingress.kubernetes.io/listen-ports"
TRAEFIK_TLS = "traefik.ingress.kubernetes.io/router.tls"

# Health and metrics answer without the key, so they stay inside the cluster.
_PATH = "/v1"
_DNS_LABEL_LIMIT = 63
_EDGE_TLS = {"termination": "edge", "insecureEdgeTerminationPolicy": "Redirect"}
_OPENSHIFT_ROUTER = {"kind": kinds.ACCOUNT.name, "name": "router", "namespace": "openshift-ingress"}
# Each controller redirects plain HTTP or does not serve it.
_TLS_ONLY = {
    "nginx.ingress.kubernetes.io/force-ssl-redirect": "true",
    "haproxy.org/ssl-redirect": "true",
    "haproxy.org/ssl-redirect-port": "443",
    "route.openshift.io/termination": "edge",
    "kubernetes.io/ingress.allow-http": "false",
    TRAEFIK_TLS: "true",
    # Its ssl-redirect would apply to every Ingress that shares the load balancer.
    ALB_PORTS: '[{"HTTPS": 443}]',
}


def wanted_kind(owner: Owner, cluster: Cluster, settings: Settings) -> kinds.Kind | None:
    """Returns the kind of the outside address, or None if there is to be none.

    No default publishes a service that checks no key. Its own spec has to name the kind.
    """
    is_open = isinstance(owner, InferenceService) and not owner.spec.auth.enabled
    return None if is_open and owner.spec.expose.type in (None, "Auto") else chosen_kind(owner, cluster, settings)


def chosen_kind(owner: Owner, cluster: Cluster, settings: Settings) -> kinds.Kind | None:
    """Returns the kind that `expose.type` or its default stands for."""
    wanted = owner.spec.expose.type or settings.expose
    if wanted == "Auto":
        return kinds.ROUTE if kinds.ROUTE in cluster.served else None
    return next((kind for kind in kinds.EXPOSURES if kind.name == wanted), None)


def exposure(owner: Owner, kind: kinds.Kind, parents: Parents | None = None) -> Json:
    expose = owner.spec.expose
    seconds = quantity.seconds(expose.timeout)
    if kind == kinds.ROUTE:
        spec, annotations = _route(owner, seconds)
    elif kind == kinds.INGRESS:
        spec, annotations = _ingress(owner, seconds)
    else:
        spec, annotations = _http_route(owner, seconds, parents or Parents()), {}
    manifest = child(owner, kind, owner.name, spec=compact(spec))
    metadata = manifest["metadata"]
    labels = expose.labels | metadata["labels"] | ({HOST_LABEL: digest(expose.host)} if expose.host else {})
    metadata |= compact({"labels": labels, "annotations": annotations | expose.annotations})
    return manifest


def certificate_secret(exposed: Json | None) -> str | None:
    """Returns the Secret that a Route names, unless the Route is being deleted."""
    if not exposed or exposed["kind"] != kinds.ROUTE.name or "deletionTimestamp" in exposed["metadata"]:
        return None
    name: str | None = exposed["spec"].get("tls", {}).get(EXTERNAL_CERTIFICATE, {}).get("name")
    return name


def inline_certificate(route: Json | None) -> Json:
    """Returns the certificate and the private key that stand in the Route itself, if it has them."""
    tls = route["spec"].get("tls", {}) if route else {}
    return {field: tls[field] for field in ("certificate", "key") if tls.get(field)}


def with_certificate(route: Json, fields: Json) -> Json:
    """Returns the Route with those fields in place of its reference to a Secret."""
    return route | {"spec": route["spec"] | {"tls": _EDGE_TLS | fields}}


def grants_name(owner: Resource) -> str:
    return f"{owner.name}-tls"


def certificate_grants(owner: Resource, secrets: list[str]) -> list[Json]:
    """Returns the Role and the RoleBinding with which OpenShift's router reads those Secrets, and no other."""
    name = grants_name(owner)
    rule = {"apiGroups": [""], "resources": ["secrets"], "resourceNames": secrets, "verbs": ["get", "list", "watch"]}
    role = {"apiGroup": kinds.ROLE.group, "kind": kinds.ROLE.name, "name": name}
    return [
        child(owner, kinds.ROLE, name, rules=[rule]),
        child(owner, kinds.ROLE_BINDING, name, roleRef=role, subjects=[_OPENSHIFT_ROUTER]),
    ]


def _route(owner: Owner, seconds: int) -> tuple[Json, dict[str, str]]:
    host, tls = owner.spec.expose.host, owner.spec.expose.tls
    generated_label = f"{owner.name}-{owner.namespace}"
    too_long = not host and len(generated_label) > _DNS_LABEL_LIMIT
    spec = {
        "host": host,
        "subdomain": f"{owner.name}-{digest(generated_label)}" if too_long else None,
        "path": _PATH,
        "to": {"kind": "Service", "name": owner.name},
        # The router matches a number against the pod's port, not the Service's.
        "port": {"targetPort": "http"},
        "tls": _EDGE_TLS | ({EXTERNAL_CERTIFICATE: {"name": tls.secret_ref.name}} if tls else {}),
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
        # An empty entry asks for the controller's own certificate.
        "tls": [tls],
    }
    # An Ingress has no fields for these. Each controller ignores the others' annotations.
    return spec, {
        "nginx.ingress.kubernetes.io/proxy-read-timeout": str(seconds),
        "nginx.ingress.kubernetes.io/proxy-buffering": "off",
        # Its default of 1m is less than a batch of texts to embed. This much is what the prefix-aware router takes.
        "nginx.ingress.kubernetes.io/proxy-body-size": "64m",
        "haproxy.org/timeout-server": f"{seconds}s",
        "haproxy.router.openshift.io/timeout": f"{seconds}s",
        **_TLS_ONLY,
    }


def _http_route(owner: Owner, seconds: int, parents: Parents) -> Json:
    expose = owner.spec.expose
    # This timeout covers the whole answer, not silence, so its default would cut a stream that flows. 0s is no limit.
    limit = seconds if "timeout" in expose.model_fields_set else 0
    rule = {
        "matches": [{"path": {"type": "PathPrefix", "value": _PATH}}],
        "backendRefs": [{"name": owner.name, "port": 80}],
        "timeouts": None if expose.omit_timeout else {"request": f"{limit}s"},
    }
    references = [
        each for asked in expose.parent_refs for each in parents.narrowed(asked, owner.namespace, expose.host)
    ]
    return {"parentRefs": references, "hostnames": expose.host and [expose.host], "rules": [compact(rule)]}
