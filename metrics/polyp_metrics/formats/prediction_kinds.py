"""Tell predicted class ids from a faint map. Both are bytes near 0, so their shapes and their neighbours decide."""

from collections.abc import Collection
from enum import Enum, auto
from typing import Any

import numpy as np

from polyp_metrics.errors import InputError
from polyp_metrics.formats.areas import exact_areas
from polyp_metrics.formats.labels import label_pixels
from polyp_metrics.formats.mask_values import VOID, MaskValues, parse_values
from polyp_metrics.formats.pixels import MAX_CLASS_ID, Pixels, pixels_of_array
from polyp_metrics.interop.arrays import as_numpy

OPTION = "--pred-values"


class Kind(Enum):
    """What one prediction shows about the encoding of them all."""

    SILENT = auto()  # blank, or of a type that leaves no doubt
    ONES = auto()  # 0 and 1, where the truth has no polyp or is not known
    ONES_ON_POLYP = auto()
    IDS = auto()  # a jump from 0 to an area of 2 or more, which no smooth map makes
    STEPS = auto()  # low levels, one inside another: classes or a faint map
    NOISE = auto()
    HARD = auto()  # 0 and 255
    GRADED = auto()


def kind_of(levels: np.ndarray) -> Kind:
    """The kind of a prediction that is stored as whole numbers."""
    peak = int(levels.max())
    if peak <= 1:
        return Kind.ONES if peak else Kind.SILENT
    if peak > MAX_CLASS_ID:
        return Kind.HARD if np.count_nonzero(levels == peak) == np.count_nonzero(levels) else Kind.GRADED
    areas = exact_areas(Pixels("", levels))
    assert areas
    numbers = np.array([value.number for value in areas.values])
    if np.count_nonzero(numbers) > 1 and areas.inner_sizes[numbers > 0].sum() < areas.sizes[numbers > 0].sum() / 4:
        return Kind.NOISE
    return Kind.IDS if areas.around(numbers == 0)[numbers > 1].any() else Kind.STEPS


def has_void(levels: np.ndarray) -> bool:
    """Whether these are class ids with void, as when a second set of true masks is scored. No map is so."""
    if levels.dtype != np.uint8 or levels.max() != 255 or np.any((levels > MAX_CLASS_ID) & (levels < 255)):
        return False
    return label_pixels(Pixels("", levels)).white == VOID


def are_labels(kinds: Collection[Kind]) -> bool:
    """Whether the low levels of these predictions are class ids. One map among them makes them all maps."""
    if Kind.GRADED in kinds or (Kind.NOISE in kinds and Kind.IDS not in kinds):
        return False
    if Kind.IDS in kinds:
        return True
    # Beside 0 and 255, a level of 1 on a healthy frame is the faintest of maps. On a polyp it is a label.
    return Kind.STEPS not in kinds and (Kind.HARD not in kinds or Kind.ONES_ON_POLYP in kinds)


def states_labels(values: MaskValues | None) -> bool | None:
    """What the user has said: labels, a map, or nothing."""
    if values is None or values.from_tool:
        return None
    if values.word == "map" and (values.meanings or values.other):
        raise InputError(f"{values.source}: a map has no classes; give either the word map, or meanings")
    return values.word != "map"


def prediction_from_array(
    array: Any, truth: np.ndarray, values: str | None = None
) -> tuple[np.ndarray, np.ndarray | None, Kind]:
    """One prediction as uint8 from 0 to 255 or float from 0 to 1; the same read as labels, if it may be; its kind.

    Only bytes leave a doubt. Give `are_labels` the kinds of all the predictions, to learn which reading holds.
    """
    array, stated = as_numpy(array, "the prediction"), None if values is None else parse_values(values, OPTION)
    labels = states_labels(stated)
    if array.dtype == bool and not labels:
        return array.astype(np.uint8) * np.uint8(255), None, Kind.SILENT
    # One pass is enough: read as integers, floats keep their order, and negatives and NaN are the largest.
    if array.dtype == np.float32 and not labels and array.view(np.uint32).max() <= np.float32(1).view(np.uint32):
        return array, None, Kind.SILENT
    if array.dtype != np.uint8 and not labels:
        low, high = array.min(), array.max()
        if low >= 0 and high <= 1 and array.dtype.kind == "f":
            return array, None, Kind.SILENT
        if low >= 0 and 1 < high <= 255 and np.array_equal(array, narrow := array.astype(np.uint8)):
            if array.dtype.kind != "f" and high <= MAX_CLASS_ID and labels is None:
                return (narrow > 0) * np.uint8(255), None, Kind.SILENT
            if array.dtype.kind != "f" or kind_of(narrow) in (Kind.IDS, Kind.HARD):
                return prediction_from_array(narrow, truth, values)
        if not (low >= 0 and high <= 1):
            raise InputError(f"the prediction runs from {low} to {high}, not from 0 to 1; apply a sigmoid to logits")
        return array.astype(np.uint8) * np.uint8(255), None, Kind.SILENT
    if labels is False:
        return array, None, Kind.SILENT
    kind = Kind.SILENT if labels else kind_of(array)
    if labels or (kind is Kind.GRADED and has_void(array)):
        pixels = pixels_of_array(array, "the prediction")
        return label_pixels(pixels, stated).polyp * np.uint8(255), None, Kind.SILENT
    if kind in (Kind.SILENT, Kind.HARD, Kind.GRADED):
        return array, None, kind
    return array, (array > 0) * np.uint8(255), Kind.ONES_ON_POLYP if kind is Kind.ONES and truth.any() else kind
