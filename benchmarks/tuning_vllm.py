"""vLLM's settings, with the model in int8 on 1 CPU."""

from collections.abc import Iterator
from functools import partial

from benchmarks.contenders import planned
from benchmarks.figures import Table
from benchmarks.models import MODEL
from benchmarks.tuning import HUGE_PAGES, vary
from testbed import w8a8

VARIANTS = {
    "Not compiled": {"engine": {"compile": False}},
    "A KV cache in fp8": {"engine": {"extraArgs": ["--kv-cache-dtype=fp8"]}},
    "Huge pages": HUGE_PAGES,
}


def run() -> Iterator[Table]:
    start = partial(planned, model={"uri": w8a8.repository(MODEL)})
    yield vary("vLLM in int8, compiled", start, {"kvCacheGiB": 1, "compile": True}, VARIANTS)
