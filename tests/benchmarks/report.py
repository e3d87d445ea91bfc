"""The table and the chart of a benchmark's rows, by thread count."""

from pathlib import Path
from typing import Any

import matplotlib.figure
import matplotlib.ticker

from tests.benchmarks.timing import Row

Results = dict[int, tuple[dict[str, float], list[Row]]]


def _amount(value: float, unit: str) -> str:
    if not unit:
        return f"{value:.4g}"
    if unit != "s":
        return f"{value:.0f} {unit}"
    scale, name = next(
        (each for each in [(1, "s"), (1e-3, "ms"), (1e-6, "µs")] if value >= each[0]), (1e-9, "ns")
    )
    return f"{value / scale:.3g} {name}"


def line(row: Row, limits: dict[str, float]) -> str:
    least = max(row.operations / limits["gflops"], row.bytes_read / limits["gigabytes"]) / 1e9
    share = f"{least / row.ours:.0%}" if least else ""
    ours, theirs = _amount(row.ours, row.unit), _amount(row.theirs, row.unit)
    cells = row.name, ours, row.peer, theirs, f"{row.theirs / row.ours:.2f}×", share, row.note
    return f"| {' | '.join(cells)} |"


def heading(threads: int, limits: dict[str, float]) -> str:
    return (
        f"\nOn {threads} thread{'s' * (threads > 1)}, where the limits are "
        f"{limits['gflops']:.0f} GFLOP/s and {limits['gigabytes']:.0f} GB/s:\n\n"
        "| Work | Tenon | Peer | Its figure | Ratio | Of the limit | |\n"
        "|---|--:|---|--:|--:|--:|---|"
    )


def draw(results: Results, path: Path) -> None:
    names = [
        f"{row.name} ({row.peer})"
        for row in next(iter(results.values()))[1]
        if "Tenon" not in row.peer
    ]
    matplotlib.rcParams.update(
        {"svg.fonttype": "none", "svg.hashsalt": "", "text.parse_math": False}
    )
    figure = matplotlib.figure.Figure(figsize=(12, 1 + 0.3 * len(names)), layout="constrained")
    axes: Any = figure.subplots()
    height = 0.8 / len(results)
    for place, (threads, (_, rows)) in enumerate(results.items()):
        ratios = [row.theirs / row.ours for row in rows if "Tenon" not in row.peer]
        positions = [i + (place + 0.5) * height - 0.4 for i in range(len(names))]
        label = f"{threads} thread{'s' * (threads > 1)}"
        axes.barh(positions, [ratio - 1 for ratio in ratios], height, left=1, label=label)
    axes.set(
        xscale="log", yticks=range(len(names)), yticklabels=names, ylim=(len(names) - 0.5, -0.5)
    )
    axes.xaxis.set_major_locator(matplotlib.ticker.LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.xaxis.set_minor_formatter("")
    axes.set_xlabel("The peer's figure over Tenon's: to the right, Tenon wins")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.legend()
    figure.savefig(
        path, metadata={"Date": None, "Creator": None} if path.suffix == ".svg" else None
    )
