"""A mask with its meaning: which pixels are polyp, of which class, and which are void."""

from dataclasses import dataclass

import cv2
import numpy as np

from polyp_metrics.errors import InputError, abridge
from polyp_metrics.formats.areas import Areas, exact_areas, grey_value, soft_areas
from polyp_metrics.formats.mask_rule import Roles, apply_rule
from polyp_metrics.formats.mask_values import BACKGROUND, BLACK, VOID, WHITE, Colour, MaskValues
from polyp_metrics.formats.pixels import MAX_CLASS_ID, Pixels

PLAIN = "polyp"
"""The class of a mask that is only black and white."""


@dataclass(frozen=True, eq=False)
class Labels:
    """A pixel whose id is k belongs to the class or object `names[k - 1]`. Background and void have the id 0."""

    ids: np.ndarray
    names: tuple[str, ...]
    void: np.ndarray | None = None
    white: str | None = None
    """What white was taken for, if nobody said: `PLAIN`, void or background."""
    remarks: tuple[str, ...] = ()
    binary: bool = False
    """Whether the mask is grey and has two levels, so that it cannot tell objects apart."""

    @property
    def polyp(self) -> np.ndarray:
        return self.ids.view(bool) if len(self.names) < 2 and self.ids.dtype == np.uint8 else self.ids > 0

    @classmethod
    def of_polyp(cls, polyp: np.ndarray, name: str = PLAIN) -> "Labels":
        names = (name,) if polyp.any() else ()
        return cls(polyp.view(np.uint8), names, white=PLAIN if PLAIN in names else None, binary=True)


def label_pixels(pixels: Pixels, stated: MaskValues | None = None) -> Labels:
    """Give each pixel its meaning: the stated one, or else that of the rule."""
    if not (stated and (stated.meanings or stated.other)):
        return _plain(pixels) or _labels(apply_rule(pixels))
    return _labels(_as_stated(pixels, stated))


def _plain(pixels: Pixels) -> Labels | None:
    """Nearly every mask is black with one other level, give or take noise and soft edges. Those take few passes."""
    levels = pixels.levels
    if pixels.colours is not None or levels.dtype != np.uint8:
        return None
    peak = int(levels.max())
    if not pixels.lossy:
        polyp = levels > 0
        if peak <= 1 or np.count_nonzero(levels == peak) == np.count_nonzero(polyp):
            return (
                Labels.of_polyp(polyp, PLAIN if peak == 255 else str(peak))
                if peak in (1, 255) or not polyp.all()
                else None
            )
    if peak < (224 if pixels.lossy else 255):
        return None
    middling = cv2.inRange(levels, np.array(MAX_CLASS_ID + 1.0), np.array(223.0 if pixels.lossy else 254.0))
    count = cv2.countNonZero(middling)
    if count > levels.size / 4 or (count and cv2.countNonZero(cv2.erode(middling, np.ones((3, 3), np.uint8)))):
        return None
    # With no soft edge to show that dark levels are noise, they may be class ids.
    return Labels.of_polyp(levels > 128) if count or pixels.lossy else None


def _labels(reading: Roles) -> Labels:
    areas, roles = reading.areas, reading.roles
    present = areas.sizes > 0
    meanings = [
        role or (PLAIN if value.colour == WHITE else value.name)
        for role, value in zip(roles, areas.values, strict=True)
    ]
    shown = [meaning for meaning, found in zip(meanings, present, strict=True) if found]
    names = tuple(name for name in dict.fromkeys(shown) if name not in (BACKGROUND, VOID))
    ids = {name: number for number, name in enumerate(names, 1)}
    table = np.array([ids.get(name, 0) for name in meanings], np.uint8 if len(names) < 256 else np.uint16)
    void = np.array([meaning == VOID for meaning in meanings]) & present
    whites = [meaning for meaning, value in zip(meanings, areas.values, strict=True) if value.colour == WHITE]
    white = whites[0] if whites and not reading.stated and (whites[0] != PLAIN or names == (PLAIN,)) else None
    remarks = [reading.remark] if reading.remark else []
    if void.any() and not reading.stated:
        remarks.append(f"{areas.values[int(void.argmax())].number} was read as void, and not as polyp")
    return Labels(areas.where(table), names, areas.where(void) if void.any() else None, white, tuple(remarks))


def _as_stated(pixels: Pixels, stated: MaskValues) -> Roles:
    areas, defaults = _stated_areas(pixels, stated)
    own_background = not stated.from_tool and any(
        meaning == BACKGROUND and key in (WHITE, range(255, 256)) for key, meaning in stated.meanings.items()
    )
    roles, unknown = [], []
    for value, default in zip(areas.values, defaults, strict=True):
        role = stated.meaning(value)
        if role is None and stated.from_tool:
            role = default
        elif role is None and value.colour == BLACK:
            # On white paper, black is the ink, unless there are colours too.
            role = PLAIN if own_background and pixels.colours is None and not stated.names_classes else BACKGROUND
        elif role is None and (role := stated.other) is None and stated.names_classes:
            unknown.append(value)
        roles.append(role)
    if unknown := [value for value in unknown if areas.sizes[areas.values.index(value)]]:
        raise InputError(
            f"{pixels.source}: holds {abridge([value.name for value in unknown], 5)}, to which {stated.source} gives "
            "no meaning; give each a meaning, or add other=background"
        )
    return Roles(areas, roles, stated=True)


def _stated_areas(pixels: Pixels, stated: MaskValues) -> tuple[Areas, list[str | None]]:
    """The areas to look up, and the rule's role for each. Only a range of levels can speak for noise and soft edges."""
    known = tuple(
        _colour(key) for key in stated.meanings if isinstance(key, tuple) or (len(key) == 1 and 0 <= key[0] < 256)
    )
    exact = exact_areas(pixels) if pixels.levels.dtype.kind != "f" else None
    if exact and pixels.colours is None and any(isinstance(key, range) and len(key) > 1 for key in stated.meanings):
        return exact, [None] * len(exact.values)
    if exact and not pixels.lossy and not stated.from_tool and _is_listed(exact, stated):
        return exact, [None] * len(exact.values)
    if pixels.levels.dtype == np.uint8 and stated.meaning(grey_value(255)) == BACKGROUND and not stated.from_tool:
        areas = soft_areas(pixels, on_white=True, known=known)
        return areas, [None] * len(areas.values)
    if exact and not pixels.lossy and all(map(stated.meaning, exact.values)):
        return exact, [None] * len(exact.values)
    reading = apply_rule(pixels, known)
    if pixels.levels.dtype.kind == "f" and pixels.indices is None and pixels.levels.max() <= 1:
        return Areas(reading.areas.codes, [grey_value(0), grey_value(1)]), reading.roles
    return reading.areas, reading.roles


def _is_listed(areas: Areas, stated: MaskValues) -> bool:
    """Whether each value is a class id, is listed or fills an area, so that none is noise."""
    small = all(
        value.number is not None and (value.number <= MAX_CLASS_ID or stated.meaning(value)) for value in areas.values
    )
    return small or all(
        inner or stated.meaning(value) for value, inner in zip(areas.values, areas.inner_sizes, strict=True)
    )


def _colour(key: range | Colour) -> Colour:
    return (key[0], key[0], key[0]) if isinstance(key, range) else key
