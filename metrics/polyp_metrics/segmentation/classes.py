"""Masks whose polyps have classes, such as BKAI's red and green: each class's counts, and their confusion."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from polyp_metrics.errors import InputError, abridge
from polyp_metrics.formats.labels import PLAIN, Labels
from polyp_metrics.segmentation.image import ImageScores
from polyp_metrics.segmentation.overlap import Confusion
from polyp_metrics.segmentation.scores import DICE, IOU, Overlap

BACKGROUND = ""
CLASS_SCORES = (DICE, IOU)
MEANS_OF_CLASSES = {replace(s, name=f"class_{s.name}", label=f"Class {s.label}"): s for s in CLASS_SCORES}


def at_size(predicted: Labels, shape: tuple[int, ...]) -> Labels:
    """Classes cannot be blended, so each pixel takes the nearest one."""
    if (ids := predicted.ids).shape == shape:
        return predicted
    return Labels(cv2.resize(ids, shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT), predicted.names)


def count_classes(truth: Labels, predicted: Labels) -> dict[tuple[str, str], int]:
    """The pixels of each true class with each predicted one."""
    rows, columns = (BACKGROUND, *truth.names), (BACKGROUND, *predicted.names)
    pairs = truth.ids.astype(np.intp) * len(columns) + predicted.ids
    counts = np.bincount(pairs.ravel() if truth.void is None else pairs[~truth.void])
    return {(rows[k // len(columns)], columns[k % len(columns)]): int(counts[k]) for k in np.flatnonzero(counts)}


def class_names(images: Sequence[ImageScores]) -> list[str]:
    """The classes of either side. The two sides must name them in the same way."""
    true, given = ({pair[side] for image in images for pair in image.classes} - {BACKGROUND} for side in (0, 1))
    if true and given and true.isdisjoint(given) and _kinds(true) != _kinds(given):
        raise InputError(
            f"the truth has the classes {abridge(sorted(true))}, and the predictions {abridge(sorted(given))}. "
            "Give them the same names with --gt-values and --pred-values, as in 1=red,2=green"
        )
    return sorted(true | given, key=lambda name: name.zfill(20) if name.isdigit() else name)


def as_one_class(image: ImageScores, name: str, empty: float | None) -> ImageScores:
    """The image, as if this class were the polyp. It has scores if either side has the class, and it has a polyp."""
    tp = image.classes.get((name, name), 0)
    fn, fp = (sum(count for pair, count in image.classes.items() if pair[side] == name) - tp for side in (0, 1))
    scores = {}
    if (tp + fp + fn and image.pixels.has_polyp) or empty is not None:
        for score in CLASS_SCORES:
            assert isinstance(score.compute, Overlap)
            numerator, denominator = score.compute.fraction(tp, fp, fn)
            scores[score.name] = numerator / denominator if denominator else empty or 0
    return replace(image, pixels=Confusion(tp, fp, fn, sum(image.classes.values()) - tp - fp - fn), scores=scores)


def confusion_matrix(images: Sequence[ImageScores], names: Sequence[str]) -> dict[str, Any]:
    """In pixels. Rows are the truth, and the last row and column are the background, as for detections."""
    order = [*names, BACKGROUND]
    matrix = [[sum(image.classes.get((row, column), 0) for image in images) for column in order] for row in order]
    return {"classes": list(names), "matrix": matrix}


def merged_notes(names: Iterable[str], option: str) -> list[str]:
    """What to say when masks with these classes were scored as one."""
    if len(classes := sorted(set(names) - {PLAIN})) < 2:
        return []
    return [
        f"The masks' classes ({abridge(classes, 5)}) were merged, so a polyp of the wrong class counts as found; "
        f"see {option}."
    ]


def _kinds(names: Iterable[str]) -> set[tuple[bool, bool]]:
    return {(name == PLAIN, name.isdigit()) for name in names}
