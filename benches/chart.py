"""Draws the chart of docs/performance.md from that page's first table, so that the two agree."""

import itertools
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

DOCS = Path(__file__).resolve().parent.parent / "docs"


def first_table(page: str) -> list[dict[str, str]]:
    lines = itertools.dropwhile(lambda line: not line.startswith("|"), page.splitlines())
    table = itertools.takewhile(lambda line: line.startswith("|"), lines)
    header, _, *rows = ([cell.strip(" `") for cell in line.strip("|").split("|")] for line in table)
    return [dict(zip(header, row, strict=True)) for row in rows]


def main() -> None:
    rows = sorted(first_table((DOCS / "performance.md").read_text()), key=lambda row: float(row["Times as fast"]))
    names = [f"{row['Job']} ({row['Peer'].split(',')[0]})" for row in rows]
    figure = Figure(figsize=(8, 5.5), layout="constrained")
    axes = figure.subplots()
    axes.bar_label(axes.barh(names, [float(row["Times as fast"]) for row in rows], color="#2a6fb0"), padding=3)
    axes.set_xlabel("Times as fast as the peer, on two cores")
    axes.spines[["top", "right"]].set_visible(False)
    axes.margins(y=0.01)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "rhain"}):
        figure.savefig(DOCS / "speed.svg", metadata={"Date": None})


if __name__ == "__main__":
    main()
