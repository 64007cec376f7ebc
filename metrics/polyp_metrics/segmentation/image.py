"""Score one prediction against one mask."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from polyp_metrics.segmentation.lesions import count_lesions
from polyp_metrics.segmentation.overlap import Confusion
from polyp_metrics.segmentation.protocols import Protocol
from polyp_metrics.segmentation.scores import CURVES, LESION_RECALL, Overlap, SegmentedImage, segmented_image
from polyp_metrics.segmentation.soft_maps import SoftMap, soft_map
from polyp_metrics.segmentation.truth import Truth, prepare_truth
from polyp_metrics.stats.scores import Score

# Beside the overlap scores, these are 0 / 0 for two empty masks. S, E and MAE have a published value there.
_NEED_A_POLYP = ("weighted_f", "f_measure_mean", "f_measure_max", "sensitivity", "nsd", "boundary_iou")


@dataclass(frozen=True)
class ImageScores:
    """One image's part in a result. A score that is undefined for the image is absent from `scores`.

    A score whose best threshold depends on the other images is a curve over the 256 thresholds.
    """

    pixels: Confusion
    scores: Mapping[str, float | np.ndarray] = field(repr=False)
    name: str = ""
    group: str = ""
    clip: str = ""
    lesions: int = 0
    """Counted only if lesion recall is asked for."""
    curves: np.ndarray | None = field(default=None, repr=False)
    """The rows of `CURVES`, if they are asked for and the image has a polyp."""
    classes: Mapping[tuple[str, str], int] = field(default_factory=dict, repr=False)
    """If classes are scored: the pixels of each true class with each predicted one."""


def score_image(
    truth: np.ndarray | Truth,
    prediction: np.ndarray,
    protocol: Protocol,
    name: str = "",
    group: str = "",
    *,
    clip: str = "",
    curves: bool = False,
    classes: Mapping[tuple[str, str], int] | None = None,
) -> ImageScores:
    """Score a map (uint8 from 0 to 255, or float from 0 to 1) against a bool mask of the same shape."""
    if not isinstance(truth, Truth):
        truth = prepare_truth(truth, [prediction], protocol.structure)
    image, soft = segmented_image(truth.mask, prediction, protocol.threshold, truth.void), None
    if (image.has_polyp or protocol.empty is not None) and (protocol.min_max or protocol.structure or curves):
        soft = soft_map(truth, prediction, protocol.min_max)
    values = {score.name: _value(score, image, soft, protocol) for score in protocol.scores}
    return ImageScores(
        Confusion(image.tp, image.fp, image.fn, image.tn),
        {key: value for key, value in values.items() if value is not None},
        name,
        group,
        clip if protocol.by_clip else "",
        classes=classes or {},
        lesions=count_lesions(image.truth) if LESION_RECALL in protocol.also else 0,
        curves=np.array([each.curve(soft) for each in CURVES.values()])
        if curves and soft and image.has_polyp
        else None,
    )


def _value(score: Score, image: SegmentedImage, soft: SoftMap | None, protocol: Protocol) -> Any:
    overlap = score.compute if isinstance(score.compute, Overlap) else None
    if protocol.empty is not None and not image.has_polyp and (overlap or score.name in _NEED_A_POLYP):
        value = 0.0 if image.fp else float(protocol.empty)
        is_curve = protocol.best_threshold and (overlap or score.name == "f_measure_max")
        return np.full(256, value) if is_curve else value
    if overlap and protocol.min_max:
        return soft and _overlap_of_map(overlap, soft, protocol)
    if (protocol.structure or protocol.by_clip) and any(score is each for each in protocol.map_scores):
        return soft and score.compute(soft)
    return score.value(image)


def _overlap_of_map(overlap: Overlap, soft: SoftMap, protocol: Protocol) -> Any:
    if protocol.name == "soft":
        numerator, denominator = overlap.fraction(soft.true_mass, soft.false_mass, soft.truth.area - soft.true_mass)
        return (numerator + 1) / (denominator + 1)
    return overlap.curve(soft) if protocol.best_threshold else float(overlap.curve(soft).mean())
