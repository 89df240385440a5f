"""Planned pods against other projects' settings, with the same image, model and CPUs."""

import os
from collections.abc import Iterator, Mapping

from benchmarks import machine, starts
from benchmarks.contenders import Contender, arena, planned_gguf, recipe
from benchmarks.figures import Spread, Table
from benchmarks.recipes import GUIDE, RECIPES
from benchmarks.rounds import LONG, SHORT, interleave, kept_busy, warm_up
from benchmarks.starts import OURS

LOADS = (*SHORT, LONG)
# Without BF16 instructions, one long prompt takes the larger model minutes.
_SIZES = ("1.7B", "135M") if machine.HAS_BF16 else ("135M",)
_OTHERS = ("KServe", "KubeAI", "production-stack")


def run() -> Iterator[Table]:
    for size in _SIZES:
        with arena() as space:
            started = yield from starts.compare(space, size)
            ours, guide = started[OURS], {GUIDE: started[GUIDE]}
            # The larger model has no room for more, and its context does not fit into a KV cache of 1 GiB.
            others = {name: recipe(ours, name.lower(), *RECIPES[name]) for name in _OTHERS if size == "135M"}
            yield _contest(f"{size} on 1 CPU", ours, guide | others)
            yield _memory(size, ours, guide | others)
            for other in others.values():
                other.remove()
            if others:
                with kept_busy(planned_gguf(space, "neighbour").wait()):
                    yield _contest(f"{size} on 1 CPU, beside a busy service", ours, guide)
            for server in (guide[GUIDE], ours):
                server.resize(os.cpu_count())
            yield _contest(f"{size} on the whole node", ours, guide)


def _contest(scene: str, ours: Contender, rivals: Mapping[str, Contender]) -> Table:
    servers = {OURS: ours, **rivals}
    for server in servers.values():
        warm_up(server.wait())
    speeds = interleave(servers, LOADS)
    table = Table(f"{scene}: our tokens a second, as a ratio to theirs", ["Against", *map(str, LOADS)])
    table.add("Ours, in tokens a second", *(Spread.of(speeds[OURS, load]) for load in LOADS))
    for name in rivals:
        table.add(name, *(Spread.ratio(speeds[OURS, load], speeds[name, load]) for load in LOADS))
    return table


def _memory(size: str, ours: Contender, rivals: Mapping[str, Contender]) -> Table:
    header = ["Against", "Theirs, MiB", "Ours, MiB", "Ratio", "Our request"]
    table = Table(f"{size}: working set after the loads", header)
    for name, rival in rivals.items():
        theirs, own = rival.mebibytes, ours.mebibytes
        table.add(name, theirs, own, own / theirs, ours.space.status(ours.name)["plan"]["memory"])
    return table
