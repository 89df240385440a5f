"""Draws a benchmark. It needs the `plot` extra."""

from pathlib import Path

from matplotlib.figure import Figure

from cpuinfer.cli.benchmark.results import Result
from cpuinfer.cli.plots import save


def draw(title: str, results: list[Result], path: Path) -> None:
    """Saves a chart of throughput and latency by the number of clients."""
    figure = Figure(figsize=(11, 3.6), layout="constrained")
    figure.suptitle(title)
    clients = [str(result.concurrency) for result in results]
    throughput, *latencies = figure.subplots(1, 1 + len(results[0].spreads))
    throughput.plot(clients, [result.throughput for result in results], marker="o")
    throughput.set_title(f"{results[0].unit} a second")
    for axes, name in zip(latencies, results[0].spreads, strict=True):
        spreads = [result.spreads[name] for result in results]
        axes.plot(clients, [spread.median for spread in spreads], marker="o", label="median")
        axes.plot(clients, [spread.p95 for spread in spreads], marker=".", linestyle="--", label="95th percentile")
        axes.set_title(f"{name} (ms)")
        axes.legend(frameon=False)
    for axes in figure.axes:
        axes.set(xlabel="Clients", ylim=(0, 1.1 * axes.get_ylim()[1]))
        axes.grid(axis="y", alpha=0.3)
    save(figure, path)
