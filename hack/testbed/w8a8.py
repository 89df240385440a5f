"""W8A8 checkpoints for the stand-in Hub, made once from real models with llm-compressor."""

import hashlib
from pathlib import Path

from testbed import CACHE, models, tools
from testbed.process import lock, run, say

# PyPI has only the CUDA build of torch.
_PACKAGES = ("python=3.12", "pip", "pytorch ==2.10.0 cpu_*", "numpy=2.2")
_WHEEL = "llmcompressor==0.15.0"
# The weights are rounded and the activations are scaled at run time, so no calibration data is needed.
_PROGRAM = """
import sys

from llmcompressor import oneshot
from llmcompressor.modifiers.quantization import QuantizationModifier

recipe = QuantizationModifier(targets="Linear", scheme="W8A8", ignore=["lm_head"])
oneshot(model=sys.argv[1], recipe=recipe, output_dir=sys.argv[2])
"""


def repository(original: str) -> str:
    """Returns the name under which the stand-in Hub has that model's W8A8 checkpoint."""
    return f"converted/{original.rpartition('/')[2]}-W8A8"


def ensure(original: str) -> Path:
    """Returns the folder that holds the checkpoint."""
    folder = CACHE / "models" / repository(original)
    with lock("w8a8"):
        if not (folder / models.COMMIT_FILE).exists():
            _quantize(original, folder)
    return folder


def _quantize(original: str, folder: Path) -> None:
    checkpoint, python = models.ensure(original), tools.install("llm-compressor", _PACKAGES) / "python"
    say(f"Quantizing {original} to W8A8")
    run(python, "-m", "pip", "install", "--no-compile", _WHEEL)
    run(python, "-c", _PROGRAM, checkpoint, folder)
    # Written last, so that an interrupted run starts again.
    commit = hashlib.sha1((checkpoint / models.COMMIT_FILE).read_bytes()).hexdigest()
    (folder / models.COMMIT_FILE).write_text(commit)
