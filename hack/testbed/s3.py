"""A real S3 server for tests: SeaweedFS, with one pair of keys. `testbed.tools.ensure()` puts it on PATH."""

import json
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from obstore.exceptions import BaseError
from obstore.store import S3Store

from testbed.process import Failure, free_ports, wait_until

_ACCESS_KEY, _SECRET_KEY = "testbed", "not-a-real-secret"
_BUCKET = "models"


@dataclass(frozen=True)
class S3Server:
    endpoint: str

    @property
    def credentials(self) -> dict[str, str]:
        """For a Secret, or the environment."""
        return {"AWS_ACCESS_KEY_ID": _ACCESS_KEY, "AWS_SECRET_ACCESS_KEY": _SECRET_KEY}

    @property
    def bucket(self) -> S3Store:
        return S3Store(
            _BUCKET,
            endpoint=self.endpoint,
            access_key_id=_ACCESS_KEY,
            secret_access_key=_SECRET_KEY,
            client_options={"allow_http": True},
            retry_config={"max_retries": 0},
        )

    def upload(self, folder: Path, prefix: str) -> str:
        """Returns the uri. Files over 5 MiB go in parts, as they do with the usual clients."""
        for path in folder.rglob("*"):
            name = path.relative_to(folder).as_posix()
            if path.is_file() and not name.startswith("."):
                self.bucket.put(f"{prefix}/{name}", path)
        return f"s3://{_BUCKET}/{prefix}"


@contextmanager
def s3_server(host: str = "127.0.0.1") -> Iterator[S3Server]:
    flags = [f"-{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    ports = dict(zip(flags, free_ports(len(flags)), strict=True))
    server = S3Server(f"http://{host}:{ports['-s3.port']}")
    identity = {"name": "testbed", "credentials": [{"accessKey": _ACCESS_KEY, "secretKey": _SECRET_KEY}]}
    with tempfile.TemporaryDirectory(prefix="cpuinfer-s3-") as folder:
        config, log = Path(folder, "s3.json"), Path(folder, "log")
        config.write_text(json.dumps({"identities": [identity | {"actions": ["Admin"]}]}))
        command = [
            *("weed", "server", "-s3", f"-ip={host}", f"-dir={folder}", f"-s3.config={config}"),
            *(f"{flag}={port}" for flag, port in ports.items()),
            *("-master.telemetry=false", "-master.peers=none", "-s3.port.iceberg=0", "-volume.minFreeSpace=0"),
            *("-master.electionTimeout=1s", "-volume.max=32"),
            *(f"-filer.localSocket={folder}/filer.sock", f"-s3.localSocket={folder}/s3.sock"),
        ]
        with log.open("w") as output, subprocess.Popen(command, cwd=folder, stdout=output, stderr=output) as process:

            def writable() -> bool:
                if process.poll() is not None:
                    raise Failure(f"SeaweedFS exited:\n{log.read_text()[-2000:]}")
                try:
                    # An administrator's first write makes the bucket. It is long enough to need a volume.
                    server.bucket.put("ready", bytes(1 << 16))
                except BaseError:
                    return False
                return True

            try:
                wait_until(writable, "SeaweedFS")
                yield server
            finally:
                process.kill()
