"""The drop in Dice against how far each polyp was scaled or moved."""

import io
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from polyp_metrics.robustness.amounts import scale_changes, shift_lengths
from polyp_metrics.robustness.clusters import FrameClusters
from polyp_metrics.robustness.counts import Key
from polyp_metrics.robustness.drops import SampleScores
from polyp_metrics.robustness.scoring import RobustnessResult
from polyp_metrics.segmentation.scores import DICE

_MOST_BINS = 7
_SAMPLES_A_BIN = 8
_MOST_BANDS = 4  # More intervals than this hide each other.


@dataclass(frozen=True)
class Point:
    """The mean of the samples in one bin."""

    amount: float
    drop: float
    interval: tuple[float, float]


def colours(result: RobustnessResult) -> dict[str, str]:
    """Each segmenter's colour. The legend is HTML, so that any name is drawn as it is."""
    palette = [to_hex(colormaps["tab20"](index)) for index in (*range(0, 20, 2), *range(1, 20, 2))]
    return {name: palette[place % len(palette)] for place, name in enumerate(result.pixels)}


def drop_plots(result: RobustnessResult) -> dict[str, bytes]:
    """An SVG for the signed scale and one for the shift, by their axis labels, where the benchmark has such edits."""
    axes = {
        "Change in the polyp's width and height": scale_changes(result.manifest),
        "Shift, as a share of the polyp's box": shift_lengths(result.manifest),
    }
    dice = {name: SampleScores.of(DICE, own, result.manifest.definitions) for name, own in result.pixels.items()}
    plots = {}
    for label, amounts in axes.items():
        curves = {name: binned_drops(own, amounts, result.units) for name, own in dice.items()}
        if any(curves.values()):
            plots[label] = _draw(curves, colours(result), label)
    return plots


def binned_drops(scores: SampleScores, amounts: Mapping[Key, float], clusters: FrameClusters) -> list[Point]:
    """The mean drop in bins of equal count along `amounts`. The edits of one frame are resampled together."""
    drops = scores.sample_drops(amounts)
    keys = sorted(drops, key=lambda key: (amounts[key], key))
    bins = min(len(keys), int(np.clip(len(keys) // _SAMPLES_A_BIN, 2, _MOST_BINS)))
    points = []
    for index in range(bins):
        members = keys[index * len(keys) // bins : (index + 1) * len(keys) // bins]
        mean = clusters.mean_of_edits({key: drops[key] for key in members}, scores.score.drop_range)
        assert mean.value is not None
        amount = float(np.mean([amounts[key] for key in members]))
        points.append(Point(amount, mean.value, mean.interval or (mean.value, mean.value)))
    return points


def _draw(curves: Mapping[str, list[Point]], colour: Mapping[str, str], label: str) -> bytes:
    figure = Figure(figsize=(5.6, 3.4), layout="constrained")
    axes = figure.subplots()
    axes.axhline(0, color="0.6", linewidth=0.8)
    for name, points in curves.items():
        amounts = [point.amount for point in points]
        axes.plot(amounts, [point.drop for point in points], "o-", color=colour[name], markersize=4)
        if len(curves) <= _MOST_BANDS:
            low, high = ([point.interval[side] for point in points] for side in (0, 1))
            axes.fill_between(amounts, low, high, color=colour[name], alpha=0.15, linewidth=0)
    axes.set(xlabel=label, ylabel="Drop in Dice from the real frame")
    axes.xaxis.set_major_formatter(lambda share, _: f"{round(100 * share, 6):g}%")
    axes.xaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10]))
    axes.spines[["top", "right"]].set_visible(False)
    buffer = io.BytesIO()
    with rc_context({"svg.hashsalt": "polyp"}):  # A fixed salt and no date: the same scores give the same file.
        figure.savefig(buffer, format="svg", metadata={"Date": None})
    return buffer.getvalue()
