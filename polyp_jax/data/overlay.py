"""Text, digits and rows of little squares that the processor prints over the tissue.

Highlights are as bright and as small as print. But print stands in level lines: its glyphs share a baseline, and
there is little ink just above and below them.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from polyp_jax.data.pixels import Image, Mask, resize

_WORKING_SIDE = 560  # px, about, on the shorter side; every length below is on that grid
_SHORTEST, _TALLEST = 6, 32  # of a glyph
_THIN, _THICK = 7, 19  # the widest stroke of a plain letter, and of a bold one or a square
# No single level of contrast parts both faint and strong glyphs from what is around them.
_LEVELS = {_THIN: (28, 50, 85, 135), _THICK: (50, 100)}
_VIVID = 45  # levels by which green or blue exceeds red in coloured print
_MOST_GLYPHS = 1500  # more than a screen's text has; their pairs must fit in memory
_SURE, _LIKELY = 4.5, 2.0  # strokes in a line that counts alone, and in one that counts beside another
_MOST_SPILL = 0.36  # ink just above and below a line, as a share of that in it


@dataclass(frozen=True)
class _Line:
    left: int
    top: int
    right: int
    bottom: int
    sure: bool

    @property
    def height(self) -> int:
        return self.bottom - self.top


def overlay_text(image: Image, view: Mask) -> Mask:
    """The print in the view: a box around each line, wide enough for its halo."""
    step = max(1, round(min(view.shape) / _WORKING_SIDE))
    small = image if step == 1 else resize(image, view.shape[1] // step, view.shape[0] // step)
    lines = list(_vivid_words(small))
    for stroke, levels in _LEVELS.items():
        contrast = _contrast(small, stroke)
        lines += [line for level in levels for line in _lines(contrast, level)]
    sure, text = [line for line in lines if line.sure], np.zeros(view.shape, bool)
    for line in lines:
        if line.sure or any(_in_one_block(line, other) for other in sure):
            halo = 2 + line.height // 6
            top, left = max(0, line.top - halo), max(0, line.left - halo)
            text[step * top : step * (line.bottom + halo), step * left : step * (line.right + halo)] = True
    return text & view


def _vivid_words(image: Image) -> Iterator[_Line]:
    """Level runs of a green or blue that tissue never has. JPEG blurs such print until its glyphs do not part."""
    red, green, blue = cv2.split(image)
    cold = cv2.subtract(cv2.max(green, blue), red)
    words = cv2.morphologyEx((cold > _VIVID).view(np.uint8), cv2.MORPH_CLOSE, np.ones((1, 9), np.uint8))
    for contour in cv2.findContours(words, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        x, y, width, height = cv2.boundingRect(contour)
        if not _SHORTEST - 1 <= height <= min(width, _TALLEST):
            continue
        filled = float(words[y : y + height, x : x + width].mean())
        around = np.s_[max(0, y - height) : y + 2 * height, max(0, x - height) : x + width + height]
        # Dye and narrow-band light are cold too, but so is what lies around them.
        if filled > 0.6 and (cold[around] > _VIVID // 4).mean() < 0.6:
            yield _Line(x, y, x + width, y + height, sure=width >= 2 * height and filled > 0.7)


def _contrast(image: Image, side: int) -> np.ndarray:
    """How far details narrower than `side` stand above the tissue in green or blue. Its red is often at the limit."""
    square = np.ones((side, side), np.uint8)
    green, blue = (cv2.morphologyEx(channel, cv2.MORPH_TOPHAT, square) for channel in cv2.split(image)[1:])
    return cv2.max(green, blue)


def _glyphs(ink: Mask) -> tuple[np.ndarray, np.ndarray]:
    """The box of each glyph, or run of glyphs that touch; and how many strokes a level line through it meets."""
    boxes, strokes, tallest = [], [], np.clip(min(ink.shape) // 16, _TALLEST // 2, _TALLEST)
    for contour in cv2.findContours(ink.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]:
        if len(contour) < 2 * _SHORTEST - 2 or cv2.contourArea(contour, oriented=True) > 0:  # a speck, or a hole
            continue
        x, y, width, height = cv2.boundingRect(contour)
        if _SHORTEST <= height <= tallest and (count := _strokes(ink[y : y + height, x : x + width])):
            boxes.append((x, y, x + width, y + height))
            strokes.append(count)
    return np.array(boxes[:_MOST_GLYPHS], np.int32).reshape(-1, 4), np.array(strokes[:_MOST_GLYPHS])


def _strokes(glyph: Mask) -> float:
    """Zero for a solid blot, which is a highlight, unless it is a square of a gauge. Three of those are sure."""
    area, height = np.count_nonzero(glyph), len(glyph)
    crossings = np.count_nonzero(glyph[:, 1:] > glyph[:, :-1]) + np.count_nonzero(glyph[:, 0])
    if area / crossings <= 0.45 * height:
        return float(crossings / height)
    return _SURE / 2.5 if area >= 0.88 * glyph.size and height > _THIN else 0


def _rows(boxes: np.ndarray) -> np.ndarray:
    """One label for glyphs that stand side by side on a baseline. A small letter is two thirds of a capital."""
    left, top, right, bottom = boxes.T
    height = bottom - top
    one, other = np.nonzero(abs(bottom[:, None] - bottom) <= 1 + height // 20)
    gap, taller = left[other] - right[one], np.maximum(height[one], height[other])
    linked = (abs(top[one] - top[other]) <= 0.34 * taller) & (gap >= -1) & (gap <= 1.6 * taller)
    return connected_components(coo_array((linked[linked], (one[linked], other[linked])), (len(boxes),) * 2))[1]


def _lines(contrast: np.ndarray, level: int) -> Iterator[_Line]:
    """The rows of glyphs whose ink starts at once at the top and stops at once at the bottom."""
    boxes, strokes = _glyphs(contrast > level)
    if not len(boxes):
        return
    labels = _rows(boxes)
    ink = cv2.threshold(contrast, level // 2, 0, cv2.THRESH_TOZERO)[1]  # without the tissue's own grain
    for label in np.flatnonzero(np.bincount(labels, strokes) >= _LIKELY):
        lefts, tops, rights, bottoms = np.sort(boxes[labels == label], axis=0).T.tolist()
        left, top, right, bottom = lefts[0], tops[len(tops) // 4], rights[-1], bottoms[len(bottoms) // 2]
        if right - left < bottom - top:
            continue
        beside = [row for row in (top - 3, top - 2, bottom + 1, bottom + 2) if 0 <= row < len(ink)]
        rows = ink[top:bottom, left:right].mean(axis=1)
        spill = ink[beside, left:right].sum() / (4 * (right - left) * rows.mean())
        if spill < _MOST_SPILL and min(rows[:2].max(), rows[-2:].max()) > 0.45 * rows.mean():
            excess = ink[top:bottom].mean(axis=0) - 1.5 * ink[beside].sum(axis=0) / 4
            # Highlights do line up by chance, but the longer the row, the more rarely.
            sure = strokes[labels == label].sum() >= _SURE * max(1, spill / 0.18) and right - left >= 2 * (bottom - top)
            left, right = _extended(left, right, excess, bottom - top)
            yield _Line(left, top, right, bottom, sure)


def _extended(left: int, right: int, ink: np.ndarray, height: int) -> tuple[int, int]:
    """Carry a line on both ways along the ink in each column, over glyphs that are broken or joined to a highlight."""
    inked = ink > max(14, 0.5 * ink[left:right].mean())
    inked[left:right] = True
    columns = np.flatnonzero(inked)
    runs = np.split(columns, np.flatnonzero(np.diff(columns) > 1.2 * height) + 1)
    run = next(run for run in runs if run[-1] >= left)
    return int(run[0]), int(run[-1]) + 1


def _in_one_block(line: _Line, other: _Line) -> bool:
    """Whether a line is of about the same size as another, and on its row or flush with it."""
    across, down = abs(line.left - other.left) / other.height, abs(line.bottom - other.bottom) / other.height
    alike = abs(line.height - other.height) <= 0.34 * other.height
    return alike and ((down <= 0.15 and across < 12) or (across <= 0.75 and down < 16))
