"""Score one prediction against one mask."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from polyp_metrics.segmentation.histograms import SoftMap, soft_map
from polyp_metrics.segmentation.overlap import Confusion
from polyp_metrics.segmentation.protocols import Protocol
from polyp_metrics.segmentation.scores import STRUCTURE_SCORES, Overlap, segmented_image

_STRUCTURE_NAMES = {score.name for score in STRUCTURE_SCORES}


@dataclass(frozen=True)
class ImageScores:
    """One image's part in a result. A score that is undefined for the image is absent from `scores`.

    A score whose best threshold depends on the other images is a curve over the 256 thresholds.
    """

    pixels: Confusion
    scores: Mapping[str, float | np.ndarray] = field(repr=False)
    name: str = ""
    group: str = ""


def score_image(
    truth: np.ndarray, prediction: np.ndarray, protocol: Protocol, name: str = "", group: str = ""
) -> ImageScores:
    """Score a map (uint8 from 0 to 255, or float from 0 to 1) against a bool mask of the same shape."""
    image = segmented_image(truth, prediction, protocol.threshold)
    needs_map = image.has_polyp and (protocol.min_max or protocol.structure)
    soft = soft_map(truth, prediction, protocol.min_max) if needs_map else None
    values: dict[str, Any] = {}
    for score in protocol.scores:
        if protocol.structure and score.name in _STRUCTURE_NAMES:
            value = soft and score.compute(soft)
        elif protocol.min_max and isinstance(score.compute, Overlap):
            value = soft and _overlap_of_map(score.compute, soft, protocol)
        else:
            value = score.value(image)
        if value is not None:
            values[score.name] = value
    return ImageScores(Confusion(image.tp, image.fp, image.fn, image.tn), values, name, group)


def _overlap_of_map(overlap: Overlap, soft: SoftMap, protocol: Protocol) -> Any:
    if protocol.name == "soft":
        numerator, denominator = overlap.fraction(soft.true_mass, soft.false_mass, soft.area - soft.true_mass)
        return (numerator + 1) / (denominator + 1)
    numerator, denominator = overlap.fraction(soft.tp, soft.fp, soft.area - soft.tp)
    curve = numerator / np.maximum(denominator, 1)
    return curve if protocol.name == "max" else float(curve.mean())
