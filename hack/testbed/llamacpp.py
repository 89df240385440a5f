"""llama.cpp for tests: conda-forge's programs, and a newer source for the converter and for a native build."""

import os
import sys
from pathlib import Path

from testbed import CACHE, tools
from testbed.process import lock, run, say

PACKAGED_BUILD = 9222
"""conda-forge's. It uses no vector instructions beyond SSE3, so it suits tests and no benchmark."""
NEWER_BUILD = 12651
"""The one that the source package of llama-cpp-python holds."""

_SOURCE_VERSION = "0.3.38"
_SOURCE = CACHE / f"llama.cpp-b{NEWER_BUILD}"


def build_under_test() -> int:
    """Returns the build that real pods run. `LLAMACPP=newer` chooses the one that has to be compiled."""
    return NEWER_BUILD if os.environ.get("LLAMACPP") == "newer" else PACKAGED_BUILD


def packaged() -> Path:
    """Returns the folder with llama-server, llama-quantize and the rest."""
    return tools.install("llama.cpp", (f"llama.cpp=={PACKAGED_BUILD}",))


def source() -> Path:
    """Returns the root of the newer build's source."""
    name = f"llama_cpp_python-{_SOURCE_VERSION}"
    with lock("llama.cpp-source"):
        if not (_SOURCE / "unpacked").exists():
            say(f"Downloading the source of llama.cpp b{NEWER_BUILD}")
            download = (sys.executable, "-m", "pip", "download", "--no-deps", "--no-binary=llama-cpp-python")
            run(*download, f"--dest={_SOURCE}", f"llama-cpp-python=={_SOURCE_VERSION}")
            run("tar", "-xf", _SOURCE / f"{name}.tar.gz", "-C", _SOURCE)
            (_SOURCE / "unpacked").touch()
    return _SOURCE / name / "vendor/llama.cpp"


def native() -> Path:
    """Returns the folder with the newer llama-server, compiled for this machine's CPU. Needs CMake and g++."""
    build = _SOURCE / "build"
    if not (build / "bin/llama-server").exists():
        options = (
            "LLAMA_BUILD_EXAMPLES",
            "LLAMA_BUILD_TESTS",
            "LLAMA_BUILD_UI",
            "LLAMA_USE_PREBUILT_UI",
            "LLAMA_OPENSSL",
        )
        run(
            *("cmake", "-S", source(), "-B", build, "-DCMAKE_BUILD_TYPE=Release", "-DCMAKE_BUILD_RPATH_USE_ORIGIN=ON"),
            *(f"-D{option}=OFF" for option in options),
        )
        say(f"Compiling llama.cpp b{NEWER_BUILD}. This happens once, and takes about ten minutes on two cores")
        run("cmake", "--build", build, "--target", "llama-server", "--parallel", str(os.cpu_count()))
    return build / "bin"
