"""From each image's scores to those of a data set, with intervals and paired comparisons."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from polyp_metrics.errors import InputError
from polyp_metrics.segmentation.image import ImageScores
from polyp_metrics.segmentation.protocols import Protocol
from polyp_metrics.segmentation.scores import DICE, FPR, FPR_HEALTHY, PRECISION, RECALL, Overlap
from polyp_metrics.stats import resampling
from polyp_metrics.stats.scores import Score
from polyp_metrics.stats.summaries import comparison_entry, mean_of_defined
from polyp_metrics.storage.results import Result, defined

_READ_AT_BEST_DICE = (PRECISION, RECALL)  # Their own peaks say nothing, since recall is 1 at threshold 0.


@dataclass(frozen=True)
class Bootstrap:
    """How to draw intervals. `clusters` maps an image's name to its video or patient; None takes each image alone."""

    seed: int = 0
    clusters: Mapping[str, str] | None = None

    def labels(self, images: Sequence[ImageScores]) -> list[str] | None:
        if self.clusters is None:
            return None
        if unknown := [image.name for image in images if image.name not in self.clusters]:
            raise InputError(f"no cluster is given for the image named {unknown[0]!r}")
        return [self.clusters[image.name] for image in images]

    def describe(self) -> dict[str, Any]:
        unit = "image" if self.clusters is None else "cluster"
        return {"method": resampling.METHOD, "resamples": resampling.RESAMPLES, "seed": self.seed, "unit": unit}


def summarise(images: Sequence[ImageScores], protocol: Protocol, bootstrap: Bootstrap | None = None) -> Result:
    """Scores over all images and for each group, with `<key>_ci` beside each if `bootstrap` is given."""
    groups = {name: _entries(members, protocol, bootstrap) for name, members in _by_group(images).items()}
    summary = dict(next(iter(groups.values()))) if len(groups) == 1 else _entries(images, protocol, bootstrap)
    summary["mean_over_groups"] = {key: mean_of_defined(each[key] for each in groups.values()) for key in protocol.keys}
    notes, polyps = [], summary["n_polyp"]
    if healthy := summary["n_healthy"]:
        notes.append(f"{healthy} of {len(images)} masks are empty: left out of the means, and scored under FPR.")
    for score in protocol.optional_scores:
        if left_out := sum(image.pixels.has_polyp and score.name not in image.scores for image in images):
            notes.append(f"{score.label} leaves out {left_out} of {polyps} polyp frames, {score.undefined_note}.")
        if included := summary[f"n_{score.name}"] - (polyps - left_out):
            notes.append(f"{score.label} has a value for {included} of the empty masks, and its mean includes them.")
    if (summary[FPR.name] or 0) > 0.5:
        notes.append("Most of the background is marked as polyp; the maps may be inverted, or logits cast to bytes.")
    if bootstrap and bootstrap.clusters is None:
        notes.append("The intervals take the images as independent, so they are too narrow for frames of one video.")
    described = protocol.describe() | ({"intervals": bootstrap.describe()} if bootstrap else {})
    return Result(described, summary, groups, tuple(notes), {"images": _image_rows(images, protocol)})


def compare_methods(
    first: Sequence[ImageScores], second: Sequence[ImageScores], protocol: Protocol, bootstrap: Bootstrap
) -> dict[str, Any]:
    """First minus second for each score, on the images that both have: overall, and for each group."""
    others = {image.name: image for image in second}
    shared = [image for image in first if image.name in others]

    def compare(images: Sequence[ImageScores]) -> dict[str, Any]:
        seconds = [others[image.name] for image in images]
        return {score.name: _compare(score, images, seconds, protocol, bootstrap) for score in protocol.scores}

    return {"summary": compare(shared), "groups": {name: compare(group) for name, group in _by_group(shared).items()}}


