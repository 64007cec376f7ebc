"""Divide a mask into areas of one value each. Noise and soft edges are not values: they join an area."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from polyp_metrics.formats.mask_values import BLACK, COLOURS, VOC_VOID, WHITE, Colour, Value
from polyp_metrics.formats.pixels import MAX_CLASS_ID, Pixels

JPEG_NOISE = 16
"""How far JPEG may move the black and the white of a mask."""

_WAVER = 24  # How far JPEG may move a colour inside an area.
_BRIGHT = 200  # An area this bright ends where the level falls to 128, as in the published scores.
_MOST_SOFT_AREAS = 12
_SAMPLES = 4000
_THREE, _FIVE = np.ones((3, 3), np.uint8), np.ones((5, 5), np.uint8)


def _voc_colour(number: int) -> Colour:
    """Pascal VOC deals a number's bits out to the channels, from the top. LabelMe and CVAT use the same palette."""
    red, green, blue = (sum((number >> (3 * bit + first) & 1) << (7 - bit) for bit in range(3)) for first in range(3))
    return red, green, blue


_VOC_NUMBERS = {_voc_colour(number): number for number in range(256)}
_WELL_KNOWN = [*COLOURS.values(), VOC_VOID, *map(_voc_colour, range(1, 7))]


@dataclass(frozen=True, eq=False)
class Areas:
    """The pixel at (y, x) has the value `values[codes[y, x]]`."""

    codes: np.ndarray
    values: list[Value]

    @cached_property
    def sizes(self) -> np.ndarray:
        if len(self.values) == 2:
            return np.array([self.codes.size - (lit := np.count_nonzero(self.codes)), lit])
        return _counts(self.codes, len(self.values))

    @cached_property
    def inner_sizes(self) -> np.ndarray:
        """How many pixels of each value have it on all eight sides too. Noise and soft edges have next to none."""
        return _counts(self.codes, len(self.values), cv2.morphologyEx(self.codes, cv2.MORPH_GRADIENT, _THREE) == 0)

    @cached_property
    def border_sizes(self) -> np.ndarray:
        """How many pixels of each value lie on the frame's border."""
        sides = self.codes[0], self.codes[-1], self.codes[:, 0], self.codes[:, -1]
        return np.bincount(np.concatenate(sides), minlength=len(self.values))

    def where(self, chosen: np.ndarray) -> np.ndarray:
        """`chosen`, which has an entry for each value, for each pixel."""
        if chosen.dtype == self.codes.dtype and np.array_equal(chosen, np.arange(len(chosen))):
            return self.codes
        if self.codes.dtype != np.uint8 or chosen.itemsize > 1:
            return chosen[self.codes]
        return cv2.LUT(self.codes, np.resize(chosen.view(np.uint8), 256)).view(chosen.dtype)

    def around(self, chosen: np.ndarray) -> np.ndarray:
        """How many pixels of each other value touch the chosen values."""
        near = cv2.dilate(self.where(chosen).view(np.uint8), _THREE)
        return _counts(self.codes, len(self.values), near.view(bool)) * ~chosen


def exact_areas(pixels: Pixels) -> Areas | None:
    """An area for each stored value, in rising order; None if there are more than 16 bits can number."""
    stored, colours = pixels.levels if pixels.indices is None else pixels.indices, pixels.colours
    if colours is not None and pixels.indices is None:
        stored = cv2.cvtColor(colours, cv2.COLOR_RGB2BGRA).view("<u4")[..., 0] & 0xFFFFFF
    if stored.dtype == np.uint8:
        present = _counts(stored, 256) > 0
        found, codes = np.flatnonzero(present), cv2.LUT(stored, (present.cumsum() - 1).clip(0).astype(np.uint8))
    else:
        flat = stored.ravel()
        starts = np.flatnonzero(np.r_[True, flat[1:] != flat[:-1]])  # A mask has few runs, and sorting them is quick.
        found, runs = np.unique(flat[starts], return_inverse=True)
        if len(found) > 2**16:
            return None
        runs = runs.astype(np.uint8 if len(found) <= 256 else np.uint16)
        codes = np.repeat(runs, np.diff(starts, append=flat.size)).reshape(stored.shape)
    if colours is None:
        return Areas(codes, [grey_value(level) for level in found.tolist()])
    if pixels.indices is None:
        return Areas(codes, [_colour_value((rgb >> 16, rgb >> 8 & 255, rgb & 255)) for rgb in found.tolist()])
    palette = [tuple(colours[divmod(int((stored == index).argmax()), stored.shape[1])].tolist()) for index in found]
    if BLACK in palette and found[palette.index(BLACK)]:  # A program that shrinks files has sorted this palette.
        return Areas(codes, [_colour_value(colour) for colour in palette])
    return Areas(codes, [Value(index, colour) for index, colour in zip(found.tolist(), palette, strict=True)])


