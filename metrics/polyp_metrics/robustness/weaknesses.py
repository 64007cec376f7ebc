"""Where a model breaks, and whether the editor itself hurts it. This works on any score that runs from 0 to 1."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Self

from polyp_metrics.robustness.clusters import FrameClusters, Values
from polyp_metrics.robustness.drops import SampleScores
from polyp_metrics.robustness.ladders import Arm, Step
from polyp_metrics.robustness.significance import LEVEL, judge_losses

SMALLEST_LOSS = 0.01
"""A smaller mean loss is never a finding. With enough frames, even the rounding of a mask would be one."""
LARGE_LOSS = 0.04
"""A model is said to break at a loss of this size. Such a loss is mentioned even if it may be noise."""


@dataclass(frozen=True)
class Level:
    """One model at one step of a ladder, over the `frames` that the step and its baseline both kept."""

    step: Step
    baseline: str
    frames: Collection[str] = field(repr=False)
    value: float
    expected: float
    loss: float
    p_value: float  # one-sided, and not corrected
    hurts: bool  # beyond noise

    @property
    def share_lost(self) -> float:
        """Of the expected score. Levels keep different frames, and this can be compared between them."""
        return max(self.loss, 0) / self.expected if self.expected else 0.0

    def means(self, *columns: Values) -> list[float]:
        """The mean of other numbers over the same frames."""
        return [fmean([column[id] for id in self.frames]) for column in columns]


@dataclass(frozen=True)
class Weakness:
    """A kind of edit that hurts. `breaks` has, for each arm that does, the mildest level with a large loss."""

    kind: str
    breaks: Sequence[Level]
    worst: Level
    severity: float

    @classmethod
    def of(cls, kind: str, arms: Sequence[Sequence[Level]]) -> Self | None:
        hurting = [(arm, levels) for arm in arms if (levels := [level for level in arm if level.hurts])]
        if not hurting:
            return None
        # The arm's mean counts too, so that of two kinds that end equally badly, the one that hurts sooner is first.
        severities = [
            (max(level.share_lost for level in levels) + fmean(level.share_lost for level in arm)) / 2
            for arm, levels in hurting
        ]
        worst = max((level for _, levels in hurting for level in levels), key=lambda level: level.share_lost)
        return cls(kind, [_first_large(levels) for _, levels in hurting], worst, max(severities))


@dataclass(frozen=True)
class Diagnosis:
    """One model's controls and ladders."""

    controls: Sequence[Level]
    ladders: Mapping[str, Sequence[Sequence[Level]]]

    @property
    def editor_harm(self) -> bool:
        return any(control.hurts for control in self.controls)

    @property
    def hurting(self) -> list[Level]:
        """Every control and level whose loss is beyond noise."""
        edits = [level for arms in self.ladders.values() for arm in arms for level in arm]
        return [level for level in (*self.controls, *edits) if level.hurts]

    @property
    def doubtful_controls(self) -> list[Level]:
        """The controls that hurt beyond noise, or by so much that a reader must be told."""
        return [control for control in self.controls if control.hurts or control.loss >= LARGE_LOSS]

    @property
    def flattering_controls(self) -> list[Level]:
        """The controls on which the model does so much better than on `real` that a reader must be told."""
        return [control for control in self.controls if control.loss <= -LARGE_LOSS]

    @property
    def weaknesses(self) -> list[Weakness]:
        """Worst first."""
        found = [weakness for kind, arms in self.ladders.items() if (weakness := Weakness.of(kind, arms))]
        return sorted(found, key=lambda weakness: -round(weakness.severity, 9))

    @property
    def unproven(self) -> list[Level]:
        """For each other kind, its largest loss if that is large and passes its own test. The largest is first."""
        found = []
        for arms in self.ladders.values():
            levels = [level for arm in arms for level in arm]
            worst = max(levels, key=lambda level: level.loss)
            if worst.loss >= LARGE_LOSS and worst.p_value < LEVEL and not any(level.hurts for level in levels):
                found.append(worst)
        return sorted(found, key=lambda level: -level.loss)


def diagnose(own: SampleScores, ladders: Mapping[str, Sequence[Arm]], clusters: FrameClusters) -> Diagnosis:
    """The controls are one family of tests, and all levels of all edits are another."""
    controls = _judge(own, [Step(name) for name in own.with_role("control")], clusters)
    edits = _judge(own, [step for arms in ladders.values() for arm in arms for step in arm], clusters)
    judged = {
        kind: [_spread(levels) for arm in arms if (levels := [edits[step] for step in arm if step in edits])]
        for kind, arms in ladders.items()
    }
    return Diagnosis(list(controls.values()), {kind: arms for kind, arms in judged.items() if arms})


def _judge(own: SampleScores, steps: Sequence[Step], clusters: FrameClusters) -> dict[Step, Level]:
    losses: dict[Step, Values] = {
        step: values for step in steps if step.variant in own.values and (values := step.of(own.losses(step.variant)))
    }
    if not losses:
        return {}
    baselines = [own.baseline(step.variant) for step in losses]
    verdicts, levels = judge_losses(list(losses.values()), baselines, clusters), {}
    for (step, values), baseline, verdict in zip(losses.items(), baselines, verdicts, strict=True):
        loss = fmean(values.values())
        value, expected = (
            fmean([side[id] for id in values]) for side in (own.values[step.variant], own.expected(step.variant))
        )
        hurts = verdict.among_all and loss >= SMALLEST_LOSS
        levels[step] = Level(step, baseline, list(values), value, expected, loss, verdict.alone, hurts)
    return levels


def _first_large(levels: Sequence[Level]) -> Level:
    large = min(LARGE_LOSS, max(level.loss for level in levels) / 2)
    return next(level for level in levels if level.loss >= large)


def _spread(arm: Sequence[Level]) -> list[Level]:
    """Once a level is known to hurt, the stronger ones and the next milder ones need only their own test."""
    first = next((index for index, level in enumerate(arm) if level.hurts), None)
    if first is None:
        return list(arm)
    hurts = [level.hurts or (level.p_value < LEVEL and level.loss >= SMALLEST_LOSS) for level in arm]
    while first and hurts[first - 1]:
        first -= 1
    return [replace(level, hurts=index >= first and hurts[index]) for index, level in enumerate(arm)]
