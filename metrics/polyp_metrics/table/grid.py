"""A grid of frames: one row for each frame, and one column for the truth and for each method's outline."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

TRUTH_COLOUR, PREDICTION_COLOUR = "#00e64d", "#1a8cff"
_CELL = (256, 208)  # pixels
_GAP = 4
_CELL_INCHES = 1.25


@dataclass(frozen=True, eq=False)
class Row:
    name: str
    frame: np.ndarray
    truth: np.ndarray
    predicted: dict[str, tuple[np.ndarray, str]]
    """Each method's mask, and the caption in its corner."""


def draw_grid(rows: Sequence[Row], methods: Sequence[str]) -> Figure:
    """All cells share one pair of axes, in pixels, since a hundred subplots take seconds to lay out."""
    step_x, step_y = _CELL[0] + _GAP, _CELL[1] + _GAP
    left, top = 56, 56
    width, height = left + step_x * (len(methods) + 1), top + step_y * len(rows)
    inches = _CELL_INCHES / _CELL[0]
    figure = Figure(figsize=(width * inches, height * inches))
    axes = figure.add_axes((0, 0, 1, 1))
    sheet = np.full((height, width, 3), 255, np.uint8)
    for column, title in enumerate(["Truth", *methods]):
        heading = textwrap.fill(title, 20, max_lines=2, placeholder="...")
        axes.text(left + column * step_x + _CELL[0] / 2, top - 6, heading, ha="center", va="bottom", size=7)
    for place, row in enumerate(rows):
        y, (thumbnail, scale, margin) = top + place * step_y, _fit(row.frame)
        axes.text(
            left - 6, y + _CELL[1] / 2, _label(row.name), rotation=90, ma="center", ha="right", va="center", size=6
        )
        for column, name in enumerate([None, *methods]):
            x = left + column * step_x
            sheet[y : y + _CELL[1], x : x + _CELL[0]] = thumbnail
            _outline(axes, row.truth, scale, margin + np.array([x, y]), TRUTH_COLOUR)
            if name in row.predicted:
                mask, caption = row.predicted[name]
                _outline(axes, mask, scale, margin + np.array([x, y]), PREDICTION_COLOUR)
                box = {"facecolor": "black", "alpha": 0.6, "pad": 1, "linewidth": 0}
                axes.text(x + _CELL[0] - 5, y + _CELL[1] - 6, caption, color="white", ha="right", size=6, bbox=box)
    axes.imshow(sheet, extent=(0, width, height, 0), interpolation="none")
    axes.set(xlim=(0, width), ylim=(height, 0))
    axes.set_axis_off()
    return figure


def _fit(frame: np.ndarray) -> tuple[np.ndarray, float, np.ndarray]:
    """The frame in the middle of a black cell, the factor by which it was scaled, and its top left corner."""
    scale = min(_CELL[0] / frame.shape[1], _CELL[1] / frame.shape[0])
    width, height = (max(1, round(side * scale)) for side in frame.shape[1::-1])
    x, y, cell = (_CELL[0] - width) // 2, (_CELL[1] - height) // 2, np.zeros((*_CELL[::-1], 3), np.uint8)
    cell[y : y + height, x : x + width] = cv2.resize(frame, (width, height), interpolation=cv2.INTER_AREA)
    return cell, scale, np.array([x, y])


def _outline(axes: Axes, mask: np.ndarray, scale: float, corner: np.ndarray, colour: str) -> None:
    contours, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    loops = [(np.vstack([contour[:, 0], contour[0]]) + 0.5) * scale + corner for contour in contours]
    axes.add_collection(LineCollection(loops, colors=colour, linewidths=0.8, capstyle="round", joinstyle="round"))


def _label(name: str) -> str:
    """Two lines fit beside a cell: the data set, and the start of the frame's stem."""
    return "\n".join(part if len(part) <= 18 else f"{part[:16]}..." for part in name.split("__", 1))
