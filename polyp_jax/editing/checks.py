"""Checks on a finished edit. They look at pixels and geometry alone, and never at a segmenter.

The limits were set on held-out training frames, so that untouched tissue nearly always passes (docs/editing.md).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from polyp_jax.data.holes import BAND_OUTSIDE, HOLE_MARGIN
from polyp_jax.data.pixels import REFERENCE_SIDE, Image, Mask, Plane, blur_within, bounding_box, dilate, erode, resize
from polyp_jax.editing.change import Edit
from polyp_jax.editing.geometry import exposes_cut
from polyp_jax.editing.scene import Scene
from polyp_metrics.storage.manifest import PolypMove

OUT_OF_VIEW = "out of the field of view"
CUT_EXPOSED = "a cut edge is exposed"
LEFT_BEHIND = "polyp left behind"
SEAM = "a seam"
FLAT = "a flat fill"
BLOTCHY = "a blotchy fill"

_LEAST_IN_VIEW = 0.5  # of the area that the moved polyps would have in an endless frame
_MOST_LIKENESS = 0.6
_MOST_STEP = 5.0  # levels
LEAST_DETAIL = 0.5
_MOST_BLOTCH = 3.0

# At 512 px.
_SURROUNDINGS = 32
_FEWEST_PIXELS = 400  # a smaller region is too small to judge


def find_fault(scene: Scene, edit: Edit) -> str | None:
    """The first check that the edit fails."""
    image, mask, moves = edit.image, edit.mask, edit.moves
    painted_outside = cv2.norm(image, scene.image, cv2.NORM_INF, (~scene.view).view(np.uint8)) or (
        bool(moves) and (mask & ~scene.view).any()
    )
    if painted_outside or mostly_out_of_view(scene, moves, mask):
        return OUT_OF_VIEW
    if moves and exposes_cut(scene, moves):
        return CUT_EXPOSED
    if edit.hole is None:
        return None
    look = Inspection.of(scene, image, edit.hole, mask)
    if look.likeness > _MOST_LIKENESS:
        return LEFT_BEHIND
    if look.step > _MOST_STEP:
        return SEAM
    if look.detail < LEAST_DETAIL:
        return FLAT
    return BLOTCHY if look.blotch > _MOST_BLOTCH else None


def mostly_out_of_view(scene: Scene, moves: Sequence[PolypMove], mask: Mask) -> bool:
    area = sum(move.scale**2 * (scene.labels == label).sum() for label, move in enumerate(moves, start=1))
    return bool(mask.sum() < _LEAST_IN_VIEW * area)


@dataclass(frozen=True)
class Inspection:
    """The edit's part of the frame, at 512 px. A measure is NaN, and so passes, where there is too little to judge."""

    source: np.ndarray  # levels, as float32
    edited: np.ndarray
    tissue: Mask
    hole: Mask
    old: Mask
    new: Mask

    @classmethod
    def of(cls, scene: Scene, image: Image, hole: Mask, mask: Mask) -> "Inspection":
        x, y, width, height = bounding_box(hole)
        pad = round((_SURROUNDINGS + HOLE_MARGIN) * scene.unit)
        box = np.s_[max(0, y - pad) : y + height + pad, max(0, x - pad) : x + width + pad]
        size = [max(1, round(side * REFERENCE_SIDE / max(hole.shape))) for side in hole[box].shape[::-1]]
        source, edited, *masks = (
            resize(array[box].astype(np.float32), *size)
            for array in (scene.image, image, scene.tissue, hole, scene.mask, mask)
        )
        return cls(source, edited, *(each > 0.5 for each in masks))

    @property
    def likeness(self) -> float:
        """How well the detail where the polyp was still follows the polyp's own: 1 if it is all there."""
        vacated = self.old & self._fill
        if vacated.sum() < _FEWEST_PIXELS:
            return np.nan
        before, after = (self._band(_grey(each), 1, 4)[vacated] for each in (self.source, self.edited))
        return float(before @ after / max(np.linalg.norm(before) * np.linalg.norm(after), 1e-6))

    @property
    def step(self) -> float:
        """The median jump in colour across the hole's outline, less the source's own there, in levels."""
        inside, outside = self._fill, self.tissue & ~self.hole
        outline = outside & dilate(inside, 1)
        if outline.sum() < _FEWEST_PIXELS / 10:
            return np.nan
        before, after = (
            np.median(np.abs(blur_within(each, inside, 3) - blur_within(each, outside, 3))[outline].max(-1))
            for each in (self.source, self.edited)
        )
        return float(after - before)

    @property
    def detail(self) -> float:
        """The fill's fine detail over that of the tissue around it: median |difference of Gaussians|, sigma 1 and 4."""
        return self._ratio(np.abs(self._band(_grey(self.edited), 1, 4)), 0.5)

    @property
    def blotch(self) -> float:
        """The strongest patches of hue in the fill, over the strongest in the tissue around it."""
        shares = (self.edited + 20) / (self.edited + 20).sum(-1, keepdims=True)  # 20: the hue of the dark is noise
        return self._ratio(np.linalg.norm(self._band(shares, 3, 16), axis=-1), 0.95)

    @cached_property
    def _healthy(self) -> Mask:
        return self.tissue & ~dilate(self.new, BAND_OUTSIDE)

    @cached_property
    def _fill(self) -> Mask:
        return self.hole & self._healthy

    def _band(self, array: np.ndarray, fine: float, coarse: float) -> np.ndarray:
        return blur_within(array, self._healthy, fine) - blur_within(array, self._healthy, coarse)

    def _ratio(self, strength: Plane, quantile: float) -> float:
        fill = self._fill & erode(self.hole, 2)
        around = dilate(self.hole, _SURROUNDINGS) & ~self.hole & self._healthy
        if min(fill.sum(), around.sum()) < _FEWEST_PIXELS:
            return np.nan
        inside, outside = (np.quantile(strength[region], quantile) for region in (fill, around))
        return float(inside / outside) if outside > 0 else np.nan


def _grey(levels: np.ndarray) -> Plane:
    return cv2.cvtColor(levels, cv2.COLOR_RGB2GRAY)
