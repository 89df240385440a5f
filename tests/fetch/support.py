"""Small made-up models, and a way to run the fetcher as a pod does."""

import json
import os
import random
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cpuinfer.api.sources import FetchItem, FetchOrder

FIRST, SECOND = "model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"
MODEL = {
    "config.json": b'{"model_type": "llama"}',
    "tokenizer.json": b"{}",
    "merges.txt": b"",
    "model.safetensors.index.json": json.dumps({"weight_map": {"a": FIRST, "b": SECOND}}).encode(),
    FIRST: random.Random(1).randbytes(300_000),
    SECOND: random.Random(2).randbytes(2_000_000),
}
CLUTTER = {"README.md": b"# Model", "pytorch_model.bin": b"again", "original/consolidated.00.pth": b"and again"}
ADAPTER = {"adapter_config.json": b'{"r": 8}', "adapter_model.safetensors": b"low rank"}


@dataclass
class Outcome:
    code: int
    lines: list[dict[str, Any]]

    @property
    def failure(self) -> str:
        assert self.code == 1
        return "{reason}: {message}".format(**self.lines[-1])


def start(command: str, order: FetchOrder, **env: str) -> subprocess.Popen[str]:
    return subprocess.Popen(
        [sys.executable, "-m", "cpuinfer.fetch", command],
        env={**os.environ, "CPUINFER_FETCH": json.dumps(order.to_json()), **env},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def finish(process: subprocess.Popen[str]) -> Outcome:
    try:
        log = process.communicate(timeout=60)[0]
    finally:
        process.kill()
    print(log)
    return Outcome(process.returncode, [json.loads(line) for line in log.splitlines()])


def run(command: str, order: FetchOrder, **env: str) -> Outcome:
    return finish(start(command, order, **env))


def order_for(root: Path, uri: str, pin: str | None = None, **settings: Any) -> FetchOrder:
    return FetchOrder(root=str(root), items=[FetchItem(uri=uri, pin=pin)], **settings)


def folder_of(order: FetchOrder, position: int = 0) -> Path:
    item = order.items[position]
    return Path(order.root, "models", item.source.folder(str(item.pin)))


def read_folder(folder: Path) -> dict[str, bytes]:
    files = (path for path in folder.rglob("[!.]*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def write_folder(folder: Path, files: Mapping[str, bytes]) -> Path:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder
