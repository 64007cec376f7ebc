"""Read a folder of predicted masks or maps on one common scale."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from polyp_metrics.errors import InputError
from polyp_metrics.formats.images import describe_size, read_map
from polyp_metrics.formats.labels import label_pixels
from polyp_metrics.formats.mask_reader import MaskReader
from polyp_metrics.formats.mask_rule import is_on_white
from polyp_metrics.formats.pixels import MAX_CLASS_ID, Pixels, read_pixels
from polyp_metrics.formats.prediction_kinds import OPTION, Kind, has_void, kind_of, states_labels

_MIN_MAPS_FOR_HINT = _FILES_SAMPLED = 5
_FILES_ASKED = 40
SAY_WHICH = f"say {OPTION} labels or {OPTION} map"


@dataclass(frozen=True, order=True)
class Scale:
    """`white` is the stored level that means "certainly polyp" in `paths`: 255, 65535, or 1 for labels."""

    white: int
    paths: Sequence[Path] = field(compare=False, repr=False)
    reader: MaskReader = field(compare=False, repr=False)

    @cached_property
    def has_flat_levels(self) -> bool:
        """Whether the first files hold flat areas of grey and white, as when objects are numbered 127 and 255."""
        if self.white != 255 or self.reader.stated:
            return False
        for levels in map(read_map, self.paths[:_FILES_SAMPLED]):
            if levels.dtype != np.uint8 or np.count_nonzero(counts := np.bincount(levels[::2, ::2].ravel())) > 8:
                return False
            if len(counts) > 128 and counts[MAX_CLASS_ID + 1 : 128].any():
                return bool(label_pixels(Pixels("", levels)).polyp[levels < 128].any())
        return False

    @cached_property
    def is_on_white(self) -> bool:
        """Whether these files are painted on white. It is asked only when some file is all white."""
        sample = self.paths[:: len(self.paths) // _FILES_ASKED + 1]
        return any(is_on_white(read_pixels(path)) for path in sample)

    @cached_property
    def has_maps(self) -> bool:
        """Whether any file has a level between black and white. It is asked only when some file looks like labels."""
        maps = map(read_map, self.paths)
        return any(levels.dtype.kind == "f" or kind_of(levels) in (Kind.GRADED, Kind.NOISE) for levels in maps)


@dataclass(frozen=True)
class Reading:
    """What reading one file showed, kept so that a result can mention it."""

    resized: bool
    labels: bool
    peak: float
    polyp: bool  # in the truth
    flat_levels: bool = False  # Its folder's maps look like numbered objects.
    stray: bool = False  # It holds class ids, or 0 and 1, among masks of 0 and 255.


def full_scale(paths: Iterable[Path], values: str | None = None) -> Scale:
    """The scale of these files. `values` is what the user says of them, as in `labels` or `2=polyp,other=background`.

    One file cannot say, since a map of a healthy frame may well peak at 1 of 255. Files are labels if none of them
    exceeds 1, or if they have the shapes of class ids.
    """
    files, reader = list(paths), MaskReader(values, OPTION)
    labels, highest, kinds = states_labels(reader.stated), 0, Counter[Kind]()
    for path in files if not labels else ():
        if (levels := read_map(path)).dtype.kind == "f":
            continue
        highest = max(highest, int(levels.max()))
        if labels is None and has_void(levels):
            return Scale(1, files, reader)
        if highest > 255 or (highest > MAX_CLASS_ID and levels.dtype == np.uint8):
            break
        kinds[kind_of(levels)] += 1
    if labels is None:
        labels = highest <= 1 or (highest <= MAX_CLASS_ID and kinds[Kind.IDS] > kinds[Kind.NOISE])
    return Scale(1 if labels else 255 if highest <= 255 else 65535, files, reader)


def read_levels(path: Path, scale: Scale) -> tuple[np.ndarray, int]:
    """A map's stored levels, and the level that means "certainly polyp" in it. Labels come as 0 and 1."""
    if states_labels(scale.reader.stated):
        return scale.reader.read(path).polyp.view(np.uint8), 1
    levels = read_map(path)
    if scale.white == 1 and levels.dtype.kind != "f":
        values = scale.reader.values_for(path.parent)
        polyp = label_pixels(read_pixels(path), values).polyp if values or levels.max() > MAX_CLASS_ID else levels > 0
        return polyp.view(np.uint8), 1
    return blank_if_paper(levels, scale), white_of(path, levels, scale)


