"""The tag of the operator's image. Nodes keep what they have pulled, so other code must never get the same one."""

import hashlib
import runpy
from pathlib import Path

from testbed import ROOT


def image_tag(*choices: str, root: Path = ROOT) -> str:
    """Returns the version and a hash of the build's files and of `choices`, such as the base and the platforms."""
    digest = hashlib.sha256(repr(choices).encode())
    for path in _build_files(root):
        digest.update(b"%s\0%s\0" % (bytes(path.relative_to(root)), hashlib.sha256(path.read_bytes()).digest()))
    version = runpy.run_path(str(root / "operator/cpuinfer/__init__.py"))["__version__"]
    return f"{version}-{digest.hexdigest()[:12]}"


def _build_files(root: Path) -> list[Path]:
    """The Dockerfile, and what .dockerignore lets through."""
    allowed = [root / line[1:] for line in (root / ".dockerignore").read_text().splitlines() if line.startswith("!")]
    paths = [root / "Dockerfile", *allowed, *(path for folder in allowed for path in folder.rglob("*"))]
    return sorted(path for path in paths if path.is_file() and "__pycache__" not in path.parts)
