"""What the demo needs of a machine that runs it on kind. Checked before anything is pulled."""

import json
import shutil

from testbed.process import Failure, run

_GIB = 1 << 30
# On arm64 the model's pod requests 4.2 GiB. A virtual machine of 6 GiB reports a little less than that.
_LEAST_MEMORY = 5 * _GIB
# The GGUF's pod requests 1 GiB.
_LEAST_MEMORY_FOR_GGUF = 3 * _GIB
# The control plane and the operator request just over one CPU, and the model one more.
_LEAST_CPUS = 3
_RESIZE = """Give it 6 GiB and 4 CPUs. If it runs in a virtual machine:
  Docker Desktop:  Settings, Resources
  Podman:          podman machine stop && podman machine set --memory 6144 --cpus 4 && podman machine start
  Colima:          colima stop && colima start --memory 6 --cpu 4"""


def check(engine: str, gguf: bool) -> None:
    info = json.loads(run(engine, "info", "--format={{json .}}").stdout)
    # Told apart by the answer, since a program named docker may be Podman.
    memory, cpus = (
        (info["host"]["memTotal"], info["host"]["cpus"]) if "host" in info else (info["MemTotal"], info["NCPU"])
    )
    least_memory = _LEAST_MEMORY_FOR_GGUF if gguf else _LEAST_MEMORY
    if memory < least_memory or cpus < _LEAST_CPUS:
        raise Failure(
            f"The {engine} engine has {memory / _GIB:.1f} GiB of memory and {cpus} CPUs. "
            f"The demo needs at least {least_memory // _GIB} GiB and {_LEAST_CPUS} CPUs.\n{_RESIZE}"
        )
    require("kind", "kubectl", "helm")


def require(*programs: str) -> None:
    if missing := [program for program in programs if not shutil.which(program)]:
        raise Failure(f"Not on PATH: {', '.join(missing)}. Install with your package manager, and try again.")
