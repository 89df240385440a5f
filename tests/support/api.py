"""A small client for a real API server, and one namespace of it."""

import base64
import json
import ssl
import time
import uuid

import httpx2
from kubernetes import client, config

from cpuinfer.api import kinds
from support.status import check_invariants, condition

CIS = kinds.INFERENCE_SERVICE
CIG = kinds.GATEWAY
NAMESPACE = kinds.Kind("", "v1", "namespaces", "Namespace")


def eventually(probe, timeout=20, pause=None):
    """Calls it until it returns something true and raises no AssertionError."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            result = probe()
            assert result, f"still {result!r} after {timeout} s"
            return result
        except AssertionError:
            if time.monotonic() > deadline:
                raise
        time.sleep(pause or max(0.05, timeout / 600))


def connect(kubeconfig=None):
    settings = client.Configuration()
    config.load_kube_config(kubeconfig and str(kubeconfig), client_configuration=settings)
    tls = ssl.create_default_context(cafile=settings.ssl_ca_cert)
    if settings.cert_file:
        tls.load_cert_chain(settings.cert_file, settings.key_file)
    token = settings.get_api_key_with_prefix("BearerToken")
    headers = {"Authorization": token} if token else {}
    return httpx2.Client(base_url=settings.host, verify=tls, headers=headers, timeout=30, trust_env=False)


class Refused(Exception):
    pass


class Space:
    """A namespace, or with None the cluster's scope."""

    def __init__(self, http, name):
        self.http, self.name = http, name

    @classmethod
    def new(cls, http, name=None, labels=None):
        name = name or f"test-{uuid.uuid4().hex[:8]}"
        cls(http, None).create(NAMESPACE, name, metadata={"labels": labels or {}})
        return cls(http, name)

    def path(self, kind, *rest):
        root = f"/{'apis' if kind.group else 'api'}/{kind.api_version}"
        return "/".join([root, *(["namespaces", self.name] if self.name else []), kind.plural, *filter(None, rest)])

    def send(self, method, path, **options):
        response = self.http.request(method, path, **options)
        if not response.is_success:
            raise Refused(response.json()["message"])
        return response.json()

    def get(self, kind, name):
        response = self.http.get(self.path(kind, name))
        return None if response.status_code == 404 else response.raise_for_status().json()

    def list(self, kind, **query):
        return self.send("GET", self.path(kind), params=query)["items"]

    def owned(self, kind, service):
        return self.list(kind, labelSelector=f"{kinds.SERVICE_LABEL}={service}")

    def create(self, kind, name, metadata=None, **body):
        manifest = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": {"name": name, **(metadata or {})}}
        return self.send("POST", self.path(kind), json=manifest | body, params={"fieldValidation": "Strict"})

    def patch(self, kind, name, change, subresource=""):
        flavour = "json" if isinstance(change, list) else "merge"
        headers = {"Content-Type": f"application/{flavour}-patch+json"}
        return self.send("PATCH", self.path(kind, name, subresource), content=json.dumps(change), headers=headers)

    def delete(self, kind, name):
        return self.send("DELETE", self.path(kind, name), params={"propagationPolicy": "Background"})

    def log(self, pod, container, **query):
        return self.http.get(self.path(kinds.POD, pod, "log"), params={"container": container, **query}).text

    def put_secret(self, name, values, **body):
        if self.get(kinds.SECRET, name):
            return self.patch(kinds.SECRET, name, {"stringData": values})
        return self.create(kinds.SECRET, name, stringData=values, **body)

    def secret(self, name):
        data = (self.get(kinds.SECRET, name) or {}).get("data", {})
        return {key: base64.b64decode(value).decode() for key, value in data.items()}

    def edit(self, name, spec, kind=CIS):
        return self.patch(kind, name, {"spec": spec})

    def status(self, name, kind=CIS):
        """The status of the current generation. Every status that a test sees is checked."""
        service = self.get(kind, name)
        assert service["status"]["observedGeneration"] == service["metadata"]["generation"], "not reconciled yet"
        check_invariants(service["status"])
        return service["status"]

    def reason(self, name, reason, type="Ready", timeout=20, kind=CIS):
        """Waits for it, and returns the message."""

        def reached():
            found = condition(self.status(name, kind), type)
            assert found.get("reason") == reason, found
            return found["message"]

        return eventually(reached, timeout)

    def events(self, name):
        return self.list(kinds.EVENT, fieldSelector=f"involvedObject.name={name},involvedObject.kind={CIS.name}")
