"""Figures with their spread, and the tables that hold them."""

import csv
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from benchmarks import machine

RESULTS = Path(__file__).with_name("results") / machine.KIND


@dataclass(frozen=True)
class Spread:
    samples: tuple[float, ...]
    """In the order of the rounds."""

    @classmethod
    def of(cls, samples: Iterable[float]) -> Self:
        return cls(tuple(samples))

    @classmethod
    def ratio(cls, numerators: Sequence[float], denominators: Sequence[float]) -> Self:
        """In each round that both had, so that a slow minute of the machine is in both halves of a ratio."""
        return cls.of(a / b for a, b in zip(numerators, denominators, strict=False))

    @property
    def median(self) -> float:
        return statistics.median(self.samples)

    def __str__(self) -> str:
        digits = 2 if self.median < 10 else 1 if self.median < 100 else 0
        median, low, high = (f"{value:.{digits}f}" for value in (self.median, min(self.samples), max(self.samples)))
        return median if low == high else f"{median} ({low}-{high})"


@dataclass
class Table:
    title: str
    header: list[str]
    rows: list[list[object]] = field(default_factory=list)

    def add(self, *cells: object) -> None:
        self.rows.append([Spread.of([cell]) if isinstance(cell, float) else cell for cell in cells])

    def __str__(self) -> str:
        lines = [self.header, ["---"] * len(self.header), *self.rows]
        lines = [[*line, *[""] * (len(self.header) - len(line))] for line in lines]
        return f"**{self.title}**\n\n" + "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


def save(part: str, tables: Iterable[Table]) -> None:
    """Writes one line for each cell, which ends with the value of each round."""
    RESULTS.mkdir(exist_ok=True)
    with (RESULTS / f"{part}.csv").open("w", newline="") as file:
        lines = csv.writer(file, lineterminator="\n")
        lines.writerow(["Machine", "", "", machine.describe()])
        for table in tables:
            for name, *cells in table.rows:
                for column, cell in zip(table.header[1:], cells, strict=False):
                    values = [f"{sample:.5g}" for sample in cell.samples] if isinstance(cell, Spread) else [cell]
                    lines.writerow([table.title, name, column, *values])


def saved(part: str) -> dict[tuple[str, str, str], list[str]]:
    """Returns what `save` wrote, by the table's title, the row and the column."""
    with (RESULTS / f"{part}.csv").open(newline="") as file:
        return {(title, row, column): values for title, row, column, *values in csv.reader(file)}
