"""Which frames are resampled together: duplicates, and those of one video or patient."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import starmap
from pathlib import Path

import numpy as np

from polyp_metrics.formats.clusters import read_clusters
from polyp_metrics.stats.clusters import join_frames
from polyp_metrics.stats.limits import Span
from polyp_metrics.stats.resampling import CONFIDENCE, Comparison, Estimate, bootstrap, compare, widen_unanimous_rate
from polyp_metrics.stats.scores import Score
from polyp_metrics.stats.summaries import compare_score
from polyp_metrics.storage.manifest import Manifest, image_path

Key = tuple[str, str]
"""A sample's variant and id."""

Values = Mapping[str, float]
"""One number for each of some frames, by id."""


@dataclass(frozen=True)
class FrameClusters:
    """The cluster of each frame, numbered from 0, and estimates that resample whole clusters."""

    of_frame: Mapping[str, int]
    duplicates: int = 0
    seed: int = 0

    def count(self, frames: Values) -> int:
        return len({self.of_frame[name] for name in frames})

    def mean(self, columns: Sequence[Values], span: Span, confidence: float = CONFIDENCE) -> Estimate:
        """The mean of the columns' means. They may cover different frames."""
        if not any(columns):
            return Estimate(None)
        rows = self._sums([column for column in columns if column])
        return bootstrap(rows, _mean_of_means, seed=self.seed, confidence=confidence, span=span)

    def mean_score(self, score: Score, values: Values) -> Estimate:
        mean = self.mean([values], score.range)
        return widen_unanimous_rate(mean, self.count(values)) if score.binary else mean

    def mean_of_edits(self, values: Mapping[Key, float], span: Span) -> Estimate:
        """The mean over samples, where a frame may have several. They are resampled together."""
        joined = FrameClusters({"/".join(key): self.of_frame[key[1]] for key in values}, seed=self.seed)
        return joined.mean([{"/".join(key): value for key, value in values.items()}], span)

    def compare(self, first: Sequence[Values], second: Sequence[Values], score: Score, drops: bool) -> Comparison:
        """Two models' `mean` of a score, or of its `drops`, over the frames on which both have a value."""
        pairs = [pair for pair in starmap(_shared, zip(first, second, strict=True)) if pair[0]]
        if not pairs:
            return Comparison(None, None, Estimate(None), None)
        one, other = (self._sums(side) for side in zip(*pairs, strict=True))
        if not drops:
            return compare_score(score, one, other, _mean_of_means, seed=self.seed)
        low, high = score.drop_range
        failure = high if np.isfinite(high) else None
        return compare(one, other, _mean_of_means, seed=self.seed, span=(2 * low, 2 * high), failure=failure)

    def cluster_means(self, columns: Sequence[Values]) -> np.ndarray:
        """Of shape (clusters, columns). It is NaN where a column has no frame of a cluster."""
        sums = self._sums(columns)
        return sums[..., 0] / np.where(sums[..., 1], sums[..., 1], np.nan)

    def _sums(self, columns: Sequence[Values]) -> np.ndarray:
        """Of shape (clusters, columns, 2): the sum and the number of values, in each cluster that has any."""
        size = max(self.of_frame.values()) + 1
        sums = np.zeros((size, len(columns), 2))
        for index, column in enumerate(columns):
            members = np.fromiter(map(self.of_frame.__getitem__, column), np.intp, len(column))
            sums[:, index, 0] = np.bincount(members, np.fromiter(column.values(), float, len(column)), size)
            sums[:, index, 1] = np.bincount(members, minlength=size)
        return sums[sums[..., 1].any(axis=1)]


def find_clusters(bench: Path, manifest: Manifest, clusters: Path | None, seed: int) -> FrameClusters:
    """Join the frames that have the same pixels, or the same cluster in the file.

    The manifest's hash will not do, as it covers the mask: CVC-300 repeats frames of CVC-ColonDB with other masks.
    """
    ids, datasets = sorted({each.id for each in manifest.kept}), {each.id: each.dataset for each in manifest.sources}
    pictures = {name: hashlib.sha256(image_path(bench, "real", name).read_bytes()).hexdigest() for name in ids}
    of_frame = join_frames(pictures, read_clusters(clusters, ids, datasets) if clusters else {})
    return FrameClusters(of_frame, len(ids) - len(set(pictures.values())), seed)


def _shared(one: Values, other: Values) -> tuple[Values, Values]:
    if one.keys() == other.keys():
        return one, other
    return {id: one[id] for id in one if id in other}, {id: other[id] for id in one if id in other}


def _mean_of_means(sums: np.ndarray) -> np.ndarray:
    return (sums[..., 0] / sums[..., 1]).mean(axis=-1)
