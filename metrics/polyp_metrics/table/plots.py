"""Curves, with a panel for each data set and a line for each method."""

import math
from collections.abc import Sequence
from typing import Any

from matplotlib import colormaps
from matplotlib.figure import Figure

from polyp_metrics.table.contest import Curves, Plot

_MOST_ACROSS = 3
_PANEL_INCHES = 2.6


def draw_curves(curves: Curves, methods: Sequence[str], plot: Plot) -> Figure:
    across = min(len(curves), _MOST_ACROSS)
    down, legend_columns = math.ceil(len(curves) / across), min(len(methods), 2 * across)
    height = _PANEL_INCHES * down + 0.2 * math.ceil(len(methods) / legend_columns)
    figure = Figure(figsize=(_PANEL_INCHES * across + 0.4, height), layout="constrained")
    lines = {}
    for place, (heading, own) in enumerate(curves.items(), 1):
        axes = figure.add_subplot(down, across, place)
        for name, curve in own.items():
            rank, x, y = methods.index(name), curve[plot.x[0]], curve[plot.y[0]]
            style: dict[str, Any] = {
                "color": colormaps["tab10"](rank % 10),
                "linestyle": ("-", "--", ":")[rank // 10 % 3],
            }
            # A map of zeros and ones has one point, and a line through it would not show.
            lone = len(set(zip(x, y, strict=True))) <= 2
            (lines[name],) = axes.plot(x, y, linewidth=1.2, marker="o" * lone, markersize=3, clip_on=False, **style)
        left, right = axes.dataLim.intervalx
        axes.set(title=heading, xlabel=plot.x[1], ylabel=plot.y[1], xlim=(min(0, left), max(1, right)), ylim=(0, 1))
        axes.grid(color="0.9")
        axes.spines[["top", "right"]].set_visible(False)
    shown = [name for name in methods if name in lines]
    # The space keeps a name that starts with an underscore, which Matplotlib would leave out.
    labels = [f" {name}" for name in shown]
    figure.legend([lines[name] for name in shown], labels, loc="outside lower center", ncols=legend_columns)
    return figure
