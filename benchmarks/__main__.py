"""Runs the parts that are named, or all, and writes their tables to benchmarks/results."""

import sys

from benchmarks import (
    download,
    draft,
    gateway,
    gguf_memory,
    operator,
    routing,
    serving,
    sidecar,
    soak,
    sources,
    sweep,
    waking,
)
from benchmarks.figures import RESULTS, hardware
from testbed.process import say

_MODULES = (serving, sweep, waking, routing, sidecar, draft, gateway, gguf_memory, soak, operator, sources, download)
PARTS = {module.__name__.removeprefix("benchmarks."): module for module in _MODULES}

if unknown := set(sys.argv[1:]) - PARTS.keys():
    sys.exit(f"There is no part {unknown.pop()}. Choose from {', '.join(PARTS)}.")
RESULTS.mkdir(exist_ok=True)
for name in sys.argv[1:] or PARTS:
    say(f"Measuring {name}")
    with (RESULTS / f"{name}.md").open("w") as results:
        print(hardware(), end="\n\n", file=results)
        for table in PARTS[name].run():
            for file in (results, sys.stdout):
                print(table, file=file, flush=True)
say(f"The tables and the plot are in {RESULTS}")
