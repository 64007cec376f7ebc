"""From each image's scores to those of a data set, with intervals and paired comparisons."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from polyp_metrics.errors import InputError
from polyp_metrics.segmentation.image import ImageScores
from polyp_metrics.segmentation.overlap import overlap_fractions
from polyp_metrics.segmentation.protocols import OVERLAP_KEYS, Protocol
from polyp_metrics.stats import resampling
from polyp_metrics.storage.results import Result, defined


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
    groups = {name: _scores(members, protocol, bootstrap) for name, members in _by_group(images).items()}
    summary = dict(next(iter(groups.values()))) if len(groups) == 1 else _scores(images, protocol, bootstrap)
    summary["mean_over_groups"] = {key: _mean([group[key] for group in groups.values()]) for key in protocol.keys}
    notes = []
    if healthy := summary["n_healthy"]:
        notes.append(f"{healthy} of {len(images)} masks are empty: left out of the means, and scored under FPR.")
    if protocol.hd95 and (unmeasured := summary["n_polyp"] - summary["n_hd95"]):
        notes.append(f"HD95 leaves out {unmeasured} of {summary['n_polyp']} polyp frames, whose prediction is empty.")
    if (summary["fpr"] or 0) > 0.5:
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
        pairs = [(image, others[image.name]) for image in images]
        return {key: _compare(key, pairs, protocol, bootstrap) for key in protocol.keys}

    return {"summary": compare(shared), "groups": {name: compare(group) for name, group in _by_group(shared).items()}}


def _scores(images: Sequence[ImageScores], protocol: Protocol, bootstrap: Bootstrap | None) -> dict[str, Any]:
    polyps = sum(image.pixels.has_polyp for image in images)
    scores: dict[str, Any] = {"n": len(images), "n_polyp": polyps, "n_healthy": len(images) - polyps}
    if protocol.hd95:
        scores["n_hd95"] = sum("hd95" in image.scores for image in images)
    for key in protocol.keys:
        counted = [image for image in images if _takes_part(key, image, protocol, polyps > 0)]
        rows = _rows(key, counted, protocol)
        scores[key] = defined(_best_ratio(rows.sum(axis=0, keepdims=True))[0]) if counted else None
        if bootstrap:
            labels = bootstrap.labels(counted)
            span = resampling.span_of(key)
            estimate = resampling.bootstrap(rows, _best_ratio, clusters=labels, seed=bootstrap.seed, span=span)
            if key == "alarm_rate":
                estimate = resampling.widen_unanimous_rate(estimate, len(set(labels)) if labels else len(rows))
            scores[f"{key}_ci"] = estimate.interval
    return scores


def _compare(
    key: str, pairs: Sequence[tuple[ImageScores, ImageScores]], protocol: Protocol, bootstrap: Bootstrap
) -> dict[str, Any]:
    any_polyp = any(one.pixels.has_polyp for one, _ in pairs)
    counted = [pair for pair in pairs if all(_takes_part(key, image, protocol, any_polyp) for image in pair)]
    first, second = ([pair[side] for pair in counted] for side in (0, 1))
    rows = _rows(key, first, protocol), _rows(key, second, protocol)
    outcome = resampling.compare(*rows, _best_ratio, clusters=bootstrap.labels(first), seed=bootstrap.seed)
    return {
        "n": len(counted),
        "first": outcome.first,
        "second": outcome.second,
        "difference": outcome.difference.value,
        "difference_ci": outcome.difference.interval,
        "p_value": outcome.p_value,
    }


def _takes_part(key: str, image: ImageScores, protocol: Protocol, any_polyp: bool) -> bool:
    return any_polyp if protocol.name == "pooled" and key in OVERLAP_KEYS else key in image.scores


def _rows(key: str, images: Sequence[ImageScores], protocol: Protocol) -> np.ndarray:
    """For each image, a numerator (one for each threshold, if the score is a peak) and then a denominator."""
    if not images:
        return np.zeros((0, 2))
    if protocol.name == "pooled" and key in (*OVERLAP_KEYS, "fpr", "fpr_healthy"):
        tp, fp, fn, tn = np.array([[i.pixels.tp, i.pixels.fp, i.pixels.fn, i.pixels.tn] for i in images], float).T
        return np.stack(overlap_fractions(tp, fp, fn)[key] if key in OVERLAP_KEYS else (fp, fp + tn), axis=1)
    numerators = np.array([image.scores[key] for image in images]).reshape(len(images), -1)
    if protocol.name == "max" and key in ("precision", "recall"):
        # Their own peaks say nothing, since recall is 1 at threshold 0.
        numerators = numerators[:, [_best_threshold("dice", images)]]
    return np.column_stack([numerators, np.ones(len(images))])


def _best_ratio(sums: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return sums[:, :-1].max(axis=1) / sums[:, -1]


def _best_threshold(key: str, images: Sequence[ImageScores]) -> int:
    return int(np.argmax(sum(image.scores[key] for image in images if key in image.scores)))


def _image_rows(images: Sequence[ImageScores], protocol: Protocol) -> list[dict[str, Any]]:
    """A curve is read at its group's best threshold, so that the rows of a group average to the group's score."""
    leaders = {key: "dice" if key in ("precision", "recall") else key for key in protocol.keys}
    rows = []
    for group, members in _by_group(images).items():
        best = {key: _best_threshold(leader, members) for key, leader in leaders.items()}
        for image in members:
            scores = {key: float(s[best[key]] if isinstance(s, np.ndarray) else s) for key, s in image.scores.items()}
            named = {"name": image.name, "group": group}
            rows.append(named | {key: scores.get(key) for key in protocol.keys} | asdict(image.pixels))
    return rows


def _by_group(images: Sequence[ImageScores]) -> dict[str, list[ImageScores]]:
    groups: dict[str, list[ImageScores]] = {}
    for image in images:
        groups.setdefault(image.group, []).append(image)
    return dict(sorted(groups.items()))


def _mean(scores: Sequence[float | None]) -> float | None:
    known = [score for score in scores if score is not None]
    return sum(known) / len(known) if known else None
