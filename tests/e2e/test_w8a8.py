"""A checkpoint that llm-compressor has quantized."""

import pytest

from support.serving import Served
from testbed import w8a8
from testbed.stack import DEMO_MODEL

pytestmark = pytest.mark.slow


def test_a_w8a8_checkpoint_serves(cluster, space):
    model = {"uri": w8a8.repository(DEMO_MODEL)}
    served = Served(cluster, space, "w8a8", model=model, engine={"maxModelLen": 1024}).wait()
    assert "Paris" in served.complete()
    assert "quantization=compressed-tensors" in served.log()