def blank_if_paper(levels: np.ndarray, scale: Scale) -> np.ndarray:
    """Among colours painted on white, a file that is all white has no polyp."""
    paper = levels[0, 0] == 255 and levels.min() == 255 and scale.is_on_white
    return np.zeros_like(levels) if paper else levels


def white_of(path: Path, levels: np.ndarray, scale: Scale) -> int:
    """The level that means "certainly polyp" in one map of a folder."""
    if levels.dtype == np.uint8:
        return min(scale.white, 255)
    white = 1 if levels.dtype.kind == "f" else scale.white
    if (peak := levels.max()) > white:
        hint = "; apply a sigmoid to logits" * (white == 1)
        raise InputError(f"{path}: holds values up to {peak:g}, but the maps of its folder run from 0 to {white}{hint}")
    return white


def is_stray(levels: np.ndarray, peak: float, scale: Scale) -> bool:
    """Whether this file holds low labels, in a folder whose other files are masks of 0 and 255."""
    if not (scale.white == 255 and 0 < peak <= MAX_CLASS_ID and levels.dtype.kind == "u") or scale.reader.stated:
        return False
    return not scale.has_maps and kind_of(levels) in (Kind.ONES, Kind.IDS)


def read_prediction(path: Path, truth: np.ndarray, scale: Scale) -> tuple[np.ndarray, Reading]:
    """A map of the truth's size, as uint8 from 0 to 255 or as float from 0 to 1. Another size is resized bilinearly."""
    levels, white = read_levels(path, scale)
    peak, shape, polyp = float(levels.max()), truth.shape, bool(truth.any())
    # Beside masks of 0 and 255, a level of 1 on a healthy frame is the faintest of maps. On a polyp it is a label.
    if (stray := is_stray(levels, peak, scale)) and polyp:
        levels, white, peak = (levels > 0).view(np.uint8), 1, 1.0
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
    return levels, Reading(resized, labels, peak / white, polyp, scale.has_flat_levels, stray)


def reading_notes(name: str, readings: Sequence[Reading], threshold: float) -> list[str]:
    """Whatever a reader of the scores should know about how the files called `name` were read."""
    notes, peaks = [], [reading.peak for reading in readings]
    strays = [reading for reading in readings if reading.stray]
    if len({reading.polyp for reading in strays}) > 1:
        raise InputError(f"{name}: some predictions hold 0 and 255, and others only low levels such as 1; {SAY_WHICH}")
    if strays and strays[0].labels:
        notes.append(f"{name}: {len(strays)} predictions hold low levels such as 1, not 255, and were read as labels.")
    elif any(reading.labels for reading in readings):
        notes.append(f"{name}: no file exceeds 1, or all hold class ids, so they were read as 0/1 labels.")
    if any(reading.flat_levels for reading in readings):
        notes.append(f"{name}: flat greys were read as probabilities. If they number the objects, say {OPTION} labels.")
    if resized := sum(reading.resized for reading in readings):
        notes.append(f"{name}: {resized} of {len(readings)} predictions were resized (bilinear) to their mask's size.")
    if any(reading.polyp for reading in readings) and not max(peaks):
        notes.append(
            f"{name}: every prediction is blank. Probabilities must be multiplied by 255 before a cast to bytes."
        )
    elif peaks and 0 < max(peaks) < threshold:
        notes.append(
            f"{name}: no prediction reaches the threshold of {threshold:g} (the highest is {max(peaks):.3f}). "
            f"If the files hold class ids, say {OPTION} labels."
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
