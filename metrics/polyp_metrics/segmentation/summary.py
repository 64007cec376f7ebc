"""From each image's scores to those of a data set, with intervals and paired comparisons."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress, pairwise
from typing import Any

import numpy as np

from polyp_metrics.errors import InputError
from polyp_metrics.interop.numbers import plain_numbers
from polyp_metrics.segmentation.classes import (
    CLASS_SCORES,
    MEANS_OF_CLASSES,
    as_one_class,
    class_names,
    confusion_matrix,
)
from polyp_metrics.segmentation.image import ImageScores
from polyp_metrics.segmentation.means import best_ratio, best_threshold, is_counted, score_rows
from polyp_metrics.segmentation.protocols import Protocol
from polyp_metrics.segmentation.scores import FPR, LESION_RECALL
from polyp_metrics.stats import resampling
from polyp_metrics.stats.scores import Score
from polyp_metrics.stats.summaries import mean_of_defined
from polyp_metrics.storage.results import Result, defined


@plain_numbers
@dataclass(frozen=True)
class Bootstrap:
    """How to draw intervals. `clusters` maps an image's name to its video or patient; None takes each image alone."""

    seed: int = 0
    clusters: Mapping[str, str] | None = None

    def labels(self, images: Sequence[ImageScores]) -> list[str] | None:
        if self.clusters is None:  # Only the video protocol gives an image a clip, and it resamples whole clips.
            return [f"{image.group}/{image.clip}" for image in images] if images and images[0].clip else None
        if unknown := [image.name for image in images if image.name not in self.clusters]:
            raise InputError(f"no cluster is given for the image named {unknown[0]!r}")
        return [self.clusters[image.name] for image in images]

    def describe(self) -> dict[str, Any]:
        unit = "image" if self.clusters is None else "cluster"
        return {"method": resampling.METHOD, "resamples": resampling.RESAMPLES, "seed": self.seed, "unit": unit}


def summarise(images: Sequence[ImageScores], protocol: Protocol, bootstrap: Bootstrap | None = None) -> Result:
    """Scores over all images and for each group, with `<key>_ci` beside each if `bootstrap` is given."""
    groups = {name: entries_of(members, protocol, bootstrap) for name, members in by_group(images).items()}
    summary = dict(next(iter(groups.values()))) if len(groups) == 1 else entries_of(images, protocol, bootstrap)
    keys = [*protocol.keys, *(mean.name for mean in MEANS_OF_CLASSES if protocol.classes)]
    summary["mean_over_groups"] = {key: mean_of_defined(each[key] for each in groups.values()) for key in keys}
    notes, described = _notes(images, summary, protocol), protocol.describe()
    if bootstrap:
        by_clip = protocol.by_clip and bootstrap.clusters is None
        described["intervals"] = bootstrap.describe() | ({"unit": "clip"} if by_clip else {})
        if bootstrap.clusters is None and not by_clip:
            notes.append(
                "The intervals take the images as independent, so they are too narrow for frames of one video."
            )
    details: dict[str, Any] = {"images": _image_rows(images, protocol)}
    if protocol.classes:
        details["confusion"] = confusion_matrix(images, list(summary["classes"]))
    if protocol.sizes:
        sizes = by_size(images, protocol.sizes)
        details["by_size"] = {label: entries_of(members, protocol, bootstrap) for label, members in sizes.items()}
    return Result(described, summary, groups, tuple(notes), details)


def entries_of(images: Sequence[ImageScores], protocol: Protocol, bootstrap: Bootstrap | None) -> dict[str, Any]:
    """The counts and the scores of some images, as if they were a data set."""
    polyps = sum(image.pixels.has_polyp for image in images)
    entries: dict[str, Any] = {"n": len(images), "n_polyp": polyps, "n_healthy": len(images) - polyps}
    if protocol.by_clip:
        entries["n_clips"] = len({(image.group, image.clip) for image in images})
    if LESION_RECALL in protocol.also:
        entries["n_lesions"] = sum(image.lesions for image in images)
    for score in protocol.optional_scores:
        entries[f"n_{score.name}"] = sum(score.name in image.scores for image in images)
    entries |= _estimates(protocol.scores, images, protocol, bootstrap)
    if protocol.classes:
        each = {name: _class_entries(name, images, protocol, bootstrap) for name in class_names(images)}
        for mean, score in MEANS_OF_CLASSES.items():
            entries[mean.name] = mean_of_defined(own[score.name] for own in each.values())
        entries["classes"] = each
    return entries


