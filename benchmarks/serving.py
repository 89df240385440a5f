"""Planned pods against other projects' settings, with the same image, model and CPUs."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping

from benchmarks import llama, starts
from benchmarks.contenders import Contender, arena, recipe
from benchmarks.figures import RESULTS, Spread, Table
from benchmarks.plot import plot
from benchmarks.recipes import GUIDE, RECIPES
from benchmarks.rounds import LONG, SHORT, Server, interleave, kept_busy, warm_up
from benchmarks.starts import EAGER, OURS
from testbed.process import say

LOADS = (*SHORT, *LONG)
ALONE, BESIDE, WHOLE = "1 CPU, alone", "1 CPU, beside a busy service", "The whole node"
_SLOW_TOKENS_PER_SECOND = 8


class Contest:
    def __init__(self, ours: Contender, neighbour: Contender) -> None:
        self._ours, self._neighbour = ours, neighbour
        self.ratios: dict[str, dict[str, list[Spread]]] = defaultdict(dict)
        self._speeds = Table("cpuinfer's tokens a second", ["Where", *map(str, LOADS)])
        self._memory = Table("Working set after the loads", ["Against", "Theirs, MiB", "Ours, MiB", "Ratio"])

    def compare(self, scene: str, rivals: Mapping[str, Server]) -> None:
        say(scene)
        servers = {OURS: self._ours, **rivals}
        for server in servers.values():
            warm_up(server)
        speeds = interleave(servers, LOADS[:-1])
        # On a slow CPU the last load would take hours for all, so it is run once, against the guide.
        if max(speeds[OURS, LONG[0]]) > _SLOW_TOKENS_PER_SECOND:
            speeds |= interleave(servers, LOADS[-1:])
        elif scene == ALONE and GUIDE in rivals:
            speeds |= interleave({name: servers[name] for name in (OURS, GUIDE)}, LOADS[-1:])
        if GUIDE in rivals:
            self._speeds.add(scene, *(Spread.of(speeds[OURS, load]) for load in LOADS if (OURS, load) in speeds))
        for name in rivals:
            loads = [load for load in LOADS if (name, load) in speeds]
            self.ratios[scene][name] = [Spread.ratio(speeds[OURS, load], speeds[name, load]) for load in loads]

    def on_one_cpu(self, rivals: Mapping[str, Contender]) -> None:
        self.compare(ALONE, {name: rival.wait() for name, rival in rivals.items()})
        with kept_busy(self._neighbour):
            self.compare(BESIDE, rivals)
        for name, rival in rivals.items():
            theirs, ours = rival.mebibytes, self._ours.mebibytes
            say(f"{name} holds {theirs:.0f} MiB, {OURS} {ours:.0f}")
            self._memory.add(name, theirs, ours, ours / theirs)

    def tables(self) -> Iterator[Table]:
        yield self._speeds
        for scene, ratios in self.ratios.items():
            rows = [[name, *spreads] for name, spreads in ratios.items()]
            yield Table(f"{scene}: our tokens a second, as a ratio to theirs", ["Against", *map(str, LOADS)], rows)
        yield self._memory


def run() -> Iterator[Table]:
    with arena() as space:
        started = yield from starts.compare(space)
        ours, guide, contest = started[OURS], started[GUIDE], Contest(started[OURS], started[EAGER])

        def start(name: str) -> Contender:
            return recipe(ours, name.lower(), *RECIPES[name])

        # Two rivals fit in memory at once.
        contest.on_one_cpu({GUIDE: guide, "KServe": (kserve := start("KServe"))})
        kserve.remove()
        for server in (guide, ours):
            server.resize(os.cpu_count())
        contest.compare(WHOLE, {GUIDE: guide})
        guide.remove()

        others = {name: start(name) for name in ("KubeAI", "production-stack")}
        ours.resize(1)
        contest.on_one_cpu(others)
        if llama.is_given():
            with llama.serving() as reference:
                contest.compare(ALONE, {"llama.cpp": reference})
    yield from contest.tables()
    plot(contest.ratios, [str(load) for load in LOADS], RESULTS / "serving.svg")
