"""Read the masks of one run, and see that they agree with each other on what white means."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from polyp_metrics.errors import InputError, abridge
from polyp_metrics.formats.decoding import shape_of
from polyp_metrics.formats.labels import PLAIN, Labels, label_pixels
from polyp_metrics.formats.mask_rule import count_middling
from polyp_metrics.formats.mask_values import BACKGROUND, VALUES_FILE, VOID, MaskValues, parse_values, values_beside
from polyp_metrics.formats.names import MASK_SUFFIXES
from polyp_metrics.formats.pixels import pixels_of_array, read_pixels
from polyp_metrics.interop.arrays import as_numpy
from polyp_metrics.storage.files import list_folder

_NEIGHBOURS_ASKED = 40
_ANYWHERE, _ARRAYS = "any folder", "arrays"


class MaskReader:
    """`values` says what the values mean, as in `1=polyp,255=void`. `option` is where the user can say so.

    Without it, a file beside the masks may say, and otherwise the rule decides. Threads may share a reader.
    """

    def __init__(self, values: str | None = None, option: str | None = "--gt-values") -> None:
        self.option = option or f"a file {VALUES_FILE} beside the masks"
        self.stated = None if values is None else parse_values(values, self.option)
        self._beside: dict[Path, MaskValues | None] = {}
        self._white_of_neighbours: dict[Path, str | None] = {}
        self._first_with_white: dict[tuple[Path | str, str], Path | str] = {}
        self._remarks: dict[str, set[str]] = {}

    def values_for(self, folder: Path) -> MaskValues | None:
        """What is said of the masks in `folder`. A word alone, such as `instances`, adds to what a file there says."""
        if self.stated and (self.stated.meanings or self.stated.other):
            return self.stated
        if folder not in self._beside:
            self._beside[folder] = values_beside(folder)
        beside = self._beside[folder]
        return replace(beside, word=self.stated.word) if beside and self.stated else beside or self.stated

    def read(self, path: Path) -> Labels:
        labels = label_pixels(read_pixels(path), self.values_for(path.parent))
        # White in the corners may be void, or the paper of a polyp-free frame. Only the other masks can tell.
        white = self._ask_neighbours(path.parent) if labels.white == PLAIN and _white_corners(labels) else None
        if white == VOID or (white == BACKGROUND and labels.ids.all()):
            return Labels(np.zeros_like(labels.ids), (), labels.polyp if white == VOID else None)
        return self._checked(labels, path, path.parent)

    def blank(self, frame: Path) -> Labels:
        """The mask of a frame that is known to be polyp-free."""
        return Labels(np.zeros(shape_of(frame), np.uint8), ())

    def from_array(self, array: Any, name: str = "the truth") -> Labels:
        """One mask, of shape (H, W) or with channels. Floats must be whole, or within 0.1 of 0 and 1."""
        array = as_numpy(array, name)
        if self.stated is None and array.ndim == 2 and array.size and (polyp := _zeros_and_ones(array)) is not None:
            return replace(Labels.of_polyp(polyp, PLAIN if array.dtype == bool else "1"), white=None)
        pixels = pixels_of_array(array, name)
        labels, levels = label_pixels(pixels, self.stated), pixels.levels
        if levels.dtype.kind == "f":
            soft = bool(np.any(np.abs(levels - np.rint(levels)) > 0.1))
        else:
            middling = count_middling(levels)
            soft = (
                labels.white == PLAIN
                and not labels.remarks
                and pixels.colours is None
                and middling > int(np.count_nonzero(labels.ids)) / 2
            )
        if soft:
            raise InputError(
                f"{name} must hold only 0 and 1, or other labels, but is soft like a map; threshold it, or check the "
                "arguments' order"
            )
        return self._checked(labels, name, _ARRAYS)

    def merge(self, other: "MaskReader") -> None:
        """Take over what another reader has seen."""
        for (place, white), source in other._first_with_white.items():
            self._note_white(place, white, source)
        for remark, sources in other._remarks.items():
            self._remarks.setdefault(remark, set()).update(sources)

    def notes(self) -> list[str]:
        """Whatever was assumed about the masks that have been read."""
        notes = [self.note(abridge(sorted(sources), 3), remark) for remark, sources in sorted(self._remarks.items())]
        for source, values in sorted({each.source: each for each in self._beside.values() if each}.items()):
            listed = [f"{key[0]}={name}" for key, name in values.meanings.items() if isinstance(key, range)]
            said = f": {abridge(listed, 8)}" if values.from_tool and listed else ""
            notes.append(f"The masks' values have the meanings that {source} gives{said}.")
        return notes

    def note(self, masks: str, remark: str) -> str:
        return f"In {masks}, {remark}. If that is wrong, say what each value means in {self.option}."

    def _checked(self, labels: Labels, source: Path | str, place: Path | str) -> Labels:
        for remark in labels.remarks:
            self._remarks.setdefault(remark, set()).add(str(source))
        if labels.white == PLAIN and _is_inverted(labels.ids):
            raise InputError(
                f"{source}: is black on white, as if inverted; say white=background or white=polyp in {self.option}"
            )
        if labels.white in (PLAIN, VOID):
            self._note_white(place, labels.white, source)
            if labels.white == VOID or _white_corners(labels):
                self._note_white(_ANYWHERE, labels.white, source)
        return labels

    def _note_white(self, place: Path | str, white: str, source: Path | str) -> None:
        self._first_with_white.setdefault((place, white), source)
        void, plain = (self._first_with_white.get((place, each)) for each in (VOID, PLAIN))
        if void and plain:
            raise InputError(
                f"{plain} holds only 0 and 255, but {void if void != plain else 'another mask'} has 255 beside class "
                f"ids, where it means void; say 255=void or 255=polyp in {self.option}"
            )

    def _ask_neighbours(self, folder: Path) -> str | None:
        if folder not in self._white_of_neighbours:
            paths = [path for path in list_folder(folder) if path.suffix.lower() in MASK_SUFFIXES]
            whites = map(_white_of, paths[:: len(paths) // _NEIGHBOURS_ASKED + 1])
            found = next(filter(None, whites), None)
            self._white_of_neighbours[folder] = found if found in (VOID, BACKGROUND) else None
        return self._white_of_neighbours[folder]


def _white_of(path: Path) -> str | None:
    try:
        labels = label_pixels(read_pixels(path))
    except InputError:
        return None  # If it is a mask of this run, it is refused when its turn comes.
    return None if labels.white == PLAIN and _white_corners(labels) else labels.white


def _zeros_and_ones(array: np.ndarray) -> np.ndarray | None:
    """A training loop passes these at every step."""
    if array.dtype == bool:
        return np.ascontiguousarray(array)
    if array.dtype.kind in "iu":
        return array.astype(np.uint8, order="C").view(bool) if np.bitwise_or.reduce(array, None) in (0, 1) else None
    polyp = np.ascontiguousarray(array != 0)
    return polyp if np.count_nonzero(array == 1) == np.count_nonzero(polyp) else None


def _white_corners(labels: Labels) -> bool:
    ids = labels.ids
    return int(ids[0, 0]) + int(ids[0, -1]) + int(ids[-1, 0]) + int(ids[-1, -1]) >= 2


def _is_inverted(white: np.ndarray) -> bool:
    """White all along the border, and mostly white, with a black area inside."""
    if not (white[0].all() and white[-1].all() and white[:, 0].all() and white[:, -1].all()):
        return False
    return bool(np.count_nonzero(white) > white.size / 2) and not cv2.dilate(white, np.ones((3, 3), np.uint8)).all()
