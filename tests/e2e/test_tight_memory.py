"""A memory limit that holds the plan, but not the weight files in the page cache as well."""

import pytest

from support.serving import SMALL, Served
from testbed.stack import LARGER_MODEL

pytestmark = pytest.mark.slow

# Just above the least that the planner accepts for this model.
TIGHT = "3340Mi"


def test_vllm_starts_with_no_room_for_the_weight_files_beside_the_weights(cluster, space):
    resources = SMALL | {"limits": {"cpu": "1", "memory": TIGHT}}
    served = Served(cluster, space, "tight", model={"uri": LARGER_MODEL}, engine={"kvCacheGiB": 1}, resources=resources)
    assert "Paris" in served.wait().complete()
    assert [restarts for _, restarts in served.identities()] == [0]
