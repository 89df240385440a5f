"""Real pods on the test cluster, under the operator that its chart installed."""

import pytest

from support.api import connect
from support.serving import restricted_space
from testbed.cluster import current


@pytest.fixture(scope="session")
def cluster():
    return current()


@pytest.fixture(scope="session")
def http():
    with connect() as client:
        yield client


@pytest.fixture
def space(http):
    with restricted_space(http) as space:
        yield space


@pytest.fixture(scope="module")
def module_space(http):
    with restricted_space(http) as space:
        yield space
