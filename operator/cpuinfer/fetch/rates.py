"""`python -m cpuinfer.fetch.rates`: prints the two rates from which `cpuinfer compare` forecasts, as a line of JSON.

It runs on as many threads as OPENBLAS_NUM_THREADS says.
"""

import statistics
from collections.abc import Callable
from pathlib import Path
from timeit import Timer

import numpy

from cpuinfer.api.rates import Rates

# A gibibyte, which no CPU's caches hold.
_WEIGHTS = (2**16, 2**12)
_SQUARE = 2048
_TURNS = 9
# From the kernel's names to those of Node Feature Discovery.
_FEATURES = {"avx2": "AVX2", "avx512f": "AVX512F", "avx512_bf16": "AVX512BF16", "amx_bf16": "AMXBF16"}
_FEATURES |= {"asimd": "ASIMD", "bf16": "BF16"}


def measure() -> Rates:
    """One token is a matrix times a vector, and a prompt is a matrix times a matrix."""
    weights, square = numpy.ones(_WEIGHTS, numpy.float32), numpy.ones((_SQUARE, _SQUARE), numpy.float32)
    token, words = weights[0].copy(), Path("/proc/cpuinfo").read_text().split()
    return Rates(
        bandwidth=weights.nbytes / _seconds(lambda: weights @ token) / 1e9,
        gflops=2 * _SQUARE**3 / _seconds(lambda: square @ square) / 1e9,
        features=[feature for flag, feature in _FEATURES.items() if flag in words],
    )


def _seconds(work: Callable[[], object]) -> float:
    return statistics.median(Timer(work).repeat(_TURNS, number=3)) / 3


if __name__ == "__main__":
    print(measure().model_dump_json())
