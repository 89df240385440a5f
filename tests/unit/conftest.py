"""Keeps the unit tests quick."""

from pathlib import Path

import certifi
import pytest


@pytest.fixture(scope="session")
def one_authority(tmp_path_factory):
    path = tmp_path_factory.mktemp("trust") / "authority.pem"
    path.write_text("".join(Path(certifi.where()).read_text().partition("-----END CERTIFICATE-----\n")[:2]))
    return path


@pytest.fixture(autouse=True)
def _few_authorities(monkeypatch, one_authority):
    """Each new HTTP client reads all that it trusts, which takes longer than most tests. None of these speaks TLS."""
    monkeypatch.setenv("SSL_CERT_FILE", str(one_authority))
