import ssl
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from fetch.support import order_for, run
from testbed import process


class Busy(BaseHTTPRequestHandler):
    """An answer that every client reports in the same way, if it gets through the handshake."""

    def do_GET(self) -> None:
        self.send_error(429)


@pytest.fixture
def host(tmp_path: Path) -> Iterator[str]:
    """A server whose certificate is signed by `ca.pem`."""
    create = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    ca, ca_key, certificate, key = (tmp_path / name for name in ("ca.pem", "ca.key", "server.pem", "server.key"))
    process.run(*create, "-subj", "/CN=ca", "-out", ca, "-keyout", ca_key, "-addext", "keyUsage=keyCertSign")
    process.run(
        *(*create, "-subj", "/CN=server", "-out", certificate, "-keyout", key, "-CA", ca, "-CAkey", ca_key),
        *("-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"),
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with HTTPServer(("127.0.0.1", 0), Busy) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("uri", ["acme/tiny", "s3://models/tiny", "oci://{host}/tiny"])
def test_a_private_authority(host: str, tmp_path: Path, uri: str) -> None:
    order = order_for(tmp_path, uri.format(host=host), s3_endpoint=f"https://{host}")
    env = {"HF_ENDPOINT": f"https://{host}", "TMPDIR": str(tmp_path)}
    assert run("inspect", order, **env).failure.startswith("SourceUnreachable")
    assert run("inspect", order, **env, CPUINFER_CA_BUNDLE=str(tmp_path / "ca.pem")).failure.startswith("RateLimited")


@pytest.mark.usefixtures("hub")
def test_a_bundle_that_is_no_pem(tmp_path: Path) -> None:
    (tmp_path / "ca.pem").write_text("certificate")
    outcome = run("inspect", order_for(tmp_path, "acme/tiny"), CPUINFER_CA_BUNDLE=str(tmp_path / "ca.pem"))
    assert "is not a readable PEM file" in outcome.failure
