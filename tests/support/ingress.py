"""A service behind a real ingress controller, over TLS."""

import ssl
import subprocess
from contextlib import contextmanager

import httpx2

from support.api import eventually
from support.serving import START_SECONDS, answers
from testbed.process import free_ports, run


class Ingress:
    """Gives the `expose` of a service, and then a client that reaches it through Traefik."""

    def __init__(self, space, folder):
        self.space, self.host, self.certificate = space, f"{space.name}.example.com", folder / "tls.crt"
        run(
            *("openssl", "req", "-x509", "-newkey", "rsa:2048", "-noenc", "-subj", "/CN=test"),
            *("-addext", f"subjectAltName=DNS:{self.host}", "-keyout", folder / "tls.key", "-out", self.certificate),
        )
        pair = {name: (folder / name).read_text() for name in ("tls.crt", "tls.key")}
        space.put_secret("tls", pair, type="kubernetes.io/tls")
        self.expose = {"type": "Ingress", "host": self.host, "tls": {"secretRef": {"name": "tls"}}}

    @contextmanager
    def http(self, served):
        def name_the_server(request):
            request.extensions["sni_hostname"] = self.host

        with (
            traefik(self.space.name) as port,
            httpx2.Client(
                base_url=f"https://127.0.0.1:{port}",
                verify=ssl.create_default_context(cafile=self.certificate),
                headers={"Host": self.host, "Authorization": f"Bearer {served.connection['OPENAI_API_KEY']}"},
                event_hooks={"request": [name_the_server]},
                timeout=START_SECONDS,
                trust_env=False,
            ) as http,
        ):
            self.space.reason(served.name, "Admitted", type="Exposed", timeout=90, kind=served.kind)
            # Traefik writes the status before it has loaded the route and the certificate.
            eventually(lambda: answers(http, "/v1/models"))
            yield http


@contextmanager
def traefik(namespace):
    (port,) = free_ports(1)
    ingress = "--providers.kubernetesingress"
    flags = [f"{ingress}.namespaces={namespace}", f"{ingress}.ingressendpoint.ip=127.0.0.1"]
    flags += [f"--entrypoints.websecure.address=127.0.0.1:{port}", "--global.checknewversion=false"]
    with subprocess.Popen(["traefik", *flags]) as process:
        try:
            yield port
        finally:
            process.kill()
