"""Plain means over images, from each image's scores as another implementation gave them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from polyp_metrics.segmentation.protocols import Protocol
from polyp_metrics.storage.results import defined
from polyp_metrics.verify.segmentation_references import Scores, plain_overlap


@dataclass(frozen=True)
class Checked:
    """One image. The scores of a class have keys like "dice of red"."""

    scores: Mapping[str, Scores]
    """By the implementation that gave them."""
    clip: tuple[str, str]
    lesions: int
    areas: tuple[int, int, int, int]
    """Of the intersection, the prediction, the truth and the frame."""
    class_areas: Mapping[str, tuple[int, int, int]]


def plain_means(images: Sequence[Checked], tool: str, protocol: Protocol) -> dict[str, float | None]:
    """The mean of each score that the tool gave, read at the best threshold if it is a curve."""
    means = {}
    for key in dict.fromkeys(key for image in images for key in image.scores.get(tool, ())):
        scored = [image for image in images if key in image.scores.get(tool, ())]
        values = np.array([np.ravel(image.scores[tool][key]) for image in scored], float)
        if key == "lesion_recall":
            means[key] = np.average(values, axis=0, weights=[image.lesions for image in scored])
        else:
            clips = np.unique([image.clip for image in scored], axis=0, return_inverse=True)[1] * protocol.by_clip
            means[key] = np.mean([values[clips == clip].mean(axis=0) for clip in np.unique(clips)], axis=0)
    leaders = {key: "dice" if key in ("precision", "recall") else key for key in means}
    return {key: defined(means[key][means[leader].argmax()]) for key, leader in leaders.items()}


def pooled_means(images: Sequence[Checked]) -> dict[str, float | None]:
    """The scores of all pixels together."""
    areas = np.array([image.areas for image in images], int).reshape(-1, 4)
    both, predicted, true, size = areas.sum(axis=0)
    _, alarmed, _, healthy = areas[areas[:, 2] == 0].sum(axis=0)
    with np.errstate(invalid="ignore"):
        scores = {"fpr": (predicted - both) / (size - true), "fpr_healthy": alarmed / healthy}
    scores |= plain_overlap(both, predicted, true) if true else {}
    scores["precision"] = scores["precision"] if true and predicted else np.nan
    return {key: defined(score) for key, score in scores.items()} | pooled_classes(images, "")


def pooled_classes(images: Sequence[Checked], prefix: str) -> dict[str, float | None]:
    scores: dict[str, float | None] = {}
    for name in {name for image in images for name in image.class_areas}:
        both, predicted, true = np.sum([image.class_areas.get(name, (0, 0, 0)) for image in images], axis=0)
        found = plain_overlap(both, predicted, true)
        scores |= {f"{prefix}{key} of {name}": float(found[key]) if true else None for key in ("dice", "iou")}
    return scores
