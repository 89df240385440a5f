"""From apply to the first token, with an empty cache and with a full one."""

import time
from collections.abc import Callable, Generator
from functools import partial

from benchmarks.contenders import START_SECONDS, Contender, planned, recipe
from benchmarks.figures import Spread, Table
from benchmarks.models import SIZES
from benchmarks.recipes import GUIDE, RECIPES
from benchmarks.rounds import FIRST_TOKEN, ROUNDS, speed
from cpuinfer.api import kinds
from cpuinfer.core.rollout import is_ready
from support.api import CIS, Space, eventually
from support.status import condition
from testbed.process import say

OURS, EAGER = "cpuinfer", "cpuinfer, not compiled"

_TIMER = """import subprocess, sys, time
for _ in range(5):
    began = time.perf_counter()
    subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
    print(time.perf_counter() - began)"""


def compare(space: Space, size: str) -> Generator[Table, None, dict[str, Contender]]:
    """Leaves ours and the guide's running, since a start takes minutes."""
    servers: dict[str, Contender] = {}
    ours = partial(planned, space, model={"uri": SIZES[size]}, cache={"retain": True})
    starters = {
        EAGER: partial(ours, "eager", engine={"compile": False}),
        OURS: partial(ours, "planned"),
        GUIDE: lambda: recipe(servers[OURS], "guide", *RECIPES[GUIDE]),
    }
    seconds: dict[str, list[float]] = {name: [] for name in starters}
    shares: list[float] = []
    for _ in range(1 + ROUNDS):
        for server in servers.values():
            server.remove()
        for name, start in starters.items():
            took, servers[name] = _time_start(start, shares)
            seconds[name].append(took)
            say(f"{name}: {took:.1f} s")
            if name == EAGER:
                servers.pop(name).remove()

    header = ["Settings", "Cold, seconds", "Warm, seconds", "Cold, to the guide's", "Warm, to the guide's"]
    table, (guide_cold, *guide_warm) = Table(f"{size}: from apply to the first token", header), seconds[GUIDE]
    for name, (cold, *warm) in seconds.items():
        table.add(name, cold, Spread.of(warm), cold / guide_cold, Spread.ratio(warm, guide_warm))
    yield table
    table = Table(f"{size}: our share of a start", ["Part", "Seconds"])
    table.add("The operator: from apply to the Deployment, and from a ready pod to `Ready`", Spread.of(shares))
    table.add("The init container's program, warm", Spread.of(_time_download(servers[OURS])))
    yield table
    return servers


def _time_start(start: Callable[[], Contender], shares: list[float]) -> tuple[float, Contender]:
    def when(probe: Callable[[], object]) -> float:
        eventually(probe, START_SECONDS, pause=0.1)
        return time.perf_counter()

    began, server = time.perf_counter(), start()
    space, name = server.space, server.name
    applied = when(lambda: space.get(kinds.DEPLOYMENT, name))
    ready = when(lambda: any(map(is_ready, server.pods)))
    if space.get(CIS, name):
        noticed = when(lambda: condition(space.status(name), "Ready")["status"] == "True")
        shares.append(applied - began + noticed - ready)
    speed(server, FIRST_TOKEN)
    return time.perf_counter() - began, server


def _time_download(ours: Contender) -> list[float]:
    """A container's own times are whole seconds, so its command is run again and timed."""
    space = ours.space
    pod = space.get(kinds.DEPLOYMENT, ours.name)["spec"]["template"]["spec"]
    container = pod.pop("initContainers")[0]
    container["command"] = ["python", "-c", _TIMER, *container["command"]]
    container["resources"]["requests"]["cpu"] = "10m"
    space.create(kinds.POD, "timer", spec=pod | {"containers": [container], "restartPolicy": "Never", "affinity": {}})
    eventually(lambda: space.get(kinds.POD, "timer")["status"]["phase"] == "Succeeded", 60)
    return list(map(float, space.log("timer", container["name"]).split()))
