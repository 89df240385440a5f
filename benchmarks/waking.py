"""What a sleeping service holds, and how long its first answer takes."""

import time
from collections.abc import Iterator

from benchmarks.contenders import START_SECONDS, Address, Contender, arena, planned
from benchmarks.figures import Spread, Table
from benchmarks.rounds import FIRST_TOKEN, ROUNDS, speed
from cpuinfer.api import kinds
from cpuinfer.core.rollout import is_ready
from support.api import eventually
from testbed.process import say


def run() -> Iterator[Table]:
    wakes, starts, asleep = [], [], []
    with arena() as space:
        ours = planned(space, "sleeper", autoscaling={"minReplicas": 0, "idleTimeout": "10s"}).wait()
        waker = Contender(space, ours.name, f"{kinds.COMPONENT_LABEL}=waker")
        # The same pod, from a Deployment that nothing but this benchmark scales.
        spec = space.get(kinds.DEPLOYMENT, ours.name)["spec"]
        spec["template"]["metadata"]["labels"] = spec["selector"]["matchLabels"] = {"contender": "twin"}
        del spec["template"]["spec"]["affinity"]
        space.create(kinds.DEPLOYMENT, "twin", spec=spec | {"replicas": 0})
        twin = Contender(space, "twin", "contender=twin")

        for _ in range(ROUNDS):
            space.reason(ours.name, "Sleeping", timeout=START_SECONDS)
            ours.wait_until_gone()

            began = time.perf_counter()
            space.patch(kinds.DEPLOYMENT, "twin", {"spec": {"replicas": 1}})
            eventually(lambda: any(map(is_ready, twin.pods)), START_SECONDS, pause=0.2)
            speed(Address(twin.url, ours.key), FIRST_TOKEN)
            starts.append(time.perf_counter() - began)
            space.patch(kinds.DEPLOYMENT, "twin", {"spec": {"replicas": 0}})
            twin.wait_until_gone()

            if ours.pods:
                raise RuntimeError("The service woke without a request.")
            asleep.append(waker.mebibytes)
            began = time.perf_counter()
            speed(ours.through(ours.name), FIRST_TOKEN)
            wakes.append(time.perf_counter() - began)
            say(f"Plain start {starts[-1]:.1f} s, waking {wakes[-1]:.1f} s")

    table = Table("Sleep, on 1 CPU", ["Measure", "Value"])
    table.add("From a request to a sleeping service to its first token, seconds", Spread.of(wakes))
    table.add("The same, as a ratio to scaling a plain Deployment of the same pod", Spread.ratio(wakes, starts))
    table.add("Working set of a sleeping service, MiB", Spread.of(asleep))
    yield table
