"""The provider for machines with a Docker or Podman engine."""

import json
import platform
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from urllib.request import urlretrieve

from testbed import CACHE, ROOT
from testbed.cluster import Cluster
from testbed.process import Argument, Failure, run, say

VERSION = "v0.30.0"  # Its default node runs Kubernetes 1.34.
NAME = "cpuinfer"
NODE = f"{NAME}-control-plane"
VOLUMES = "/var/local-path-provisioner"


class Kind(Cluster):
    name = "kind"
    state = CACHE / "kind-state"

    def __init__(self) -> None:
        self.runtime = {"image": "vllm/vllm-openai-cpu:v0.32.0", "profile": "upstream", "version": "0.32.0"}
        self._kubeconfig = self.state / "kubeconfig"

    @cached_property
    def engine(self) -> str:
        installed = filter(shutil.which, ("docker", "podman"))
        return next((engine for engine in installed if run(engine, "info", check=False).returncode == 0), "")

    @cached_property
    def host_address(self) -> str:
        if sys.platform == "darwin":
            return "host.docker.internal"
        return run(self.engine, "inspect", "--format={{.NetworkSettings.Networks.kind.Gateway}}", NODE).stdout.strip()

    @property
    def listen_address(self) -> str:
        return "127.0.0.1" if sys.platform == "darwin" else self.host_address

    def possible(self) -> bool:
        return bool(self.engine)

    def running(self) -> bool:
        return self._kubeconfig.exists() and NODE in run(self.engine, "ps", "--format={{.Names}}").stdout.split()

    def start(self) -> None:
        if not self.running():
            self.stop()
            say("Starting kind")
            (self.state / "volumes").mkdir(parents=True)
            mount = {"hostPath": str(self.state / "volumes"), "containerPath": VOLUMES}
            nodes = [{"role": "control-plane", "extraMounts": [mount]}]
            config = json.dumps({"apiVersion": "kind.x-k8s.io/v1alpha4", "kind": "Cluster", "nodes": nodes})
            self._kind("create", "cluster", "--config=-", "--wait=3m", input=config)
        say(f"Pulling {self.runtime['image']}")
        run(self.engine, "exec", NODE, "crictl", "pull", self.runtime["image"])

    def stop(self) -> None:
        # The volumes' files belong to the pods' users, so only the node can remove them.
        run(self.engine, "exec", NODE, "find", VOLUMES, "-mindepth", "1", "-delete", check=False)
        self._kind("delete", "cluster")
        shutil.rmtree(self.state, ignore_errors=True)

    def entry(self) -> Sequence[Argument]:
        return ("env", f"KUBECONFIG={self._kubeconfig}")

    def provide_image(self, image: str) -> None:
        say(f"Building {image}")
        archive = self.state / "operator.tar"
        run(self.engine, "build", f"--tag={image}", ROOT)
        run(self.engine, "save", f"--output={archive}", image)
        self._kind("load", "image-archive", archive)
        archive.unlink()

    @contextmanager
    def service_address(self, namespace: str, name: str) -> Iterator[str]:
        port = self.field("{.spec.ports[0].port}", "service", name, "-n", namespace)
        command = self.command("kubectl", "port-forward", "-n", namespace, f"service/{name}", f":{port}")
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as forward:
            try:
                address = re.search(r"127\.0\.0\.1:\d+", forward.stdout.readline())
                if not address:
                    raise Failure(f"Could not forward a port to the Service {namespace}/{name}.")
                yield f"http://{address[0]}"
            finally:
                forward.terminate()

    def volume_path(self, pv_name: str) -> Path:
        return self.state / "volumes" / Path(self.field("{.spec.hostPath.path}", "pv", pv_name)).name

    def _kind(self, *args: Argument, input: str | None = None) -> None:
        run(*self.entry(), f"KIND_EXPERIMENTAL_PROVIDER={self.engine}", program(), *args, f"--name={NAME}", input=input)


def program() -> Path:
    """The machine's own kind, else its makers' release, downloaded into the cache."""
    path = Path(shutil.which("kind") or CACHE / f"kind-{VERSION}")
    if not path.exists():
        architecture = "amd64" if platform.machine() == "x86_64" else "arm64"
        partial = CACHE / "kind.partial"
        urlretrieve(f"https://kind.sigs.k8s.io/dl/{VERSION}/kind-{sys.platform}-{architecture}", partial)
        partial.chmod(0o755)
        partial.rename(path)
    return path
