"""What a sleeping service holds, and how long its first answer takes, on each engine."""

import time
from collections.abc import Iterator

from benchmarks.contenders import START_SECONDS, Address, Contender, arena, planned, planned_gguf
from benchmarks.figures import Spread, Table
from benchmarks.rounds import FIRST_TOKEN, ROUNDS, speed
from cpuinfer.api import kinds
from cpuinfer.core.rollout import is_ready
from support.api import eventually
from testbed.process import say

AUTOSCALING = {"minReplicas": 0, "idleTimeout": "10s"}


class Sleeper:
    """A service, and the same pod from a Deployment that nothing but this benchmark scales."""

    def __init__(self, ours: Contender) -> None:
        self.wakes: list[float] = []
        self.starts: list[float] = []
        self.asleep: list[float] = []
        self._ours, space, name = ours.wait(), ours.space, f"{ours.name}-twin"
        self._waker = Contender(space, ours.name, f"{kinds.SERVICE_LABEL}={ours.name},{kinds.COMPONENT_LABEL}=waker")
        spec = space.get(kinds.DEPLOYMENT, ours.name)["spec"]
        spec["template"]["metadata"]["labels"] = spec["selector"]["matchLabels"] = {"contender": name}
        del spec["template"]["spec"]["affinity"]
        space.create(kinds.DEPLOYMENT, name, spec=spec | {"replicas": 0})
        self._twin = Contender(space, name, f"contender={name}")

    def wait_until_asleep(self) -> None:
        self._ours.space.reason(self._ours.name, "Sleeping", timeout=START_SECONDS)
        self._ours.wait_until_gone()

    def measure(self) -> None:
        ours, twin, space = self._ours, self._twin, self._ours.space
        began = time.perf_counter()
        space.patch(kinds.DEPLOYMENT, twin.name, {"spec": {"replicas": 1}})
        eventually(lambda: any(map(is_ready, twin.pods)), START_SECONDS, pause=0.2)
        speed(Address(twin.url, ours.key), FIRST_TOKEN)
        self.starts.append(time.perf_counter() - began)
        space.patch(kinds.DEPLOYMENT, twin.name, {"spec": {"replicas": 0}})
        twin.wait_until_gone()

        if ours.pods:
            raise RuntimeError("The service woke without a request.")
        self.asleep.append(self._waker.mebibytes)
        began = time.perf_counter()
        speed(ours.through(ours.name), FIRST_TOKEN)
        self.wakes.append(time.perf_counter() - began)
        say(f"{ours.name}: plain start {self.starts[-1]:.1f} s, waking {self.wakes[-1]:.1f} s")


def run() -> Iterator[Table]:
    with arena() as space:
        gguf = Sleeper(planned_gguf(space, "gguf", autoscaling=AUTOSCALING))
        vllm = Sleeper(planned(space, "sleeper", autoscaling=AUTOSCALING))
        both = (vllm, gguf)
        for _ in range(ROUNDS):
            for measured in both:
                for sleeper in both:
                    sleeper.wait_until_asleep()
                measured.measure()

    table = Table("Sleep, on 1 CPU", ["Measure", "vLLM", "llama.cpp"])
    table.add("From a request to a sleeping service to its first token, seconds", *(Spread.of(s.wakes) for s in both))
    table.add("The same, as a ratio to vLLM's", 1, Spread.ratio(gguf.wakes, vllm.wakes))
    plain = (Spread.ratio(sleeper.wakes, sleeper.starts) for sleeper in both)
    table.add("The same, as a ratio to scaling a plain Deployment of the same pod", *plain)
    table.add("Working set of a sleeping service, MiB", *(Spread.of(sleeper.asleep) for sleeper in both))
    yield table
