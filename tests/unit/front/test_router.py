"""What the prefix router is started with. vllm-router is installed in the image alone, and tests/e2e runs it."""

import runpy
import sys
from argparse import Namespace
from unittest import mock


def test_the_routers_limit_on_a_whole_answer_is_beyond_any_stream():
    library = mock.Mock(RouterArgs=Namespace)
    with mock.patch.dict(sys.modules, {f"vllm_router{part}": library for part in ("", ".router", ".router_args")}):
        router = runpy.run_module("cpuinfer.front.router")
    router["_router"](Namespace(host="127.0.0.1", port=1, probe_port=2, namespace="a", selector=[], keys=None))
    tokens, seconds_for_each = 2**20, 10
    assert library.Router.from_args.call_args.args[0].request_timeout_secs > tokens * seconds_for_each
