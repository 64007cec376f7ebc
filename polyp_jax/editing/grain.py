"""Vessels, pits, highlights and sensor grain for a fill, borrowed from the frame's own healthy tissue.

A small network continues the light, colour and folds around a hole, but it sees too few pixels to paint finer things.
They are taken in a few large pieces, so that a vessel runs on and no pattern repeats.
"""

from collections.abc import Iterator

import cv2
import numpy as np

from polyp_jax.data.pixels import (
    REFERENCE_SIDE,
    Mask,
    Pixels,
    Plane,
    bounding_box,
    box_around,
    dilate,
    erode,
    for_channels,
    resize,
    to_image,
    to_pixels,
    unit,
)

_CELLS = 96  # pieces are chosen on a grid with this many along the frame's long side
_MOST_PIECES = 120
_TRIES = 48  # for each piece
_SIGNS = np.array([[-1, 1], [1, -1], [-1, -1]])  # two mirror images, and a half turn
_FLOOR = 1.15  # added to pixels, to give light that is never zero; detail is a ratio of light
_LIGHT_OF_LEVEL = np.arange(256, dtype=np.float32) / 127.5 - 1 + _FLOOR
_COLOUR_SPREAD = 0.35  # in log light: a donor this far from the fill's colour counts for a third
_EDGE = 0.12  # in log light across two cells: a donor on a step this strong counts for half
_WHITE = 0.6  # of green and blue, from -1 to 1
_REUSE = 0.4  # what a donor counts for once it has been used


def with_grain(picture: Pixels, donors: Mask, zone: Mask, radius: float, rng: np.random.Generator) -> Pixels:
    """Copy the detail finer than `radius` (px at 512 px) from `donors` into the box of `zone`, in place."""
    if not radius or not zone.any():
        return picture
    shape, base = _shrunk(zone, _CELLS), _without_detail(picture, radius)
    base += _FLOOR
    donors = donors & ~_glare(picture, radius) & ~_steps(base)
    detail: np.ndarray = cv2.LUT(to_image(picture), _LIGHT_OF_LEVEL)
    detail /= base
    detail = cv2.subtract(detail, (1.0,) * 3, mask=donors.view(np.uint8))  # type: ignore[call-overload]
    usable, wanted = resize(donors.astype(np.float32), *shape) > 0.99, resize(zone.astype(np.float32), *shape) > 0
    cell, (rows, columns) = np.divide(zone.shape[::-1], shape), box_around(zone)
    light = picture[rows, columns] + np.float32(_FLOOR)
    grain, power = np.zeros_like(light), np.zeros(light.shape[:2], np.float32)
    for cells, signs, offset in _pieces(np.log(resize(base, *shape)), usable, wanted, rng):
        weight = resize(cv2.GaussianBlur(cells.astype(np.float32), (3, 3), 0), *zone.shape[::-1])[rows, columns]
        x, y, width, height = bounding_box(weight > 0)
        if not width:
            continue
        box = np.s_[y : y + height, x : x + width]
        # Whole pixels, since interpolation would soften the grain.
        start = np.rint((offset + (1 - signs) / 2) * cell) + signs * (columns.start + x, rows.start + y)
        matrix, flags = np.column_stack([np.diag(signs), start]), cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
        piece: np.ndarray = cv2.warpAffine(detail, matrix, (width, height), flags=flags)
        piece *= for_channels(weight[box], piece)
        grain[box] += piece
        power[box] += weight[box] ** 2
    # Where pieces overlap, this keeps the grain's strength even.
    gain = 1 + grain / for_channels(np.sqrt(np.maximum(power, 0.25)), grain)
    # A highlight on red tissue gains little red. On greyer tissue it would go past white, to cyan.
    red, green, _ = cv2.split(gain)
    gain[..., 0] = np.where(green > 1, np.maximum(red, green * np.minimum(light[..., 1] / light[..., 0], 1)), red)
    picture[rows, columns] = light * gain - np.float32(_FLOOR)
    return picture


def _shrunk(mask: np.ndarray, long_side: int) -> tuple[int, int]:
    width, height = (max(1, round(side * min(1, long_side / max(mask.shape)))) for side in mask.shape[::-1])
    return width, height


def _glare(picture: Pixels, radius: float) -> Mask:
    """Highlights too large to count as detail. Only their outline would be copied."""
    white = (picture[..., 1] > _WHITE) & (picture[..., 2] > _WHITE)
    reach = radius * unit(white)
    return dilate(erode(white, reach / 2), 2.5 * reach)


def _steps(light: Pixels) -> Mask:
    """The sharp edges of folds, where what is left over from the median is a line and not grain."""
    square = np.ones((2 * max(1, round(2 * unit(light))) + 1,) * 2, np.uint8)
    return cv2.morphologyEx(np.log(light[..., 1]), cv2.MORPH_GRADIENT, square) > _EDGE


def _without_detail(picture: Pixels, radius: float) -> Pixels:
    """A median keeps the step of a fold, which would otherwise be copied as a bright and a dark line."""
    small = to_image(resize(picture, *_shrunk(picture[..., 0], REFERENCE_SIDE)))
    median = to_pixels(cv2.medianBlur(small, 2 * max(1, round(radius * unit(small))) + 1))
    return resize(cv2.GaussianBlur(median, (3, 3), 0), *picture.shape[1::-1])


def _pieces(
    colour: Pixels, usable: Mask, wanted: Mask, rng: np.random.Generator
) -> Iterator[tuple[Mask, np.ndarray, np.ndarray]]:
    """Cells of `wanted`, with the signs and the offset that take their x and y to a donor's.

    Each piece is the mirrored or half-turned copy that covers most of what is left with calm tissue of like colour.
    """
    # With a margin of worthless cells on every side, a copy's cells are one offset from its own, with no clipping.
    (height, width), left = usable.shape, wanted.copy()
    margins, steps = ((height,) * 2, (width,) * 2), np.array([1, 3 * width])
    worth = np.pad(_calm(colour[..., 1]) * usable, margins).ravel()
    channels = [np.pad(each, margins).ravel() for each in cv2.split(colour)]
    donors, origin = np.argwhere(usable)[:, ::-1], steps @ (width, height)
    for _ in range(_MOST_PIECES if len(donors) else 0):
        cells = np.argwhere(left)[:, ::-1]
        if not len(cells):
            return
        turns = rng.integers(3, size=_TRIES)
        offsets = rng.choice(donors, _TRIES) - _SIGNS[turns] * rng.choice(cells, _TRIES)
        own = cells @ steps + origin
        sources = ((_SIGNS * steps) @ cells.T)[turns] + (offsets @ steps + origin)[:, None]
        red, green, blue = (np.square((each.take(sources) - each[own]) / _COLOUR_SPREAD) for each in channels)
        gains = worth.take(sources) / (1 + 2 * ((red + green + blue) / 3))
        best = gains.sum(1).argmax()
        taken = gains[best] > gains[best].max() / 4
        piece = np.zeros_like(left)
        piece[left] = taken
        worth[sources[best, taken]] *= _REUSE
        left &= ~piece
        yield piece, _SIGNS[turns[best]], offsets[best]


def _calm(log_light: Plane) -> Plane:
    step = cv2.morphologyEx(log_light, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    return 1 / (1 + (step / _EDGE) ** 2)
