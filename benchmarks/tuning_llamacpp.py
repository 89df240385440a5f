"""llama.cpp's settings and its own defaults, with the model in Q4_K_M on 1 CPU."""

from collections.abc import Iterator
from functools import partial

from benchmarks.contenders import Contender, arena, plain, planned_gguf
from benchmarks.figures import Table
from benchmarks.models import MODEL
from benchmarks.tuning import HUGE_PAGES, PLANNED, against_the_plan, vary
from cpuinfer.api import kinds
from cpuinfer.core.pod_contract import PORT
from testbed import ggufs

VARIANTS = {
    "No flash attention": {"engine": {"extraArgs": ["--flash-attn", "off"]}},
    "A KV cache in q8_0": {"engine": {"extraArgs": ["--cache-type-k", "q8_0", "--cache-type-v", "q8_0"]}},
    "128 tokens a step": {"engine": {"maxNumBatchedTokens": 128}},
    "8 slots": {"engine": {"maxNumSeqs": 8}},
    "Huge pages": HUGE_PAGES,
}


def run() -> Iterator[Table]:
    start = partial(planned_gguf, model={"uri": ggufs.repository(MODEL)})
    yield vary("llama.cpp in Q4_K_M", start, {"maxModelLen": 1024}, VARIANTS)
    with arena() as space:
        ours = start(space, "planned").wait()
        servers = {PLANNED: ours, "Its own defaults": _with_own_defaults(ours)}
        yield against_the_plan("llama.cpp under the default plan's limits", servers)


def _with_own_defaults(ours: Contender) -> Contender:
    pod = ours.space.get(kinds.DEPLOYMENT, ours.name)["spec"]["template"]["spec"]
    engine = pod["containers"][0]
    container = {key: engine[key] for key in ("image", "resources", "volumeMounts")}
    container["args"] = [*engine["args"][:2], "--host", "0.0.0.0", "--port", str(PORT)]
    return plain(ours.space, "defaults", pod | {"containers": [container], "affinity": {}})
