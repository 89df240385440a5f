"""How the commands print: data and results on stdout, progress and remarks on stderr."""

import json
import re
from collections.abc import Iterable
from typing import Any

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from cpuinfer.api import manifests
from cpuinfer.api.base import Json
from cpuinfer.api.status import Plan
from cpuinfer.cli.options import Format

_CONTROL = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_PIPE_WIDTH = 1000


def console(stderr: bool = False) -> Console:
    """Brackets and colons in a string are never markup, and a pipe gets whole lines."""
    found = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not found.is_terminal:
        found.width = _PIPE_WIDTH
    return found


def printable(text: str) -> str:
    """A log or a model could otherwise send commands to the terminal."""
    return _CONTROL.sub("", text)


def show(*parts: RenderableType, stderr: bool = False) -> None:
    """Without the spaces that rich pads each line with."""
    screen = console(stderr)
    with screen.capture() as captured:
        for part in parts:
            screen.print(part)
    print(re.sub(r"(?m) +$", "", captured.get()), end="", file=screen.file, flush=True)


def show_data(data: Any, format: Format) -> None:
    print(json.dumps(data, indent=2, ensure_ascii=False) if format == "json" else manifests.dump([data]).rstrip("\n"))


def show_manifests(objects: list[Json], format: Format) -> None:
    if format == "yaml":
        print(manifests.dump(objects), end="")
    else:
        show_data(objects[0] if len(objects) == 1 else {"apiVersion": "v1", "kind": "List", "items": objects}, format)


def table(rows: Iterable[Iterable[RenderableType]], *headers: str, right: Iterable[int] = ()) -> Table:
    """Columns as kubectl has them. `right` lists those that hold numbers."""
    grid = Table(
        *headers, box=None, show_header=bool(headers), header_style="dim", padding=(0, 2, 0, 0), pad_edge=False
    )
    for row in rows:
        grid.add_row(*(printable(cell) if isinstance(cell, str) else cell for cell in row))
    for index, column in enumerate(grid.columns):
        column.overflow, column.justify = "fold", "right" if index in right else "left"
    return grid


def section(title: str, *bodies: RenderableType) -> list[RenderableType]:
    return ["", Text(title, "bold"), *(Padding(body, (0, 0, 0, 2), expand=False) for body in bodies)]


def bullets(lines: Iterable[str]) -> Table:
    grid = table(("-", line) for line in lines)
    grid.padding = (0, 1, 0, 0)
    return grid


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def span(seconds: float) -> str:
    """Two units at most, as in kubectl's ages."""
    whole = max(0, int(seconds))
    for size, unit, smaller_size, smaller in ((86400, "d", 3600, "h"), (3600, "h", 60, "m"), (60, "m", 1, "s")):
        if whole >= size:
            rest = whole % size // smaller_size
            return f"{whole // size}{unit}{f'{rest}{smaller}' if rest else ''}"
    return f"{whole}s"


def plan_table(plan: Plan) -> Table:
    requests = count(plan.kv_cache_tokens // plan.max_model_len, "full-length request")
    cache = f"{plan.kv_cache_gib}Gi: {plan.kv_cache_tokens:,} tokens, or {requests} at once"
    return table(
        [
            ("Image", plan.image),
            ("Weights", f"{plan.revision}, as {plan.dtype}"),
            ("Context", f"{plan.max_model_len:,} tokens"),
            ("KV cache", cache if plan.kv_cache_tokens else "none"),
            ("CPU", f"{plan.cpu} requested, {count(plan.threads, 'thread')}"),
            ("Memory", f"{plan.memory} requested, {plan.memory_limit} limit"),
        ]
    )
