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
from cpuinfer.fetch.download import download
from cpuinfer.fetch.inspect import inspect_order
from cpuinfer.fetch.stores import Access


def safetensors(size: int) -> bytes:
    header = json.dumps({"w": {"dtype": "U8", "shape": [size - 128], "data_offsets": [0, size - 128]}}).ljust(120)
    return len(header).to_bytes(8, "little") + header.encode() + random.Random(size).randbytes(size - 128)


FIRST, SECOND = "model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"
MODEL = {
    "config.json": b'{"model_type": "llama"}',
    "tokenizer.json": b"{}",
    "merges.txt": b"",
    "model.safetensors.index.json": json.dumps({"weight_map": {"a": FIRST, "b": SECOND}}).encode(),
    FIRST: safetensors(300_000),
    SECOND: safetensors(2_000_000),
}
CLUTTER = {"README.md": b"# Model", "pytorch_model.bin": b"again", "original/consolidated.00.pth": b"and again"}
ADAPTER = {"adapter_config.json": b'{"r": 8}', "adapter_model.safetensors": safetensors(200)}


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


def pinned(root: Path, uri: str, access: Access) -> FetchOrder:
    return order_for(root, uri, inspect_order(order_for(root, uri), access).listings[0].revision)


def fetch(order: FetchOrder, access: Access | None = None) -> None:
    download(order, access or Access(), lambda _: None)


def interrupt(order: FetchOrder, name: str) -> None:
    """Turns a finished download into one that was killed halfway through this file."""
    partial = folder_of(order).rename(Path(order.root, "partial", folder_of(order).name))
    os.truncate(partial / name, (partial / name).stat().st_size // 2)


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