def soft_areas(pixels: Pixels, on_white: bool = False, known: tuple[Colour, ...] = ()) -> Areas:
    """The areas of an 8-bit mask that JPEG or resizing has smeared. The first is the background.

    An area is found by its flat middle, and ends where the level is half of the middle's. A colour that is close to
    a `known` one is taken for it.
    """
    levels, picture = pixels.levels, pixels.levels if pixels.colours is None else pixels.colours
    if on_white:
        levels = 255 - (levels if pixels.colours is None else pixels.colours.min(axis=2))
    darkest, peak = int(levels.min()), int(levels.max())
    floor = 0 if darkest <= JPEG_NOISE or darkest > 128 else int(_counts(levels, 256)[:129].argmax())
    lit = levels > floor + JPEG_NOISE
    x, y, width, height = cv2.boundingRect(lit.view(np.uint8))
    box = np.s_[max(y - 2, 0) : y + height + 2, max(x - 2, 0) : x + width + 2]
    middles = _flat_middles(picture[box], levels[box] > floor + 2 * JPEG_NOISE)
    if pixels.colours is not None:
        middles = _with_small_areas(middles, picture[box], levels[box] > 128)
    values = [_snapped(colour, known) for colour in middles] or [grey_value(0 if on_white else 255)]
    heights = [255 - min(colour) if on_white else max(colour) for colour in middles] or [255 if peak > 128 else peak]
    edges = np.array([128 if top > _BRIGHT else max((top + floor) // 2, JPEG_NOISE) for top in heights], np.uint8)
    codes = np.zeros(levels.shape, np.uint8)
    if len(middles) > 1:
        seeds = np.zeros(codes[box].shape, np.uint8)
        for code, middle in enumerate(middles.values(), 1):
            seeds[middle] = code
        near = nearest(seeds)
        codes[box] = near * (levels[box] > edges[near - 1])
    else:
        codes = (levels > edges[0]).view(np.uint8)
    return Areas(codes, [_colour_value(WHITE if on_white else BLACK), *values])


def nearest(seeds: np.ndarray) -> np.ndarray:
    """For each pixel, the closest value of `seeds` that is not 0."""
    empty = (seeds == 0).view(np.uint8)
    _, closest = cv2.distanceTransformWithLabels(empty, cv2.DIST_L1, 3, labelType=cv2.DIST_LABEL_PIXEL)
    return seeds[seeds > 0][closest - 1]


def grey_value(level: int) -> Value:
    return Value(level, (level, level, level) if 0 <= level <= 255 else None)


def _colour_value(colour: Colour) -> Value:
    if colour[0] == colour[1] == colour[2]:
        return grey_value(colour[0])
    number = _VOC_NUMBERS.get(colour, 0)
    return Value(number if 0 < number <= MAX_CLASS_ID or colour == VOC_VOID else None, colour)


def _flat_middles(picture: np.ndarray, lit: np.ndarray) -> dict[Colour, np.ndarray]:
    """Each colour that stays nearly the same over an area, with the middle of that area."""
    channels = 1 if picture.ndim == 2 else 3
    spread = cv2.morphologyEx(picture, cv2.MORPH_GRADIENT, _FIVE)
    flat = (cv2.inRange(spread, np.zeros(channels), np.full(channels, float(_WAVER))) > 0) & lit
    found, left = {}, flat
    for _ in range(3 * _MOST_SOFT_AREAS):
        if np.count_nonzero(left) < 9:
            break
        places = np.flatnonzero(left)
        rows, columns = np.divmod(places[:: len(places) // _SAMPLES + 1], left.shape[1])
        sample = picture[rows, columns].reshape(-1, channels).astype(np.int16)
        cells = (sample >> 4) @ (16 ** np.arange(channels))
        centre = np.rint(np.median(sample[cells == np.bincount(cells).argmax()], axis=0))
        gaps = np.abs(sample - centre).max(axis=1)
        middle = left & (cv2.inRange(picture, centre - _WAVER, centre + _WAVER) > 0)
        # A slow slope is flat too, but its levels are spread evenly.
        if (
            np.mean(gaps[gaps <= _WAVER] <= _WAVER // 4) > (0.75 if channels == 1 else 0.5)
            and np.count_nonzero(middle) >= 9
        ):
            red, green, blue = np.resize(centre, 3).astype(int).tolist()
            found[red, green, blue] = middle
        left = left & ~middle
    return found if len(found) <= _MOST_SOFT_AREAS else {}


def _with_small_areas(
    middles: dict[Colour, np.ndarray], picture: np.ndarray, bright: np.ndarray
) -> dict[Colour, np.ndarray]:
    """JPEG leaves no flat middle in a small area. It takes the closest colour of another area, or a pure one."""
    inner = cv2.erode(bright.view(np.uint8), _THREE)
    if middles and len(cv2.findContours(inner, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]) == 1:
        return middles
    count, blobs = cv2.connectedComponents(inner)
    seen = {blob for middle in middles.values() for blob in np.flatnonzero(np.bincount(blobs[middle])).tolist()}
    for blob in set(range(1, count)) - seen if count <= MAX_CLASS_ID else ():
        colour = np.median(picture[inside := blobs == blob], axis=0)
        closest = min(
            [*middles, *_WELL_KNOWN[1:]], key=lambda each: np.abs(colour - each).max() - _WAVER * (each in middles)
        )
        middles = middles | {closest: middles.get(closest, inside) | inside}
    return middles


def _snapped(colour: Colour, known: tuple[Colour, ...]) -> Value:
    """JPEG gives a colour back a little changed, and one class must have one name in every file."""
    for candidates in (known, _WELL_KNOWN):
        gaps = [max(abs(a - b) for a, b in zip(colour, each, strict=True)) for each in candidates]
        if gaps and min(gaps) <= JPEG_NOISE:
            return _colour_value(candidates[gaps.index(min(gaps))])
    return _colour_value(colour)


def _counts(codes: np.ndarray, length: int, where: np.ndarray | None = None) -> np.ndarray:
    if codes.dtype == np.uint8:  # Several times quicker than NumPy, and exact up to 16 million pixels of a value.
        counts = cv2.calcHist([codes], [0], None if where is None else where.view(np.uint8), [256], [0, 256])
        return counts.ravel()[:length].astype(np.int64)
    return np.bincount(codes.ravel() if where is None else codes[where], minlength=length)
