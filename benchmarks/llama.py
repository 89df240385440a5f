"""llama.cpp as an outside reference. LLAMA_SERVER names its program, and LLAMA_MODEL the model as GGUF."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

import httpx2

from benchmarks.contenders import Address
from support.api import eventually
from support.serving import answers
from testbed.process import free_ports, say


def is_given() -> bool:
    if missing := [name for name in ("LLAMA_SERVER", "LLAMA_MODEL") if name not in os.environ]:
        say(f"Left out llama.cpp, since {missing[0]} is not set")
    return not missing


@contextmanager
def serving() -> Iterator[Address]:
    """On one core, as the pods are on one CPU."""
    (port,) = free_ports(1)
    command = ["taskset", "--cpu-list", "1", os.environ["LLAMA_SERVER"], "--model", os.environ["LLAMA_MODEL"]]
    command += ["--port", str(port), "--threads", "1", "--parallel", "8", "--ctx-size", "16384", "--log-disable"]
    with subprocess.Popen(command) as process, httpx2.Client(base_url=f"http://127.0.0.1:{port}") as http:
        try:
            eventually(lambda: answers(http, "/health"), 60)
            yield Address(f"http://127.0.0.1:{port}")
        finally:
            process.kill()
