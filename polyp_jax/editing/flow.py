"""Carry the tissue along with a polyp, as if it were printed on a sheet of rubber.

The flow says where in the source each pixel of the edit comes from. It is the polyp's own affine map on the polyp, and
zero beyond a zone around it. In between it bends as little as it can. It is smooth, so it is solved on a coarse grid.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
from jaxtyping import Float
from scipy import sparse
from scipy.sparse.linalg import splu

from polyp_jax.data.pixels import (
    GridMask,
    GridPlane,
    Image,
    Mask,
    Plane,
    box_around,
    dilate,
    distance_to,
    resize,
    to_image,
    to_pixels,
)
from polyp_jax.editing.geometry import moved_masks
from polyp_jax.editing.scene import Scene
from polyp_jax.editing.turns import once
from polyp_metrics.storage.manifest import PolypMove

Field = Float[np.ndarray, "rows columns 2"]  # x and y at each node, in pixels of the frame

SCALES = (0.69, 1.45)  # beyond these, the tissue around a polyp puckers into streaks

_NODES = 80  # along the frame's long side
_REACH = 0.078  # of the long side
_REACH_PER_PIXEL = 2.7  # for each pixel that the outline moves
_TENSION = 0.15  # against bending alone, which would stretch the middle of the zone by half as much again
_MOST_SQUEEZE = 4.0
_STRIP = 48  # rows that are resampled at once
_INK = 0.3  # how much brighter than its ground a glyph is, in pixels from -1 to 1

# In pixels at 512 px.
_OVERHANG = 3.0  # how far beyond the view tissue may be taken from
_SMALLEST_TEAR = 9.0  # across; one that is thinner does not show


@dataclass(frozen=True)
class Carried:
    image: Image
    mask: Mask
    torn: Mask  # where there was not enough real tissue to stretch


def carry(scene: Scene, moves: Sequence[PolypMove], most_stretch: float) -> Carried:
    """The frame, resampled once. Printed text and the view's darkened rim stay where they are."""
    masks = list(moved_masks(scene, moves))
    mask, grid = np.logical_or.reduce(masks), once(scene.shared, _Grid, lambda: _Grid(scene.view))
    flow = _solve(grid, masks, moves, _zone(scene, mask, moves))
    moving = (grid.spread(np.abs(flow).sum(-1)) > 0) & scene.view
    image, across, down = scene.image.copy(), grid.spread(flow[..., 0]), grid.spread(flow[..., 1])
    # Strips follow the outline of the zone more closely than its box does, and each fits in the processor's cache.
    rows = box_around(moving)[0]
    for top in range(rows.start, rows.stop, _STRIP):
        if (changing := moving[top : top + _STRIP]).any():
            box = np.s_[top : top + len(changing)], box_around(changing)[1]
            _resample(scene, image, box, across[box], down[box], moving[box].copy())
    return Carried(image, mask, _torn(scene, grid, flow, most_stretch) & ~mask)


def _resample(
    scene: Scene, image: np.ndarray, box: tuple[slice, slice], across: Plane, down: Plane, changing: Mask
) -> None:
    y, x = (np.arange(each.start, each.stop, dtype=np.float32) for each in box)
    where = across + x, down + y[:, None]
    moved = cv2.remap(scene.borderless, *where, cv2.INTER_LANCZOS4, borderMode=cv2.BORDER_REPLICATE)
    source, plain = to_pixels(scene.image[box]), scene.borderless[box]
    if (text := scene.text[box]).any():
        changing[text] &= (source[text] - plain[text]).max(-1) < _INK
    shaded = (moved + 1.1) * (source + 1.1) / (plain + 1.1) - 1.1
    cv2.copyTo(to_image(shaded), changing.view(np.uint8), image[box])


