"""The machine that the benchmarks run on."""

import os
from pathlib import Path

_PAIRS = (line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines())
_CPU = {name.strip(): value.strip() for name, _, value in _PAIRS}
_FLAGS = (_CPU.get("flags") or _CPU["Features"]).split()
_INSTRUCTIONS = [name for name in ("avx2", "avx512f", "avx512_bf16", "amx_bf16", "asimd", "bf16") if name in _FLAGS]

KIND = _INSTRUCTIONS[-1]
"""The newest instruction set that matters to a model. Speeds from CPUs of different kinds have little in common."""
HAS_BF16 = "bf16" in KIND


def describe() -> str:
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return f"{_CPU.get('model name', 'arm64')} ({', '.join(_INSTRUCTIONS)}), {os.cpu_count()} cores, {memory:.0f} GiB"
