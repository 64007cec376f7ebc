"""Which of many paired losses are beyond noise.

A full suite has some sixty levels, and a small study a dozen frames. No paired test on so few frames can pass
Bonferroni's or Holm's correction for so many levels. So each loss is compared with the largest that chance gives at any
level (Westfall and Young's step-down test), which charges nothing for levels at which the model never wavers.

Chance is drawn in two ways. Dealing a frame's scores out again among the levels allows for rare, total failures. But a
level that is only noisier than the rest would pass that, so the loss must also stand out when its signs are flipped.

That takes five frames. So a third test counts outright failures, of which three can be too many for a steady model.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from polyp_metrics.robustness.clusters import FrameClusters, Values

LEVEL = 0.05
_MID_LEVEL = LEVEL / 2  # A p-value is at most twice its mid-p, so this keeps to LEVEL however many ties there are.
_DRAWS = 4000
_JITTER = 0.05  # Losses much smaller than this count for little, however steady they are.
_COLLAPSE = 0.4  # No level is so noisy as to lose this on average. Signs are not flipped then, as that needs 5 frames.
_FAILURE, _FEWEST_FAILURES = 0.5, 3  # A frame that loses this much has failed outright.
_FAILURE_LEVEL = LEVEL / 10


@dataclass(frozen=True)
class Significance:
    """`alone` is the one-sided p-value of a loss. `among_all` says that it stands out among all that were tested."""

    alone: float
    among_all: bool


def judge_losses(
    losses: Sequence[Values], baselines: Sequence[Hashable], clusters: FrameClusters
) -> list[Significance]:
    """Judge each column of losses in a score that runs from 0 to 1. `baselines` names what each was measured from."""
    table = clusters.cluster_means(losses)
    known, generator = np.nan_to_num(table), np.random.default_rng([clusters.seed, 2])
    floor = np.count_nonzero(~np.isnan(table), axis=0) * _JITTER**2
    spread = np.sqrt(np.sum(known**2, axis=0) + floor)
    observed = known.sum(axis=0) / spread
    flipped = _signs(len(table), generator) @ known / spread
    passed = (_step_down(observed, flipped) < _MID_LEVEL) | (np.nanmean(table, axis=0) >= _COLLAPSE)
    if passed.any():
        dealt = np.empty((_DRAWS, len(losses)))
        for baseline in dict.fromkeys(baselines):
            columns = [index for index, each in enumerate(baselines) if each == baseline]
            dealt[:, columns] = _dealt(table[:, columns], floor[columns], generator)
        passed &= _step_down(observed, dealt) < _MID_LEVEL
    alone = _share_as_large(observed, flipped)
    for column in np.flatnonzero(~passed):
        if (chance := _chance_of_failures(table, column)) * len(losses) < _FAILURE_LEVEL:
            alone[column], passed[column] = chance, True
    return [Significance(float(p), bool(stands_out)) for p, stands_out in zip(alone, passed, strict=True)]


def _chance_of_failures(table: np.ndarray, column: int) -> float:
    """Of as many outright failures in a column, if each row failed as often as it does, but at any of its levels."""
    rows = table[~np.isnan(table[:, column])]
    failed = rows >= _FAILURE
    count = np.count_nonzero(failed[:, column])
    if count < _FEWEST_FAILURES or (rows[:, column] <= -_FAILURE).any():  # A level that also rescues frames is noisy.
        return 1.0
    rates = failed.sum(axis=1) / (~np.isnan(rows)).sum(axis=1)
    return float(reduce(np.convolve, np.column_stack([1 - rates, rates]))[count:].sum())


def _signs(rows: int, generator: np.random.Generator) -> np.ndarray:
    """Every way to flip the rows but the observed one if those are few, or else random ways."""
    if 2 ** (rows - 1) <= _DRAWS:
        return 1.0 - 2 * (np.arange(1, 2**rows)[:, None] >> np.arange(rows) & 1)
    return 1.0 - 2 * generator.integers(2, size=(_DRAWS, rows), dtype=np.int8)


def _dealt(table: np.ndarray, floor: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """The statistic of each column when every row's scores, the baseline's among them, move round by some places."""
    sums, squares = np.zeros((2, _DRAWS, table.shape[1]), np.float32)
    for row in table:
        present = np.flatnonzero(~np.isnan(row))
        scores = np.append(0, row[present])
        places = np.arange(len(scores))
        turned = np.zeros((len(scores), len(row)), np.float32)
        turned[:, present] = scores[(places[:, None] + places[1:]) % len(scores)] - scores[:, None]
        drawn = turned.take(generator.integers(len(scores), size=_DRAWS), axis=0)
        sums += drawn
        squares += drawn**2
    return sums / np.sqrt(squares + floor)


def _step_down(observed: np.ndarray, chance: np.ndarray) -> np.ndarray:
    """Corrected mid-p-values, where a tie counts half. A column competes only with those that are smaller."""
    rising = np.argsort(observed)
    largest = np.maximum.accumulate(chance[:, rising], axis=1)
    p_values = _share_as_large(observed[rising], largest, ties=0.5)
    return np.maximum.accumulate(p_values[::-1])[::-1][np.argsort(rising)]


def _share_as_large(observed: np.ndarray, chance: np.ndarray, ties: float = 1) -> np.ndarray:
    larger, as_large = (np.count_nonzero(chance > observed + margin, axis=0) for margin in (1e-5, -1e-5))
    return (larger + ties * (as_large - larger + 1)) / (len(chance) + 1)
