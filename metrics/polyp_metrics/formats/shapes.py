"""The shapes that labelling tools draw. Each has a box, and is painted only if masks are scored."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from polyp_metrics.formats import rle
from polyp_metrics.formats.timeline import MAX_COORDINATE, Size

_ELLIPSE_POINTS = 128


@dataclass(frozen=True)
class Shape:
    """A function that makes one raises ValueError, with the cause, if it cannot."""

    corners: Sequence[float]
    """x1, y1, x2, y2."""
    paint: Callable[[int, int], rle.Rle]
    """From the frame's height and width."""

    def mask(self, size: Size) -> rle.Rle:
        if not all(side and 1 <= side <= MAX_COORDINATE for side in size):
            raise ValueError("a mask needs the width and height of its image")
        return self.paint(int(size[1] or 0), int(size[0] or 0))


def polygon(points: Sequence[Sequence[float]] | np.ndarray) -> Shape:
    array = _checked(points)
    if len(array) < 3:
        raise ValueError("a polygon needs three or more points")
    return Shape([*array.min(0), *array.max(0)], partial(rle.from_polygons, [array.ravel().tolist()]))


def rectangle(corner: Sequence[float], opposite: Sequence[float], degrees: float = 0) -> Shape:
    (x1, y1), (x2, y2) = ends = _checked([corner, opposite])
    points = np.array([[x1, y1], [x2, y1], [x2, y2], [x1, y2]])
    return polygon(_turned(points - ends.mean(0), degrees) + ends.mean(0) if degrees else points)


def ellipse(centre: Sequence[float], radii: Sequence[float], degrees: float = 0) -> Shape:
    middle, axes = _checked([centre, radii])
    angles = np.linspace(0, 2 * np.pi, _ELLIPSE_POINTS, endpoint=False)
    outline = polygon(middle + _turned(axes * np.stack([np.cos(angles), np.sin(angles)], 1), degrees))
    reach = np.hypot(*_turned(np.diag(axes), degrees))
    return Shape([*(middle - reach), *(middle + reach)], outline.paint)


def patch(left: float, top: float, pixels: np.ndarray) -> Shape:
    """A painted mask that is stored cut to its box."""
    x, y = map(int, _checked([[left, top]])[0])
    rows, columns = np.flatnonzero(pixels.any(1)), np.flatnonzero(pixels.any(0))
    if not len(rows):
        raise ValueError("the mask is empty")

    def paint(height: int, width: int) -> rle.Rle:
        rle.check_size(height, width)
        frame = np.zeros((height, width), bool)
        part = frame[max(y, 0) : max(y + len(pixels), 0), max(x, 0) : max(x + pixels.shape[1], 0)]
        part[:] = pixels[max(-y, 0) :, max(-x, 0) :][: len(part), : part.shape[1]]
        return rle.encode(frame)

    return Shape([x + columns[0], y + rows[0], x + columns[-1] + 1, y + rows[-1] + 1], paint)


def union(parts: Sequence[Shape]) -> Shape:
    corners = np.array([part.corners for part in parts])
    return Shape(
        [*corners[:, :2].min(0), *corners[:, 2:].max(0)],
        lambda height, width: rle.union(rle.column([part.paint(height, width) for part in parts])),
    )


def _checked(points: Sequence[Sequence[float]] | np.ndarray) -> np.ndarray:
    if any(len(point) != 2 for point in points):
        raise ValueError("a point needs an x and a y")
    array = np.array(points, np.float64).reshape(-1, 2)
    if not (np.abs(array) <= MAX_COORDINATE).all():
        raise ValueError(f"a coordinate is NaN or beyond the limit of {MAX_COORDINATE:,}")
    return array


def _turned(points: np.ndarray, degrees: float) -> np.ndarray:
    """Clockwise on the screen, where y points down."""
    angle = np.radians(_checked([[degrees, 0]])[0, 0])
    return points @ np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
