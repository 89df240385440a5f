"""The planned pod against bare vLLM processes that each differ from it in one setting."""

import time
from collections.abc import Iterator
from datetime import datetime

from benchmarks import machine
from benchmarks.contenders import Contender, arena, bare, planned
from benchmarks.figures import Spread, Table
from benchmarks.rounds import LONG, SHORT, interleave, warm_up
from cpuinfer.api import kinds
from cpuinfer.api.base import Json

LOADS = (*SHORT, LONG)
_SEPARATE_WORKER = {"VLLM_ENABLE_V1_MULTIPROCESSING": None}
_FLOAT32 = {"flags": {"--dtype": "float32"}}
# oneDNN multiplies vLLM's matrices, and can be told to do so as on an older CPU.
_NO_BF16, _AVX2 = ({"env": {"ONEDNN_MAX_CPU_ISA": newest}} for newest in ("AVX512_CORE_VNNI", "AVX2"))
_OLDER_CPUS = {"AVX-512 without BF16": _NO_BF16, "AVX2 alone": _AVX2, "AVX2 alone, float32": _AVX2 | _FLOAT32}
# By the number of CPUs. Seven servers fit in memory at once.
VARIANTS: dict[int, dict[str, Json]] = {
    1: {
        "No guard and no probes": {},
        "Not compiled": {"flags": {"--enforce-eager": True}},
        "float32": _FLOAT32,
        **(_OLDER_CPUS if machine.KIND == "avx512_bf16" else {}),
    },
    2: {
        "1 thread": {"env": {"OMP_NUM_THREADS": 1}},
        # ACTIVE spins without requests too, and would take a core from every other server.
        "OMP_WAIT_POLICY=PASSIVE": {"env": {"OMP_WAIT_POLICY": "PASSIVE"}},
        "No preloaded OpenMP library": {"env": {"LD_PRELOAD": None}},
        "A worker process, pinned": {"env": _SEPARATE_WORKER | {"VLLM_CPU_OMP_THREADS_BIND": "auto"}},
    },
}
_IDLE_SECONDS = 60


def run() -> Iterator[Table]:
    with arena() as space:
        ours = planned(space, "planned").wait()
        for cpus, variants in VARIANTS.items():
            ours.resize(cpus)
            others = {
                name: bare(ours, f"bare-{i}", cpus, **change) for i, (name, change) in enumerate(variants.items())
            }
            # A pod that had started earlier than the others was a tenth slower than its own copy.
            space.delete(kinds.POD, ours.pod["metadata"]["name"])
            servers = {name: server.wait() for name, server in ({"Planned": ours} | others).items()}
            for server in servers.values():
                warm_up(server)
            speeds = interleave(servers, LOADS)

            table = Table(f"Tokens a second on {cpus} CPU, as a ratio to the plan's", ["Setting", *map(str, LOADS)])
            table.add("Planned, in tokens a second", *(Spread.of(speeds["Planned", load]) for load in LOADS))
            for name in others:
                table.add(name, *(Spread.ratio(speeds[name, load], speeds["Planned", load]) for load in LOADS))
            yield table
            if cpus == 1:
                yield _idle_cost(servers)
            for other in others.values():
                other.remove()


def _idle_cost(servers: dict[str, Contender]) -> Table:
    """Shows the probes' cost, which is below throughput's noise, and any server that disturbs the others."""

    def readings() -> dict[str, tuple[float, float]]:
        found = {name: server.usage()["cpu"] for name, server in servers.items()}
        return {
            name: (cpu["usageCoreNanoSeconds"] / 1e9, datetime.fromisoformat(cpu["time"]).timestamp())
            for name, cpu in found.items()
        }

    time.sleep(20)
    before = readings()
    time.sleep(_IDLE_SECONDS)
    table = Table("CPU use without requests", ["Server", "Percent of a core"])
    for name, (used, at) in readings().items():
        table.add(name, 100 * (used - before[name][0]) / (at - before[name][1]))
    return table
