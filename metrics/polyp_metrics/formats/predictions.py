"""Read a folder of predicted masks or maps on one common scale."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from polyp_metrics.errors import InputError
from polyp_metrics.formats.images import describe_size, read_map

_MIN_MAPS_FOR_HINT = 5


@dataclass(frozen=True)
class Reading:
    """What reading one file showed, kept so that a result can mention it."""

    resized: bool
    labels: bool
    peak: float
    polyp: bool  # in the truth


def full_scale(paths: Iterable[Path]) -> int:
    """The stored level that means "certainly polyp" in these files: 1 (labels), 255 or 65535.

    One file cannot say, since a map of a healthy frame may well peak at 1 of 255. Files are labels only if none of
    them exceeds 1.
    """
    highest = 0
    for path in paths:
        levels = read_map(path)
        if levels.dtype.kind != "f":
            highest = max(highest, int(levels.max()))
        if highest > 255 or (highest > 1 and levels.dtype == np.uint8):
            break
    return 1 if highest <= 1 else 255 if highest <= 255 else 65535


def read_levels(path: Path, scale: int) -> tuple[np.ndarray, int]:
    """A map's stored levels, and the level that means "certainly polyp" in it. `scale` is its folder's `full_scale`."""
    levels = read_map(path)
    white = 1 if levels.dtype.kind == "f" else min(scale, np.iinfo(levels.dtype).max)
    if (peak := levels.max()) > white:
        raise InputError(f"{path}: holds values up to {peak:g}, but the maps of its folder run from 0 to {white}")
    return levels, white


def read_prediction(path: Path, truth: np.ndarray, scale: int) -> tuple[np.ndarray, Reading]:
    """A map of the truth's size, as uint8 from 0 to 255 or as float from 0 to 1. Another size is resized bilinearly."""
    levels, white = read_levels(path, scale)
    peak, shape = float(levels.max()), truth.shape
    labels = levels.dtype.kind != "f" and white == peak == 1
    if levels.dtype.kind != "f":
        if white == 65535:
            levels = levels / white
        elif white == 1 or levels.dtype != np.uint8:
            levels = levels.astype(np.uint8) * np.uint8(255 // white)
    resized = levels.shape != shape
    if resized:
        if levels.shape == shape[::-1]:
            raise InputError(f"{path}: its size is {describe_size(levels)}: the mask's width and height, swapped")
        exact = cv2.INTER_LINEAR_EXACT if levels.dtype == np.uint8 else cv2.INTER_LINEAR
        levels = cv2.resize(levels, (shape[1], shape[0]), interpolation=exact)
        levels = levels if levels.dtype == np.uint8 else levels.clip(0, 1)
    return levels, Reading(resized, labels, peak / white, bool(truth.any()))


def reading_notes(name: str, readings: Sequence[Reading], threshold: float) -> list[str]:
    """Whatever a reader of the scores should know about how the files called `name` were read."""
    notes, peaks = [], [reading.peak for reading in readings]
    if any(reading.labels for reading in readings):
        notes.append(f"{name}: no file exceeds 1, so the predictions were read as 0/1 labels.")
    if resized := sum(reading.resized for reading in readings):
        notes.append(f"{name}: {resized} of {len(readings)} predictions were resized (bilinear) to their mask's size.")
    if any(reading.polyp for reading in readings) and not max(peaks):
        notes.append(
            f"{name}: every prediction is blank. Probabilities must be multiplied by 255 before a cast to bytes."
        )
    elif peaks and 0 < max(peaks) < threshold:
        notes.append(
            f"{name}: no prediction reaches the threshold of {threshold:g} (the highest is {max(peaks):.3f}). "
            "If the files hold class ids, save them as 0 and 255."
        )
    elif faint := sum(reading.polyp and reading.peak == 1 / 255 for reading in readings):
        notes.append(f"{name}: {faint} predictions for polyps peak at 1 of 255, and were read as maps, not as labels.")
    healthy_peaks = [reading.peak for reading in readings if not reading.polyp]
    if len(healthy_peaks) >= _MIN_MAPS_FOR_HINT and min(healthy_peaks) >= 254 / 255:
        notes.append(
            f"{name}: all {len(healthy_peaks)} predictions for polyp-free frames reach the top of the scale. "
            "If each map was min-max stretched before it was saved, their false alarms are overstated."
        )
    return notes
