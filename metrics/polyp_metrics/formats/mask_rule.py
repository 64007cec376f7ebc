"""What a mask's values mean when nobody says. docs/masks.md gives the same rule in words."""

from dataclasses import dataclass

import cv2
import numpy as np

from polyp_metrics.errors import InputError
from polyp_metrics.formats.areas import JPEG_NOISE, Areas, exact_areas, grey_value, nearest, soft_areas
from polyp_metrics.formats.mask_values import BACKGROUND, BLACK, VOC_VOID, VOID, WHITE, Colour
from polyp_metrics.formats.pixels import MAX_CLASS_ID, Pixels

_GREEN_AS_GREY = (149, 150)  # Beside it, red is only 76.
_VIRIDIS_LOW = (68, 1, 84)  # How Matplotlib saves 0.
_MOTS_VOID, _MOTS_OBJECTS = 10_000, range(1000, 3000)
_LOW_ID = 5
_SOLID = 0.25  # The inner share of a square of 4 pixels. Noise has far less.


@dataclass(frozen=True)
class Roles:
    """`roles` says of each value whether it is background or void; None is a polyp. `remark` is worth a note.

    If the roles were `stated`, they may be the names of classes too.
    """

    areas: Areas
    roles: list[str | None]
    remark: str | None = None
    stated: bool = False


def apply_rule(pixels: Pixels, known: tuple[Colour, ...] = ()) -> Roles:
    """Raises InputError for what is no mask. `known` are the colours that the user has named."""
    levels = pixels.levels
    if levels.dtype.kind == "f":
        return _of_floats(pixels)
    if pixels.lossy and 0 < levels.max() <= 2:
        raise InputError(f"{pixels.source}: JPEG does not preserve a mask of 0 and 1; save it as PNG")
    exact = None if pixels.lossy else exact_areas(pixels)
    if exact and pixels.colours is None and _counts_from_one(exact):
        raise InputError(
            f"{pixels.source}: holds class ids but no 0, and 1 lies all around; say 1=background or 1=polyp as the "
            "meaning of its values, as in --gt-values"
        )
    if exact and (reading := _of_greys(exact) if pixels.colours is None else _of_colours(exact)):
        return reading
    peak = int(levels.max())
    if peak > 255 or levels.min() < 0:
        return _above(levels, peak / 2)
    pixels = Pixels(pixels.source, levels.astype(np.uint8, copy=False), pixels.colours, lossy=pixels.lossy)
    if not pixels.lossy and levels.min() > 1 and peak <= 128:
        raise InputError(
            f"{pixels.source}: not a mask: its levels run from {levels.min()} to {peak}, with no black and no white"
        )
    return _of_soft(pixels, known) if pixels.lossy or peak > 128 else _above(levels, peak / 2)


def count_middling(levels: np.ndarray) -> int:
    """How many pixels are neither dark nor bright."""
    return cv2.countNonZero(cv2.inRange(levels, np.array(33.0), np.array(223.0)))


def is_picture(levels: np.ndarray) -> bool:
    return count_middling(levels) > levels.size / 4 and len(np.unique(levels)) > 2 * MAX_CLASS_ID


def is_on_white(pixels: Pixels) -> bool:
    """Whether this is colour on white paper: most of the border is white, and nothing is black."""
    if pixels.colours is None or pixels.levels.min() <= JPEG_NOISE:
        return False
    sides = np.concatenate([pixels.colours[0], pixels.colours[-1], pixels.colours[:, 0], pixels.colours[:, -1]])
    return bool(np.mean(sides.min(axis=1) >= 255 - JPEG_NOISE) > 0.5)


def _above(levels: np.ndarray, edge: float, remark: str | None = None) -> Roles:
    return Roles(Areas((levels > edge).view(np.uint8), [grey_value(0), grey_value(255)]), [BACKGROUND, None], remark)


def _of_floats(pixels: Pixels) -> Roles:
    low, peak = pixels.levels.min(), pixels.levels.max()
    if low < 0 or peak > 65535:
        raise InputError(f"{pixels.source}: not a mask: it holds fractions from {low:g} to {peak:g}, as logits do")
    if pixels.indices is None:
        return _above(pixels.levels, 0.5 if peak <= 1 else 128 if 128 < peak <= 255 else peak / 2)
    return apply_rule(Pixels(pixels.source, pixels.indices * (pixels.levels > 0.5)))


def _counts_from_one(areas: Areas) -> bool:
    """Whether the background may be class 1, as in sets that keep 0 for pixels with no label."""
    numbers = [value.number or 0 for value in areas.values]
    ids = len(numbers) > 1 and numbers[0] == 1 and numbers[-1] <= MAX_CLASS_ID
    return bool(ids and areas.border_sizes[0] > areas.border_sizes.sum() / 2 and areas.inner_sizes[1:].any())


def _of_greys(areas: Areas) -> Roles | None:
    """None if the levels are those of noise or of soft edges."""
    numbers = np.array([value.number for value in areas.values])
    void = (numbers < 0) | _void_among(areas, numbers)
    roles: list[str | None] = [
        VOID if each else None if n else BACKGROUND for each, n in zip(void, numbers, strict=True)
    ]
    lit = (numbers > 0) & ~void
    if lit.sum() <= 1 and (numbers[0] <= 1 or numbers[-1] <= MAX_CLASS_ID or void.any()):
        return Roles(areas, roles)
    peak = numbers[lit][-1]
    if peak <= MAX_CLASS_ID and (numbers[0] <= 1 or void.any()):
        return Roles(areas, roles)
    if numbers[0] > (1 if peak <= 128 else 0):
        return None
    if (peak <= 128 or peak in _GREEN_AS_GREY) and len(numbers) <= MAX_CLASS_ID:
        return _without_rims(areas, roles)
    steps = np.diff(numbers[lit], prepend=0)
    # Objects are numbered 1, 2, 3 or spread evenly over the range. Otherwise dark or close levels are noise.
    clear = np.ptp(steps) <= 1 or peak > 255 or (steps[0] > MAX_CLASS_ID and steps.min() >= 4)
    if not (clear and areas.inner_sizes[lit].all()):
        return None
    return _without_halo(areas, roles)