def _entries(images: Sequence[ImageScores], protocol: Protocol, bootstrap: Bootstrap | None) -> dict[str, Any]:
    polyps = sum(image.pixels.has_polyp for image in images)
    entries: dict[str, Any] = {"n": len(images), "n_polyp": polyps, "n_healthy": len(images) - polyps}
    for score in protocol.optional_scores:
        entries[f"n_{score.name}"] = sum(score.name in image.scores for image in images)
    for score in protocol.scores:
        counted = list(compress(images, _is_counted(score, images, protocol)))
        rows = _rows(score, counted, protocol)
        entries[score.name] = defined(_best_ratio(rows.sum(axis=0, keepdims=True))[0]) if counted else None
        if bootstrap:
            labels = bootstrap.labels(counted)
            estimate = resampling.bootstrap(rows, _best_ratio, clusters=labels, seed=bootstrap.seed, span=score.range)
            if score.binary:
                estimate = resampling.widen_unanimous_rate(estimate, len(set(labels)) if labels else len(rows))
            entries[f"{score.name}_ci"] = estimate.interval
    return entries


def _compare(
    score: Score, first: Sequence[ImageScores], second: Sequence[ImageScores], protocol: Protocol, bootstrap: Bootstrap
) -> dict[str, Any]:
    in_both = np.logical_and(_is_counted(score, first, protocol), _is_counted(score, second, protocol))
    first, second = list(compress(first, in_both)), list(compress(second, in_both))
    rows = _rows(score, first, protocol), _rows(score, second, protocol)
    comparison = resampling.compare(*rows, _best_ratio, clusters=bootstrap.labels(first), seed=bootstrap.seed)
    return comparison_entry(comparison, len(first))


def _is_counted(score: Score, images: Sequence[ImageScores], protocol: Protocol) -> list[bool]:
    if protocol.name == "pooled" and isinstance(score.compute, Overlap):
        return [any(image.pixels.has_polyp for image in images)] * len(images)
    return [score.name in image.scores for image in images]


def _rows(score: Score, images: Sequence[ImageScores], protocol: Protocol) -> np.ndarray:
    """For each image, a numerator (one for each threshold, if the score is a peak) and then a denominator."""
    if not images:
        return np.zeros((0, 2))
    overlap = score.compute if isinstance(score.compute, Overlap) else None
    if protocol.name == "pooled" and (overlap or score in (FPR, FPR_HEALTHY)):
        tp, fp, fn, tn = np.array([[i.pixels.tp, i.pixels.fp, i.pixels.fn, i.pixels.tn] for i in images], float).T
        return np.stack(overlap.fraction(tp, fp, fn) if overlap else (fp, fp + tn), axis=1)
    numerators = np.array([image.scores[score.name] for image in images]).reshape(len(images), -1)
    if protocol.name == "max" and score in _READ_AT_BEST_DICE:
        numerators = numerators[:, [_best_threshold(score, images)]]
    return np.column_stack([numerators, np.ones(len(images))])


def _best_ratio(sums: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return sums[:, :-1].max(axis=1) / sums[:, -1]


def _best_threshold(score: Score, images: Sequence[ImageScores]) -> int:
    key = DICE.name if score in _READ_AT_BEST_DICE else score.name
    return int(np.argmax(sum(image.scores[key] for image in images if key in image.scores)))


def _image_rows(images: Sequence[ImageScores], protocol: Protocol) -> list[dict[str, Any]]:
    """A curve is read at its group's best threshold, so that the rows of a group average to the group's score."""
    rows = []
    for group, members in _by_group(images).items():
        best = {score.name: _best_threshold(score, members) for score in protocol.scores}
        for image in members:
            scores = {key: float(s[best[key]] if isinstance(s, np.ndarray) else s) for key, s in image.scores.items()}
            rows.append({"name": image.name, "group": group} | dict.fromkeys(best) | scores | vars(image.pixels))
    return rows


def _by_group(images: Sequence[ImageScores]) -> dict[str, list[ImageScores]]:
    groups: dict[str, list[ImageScores]] = {}
    for image in images:
        groups.setdefault(image.group, []).append(image)
    return dict(sorted(groups.items()))
