"""The objects around a Deployment: its claim, its Service, and the Route or Ingress in front of that."""

from cpuinfer.api.base import Json
from cpuinfer.cli.importing.conversion import Conversion, Part, is_secret_name, redact

_BOOKKEEPING = ("kubectl.kubernetes.io/", "openshift.io/host.generated", "meta.helm.sh/")


class ObjectMetadata(Part):
    name: str = ""
    namespace: str | None = None
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}

    def harmless_annotations(self, conversion: Conversion) -> dict[str, str]:
        """Returns the annotations that are neither bookkeeping nor a possible credential."""
        kept = {}
        for name, value in self.annotations.items():
            if is_secret_name(name):
                conversion.drop(f"the annotation {name}", "it may hold a credential. If not, copy it over")
            elif not name.startswith(_BOOKKEEPING) and conversion.accepts(f"the annotation {name}", value):
                kept[name] = value
        return kept


class Neighbours:
    """The objects in the files. It remembers which were used, so that the rest can be reported."""

    def __init__(self, objects: list[Json]) -> None:
        self._objects, self._unused = objects, list(objects)

    def of_kind(self, kind: str, namespace: str | None = None) -> list[Json]:
        found = [manifest for manifest in self._objects if manifest.get("kind") == kind]
        return [manifest for manifest in found if not namespace or _metadata(manifest).namespace in (None, namespace)]

    def named(self, kind: str, name: object, namespace: str | None) -> Json:
        """Returns the object, or an empty one if it is not in the files."""
        return next((found for found in self.of_kind(kind, namespace) if _metadata(found).name == name), {})

    def use(self, manifest: Json) -> None:
        """Marks an object as converted."""
        self._unused = [other for other in self._unused if other is not manifest]

    def leftovers(self) -> list[str]:
        """Returns a remark for each object that was not converted."""
        names = (f"{manifest.get('kind', 'object')} {_metadata(manifest).name}".strip() for manifest in self._unused)
        return [redact(f"Left out the {name}. Keep it if it is still needed.") for name in names]

    def read_cache(self, conversion: Conversion, name: str) -> None:
        """Sets `cache` from the PVC of that name, or refers to the PVC if it is not in the files."""
        claim = self.named("PersistentVolumeClaim", name, conversion.namespace)
        match claim:
            case {"spec": {"resources": {"requests": {"storage": size}}} as spec}:
                self.use(claim)
                shared = "ReadWriteMany" in str(spec.get("accessModes"))
                conversion.carry("cache.size", size)
                conversion.carry("cache.storageClassName", spec.get("storageClassName"))
                conversion.set("cache.accessMode", "ReadWriteMany" if shared else None)
                conversion.drop(f"the claim {name}", "the operator makes one like it. cache.claimName would reuse it")
            case _:
                conversion.set("cache.claimName", name)

    def read_exposure(self, conversion: Conversion, pod_labels: dict[str, str]) -> None:
        """Sets `expose` from the Route or Ingress in front of a Service that selects the pods."""
        for service in self.of_kind("Service", conversion.namespace):
            match service:
                case {"spec": {"selector": dict(selector)}} if selector and selector.items() <= pod_labels.items():
                    name = _metadata(service).name
                    self.use(service)
                    conversion.drop(f"the Service {name}", "the operator makes a ClusterIP one, on port 80")
                    self._read_routes(conversion, name)
                    self._read_ingresses(conversion, name)

    def _read_routes(self, conversion: Conversion, service: str) -> None:
        for route in self.of_kind("Route", conversion.namespace):
            match route:
                case {"spec": {"to": {"name": target}} as spec} if (
                    target == service and "expose" not in conversion.spec
                ):
                    generated = "openshift.io/host.generated" in _metadata(route).annotations
                    self._expose(conversion, route, None if generated else spec.get("host"))
                    match spec.get("tls"):
                        case {"externalCertificate": {"name": secret}}:
                            conversion.carry("expose.tls.secretRef.name", secret)
                        case {"key": _}:
                            why = "put it in a Secret, and name that in expose.tls"
                            conversion.drop("the Route's certificate", why)

    def _read_ingresses(self, conversion: Conversion, service: str) -> None:
        for ingress in self.of_kind("Ingress", conversion.namespace):
            spec = _IngressSpec.read(ingress.get("spec", {}), "An Ingress")
            rule = next((rule for rule in spec.rules if service in rule.services), None)
            if rule and "expose" not in conversion.spec:
                self._expose(conversion, ingress, rule.host)
                conversion.carry("expose.ingressClassName", spec.ingress_class_name)
                secrets = (tls.secret_name for tls in spec.tls if not tls.hosts or rule.host in tls.hosts)
                conversion.carry("expose.tls.secretRef.name", next(secrets, None))

    def _expose(self, conversion: Conversion, manifest: Json, host: str | None) -> None:
        self.use(manifest)
        metadata = _metadata(manifest)
        conversion.set("expose.type", manifest["kind"])
        conversion.carry("expose.host", host)
        conversion.carry("expose.labels", metadata.labels)
        conversion.set("expose.annotations", metadata.harmless_annotations(conversion))
        conversion.note(f"The new {manifest['kind']} serves only /v1, over HTTPS.")


class _Backend(Part):
    service: Json = {}


class _Path(Part):
    backend: _Backend


class _Http(Part):
    paths: list[_Path] = []


class _Rule(Part):
    host: str | None = None
    http: _Http = _Http()

    @property
    def services(self) -> list[str]:
        return [str(path.backend.service.get("name")) for path in self.http.paths]


class _Tls(Part):
    hosts: list[str] = []
    secret_name: str | None = None


class _IngressSpec(Part):
    ingress_class_name: str | None = None
    rules: list[_Rule] = []
    tls: list[_Tls] = []


def _metadata(manifest: Json) -> ObjectMetadata:
    return ObjectMetadata.read(manifest.get("metadata", {}), f"The metadata of a {manifest.get('kind', 'document')}")