def _void_among(areas: Areas, numbers: np.ndarray) -> np.ndarray:
    """Beside class ids, the top of the range is void, as in Pascal VOC and MMSegmentation. MOTS has its own."""
    top, below = numbers == numbers[-1], (numbers > 0) & (numbers < numbers[-1])
    if numbers[-1] == _MOTS_VOID:
        return top & all(number in _MOTS_OBJECTS for number in numbers[below].tolist())
    if numbers[-1] not in (255, 65535) or not below.any() or numbers[below][-1] > MAX_CLASS_ID:
        return top & False
    # CVC-ClinicDB has dark patches of 9 to 23 beside its white polyps. So ids must be low, or the white no polyp.
    size = areas.sizes[below].sum()
    solid, low = areas.inner_sizes[below].sum() >= _SOLID * size, numbers[below][-1] <= _LOW_ID
    outline = not areas.around(below)[numbers == 0].any() and size > areas.sizes[-1] / 20
    corners = np.count_nonzero(areas.codes[[0, 0, -1, -1], [0, -1, 0, -1]] == len(numbers) - 1) > 2
    if numbers[0] > 0:  # With no black, the lowest level may be the background.
        return top & outline & (areas.border_sizes[below].sum() < areas.border_sizes[-1])
    return top & (outline or (solid and (low or corners)) or (low and not areas.inner_sizes[-1]))


def _of_colours(areas: Areas) -> Roles | None:
    colours = [value.colour or BLACK for value in areas.values]
    few = len(set(map(max, colours))) <= MAX_CLASS_ID
    if not few and not areas.inner_sizes.all():
        return None
    outermost = colours[int(areas.border_sizes.argmax())]
    if outermost == WHITE and (BLACK not in colours or areas.sizes[colours.index(WHITE)] > areas.codes.size / 2):
        paper = {WHITE, BLACK}
    elif found := {BLACK, _VIRIDIS_LOW} & set(colours):
        paper = found
    elif areas.values[0].number == 0:  # A palette's first entry
        paper = {colours[0]}
    elif len(colours) == 1:
        paper = set() if max(colours[0]) > 128 else set(colours)
    else:
        darkest = min(colours, key=max)
        paper = {darkest if max(darkest) <= 128 else outermost}
    if paper != {BLACK} and len(colours) > 2 and not areas.inner_sizes.all():
        return None
    roles: list[str | None] = [BACKGROUND if colour in paper else None for colour in colours]
    for code, (number, colour) in enumerate(areas.values):
        if number == 255 and (colour == VOC_VOID or (colour != WHITE and None in roles[:code])):
            roles[code] = VOID
    unusual = [value.name for value in areas.values if value.colour in paper - {BLACK}]
    reading = (
        _without_rims(areas, roles) if max(value.number is None for value in areas.values) else Roles(areas, roles)
    )
    return Roles(reading.areas, roles, f"{unusual[0]} was read as the background" if unusual else None)


def _of_soft(pixels: Pixels, known: tuple[Colour, ...]) -> Roles:
    on_white = is_on_white(pixels)
    areas = soft_areas(pixels, on_white, known)
    if is_picture(pixels.levels) and not _is_flat(areas, pixels.levels):
        raise InputError(f"{pixels.source}: not a mask: much of it is neither dark nor bright, as in a photograph")
    roles: list[str | None] = [BACKGROUND, *(VOID if value.colour == VOC_VOID else None for value in areas.values[1:])]
    if on_white:
        return Roles(areas, roles, "white was read as the background")
    return Roles(areas, roles) if pixels.colours is not None else _without_halo(areas, roles)


def _is_flat(areas: Areas, levels: np.ndarray) -> bool:
    """Whether most of the middling levels are those of an area, as in a large, dark red polyp."""
    heights = np.array([max(value.colour or BLACK) for value in areas.values], np.uint8)
    middling = (levels > 32) & (levels < 224)
    return bool(np.mean(np.abs(areas.where(heights).astype(np.int16) - levels)[middling] <= 4) > 0.75)


def _without_rims(areas: Areas, roles: list[str | None]) -> Roles:
    """A colour that fills no area is the soft rim of another one, and not a class."""
    lit = np.array([role is None for role in roles])
    solid = lit & (areas.inner_sizes > 0)
    if solid.any() and (rim := lit & ~solid).any():
        seeds = areas.where((np.arange(1, len(roles) + 1) * solid).astype(np.uint16))
        areas = Areas(
            np.where(areas.where(rim), nearest(seeds) - 1, areas.codes).astype(areas.codes.dtype), areas.values
        )
    return Roles(areas, roles)


def _without_halo(areas: Areas, roles: list[str | None]) -> Roles:
    """Greys of half the white or less are objects too, unless they lie around the white, as a margin of doubt does."""
    numbers = np.array([value.number for value in areas.values])
    peak = numbers.max()
    bright = numbers > (128 if peak <= 255 else peak / 2)
    dim = (numbers > 0) & ~bright & np.array([role is None for role in roles])
    if peak in (255, 65535) and dim.any() and (around := areas.around(bright))[dim].sum() > around.sum() / 2:
        roles = [BACKGROUND if halo else role for halo, role in zip(dim, roles, strict=True)]
        return Roles(areas, roles, f"the grey of level {numbers[dim].max()} around the white was read as background")
    return Roles(areas, roles)
