"""The regions that the two inpainting stages repaint, in training and in editing (Polyp-E, III-A1 and III-A3)."""

from collections.abc import Iterable

import cv2
import numpy as np

from polyp_jax.data.pixels import GridPlane, Image, Mask, Plane, bounding_box, dilate, distance_to, erode, resize, unit

# In pixels at 512 px.
HOLE_MARGIN = 20.0
BAND_OUTSIDE = 6.0
BAND_INSIDE = 2.0
_LEAST_MARGIN = 8.0

_MARGIN_PER_RADIUS = 0.35
_PLACING_SIDE = 128  # holes are placed on a grid this coarse, for speed


def polyp_hole(polyp: Mask, view: Mask, margin: float = HOLE_MARGIN) -> Mask:
    """The polyp with a margin, which takes its shadow and its stalk along."""
    return dilate(polyp, margin * unit(polyp)) & view


def fitted_margin(polyp: Mask) -> float:
    """A small polyp casts a small shadow, and the paper's margin would be most of its surroundings."""
    radius = np.sqrt(polyp.sum() / np.pi) / unit(polyp)
    return float(np.clip(_MARGIN_PER_RADIUS * radius, _LEAST_MARGIN, HOLE_MARGIN))


def boundary_band(polyp: Mask, view: Mask, width: float = 1.0) -> Mask:
    """A band along the polyp's outline. A side cut by the view is no outline, and a small polyp keeps a core."""
    reach = max(1.0, BAND_OUTSIDE * width * unit(polyp))
    near = dilate(polyp, reach) & view
    depth = distance_to(near & ~polyp, reach)
    return near & (depth <= min(BAND_INSIDE * width * unit(polyp), float(depth.max(where=polyp, initial=0)) / 3))


def training_hole(image: Image, polyp: Mask, view: Mask, rng: np.random.Generator) -> Mask:
    """The polyp's own shape, turned, scaled and placed clear of it. Empty when the polyp leaves no room.

    It lies where folds cross its outline, since on flat tissue the best fill is fog. One in five is a crescent, such as
    a moved polyp uncovers.
    """
    scales = 2 ** rng.uniform(-1.5, 0.5) * 0.75 ** np.arange(8)
    hole = _placed_copy(polyp, view, scales, rng.uniform(6, HOLE_MARGIN), rng, _folds(image, view & ~polyp))
    if rng.random() < 0.2:
        away = rng.uniform(0.25, 0.6) * min(bounding_box(hole)[2:]) * np.exp(2j * np.pi * rng.random())
        crescent = hole & ~np.roll(hole, (round(away.imag), round(away.real)), (0, 1))
        return crescent if crescent.any() else hole
    return hole


def sham_polyp(polyp: Mask, view: Mask, rng: np.random.Generator) -> Mask:
    """The polyp's shape, turned and placed on healthy tissue. It shrinks only as far as it must to find room."""
    return _placed_copy(polyp, view, np.repeat(0.85 ** np.arange(14), 3), HOLE_MARGIN, rng, bare=True)


def _on_grid(array: np.ndarray) -> np.ndarray:
    height, width = array.shape[:2]
    grid = [max(1, round(side * _PLACING_SIDE / max(height, width))) for side in (width, height)]
    return resize(array.astype(np.float32), *grid)


def _folds(image: Image, healthy: Mask) -> GridPlane:
    """The strength of edges, on the grid. The median takes highlights out."""
    grey = cv2.medianBlur(np.sqrt(_on_grid(image[..., 1])), 5)
    strength = np.hypot(cv2.Sobel(grey, -1, 1, 0), cv2.Sobel(grey, -1, 0, 1))
    return strength * erode(_on_grid(healthy) > 0.5, 3)


def _placed_copy(
    polyp: Mask,
    view: Mask,
    scales: Iterable[float],
    margin: float,
    rng: np.random.Generator,
    folds: GridPlane | None = None,
    bare: bool = False,
) -> Mask:
    """A `bare` copy has room for the margin, but comes without it."""
    cover, tissue = _on_grid(polyp), _on_grid(view) > 0.5
    taken = cover > 0
    shape = cover > cover.max() / 2 if taken.any() else _ellipse(taken.shape, rng)
    forbidden = dilate(taken, HOLE_MARGIN / 2 * unit(taken))
    x, y, width, height = bounding_box(shape)
    for scale in scales:
        turn: np.ndarray = cv2.getRotationMatrix2D((x + width / 2, y + height / 2), rng.uniform(0, 360), scale)
        turn[:, 2] += taken.shape[1] / 2 - x - width / 2, taken.shape[0] / 2 - y - height / 2
        copy = cv2.warpAffine(shape.astype(np.uint8), turn, taken.shape[::-1]) > 0
        hole = dilate(copy, margin * unit(taken))
        slide = _slide(hole, forbidden, tissue, rng, folds)
        if slide is not None:
            placed = cv2.warpAffine((copy if bare else hole).astype(np.float32), slide, hole.shape[::-1])
            return (resize(placed, *polyp.shape[::-1]) > 0.5) & view & ~polyp
    return np.zeros_like(polyp)


def _ellipse(shape: tuple[int, ...], rng: np.random.Generator) -> Mask:
    """The shape that stands in for the polyp on a healthy frame."""
    rows, columns = np.indices(shape) / max(shape)
    across, down = rng.uniform(0.05, 0.2, 2)
    return ((columns - columns.mean()) / across) ** 2 + ((rows - rows.mean()) / down) ** 2 <= 1


def _slide(
    hole: Mask, forbidden: Mask, tissue: Mask, rng: np.random.Generator, folds: Plane | None
) -> np.ndarray | None:
    """The matrix that takes the hole to a random place where it is clear of `forbidden` and mostly on tissue."""
    x, y, width, height = bounding_box(hole)
    if not width:
        return None
    stencil = hole[y : y + height, x : x + width].astype(np.float32)

    def covered(mask: Mask) -> np.ndarray:
        return cv2.filter2D(mask.astype(np.float32), -1, stencil, borderType=cv2.BORDER_CONSTANT)

    free = (covered(forbidden) < 0.5) & (covered(tissue) > np.floor(0.85 * stencil.sum()) + 0.5)
    if not free.any():
        return None
    odds = np.ones(free.sum())
    if folds is not None:
        outline = stencil - cv2.erode(stencil, np.ones((3, 3)), borderValue=(0,))
        odds = cv2.filter2D(folds, -1, outline, borderType=cv2.BORDER_CONSTANT)[free].astype(float) ** 3 + 1e-3
    row, column = np.argwhere(free)[rng.choice(len(odds), p=odds / odds.sum())]
    return np.array([[1, 0, column - width // 2 - x], [0, 1, row - height // 2 - y]], np.float32)
