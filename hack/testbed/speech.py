"""Recordings for tests, spoken by espeak-ng."""

import shutil
from pathlib import Path

from testbed import tools
from testbed.process import run


def install() -> None:
    if not shutil.which("espeak-ng"):
        tools.ensure_debian(["espeak-ng"])


def speak(sentence: str, path: Path) -> None:
    """Writes a WAV file, slowly enough for the smallest Whisper."""
    run("espeak-ng", "-v", "en-us", "-s", "130", "-w", path, sentence)
