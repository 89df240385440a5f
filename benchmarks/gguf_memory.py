"""llama.cpp's plans against real pods whose slots are all full."""

import random
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from benchmarks.contenders import arena, resources
from benchmarks.figures import Table
from benchmarks.models import SIZES
from cpuinfer.api import quantity
from cpuinfer.api.quantity import MIB
from support.memory import sampled_memory
from support.serving import Served
from testbed import ggufs
from testbed.process import say
from testbed.providers import current

QUANTIZATIONS = ("Q8_0", "Q4_K_M")


def fill(served: Served) -> None:
    """One prompt with an answer for each slot. It is read once and copied, and each answer fills the context."""
    slots, context = served.plan["maxNumSeqs"], served.plan["maxModelLen"]
    prompt = random.choices(range(200, 20_000), k=context - 16)
    with served.http() as http:
        request = {"prompt": prompt, "n": slots, "max_tokens": 32, "ignore_eos": True}
        http.post("/v1/completions", json=request, timeout=3600).raise_for_status()
    held = re.findall(r"release: id +(\d+) .* n_tokens = (\d+)", served.log())
    if len({slot for slot, tokens in held if int(tokens) >= context - 1}) != slots:
        raise RuntimeError(f"The slots were not all full: {held}")


def measure(original: str, quantization: str) -> list[object]:
    with arena() as space:
        model = {"uri": ggufs.repository(original), "quantization": quantization}
        engine = {"extraArgs": ["--log-verbosity", "4"]}
        served = Served.gguf(current(), space, "sized", model=model, engine=engine, resources=resources(1)).wait()
        with sampled_memory(served) as samples:
            fill(served)
        plan, logged = served.plan, re.search(r"KV buffer size = +([\d.]+) MiB", served.log())[1]
    request, working_set = int(quantity.parse(plan["memory"])), max(usage - inactive for usage, inactive in samples)
    name, slots = f"{original.split('-')[1]} {quantization}", f"{plan['maxNumSeqs']} of {plan['maxModelLen']}"
    return [
        name,
        slots,
        f"{plan['kvCacheBytes'] / MIB:.2f}",
        logged,
        request // MIB,
        working_set // MIB,
        request / working_set,
    ]


def run() -> Iterator[Table]:
    header = ["Model", "Slots", "KV planned, MiB", "KV logged", "Request, MiB", "Working set", "Ratio"]
    table = Table("llama.cpp's memory with every slot full", header)
    # Nothing is timed here, so each core can fill a pod.
    with ThreadPoolExecutor() as threads:
        for original in SIZES.values():
            for row in threads.map(partial(measure, original), QUANTIZATIONS):
                table.add(*row)
                say(", ".join(map(str, row)))
    yield table