def by_group(images: Sequence[ImageScores]) -> dict[str, list[ImageScores]]:
    groups: dict[str, list[ImageScores]] = {}
    for image in images:
        groups.setdefault(image.group, []).append(image)
    return dict(sorted(groups.items()))


def _estimates(
    scores: Sequence[Score], images: Sequence[ImageScores], protocol: Protocol, bootstrap: Bootstrap | None
) -> dict[str, Any]:
    entries: dict[str, Any] = {}
    for score in scores:
        counted = list(compress(images, is_counted(score, images, protocol)))
        rows = score_rows(score, counted, protocol)
        entries[score.name] = defined(best_ratio(rows.sum(axis=0, keepdims=True))[0]) if counted else None
        if bootstrap:
            labels = bootstrap.labels(counted)
            estimate = resampling.bootstrap(rows, best_ratio, clusters=labels, seed=bootstrap.seed, span=score.range)
            if score.binary:
                estimate = resampling.widen_unanimous_rate(estimate, len(set(labels)) if labels else len(rows))
            entries[f"{score.name}_ci"] = estimate.interval
    return entries


def _class_entries(
    name: str, images: Sequence[ImageScores], protocol: Protocol, bootstrap: Bootstrap | None
) -> dict[str, Any]:
    own = [as_one_class(image, name, protocol.empty) for image in images]
    pooled = _estimates(CLASS_SCORES, own, Protocol("pooled"), bootstrap)
    entries = {"n": sum(bool(image.scores) for image in own), **_estimates(CLASS_SCORES, own, protocol, bootstrap)}
    return entries | {f"pooled_{key}": value for key, value in pooled.items()}


def by_size(images: Sequence[ImageScores], edges: Sequence[float]) -> dict[str, list[ImageScores]]:
    """The frames with a polyp, by the share of the frame that their mask covers. An edge belongs to the larger size."""
    percents = [f"{100 * edge:g}%" for edge in edges]
    labels = [f"under {percents[0]}", *map(" to ".join, pairwise(percents)), f"{percents[-1]} or more"]
    sizes: dict[str, list[ImageScores]] = {label: [] for label in labels}
    for image in images:
        if area := image.pixels.tp + image.pixels.fn:
            sizes[labels[bisect_right(edges, area / (area + image.pixels.fp + image.pixels.tn))]].append(image)
    return sizes


def _notes(images: Sequence[ImageScores], summary: Mapping[str, Any], protocol: Protocol) -> list[str]:
    notes, polyps = [], summary["n_polyp"]
    if healthy := summary["n_healthy"]:
        fate = "left out of the means, and scored under FPR."
        if protocol.empty is not None:
            fate = f"each scores {protocol.empty:g} in the means if its prediction is empty too, and otherwise 0."
        elif protocol.by_clip:
            fate += " SUN-SEG's evaluator gives them a Dice of 0, and so does --empty 0."
        notes.append(f"{healthy} of {len(images)} masks are empty: {fate}")
    for score in protocol.optional_scores:
        if left_out := sum(image.pixels.has_polyp and score.name not in image.scores for image in images):
            notes.append(f"{score.label} leaves out {left_out} of {polyps} polyp frames, {score.undefined_note}.")
        if protocol.empty is None and (included := summary[f"n_{score.name}"] - (polyps - left_out)):
            notes.append(f"{score.label} has a value for {included} of the empty masks, and its mean includes them.")
    if (summary[FPR.name] or 0) > 0.5:
        notes.append(
            "Most of the background is marked as polyp; the maps may be inverted, or logits cast to bytes, "
            "or probabilities passed as logits."
        )
    return notes


def _image_rows(images: Sequence[ImageScores], protocol: Protocol) -> list[dict[str, Any]]:
    """A curve is read at its group's best threshold, so that the rows of a group average to the group's score."""
    rows = []
    for group, members in by_group(images).items():
        best = {score.name: best_threshold(score, members, protocol) for score in protocol.scores}
        for image in members:
            place = {"name": image.name, "group": group} | ({"clip": image.clip} if protocol.by_clip else {})
            scores = {key: float(s[best[key]] if isinstance(s, np.ndarray) else s) for key, s in image.scores.items()}
            rows.append(place | dict.fromkeys(best) | scores | vars(image.pixels))
    return rows
