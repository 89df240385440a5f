import os
from collections.abc import Iterator

import pytest

from cpuinfer.fetch import patience
from testbed.hub import StandInHub
from testbed.registry import Registry, registry_server
from testbed.s3 import S3Server, s3_server


@pytest.fixture(scope="session")
def metadata_service() -> Iterator[StandInHub]:
    """Takes the place of a cloud's, so that not even a regression can reach a real one."""
    with StandInHub() as server:
        yield server


@pytest.fixture(autouse=True)
def _sealed(monkeypatch: pytest.MonkeyPatch, metadata_service: StandInHub) -> None:
    """Nothing of the developer's may lend a test credentials, or lead it off this machine."""
    for name in list(os.environ):
        if name.startswith(("AWS_", "HF_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_METADATA_ENDPOINT", metadata_service.url)
    monkeypatch.setattr(patience, "RETRY_DELAYS", (0, 0))
    monkeypatch.setattr(patience, "THROTTLED_DELAYS", (0, 0))


@pytest.fixture(scope="module")
def s3() -> Iterator[S3Server]:
    with s3_server() as server:
        yield server


@pytest.fixture(scope="module")
def open_registry() -> Iterator[Registry]:
    with registry_server() as server:
        yield server


@pytest.fixture
def hub(monkeypatch: pytest.MonkeyPatch) -> Iterator[StandInHub]:
    with StandInHub() as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        yield hub
