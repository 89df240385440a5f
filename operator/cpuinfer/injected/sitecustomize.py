"""Makes vLLM start sooner, and in less memory. Mounted as `sitecustomize.py`, so each of its processes runs it first.

Like the guard, it runs in images that we do not build, and uses the standard library of Python 3.9 alone.
"""

from __future__ import annotations

import gc
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from types import ModuleType

BYTECODE = "/tmp/kernels/bytecode"

_IMPORTING_THRESHOLD = 100_000
_CGROUP_READER = "vllm.utils.cpu_resource_utils"
_USAGE_FILES = ("memory.current", "memory.usage_in_bytes")


def keep_bytecode() -> None:
    """An image that ships none would compile every module on every start, since its root is read-only."""
    vllm = find_spec("vllm")
    if vllm and vllm.cached and not Path(vllm.cached).exists():
        sys.pycache_prefix = BYTECODE


def collect_rarely_while_importing() -> None:
    """Imports make no garbage, and looking for some takes a fifth of their time."""
    usual, modules = gc.get_threshold(), 0

    def restore_when_done(phase: str, _: object) -> None:
        nonlocal modules
        if phase == "stop":
            if modules == len(sys.modules):
                gc.set_threshold(*usual)
                gc.callbacks.remove(restore_when_done)
            modules = len(sys.modules)

    gc.set_threshold(_IMPORTING_THRESHOLD)
    gc.callbacks.append(restore_when_done)


def file_cache_bytes(cgroup: Path) -> int:
    lines = map(str.split, (cgroup / "memory.stat").read_text().splitlines())
    return sum(int(size) for name, size in lines if name in ("active_file", "inactive_file"))


class DiscountFileCache(SourceFileLoader):
    """Imports vLLM's reader of cgroups so that it counts the file cache as free, which the kernel gives up on demand.

    Otherwise the weights count twice, and vLLM refuses a KV cache that fits.
    """

    @classmethod
    def find_spec(cls, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == _CGROUP_READER else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = cls(name, spec.loader.path)
        return spec

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        if read := vars(module).get("_read_int_file"):

            def read_without_cache(path: str) -> int | None:
                number: int | None = read(path)
                is_usage = Path(path).name in _USAGE_FILES
                return max(0, number - file_cache_bytes(Path(path).parent)) if number and is_usage else number

            vars(module)["_read_int_file"] = read_without_cache


def run_the_images_own() -> None:
    later = sys.path[sys.path.index(str(Path(__file__).parent)) + 1 :]
    if (theirs := PathFinder.find_spec(__name__, later)) and theirs.loader:
        theirs.loader.exec_module(module_from_spec(theirs))


if __name__ == "sitecustomize":
    keep_bytecode()
    collect_rarely_while_importing()
    sys.meta_path.insert(0, DiscountFileCache)
    run_the_images_own()
