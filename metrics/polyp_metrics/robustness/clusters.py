"""Which frames are resampled together: duplicates, and those of one video or patient."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from polyp_metrics.formats.clusters import read_clusters
from polyp_metrics.robustness.counts import Key
from polyp_metrics.stats.clusters import join_frames
from polyp_metrics.stats.resampling import CONFIDENCE, Comparison, Estimate, bootstrap, compare, widen_unanimous_rate
from polyp_metrics.stats.scores import Score
from polyp_metrics.storage.manifest import image_path

Values = Mapping[str, float]
"""One number for each of some frames, by id."""


@dataclass(frozen=True)
class FrameClusters:
    """The cluster of each frame, and estimates that resample whole clusters."""

    of_frame: Mapping[str, int]
    duplicates: int = 0
    seed: int = 0

    def count(self, frames: Values) -> int:
        return len({self.of_frame[name] for name in frames})

    def mean(self, columns: Sequence[Values], span: tuple[float, float], confidence: float = CONFIDENCE) -> Estimate:
        """The mean of the columns' means. They may cover different frames. `span` holds the values that it can take."""
        rows, clusters = self._rows(columns)
        if not clusters:
            return Estimate(None)
        return bootstrap(rows, _mean_of_means, clusters=clusters, seed=self.seed, confidence=confidence, span=span)

    def mean_score(self, score: Score, values: Values) -> Estimate:
        mean = self.mean([values], score.range)
        return widen_unanimous_rate(mean, self.count(values)) if score.binary else mean

    def mean_of_edits(self, values: Mapping[Key, float], span: tuple[float, float]) -> Estimate:
        """The mean over samples, where a frame may have several. They are resampled together."""
        joined = FrameClusters({"/".join(key): self.of_frame[key[1]] for key in values}, seed=self.seed)
        return joined.mean([{"/".join(key): value for key, value in values.items()}], span)

    def compare(self, first: Sequence[Values], second: Sequence[Values]) -> Comparison:
        """Two segmenters' `mean`, over the frames on which both have a value."""
        shared = [one.keys() & other.keys() for one, other in zip(first, second, strict=True)]
        (one, clusters), (other, _) = (
            self._rows([{id: column[id] for id in ids} for column, ids in zip(side, shared, strict=True)])
            for side in (first, second)
        )
        if not clusters:
            return Comparison(None, None, Estimate(None), None)
        return compare(one, other, _mean_of_means, clusters=clusters, seed=self.seed)

    def _rows(self, columns: Sequence[Values]) -> tuple[np.ndarray, list[int]]:
        names = sorted(set().union(*columns))
        values = np.array([[column.get(name, np.nan) for name in names] for column in columns if column]).T
        return np.stack([np.nan_to_num(values), ~np.isnan(values)], axis=-1), [self.of_frame[name] for name in names]


def find_clusters(bench: Path, ids: Sequence[str], clusters: Path | None, seed: int) -> FrameClusters:
    """Join the frames that have the same pixels, or the same cluster in the file.

    The manifest's hash will not do, as it covers the mask: CVC-300 repeats frames of CVC-ColonDB with other masks.
    """
    pictures = {name: hashlib.sha256(image_path(bench, "real", name).read_bytes()).hexdigest() for name in ids}
    of_frame = join_frames(pictures, read_clusters(clusters, ids) if clusters else {})
    return FrameClusters(of_frame, len(ids) - len(set(pictures.values())), seed)


def _mean_of_means(sums: np.ndarray) -> np.ndarray:
    return (sums[..., 0] / sums[..., 1]).mean(axis=-1)
