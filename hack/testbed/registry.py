"""A real container registry for tests, in plain HTTP: Debian's docker-registry."""

import base64
import gzip
import hashlib
import io
import json
import shutil
import subprocess
import tarfile
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx2

from testbed import tools
from testbed.process import Failure, free_ports, wait_until

Descriptor = dict[str, Any]

LOGIN = ("testbed", "not-a-real-secret")
# bcrypt of that password, the only hash that the registry reads.
_HTPASSWD = "testbed:$2b$04$eL33lAB/VgdiHBXN6Z0PWeXOsrXBCLxiBkZ5iMP6EDkAujkOToUXK"
_OCI = "application/vnd.oci"


@dataclass(frozen=True)
class Registry:
    host: str
    """With its port, as it goes in a uri and in the list of insecure registries."""
    storage: Path

    def docker_config(self, password: str = LOGIN[1]) -> str:
        auth = base64.b64encode(f"{LOGIN[0]}:{password}".encode()).decode()
        return json.dumps({"auths": {self.host: {"auth": auth}}})

    def push_modelcar(self, folder: Path, repository: str, tag: str = "latest") -> str:
        """The folder as /models in one layer. Returns the uri."""
        files = {f"models/{name}": path.read_bytes() for name, path in _files(folder).items()}
        self.push_image(repository, tag, [layer(files)])
        return f"oci://{self.host}/{repository}:{tag}"

    def push_artifact(self, folder: Path, repository: str, tag: str = "latest") -> str:
        """A layer for each file, as `oras push` makes them. Returns the uri."""
        layers = [self.push_file(repository, name, path.read_bytes()) for name, path in _files(folder).items()]
        self.push_files(repository, tag, layers)
        return f"oci://{self.host}/{repository}:{tag}"

    def push_file(self, repository: str, title: str, content: bytes, *, unpack: bool = False) -> Descriptor:
        annotations = {"org.opencontainers.image.title": title, "io.deis.oras.content.unpack": str(unpack).lower()}
        return self._push_blob(repository, f"{_OCI}.image.layer.v1.tar", content) | {"annotations": annotations}

    def push_files(self, repository: str, tag: str, files: list[Descriptor]) -> Descriptor:
        config = self._push_blob(repository, f"{_OCI}.empty.v1+json", b"{}")
        return self._push_manifest(repository, tag, "manifest", config=config, layers=files)

    def push_layer(self, repository: str, media_type: str, content: bytes, path: str | None = None) -> Descriptor:
        """A layer of any type. `path` is the annotation of ModelPack, which Docker's models have too."""
        annotations = {"annotations": {"org.cncf.model.filepath": path}} if path else {}
        return self._push_blob(repository, media_type, content) | annotations

    def push_model(self, repository: str, tag: str, config_type: str, layers: list[Descriptor]) -> str:
        """Returns the uri."""
        config = self._push_blob(repository, config_type, b"{}")
        self._push_manifest(repository, tag, "manifest", config=config, layers=layers)
        return f"oci://{self.host}/{repository}:{tag}"

    def push_image(self, repository: str, tag: str, layers: list[bytes]) -> Descriptor:
        config = self._push_blob(repository, f"{_OCI}.image.config.v1+json", b'{"os": "linux"}')
        pushed = []
        for content in layers:
            suffix = "+gzip" if content.startswith(b"\x1f\x8b") else ""
            pushed.append(self._push_blob(repository, f"{_OCI}.image.layer.v1.tar{suffix}", content))
        return self._push_manifest(repository, tag, "manifest", config=config, layers=pushed)

    def push_index(self, repository: str, tag: str, images: Mapping[str, Descriptor]) -> Descriptor:
        manifests = [image | {"platform": {"os": "linux", "architecture": name}} for name, image in images.items()]
        return self._push_manifest(repository, tag, "index", manifests=manifests)

    def blob_path(self, content: bytes) -> Path:
        digest = hashlib.sha256(content).hexdigest()
        return self.storage / "docker/registry/v2/blobs/sha256" / digest[:2] / digest / "data"

    def _push_blob(self, repository: str, media_type: str, content: bytes) -> Descriptor:
        descriptor = _describe(media_type, content)
        with self._client(repository) as client:
            location = client.post("blobs/uploads/").raise_for_status().headers["Location"]
            client.put(f"{location}&digest={descriptor['digest']}", content=content).raise_for_status()
        return descriptor

    def _push_manifest(self, repository: str, tag: str, kind: str, **fields: object) -> Descriptor:
        media_type = f"{_OCI}.image.{kind}.v1+json"
        content = json.dumps({"schemaVersion": 2, "mediaType": media_type, **fields}).encode()
        with self._client(repository) as client:
            client.put(f"manifests/{tag}", content=content, headers={"Content-Type": media_type}).raise_for_status()
        return _describe(media_type, content)

    def _client(self, repository: str) -> httpx2.Client:
        return httpx2.Client(base_url=f"http://{self.host}/v2/{repository}/", auth=LOGIN, timeout=120, trust_env=False)


def layer(entries: Mapping[str, bytes | tarfile.TarInfo], *, compress: bool = True) -> bytes:
    """A tar archive of files, and of links or the like given as their headers."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, entry in entries.items():
            header, content = (tarfile.TarInfo(), entry) if isinstance(entry, bytes) else (entry, b"")
            header.name, header.size = name, len(content)
            archive.addfile(header, io.BytesIO(content))
    # Weights hardly shrink, so no time is spent trying.
    return gzip.compress(buffer.getvalue(), compresslevel=0, mtime=0) if compress else buffer.getvalue()


@contextmanager
def registry_server(host: str = "127.0.0.1", *, private: bool = False, port: int = 0) -> Iterator[Registry]:
    """A private one asks for `LOGIN`."""
    if not shutil.which("docker-registry"):
        tools.ensure_debian(["docker-registry"])
    with tempfile.TemporaryDirectory(prefix="cpuinfer-registry-") as folder:
        registry = Registry(f"{host}:{port or free_ports(1)[0]}", Path(folder, "storage"))
        config, htpasswd, log = (Path(folder, name) for name in ("config.yaml", "htpasswd", "log"))
        htpasswd.write_text(_HTPASSWD)
        settings = {
            "version": 0.1,
            "http": {"addr": registry.host},
            "storage": {"filesystem": {"rootdirectory": str(registry.storage)}},
            **({"auth": {"htpasswd": {"realm": "testbed", "path": str(htpasswd)}}} if private else {}),
        }
        config.write_text(json.dumps(settings))
        command = ["docker-registry", "serve", str(config)]
        with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:

            def answers() -> bool:
                if process.poll() is not None:
                    raise Failure(f"docker-registry exited:\n{log.read_text()[-2000:]}")
                try:
                    return httpx2.get(f"http://{registry.host}/", trust_env=False).is_success
                except httpx2.TransportError:
                    return False

            try:
                wait_until(answers, "docker-registry")
                yield registry
            finally:
                process.kill()


def _files(folder: Path) -> dict[str, Path]:
    paths = {path.relative_to(folder).as_posix(): path for path in sorted(folder.rglob("*")) if path.is_file()}
    return {name: path for name, path in paths.items() if not name.startswith(".")}


def _describe(media_type: str, content: bytes) -> Descriptor:
    return {"mediaType": media_type, "digest": f"sha256:{hashlib.sha256(content).hexdigest()}", "size": len(content)}
