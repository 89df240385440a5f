"""Makes vLLM start sooner, and in less memory. Mounted as `sitecustomize.py`, so each of its processes runs it first.

Like the guard, it runs in images that we do not build, and uses the standard library of Python 3.9 alone.
"""

from __future__ import annotations

import gc
import os
import re
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import find_spec, module_from_spec
from multiprocessing import get_context
from pathlib import Path
from types import ModuleType
from typing import Any

BYTECODE = "/tmp/kernels/bytecode"

_IMPORTING_THRESHOLD = 100_000
# About what vLLM 0.18 compiles on. The kernels take any number of tokens.
_WARM_UP_TOKENS = 72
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


def without_file_cache(read: Callable[[str], int | None]) -> Callable[[str], int | None]:
    """Counts the file cache as free, which the kernel gives up on demand.

    Otherwise the weights count twice, and vLLM refuses a KV cache that fits.
    """

    def read_number(path: str) -> int | None:
        number, is_usage = read(path), Path(path).name in _USAGE_FILES
        return max(0, number - file_cache_bytes(Path(path).parent)) if number and is_usage else number

    return read_number


def in_this_process(_: object) -> Callable[[Callable[[], object]], object]:
    """vLLM imports itself once more to inspect a model's class, which only keeps a GPU out of the API server."""
    return lambda inspect: inspect()


def forking(usual_context: Callable[[], object]) -> Callable[[], object]:
    """Forks the engine from the API server, where a new process would only import the same modules again."""
    preloaded = os.environ.get("LD_PRELOAD", "")

    def context() -> object:
        # vLLM may add libraries for its children, and a worker process must start with its own thread binding.
        is_alike = os.environ.get("LD_PRELOAD") == preloaded and os.environ.get("VLLM_ENABLE_V1_MULTIPROCESSING") == "0"
        # GNU's OpenMP hangs after a fork. LLVM's and Intel's start their threads again.
        return get_context("fork") if is_alike and re.search("libi?omp", preloaded) else usual_context()

    return context


def warming_up_briefly(runner: Any) -> Any:
    """Compiles the model on a few tokens. vLLM takes a whole step, which costs a large model minutes at each start."""

    def profile_run(self: Any) -> None:
        whole_step, self.max_num_tokens = self.max_num_tokens, min(self.max_num_tokens, _WARM_UP_TOKENS)
        try:
            usual_run(self)
        finally:
            self.max_num_tokens = whole_step

    if hasattr(runner, "profile_run"):
        usual_run, runner.profile_run = runner.profile_run, profile_run
    return runner


# A module of vLLM, a name in it, and what makes the replacement. A version without that name is left alone.
_REPLACEMENTS: dict[str, tuple[str, Callable[..., object]]] = {
    "vllm.utils.cpu_resource_utils": ("_read_int_file", without_file_cache),
    "vllm.model_executor.models.registry": ("_run_in_subprocess", in_this_process),
    "vllm.utils.system_utils": ("get_mp_context", forking),
    "vllm.v1.worker.cpu_model_runner": ("CPUModelRunner", warming_up_briefly),
}


class Replacing(SourceFileLoader):
    """Makes each replacement as its module is imported."""

    @classmethod
    def find_spec(cls, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in _REPLACEMENTS else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = cls(name, spec.loader.path)
        return spec

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        name, replacement = _REPLACEMENTS[self.name]
        if theirs := vars(module).get(name):
            vars(module)[name] = replacement(theirs)


def run_the_images_own() -> None:
    later = sys.path[sys.path.index(str(Path(__file__).parent)) + 1 :]
    if (theirs := PathFinder.find_spec(__name__, later)) and theirs.loader:
        theirs.loader.exec_module(module_from_spec(theirs))


if __name__ == "sitecustomize":
    keep_bytecode()
    collect_rarely_while_importing()
    sys.meta_path.insert(0, Replacing)
    run_the_images_own()
