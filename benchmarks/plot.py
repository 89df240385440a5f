"""Draws a saved table as the plot that opens docs/performance.md."""

import matplotlib
from matplotlib.figure import Figure

from benchmarks.figures import RESULTS, Spread, saved


def draw(part: str, table: str, title: str) -> None:
    """One panel for each column, and in it one bar for each row, with the spread of its rounds."""
    cells = {key[1:]: Spread.of(map(float, values)) for key, values in saved(part).items() if key[0] == table}
    rows, columns = (list(dict.fromkeys(names)) for names in zip(*cells, strict=True))
    figure = Figure(figsize=(10, 2.6), layout="constrained")
    figure.suptitle(title)
    for panel, column in zip(figure.subplots(1, len(columns), sharey=True), columns, strict=True):
        for row in rows:
            spread = cells[row, column]
            whiskers = [[spread.median - min(spread.samples)], [max(spread.samples) - spread.median]]
            panel.barh(row, spread.median, xerr=whiskers)
        panel.set_title(column, fontsize="medium")
        panel.spines[["top", "right"]].set_visible(False)
    panel.invert_yaxis()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": part}):
        figure.savefig(RESULTS / f"{part}.svg", metadata={"Date": None})
