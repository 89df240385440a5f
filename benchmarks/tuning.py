"""What the parts that tune an engine share: a planned pod against pods that differ from it in one setting."""

from collections.abc import Callable, Mapping

from benchmarks.contenders import Contender, arena
from benchmarks.figures import Spread, Table
from benchmarks.rounds import Load, interleave, warm_up
from cpuinfer.api.base import Json

PLANNED = "Planned"
LOADS = (Load(1, 16, 32), Load(8, 16, 16), Load(1, 512, 16))
HUGE_PAGES = {"pod": {"env": [{"name": "GLIBC_TUNABLES", "value": "glibc.malloc.hugetlb=1"}]}}


def vary(title: str, start: Callable[..., Contender], engine: Json, variants: Mapping[str, Json]) -> Table:
    """`engine` is in every spec. It keeps the caches small, so that all variants fit in memory at once."""
    with arena() as space:
        servers = {}
        for name, change in {PLANNED: {}, **variants}.items():
            spec = change | {"engine": engine | change.get("engine", {})}
            servers[name] = start(space, f"variant-{len(servers)}", **spec)
        return against_the_plan(title, servers)


def against_the_plan(title: str, servers: Mapping[str, Contender]) -> Table:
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
