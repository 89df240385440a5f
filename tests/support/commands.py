"""The command line, run against a service with real pods."""

import json
import subprocess

from support.operator import PROGRAM


def cpuinfer(command, served, *arguments):
    """Returns what the command prints. It forwards a port, since no test's outside address has a name in DNS."""
    where = served.name, "-n", served.space.name, "--port-forward"
    result = subprocess.run([*PROGRAM, command, *where, *arguments], input="", capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def check_bench_counts_requests(served, *arguments):
    report = json.loads(cpuinfer("bench", served, "-c2", "--rounds=1", "-o", "json", *arguments))
    (result,) = report["results"]
    assert (report["task"], result["requests"]) == (served.plan["task"], 2)
    assert result["requestsPerSecond"] > 0
