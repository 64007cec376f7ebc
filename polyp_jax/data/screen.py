"""What a processor draws around the view: borders, panels, bars and insets.

They have flat colours and straight, level edges, which tissue never has.
"""

from itertools import product

import cv2
import numpy as np

from polyp_jax.data.morphology import largest_channel, opened, square, transposed
from polyp_jax.data.pixels import Image, Mask, TransposedMask

NOISE = 10  # levels by which a flat colour may vary
_BRIGHTEST_BLACK = 40  # analogue recorders leave the border at up to about 25


def contrast_with_border(image: Image, polyp: Mask, known: list[np.ndarray]) -> tuple[np.ndarray, list[np.ndarray]]:
    """How far each pixel is from black and from each flat colour that fills a corner; and those colours."""
    contrast, tried, border = largest_channel(image), known[:1], known[:1]
    side = max(1, min(polyp.shape) // 50)
    for corner in product([np.s_[:side], np.s_[-side:]], repeat=2):
        colour = np.median(image[corner], axis=(0, 1)).astype(int)
        if any(np.abs(colour - other).max() <= 2 for other in tried):
            continue
        tried.append(colour)
        flat = np.tile(colour.astype(np.uint8), (1, polyp.shape[1], 1)).repeat(len(polyp), axis=0)
        black = colour.max() <= _BRIGHTEST_BLACK and colour[0] - colour[2] <= NOISE / 2  # dark tissue is still red
        distance = largest_channel(cv2.subtract(image, flat) if black else cv2.absdiff(image, flat))
        if black or any(np.abs(colour - other).max() <= NOISE for other in known) or _is_backdrop(distance, polyp):
            contrast = np.minimum(contrast, distance)
            border.append(colour)
    return contrast, border


def _is_backdrop(distance: np.ndarray, polyp: Mask) -> bool:
    """Whether a colour is flat, ends sharply and keeps to the sides. Glare is flat too, but fades out."""
    near = opened(distance <= NOISE, 5)
    edge = near > cv2.erode(near.view(np.uint8), square(3))
    height, width = near.shape
    middle = np.s_[height // 3 : height - height // 3, width // 3 : width - width // 3]
    return bool(
        edge.any()
        and (distance[near] <= NOISE / 2).mean() > 0.7
        and (cv2.dilate(distance, square(11))[edge] > 3 * NOISE).mean() > 0.7
        and near[middle].sum() < 0.75 * (~polyp[middle]).sum()
    )


def colour_steps(image: Image) -> Mask:
    """Where the colour jumps from the row above, by much more than it changes just before or after."""
    padded = cv2.copyMakeBorder(image, 3, 2, 0, 0, cv2.BORDER_REPLICATE)
    jump = largest_channel(cv2.absdiff(padded[1:], padded[:-1]))
    return jump[2:-2] // 2 > np.maximum(np.minimum(jump[:-4], jump[4:]), NOISE // 4)


def main_band(lit: Mask, steps: Mask, polyp: Mask) -> slice:
    """Of the bands between lines that span the picture, the one with the most tissue and polyp."""
    beside = _beside(lit)
    lines = _is_line(_row_counts(steps & beside), _row_counts(beside), 0.15 * lit.shape[1])
    starts = np.union1d([0], np.flatnonzero(lines))
    worth = _row_counts(lit) / lit.size + _row_counts(lit & polyp) / max(1, np.count_nonzero(polyp))
    best = np.add.reduceat(worth, starts).argmax()
    start, stop = starts[best], np.append(starts, len(lit))[best + 1]
    return slice(start, stop) if stop - start > len(lit) / 4 else slice(None)


def corner_insets(lit: Mask, level: Mask, upright: TransposedMask, polyp: Mask) -> Mask:
    """Boxes that cover a corner of the view, whatever they show: a scope guide, a thumbnail, or black."""
    insets = np.zeros_like(lit)
    lines = _lines_from_sides(lit, level).items(), _lines_from_sides(transposed(lit), upright).items()
    for (left, across), (top, down) in product(*lines):
        for y, x in zip(*np.divmod(np.flatnonzero(across & transposed(down)), lit.shape[1]), strict=True):
            box = np.s_[:y] if top else np.s_[y:], np.s_[:x] if left else np.s_[x:]
            insets[box] |= np.count_nonzero(polyp[box]) <= np.count_nonzero(polyp) / 2
    return insets


def cold_boxes(image: Image, polyp: Mask) -> Mask:
    """Green or blue boxes anywhere in the view: a scope guide, or a message."""
    red, green, blue = cv2.split(image)
    cold = (cv2.max(green, blue) // 2 > red.clip(35)).view(np.uint8)
    boxes = np.zeros(polyp.shape, bool)
    for contour in cv2.findContours(cold, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        x, y, width, height = cv2.boundingRect(contour)
        box = np.s_[max(0, y - 1) : y + height + 1, max(0, x - 1) : x + width + 1]
        # A pool of blue dye is as cold, but is not a rectangle, or holds the polyp.
        if max(0.85 * width * height, 0.005 * red.size) < cv2.contourArea(contour) < 0.25 * red.size:
            boxes[box] |= polyp[box].sum() <= polyp.sum() / 2
    return boxes


def _lines_from_sides(lit: Mask, steps: Mask) -> dict[bool, Mask]:
    """The points that a level line reaches from the left side (True) and from the right side (False)."""
    beside, shortest = _beside(lit), 0.06 * lit.shape[1]
    rows = np.flatnonzero(_row_counts(steps & beside) >= shortest)
    reached = {True: np.zeros_like(lit), False: np.zeros_like(lit)}
    for left, ends in reached.items():
        part = rows, np.s_[: lit.shape[1] * 3 // 5] if left else np.s_[: lit.shape[1] * 2 // 5 : -1]
        ends[part] = _is_line((steps[part] & beside[part]).cumsum(axis=1), beside[part].cumsum(axis=1), shortest)
    return reached


def _is_line(steps: np.ndarray, lit: np.ndarray, shortest: float) -> np.ndarray:
    """From counts along a straight line: it is a step nearly wherever it is lit, so no tissue crosses it."""
    return (steps >= max(16, shortest)) & (steps >= 0.85 * lit)


def _beside(lit: Mask) -> Mask:
    """Whether a pixel or the one above it is lit."""
    beside = lit.copy()
    beside[1:] |= lit[:-1]
    return beside


def _row_counts(mask: Mask) -> np.ndarray:
    return cv2.reduce(mask.view(np.uint8), 1, cv2.REDUCE_SUM, dtype=cv2.CV_32S)[:, 0]
