"""Where to draw each level of a ladder. The page turns this into SVG, so that its colours follow the page's."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from polyp_metrics.robustness.phrases import CAVEAT_MARK
from polyp_metrics.robustness.weaknesses import Diagnosis, Level
from polyp_metrics.storage.variants import Variant

_GAP = 0.5  # between two arms, in steps
_MOST_TICKS = 10


@dataclass(frozen=True)
class Point:
    """Places run from 0 to 1, from the left and from the top."""

    level: Level
    tick: str
    x: float
    y: float
    expected: float


@dataclass(frozen=True)
class Plot:
    """`floor` is the score at the bottom of the plot. The top is 1."""

    kind: str
    floor: float
    arms: Sequence[Sequence[Point]]


def ladder_plots(diagnosis: Diagnosis, variants: Mapping[str, Variant]) -> list[Plot]:
    """A plot for each ladder, the weaknesses first. They share their scale, so that they can be compared by eye."""
    levels = [level for arms in diagnosis.ladders.values() for arm in arms for level in arm]
    lowest = min((min(level.value, level.expected) for level in levels), default=0)
    floor = max(0, math.floor((lowest - 0.05) * 5) / 5)
    kinds = dict.fromkeys([*(weakness.kind for weakness in diagnosis.weaknesses), *diagnosis.ladders])
    return [_plot(kind, diagnosis.ladders[kind], variants, floor) for kind in kinds]


def _plot(kind: str, arms: Sequence[Sequence[Level]], variants: Mapping[str, Variant], floor: float) -> Plot:
    count = sum(map(len, arms))
    width, every = count + _GAP * (len(arms) - 1), math.ceil(count / _MOST_TICKS)
    drawn, index = [], 0
    for gaps, arm in enumerate(arms):
        backwards, points = (variants[arm[0].step.variant].strength or 0) < 0, []  # The levels rise to the right.
        for level in arm[::-1] if backwards else arm:
            variant = variants[level.step.variant]
            tick = f"{'' if variant.level is None else variant.level}{CAVEAT_MARK * bool(variant.caveat)}"
            heights = ((1 - score) / (1 - floor) for score in (level.value, level.expected))
            points.append(Point(level, tick * (index % every == 0), (index + _GAP * gaps + 0.5) / width, *heights))
            index += 1
        drawn.append(points)
    return Plot(kind, floor, drawn)
