"""The operator against a real API server with no nodes. The benchmark plays the Deployments' controller."""

import json
import re
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from threading import Event

import httpx2

from benchmarks.figures import Spread, Table
from cpuinfer.api import kinds
from cpuinfer.api.base import Json
from support import shapes
from support.api import CIS, Space, eventually
from support.operator import Stage, finish_rollout, new_stage, settle
from support.repositories import peak_mebibytes
from testbed.hub import StandInHub
from testbed.process import free_ports, say

SIZES, ROUNDS = (100, 1000), 2
UNRELATED = 10_000
_CHILDREN = (kinds.SECRET, kinds.CONFIG_MAP, kinds.CLAIM, kinds.SERVICE, kinds.DEPLOYMENT, kinds.REVISION)
_MODEL = "acme/popular"
_PATIENCE_SECONDS = 900


def run() -> Iterator[Table]:
    figures: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for turn in range(ROUNDS):
        for size in SIZES:
            with tempfile.TemporaryDirectory() as folder, StandInHub() as hub, new_stage(Path(folder), hub) as stage:
                for name, value in _measure(stage, size, crowded=(turn, size) == (0, SIZES[-1])):
                    say(f"{size} services: {name}: {value:.2f}")
                    figures[name][size].append(value)
    table = Table("The operator", ["Measure", *(f"{size:,} services" for size in SIZES)])
    for name, by_size in figures.items():
        table.add(name, *(Spread.of(by_size[size]) if size in by_size else "" for size in SIZES))
    yield table


def _measure(stage: Stage, size: int, crowded: bool) -> Iterator[tuple[str, float]]:
    for model in (_MODEL, "acme/tiny"):
        stage.hub.publish(model, shapes.hub_files(shapes.TINY))
    space, edited, (port,) = stage.space(), stage.space(), free_ports(1)
    names, flags = [f"model-{index}" for index in range(size)], [f"--health-port={port}"]
    services = [
        {
            "apiVersion": CIS.api_version,
            "kind": CIS.name,
            "metadata": {"name": name},
            "spec": {"model": {"uri": _MODEL}},
        }
        for name in names
    ]

    with stage.operator(flags=flags, quiet=True) as operator:
        settle(edited, "model")
        began = time.perf_counter()
        with _edits(edited) as waits:
            _apply(stage, space, services)
            _until(lambda: _count(space, kinds.DEPLOYMENT) == size and _is_through(port, size + 1))
            seconds = time.perf_counter() - began
        yield "Seconds from `kubectl apply` until all are settled", seconds
        yield "Slowest edit meanwhile, seconds", max(waits)
        for name in names:
            finish_rollout(space, name)
        _until(lambda: sum(_readiness(port)) >= size and _is_through(port, size + 1))
        written = len(stage.writes(space))
        time.sleep(5)
        yield "Peak memory, MiB", peak_mebibytes(operator)

    copies = [_copy(kind, child) for kind in _CHILDREN for child in space.list(kind)]
    began = time.perf_counter()
    _apply(stage, stage.space(), copies)
    yield "Settling, as a ratio to `kubectl apply` of the children", seconds / (time.perf_counter() - began)

    if crowded:
        _crowd(stage.space())
    with stage.operator(flags=flags, quiet=True) as operator:
        _until(lambda: _readiness(port))
        with _edits(edited) as waits:
            _until(lambda: _is_through(port, size + 1))
        yield "Slowest edit during a resync, seconds", max(waits)
        crowd = f", beside {UNRELATED:,} Pods and {UNRELATED:,} Secrets" * crowded
        yield f"Peak memory after a restart{crowd}, MiB", peak_mebibytes(operator)
    yield "Writes when settled and after a restart", len(stage.writes(space)) - written
    yield "Hub requests for their model", sum(_MODEL in path for path in stage.hub.requests)


def _until(probe) -> None:
    eventually(probe, _PATIENCE_SECONDS, pause=0.25)


def _apply(stage: Stage, space: Space, manifests: list[Json]) -> None:
    document = json.dumps({"apiVersion": "v1", "kind": "List", "items": manifests})
    stage.server.kubectl("apply", "--server-side", "--validate=false", "-n", space.name, "-f", "-", input=document)


def _copy(kind: kinds.Kind, child: Json) -> Json:
    """Without its labels, so that the operator takes no notice of it."""
    copy = {key: value for key, value in child.items() if key != "status"}
    if kind == kinds.SERVICE:
        copy["spec"] = {key: value for key, value in child["spec"].items() if not key.startswith("clusterIP")}
    metadata = {key: child["metadata"].get(key) for key in ("name", "annotations")}
    return copy | {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata}


def _crowd(space: Space) -> None:
    def create(index: int) -> None:
        space.create(kinds.POD, f"other-{index}", spec={"containers": [{"name": "other", "image": "other"}]})
        space.create(kinds.SECRET, f"other-{index}", stringData={"value": "x" * 2048})

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(create, range(UNRELATED)))


@contextmanager
def _edits(space: Space) -> Iterator[list[float]]:
    """Scales a service every other second, and notes how long each edit takes to reach its Deployment."""
    waits: list[float] = []
    done = Event()

    def replicas() -> int:
        return space.get(kinds.DEPLOYMENT, "model")["spec"]["replicas"]

    def edit() -> None:
        while not done.wait(2 if waits else 0.2) or not waits:
            wanted, began = replicas() + 1, time.perf_counter()
            space.edit("model", {"replicas": wanted})
            eventually(lambda wanted=wanted: replicas() == wanted, _PATIENCE_SECONDS, pause=0.05)
            waits.append(time.perf_counter() - began)

    with ThreadPoolExecutor() as threads:
        editing = threads.submit(edit)
        try:
            yield waits
        finally:
            done.set()
        editing.result()


def _count(space: Space, kind: kinds.Kind) -> int:
    page = space.send("GET", space.path(kind), params={"limit": 1})
    return len(page["items"]) + page["metadata"].get("remainingItemCount", 0)


def _metrics(port: int) -> str:
    try:
        return httpx2.get(f"http://127.0.0.1:{port}/metrics", trust_env=False, verify=False, timeout=30).text
    except httpx2.ConnectError:
        return ""


def _readiness(port: int) -> list[float]:
    """One value for each service that has had a pass."""
    return [float(value) for value in re.findall(r"^cpuinfer_service_ready\{.*\} (\S+)", _metrics(port), re.MULTILINE)]


def _is_through(port: int, services: int) -> bool:
    return len(_readiness(port)) == services