class _Grid:
    """A node in the middle of each cell, as `cv2.resize` has them."""

    def __init__(self, view: Mask) -> None:
        self._size, frame = view.shape[::-1], np.array(view.shape)
        self.shape = rows, columns = np.maximum(2, np.rint(frame * min(1, _NODES / frame.max()))).astype(int).tolist()
        self.cell = (frame / self.shape)[::-1]
        self.nodes: Field = (np.dstack(np.meshgrid(np.arange(columns), np.arange(rows))) + 0.5) * self.cell - 0.5
        inside = np.pad(resize(view.view(np.uint8) * 255, 4 * columns, 4 * rows) > 127, 4 * _NODES // 8)
        self._depth = (distance_to(~inside) - distance_to(inside)) * np.float32(self.cell.mean() / 4)

    def near(self, mask: Mask) -> GridMask:
        """The nodes from which any pixel of the mask is interpolated."""
        sums = cv2.integral(mask.view(np.uint8))
        for axis, (pixels, nodes) in enumerate(zip(mask.shape, self.shape, strict=True)):
            edges = np.arange(nodes + 1) * pixels  # A pixel that two cells share counts for both.
            sums = sums.take(-(-edges[1:] // nodes), axis) - sums.take(edges[:-1] // nodes, axis)
        cells = sums > 0
        return cv2.dilate(cells.view(np.uint8), np.ones((3, 3), np.uint8)) > 0

    def spread(self, values: np.ndarray) -> Plane:
        return cv2.resize(values.astype(np.float32), self._size, interpolation=cv2.INTER_LINEAR)

    def depth(self, points: Field) -> GridPlane:
        """How far inside the view each point is. It is negative outside."""
        at = ((points + 0.5) * 4 / self.cell - 0.5 + 4 * _NODES // 8).astype(np.float32)
        return cv2.remap(self._depth, at[..., 0], at[..., 1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _zone(scene: Scene, mask: Mask, moves: Sequence[PolypMove]) -> Mask:
    """Where tissue may move. It grows with the distance between the old and the new outline, so the strain does not."""
    bound = max((abs(move.scale - 1) + np.hypot(*move.shift)) * np.hypot(*move.box[2:]) for move in moves) + 1
    box = box_around(both := scene.mask | mask)
    old, new = scene.mask[box] & scene.view[box], mask[box]
    pairs = [(one, other & ~one) for one, other in ((old, new), (new, old))]
    moved = min(bound, max(distance_to(one)[rest].max() if rest.any() else np.float32(0) for one, rest in pairs))
    reach = _REACH * max(mask.shape) + _REACH_PER_PIXEL * moved
    return dilate(both, reach)


def _solve(grid: _Grid, masks: Sequence[Mask], moves: Sequence[PolypMove], zone: Mask) -> Field:
    flow, fixed = np.zeros_like(grid.nodes), grid.near(~zone)
    for mask, move in zip(masks, moves, strict=True):
        core = grid.near(mask)
        flow[core] = ((grid.nodes - np.array(move.matrix)[:, 2]) / move.scale - grid.nodes)[core]
        fixed |= core
    flow = _relaxed(flow, fixed)
    # Tissue may leave the view, but none can come in. Where it would, it slides along the edge instead.
    depth = grid.depth(grid.nodes)
    edge = ~fixed & (np.abs(depth) < 0.75 * grid.cell.max())
    if not (grid.depth(grid.nodes + flow) < depth - 0.5)[edge].any():
        return flow
    for _ in range(3):
        source = grid.nodes + flow
        inwards = np.dstack([grid.depth(source + step) - grid.depth(source - step) for step in np.diag(grid.cell)])
        short = np.maximum(depth - grid.depth(source), 0) * edge
        flow += inwards * (short / np.maximum(np.linalg.norm(inwards, axis=-1), 1e-3))[..., None]
    return _relaxed(flow, fixed | edge)


def _relaxed(flow: Field, fixed: GridMask) -> Field:
    """The flow of least bending that agrees with this one on the fixed nodes."""
    free, values = ~fixed.ravel(), flow.reshape(-1, 2).copy()
    if free.any():
        rows = _stiffness(*fixed.shape)[free]
        system = splu(rows[:, free].tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
        values[free] = system.solve(-rows[:, ~free] @ values[~free])
    return values.reshape(flow.shape)


@lru_cache(maxsize=16)
def _stiffness(rows: int, columns: int) -> sparse.csr_array:
    down, across = (sparse.diags_array([-1.0, 1.0], offsets=[0, 1], shape=(n - 1, n)) for n in (rows, columns))
    laplacian = sparse.kronsum(across.T @ across, down.T @ down)
    return sparse.csr_array(laplacian @ laplacian + _TENSION * laplacian)


def _torn(scene: Scene, grid: _Grid, flow: Field, most_stretch: float) -> Mask:
    """Where the flow stretches or squeezes too much, folds over, or reaches beyond the view."""
    source = grid.nodes + flow
    (c, d), (a, b) = (np.moveaxis(each, -1, 0) for each in np.gradient(source, *grid.cell[::-1], axis=(0, 1)))
    # The singular values of the Jacobian are their sum and their difference, which is negative in a fold.
    even, uneven = np.hypot(a + d, b - c) / 2, np.hypot(a - d, b + c) / 2
    excess = np.maximum(1 / most_stretch - (even - uneven), (even + uneven) / _MOST_SQUEEZE - 1)
    beyond = np.minimum(grid.depth(grid.nodes), 0) - grid.depth(source) - _OVERHANG * scene.unit
    if max(excess.max(), beyond.max()) <= 0:
        return np.zeros_like(scene.mask)
    torn = ((grid.spread(excess) > 0) | (grid.spread(beyond) > 0)) & scene.tissue
    side = max(1, round(_SMALLEST_TEAR * scene.unit)) | 1
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))
    return cv2.morphologyEx(torn.view(np.uint8), cv2.MORPH_OPEN, disc, borderValue=(0,)) > 0
