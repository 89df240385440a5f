"""Each engine's planned pod against pods that differ from it in one setting, on 1 CPU."""

from collections.abc import Iterator, Mapping

from benchmarks.contenders import Contender, arena, plain, planned, planned_gguf
from benchmarks.figures import Spread, Table
from benchmarks.models import MODEL
from benchmarks.rounds import Load, interleave, warm_up
from cpuinfer.api import kinds
from cpuinfer.core.pod_contract import PORT
from testbed import ggufs, w8a8

PLANNED = "Planned"
LOADS = (Load(1, 16, 32), Load(8, 16, 32), Load(1, 1000, 32))
HUGE_PAGES = {"pod": {"env": [{"name": "GLIBC_TUNABLES", "value": "glibc.malloc.hugetlb=1"}]}}
LLAMACPP = {
    "No flash attention": {"engine": {"extraArgs": ["--flash-attn", "off"]}},
    "A KV cache in q8_0": {"engine": {"extraArgs": ["--cache-type-k", "q8_0", "--cache-type-v", "q8_0"]}},
    "128 tokens a step": {"engine": {"maxNumBatchedTokens": 128}},
    "8 slots": {"engine": {"maxNumSeqs": 8}},
    "Huge pages": HUGE_PAGES,
}
VLLM = {
    "Not compiled": {"engine": {"compile": False}},
    "A KV cache in fp8": {"engine": {"extraArgs": ["--kv-cache-dtype=fp8"]}},
    "Huge pages": HUGE_PAGES,
}


def run() -> Iterator[Table]:
    gguf, int8 = {"uri": ggufs.repository(MODEL)}, {"uri": w8a8.repository(MODEL)}
    # The caches are small, so that all variants fit in memory at once.
    for title, start, model, engine, variants in (
        ("llama.cpp in Q4_K_M", planned_gguf, gguf, {"maxModelLen": 1280}, LLAMACPP),
        ("vLLM in int8", planned, int8, {"kvCacheGiB": 1, "compile": True}, VLLM),
    ):
        with arena() as space:
            servers = {}
            for name, change in ({PLANNED: {}} | variants).items():
                spec = change | {"model": model, "engine": engine | change.get("engine", {})}
                servers[name] = start(space, f"variant-{len(servers)}", **spec)
            yield _against_the_plan(title, servers)
    with arena() as space:
        ours = planned_gguf(space, "planned", model=gguf).wait()
        servers = {PLANNED: ours, "Its own defaults": _with_own_defaults(ours)}
        yield _against_the_plan("llama.cpp under the default plan's limits", servers)


def _against_the_plan(title: str, servers: Mapping[str, Contender]) -> Table:
    for server in servers.values():
        warm_up(server.wait())
    speeds = interleave(servers, LOADS)
    table = Table(f"{title}: tokens a second, as a ratio to the plan's", ["Setting", *map(str, LOADS)])
    table.add("Planned, in tokens a second", *(Spread.of(speeds[PLANNED, load]) for load in LOADS))
    for name, server in servers.items():
        # A server that was killed meanwhile ends the run.
        server.wait()
        if name != PLANNED:
            table.add(name, *(Spread.ratio(speeds[name, load], speeds[PLANNED, load]) for load in LOADS))
    return table


def _with_own_defaults(ours: Contender) -> Contender:
    pod = ours.space.get(kinds.DEPLOYMENT, ours.name)["spec"]["template"]["spec"]
    engine = pod["containers"][0]
    container = {key: engine[key] for key in ("image", "resources", "volumeMounts")}
    container["args"] = [*engine["args"][:2], "--host", "0.0.0.0", "--port", str(PORT)]
    return plain(ours.space, "defaults", pod | {"containers": [container], "affinity": {}})
