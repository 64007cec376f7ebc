"""F1, recall and AP over all of a variant's frames together, and their drops, with intervals by cluster."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from polyp_metrics.detection.bootstrap import MOST_BLOCKS
from polyp_metrics.detection.ranking import resampled_precision
from polyp_metrics.detection.scores import AP, AP50, F1, RECALL
from polyp_metrics.robustness.clusters import FrameClusters
from polyp_metrics.robustness.detectors.boxes import VariantBoxes
from polyp_metrics.stats.resampling import Estimate, bootstrap
from polyp_metrics.stats.scores import Score

DROP_SCORES = (F1, RECALL, AP50, AP)

Frames = frozenset[str]


@dataclass(frozen=True, eq=False)
class _Resamples:
    """What the scores of `detection.scores` are computed from, with a value for each row of `weights`."""

    tp: np.ndarray
    fp: np.ndarray
    truth: np.ndarray
    by_threshold: np.ndarray
    """The AP at each of COCO's thresholds."""

    def average_precision(self, thresholds: slice) -> np.ndarray:
        return self.by_threshold[thresholds].mean(axis=0)


@dataclass(frozen=True)
class PooledScores:
    """One detector. As in `detection.bootstrap`, a cluster's row is 1 at its own place, so that sums are weights."""

    boxes: Mapping[str, VariantBoxes]
    clusters: FrameClusters
    _known: dict[tuple[str, Frames, int], _Resamples] = field(default_factory=dict)

    def score(self, score: Score, variant: str) -> Estimate:
        frames = frozenset(self.boxes[variant].ids)
        return self._estimate(frames, lambda weights: score.compute(self._drawn(variant, frames, weights)), score.range)

    def shared(self, baseline: str, variant: str) -> Frames:
        return frozenset(self.boxes[variant].ids) & frozenset(self.boxes[baseline].ids)

    def drop(self, score: Score, baseline: str, variant: str) -> Estimate:
        """The score on `baseline` minus that on `variant`, both over the frames that both kept."""
        frames = self.shared(baseline, variant)

        def gap(weights: np.ndarray) -> np.ndarray:
            before, after = (score.compute(self._drawn(each, frames, weights)) for each in (baseline, variant))
            return before - after

        return self._estimate(frames, gap, score.drop_range) if frames else Estimate(None)

    def _estimate(
        self, frames: Frames, statistic: Callable[[np.ndarray], np.ndarray], span: tuple[float, float]
    ) -> Estimate:
        rows = np.eye(max(self._blocks(frames).values()) + 1)
        return bootstrap(rows, statistic, seed=self.clusters.seed, span=span)

    def _blocks(self, frames: Frames) -> dict[str, int]:
        ids = sorted(frames)
        numbers = np.unique([self.clusters.of_frame[id] for id in ids], return_inverse=True)[1]
        return dict(zip(ids, (numbers % MOST_BLOCKS).tolist(), strict=True))

    def _drawn(self, variant: str, frames: Frames, weights: np.ndarray) -> _Resamples:
        """Every estimate over these frames has the same draws, so `real` and the controls are worked out once."""
        key = variant, frames, hash(weights.tobytes())
        if key not in self._known:
            self._known[key] = _resample(self.boxes[variant], self._blocks(frames), weights.astype(np.float32))
        return self._known[key]


def _resample(found: VariantBoxes, blocks: Mapping[str, int], weights: np.ndarray) -> _Resamples:
    block = np.array([blocks.get(id, -1) for id in found.ids])
    sums = np.zeros((weights.shape[1], 3))
    np.add.at(sums, block[block >= 0], found.counts()[block >= 0])
    tp, fp, truth = (weights @ sums).T
    rows = block[found.frames] >= 0
    columns = {column.tobytes(): column for column in found.outcomes[rows, 1:].T}  # Neighbouring IoUs often agree.
    values = {
        key: resampled_precision(each, block[found.frames[rows]], weights, truth) for key, each in columns.items()
    }
    return _Resamples(tp, fp, truth, np.array([values[column.tobytes()] for column in found.outcomes[rows, 1:].T]))
