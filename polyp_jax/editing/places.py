"""Where a polyp can be relocated to. Several polyps move together, and keep their distances."""

from dataclasses import dataclass

import cv2
import numpy as np
from jaxtyping import Float

from polyp_jax.data.fill import smooth_fill
from polyp_jax.data.pixels import bounding_box, dilate, resize
from polyp_jax.editing.geometry import exposes_cut, translated
from polyp_jax.editing.light import luminance, to_light
from polyp_jax.editing.scene import CannotEdit, Scene

Offset = tuple[float, float]  # right and down, in pixels
Values = Float[np.ndarray, " places"]

_CELLS = 128  # places lie on a grid with this many along the frame's long side

# Shares of the distance from the view's centre to its edge.
_CENTRE, _PERIPHERY, _FAR_ENOUGH, _SAME_DISTANCE = 0.25, 0.6, 0.85, 0.05
# In stops, from the light of the polyp's own place.
_DARKEST, _DARK, _DARK_ENOUGH, _SAME_LIGHT = -2.5, -1.8, -1.0, 0.6
_ROUGHEST = 0.8  # stops across a place; a polyp there would straddle the edge of the lumen
# Shares of the polyp's area.
_MOST_LOST, _GRAZE = 1 / 3, 0.01


@dataclass(frozen=True)
class Places:
    """Every place where most of the polyps' area is in view, and none of it on printed text."""

    scene: Scene
    own_distance: float
    offsets: Float[np.ndarray, "places 2"]
    lost: Values  # the share of their area that leaves the view
    distance: Values  # from the view's centre to that of the area in view: 0 there, and about 1 at the edge
    stops: Values  # how much more light falls there than on their own place
    roughness: Values  # of that light: it is high across the edge of a fold or of the lumen
    overlap: Values  # the share of their own place that they still cover

    @classmethod
    def of(cls, scene: Scene) -> "Places":
        scene.check_editable()
        size = [max(2, round(side * min(1, _CELLS / max(scene.mask.shape)))) for side in scene.mask.shape[::-1]]
        cell = np.divide(scene.mask.shape[::-1], size)
        polyp, text, tissue = (
            resize(each.astype(np.float32), *size) for each in (scene.mask, scene.text, scene.tissue | scene.mask)
        )
        x, y, width, height = bounding_box(polyp > 0)
        stencil, pad = polyp[y : y + height, x : x + width], ((height // 2,) * 2, (width // 2,) * 2)
        own = y + height // 2, x + width // 2

        def share_under(values: np.ndarray) -> np.ndarray:
            return cv2.matchTemplate(np.pad(values.astype(np.float32), pad), stencil, cv2.TM_CCORR) / stencil.sum()

        seen = share_under(tissue)

        def mean_under(values: np.ndarray) -> np.ndarray:
            return share_under(values * tissue) / np.maximum(seen, 1e-3)

        lost, on_text = 1 - seen / seen[own], share_under(text > 0)
        free = (lost <= _MOST_LOST) & (on_text <= on_text[own] + 0.5 / stencil.sum())
        plain = to_light(cv2.medianBlur(resize(scene.image, *size), 5))
        stops = np.log2(luminance(smooth_fill(plain, (tissue > 0.99) & ~dilate(polyp > 0, 2))) + 0.002)
        mean = mean_under(stops)
        spread = np.sqrt(np.maximum(mean_under(stops**2) - mean**2, 0))
        left, top, *sides = bounding_box(scene.view)
        across = ((np.indices(size).T + 0.5) * cell - (left, top)) / np.divide(sides, 2) - 1
        distance = np.hypot(mean_under(across[..., 0]), mean_under(across[..., 1]))
        offsets = np.rint((np.argwhere(free) - own)[:, ::-1] * cell)
        measures = np.maximum(lost, 0), distance, mean - mean[own], spread, share_under(polyp)
        return cls(scene, float(distance[own]), offsets, *(each[free] for each in measures))

    def centre(self) -> Offset:
        allowed = self._whole & (self.distance <= _CENTRE) & (self.stops > _DARK_ENOUGH)
        return self._best(self.distance, allowed, "the centre of the view has no room for the polyp, or is dark")

    def periphery(self) -> Offset:
        """Far out and not in the dark, which is another test. A large polyp gets there only if the edge cuts it."""
        allowed = self.distance >= max(_PERIPHERY, self.own_distance - _SAME_DISTANCE)
        cost = np.maximum(_FAR_ENOUGH - self.distance, 0) - 0.05 * self.distance + 0.15 * self.lost
        cost += 0.05 * (np.abs(self.stops) + self.roughness) + 0.1 * ~self._lit_alike
        lit = self.stops > _DARK_ENOUGH
        return self._best(cost, allowed & lit, "the periphery has no room for the polyp, or is dark")

    def dark(self) -> Offset:
        """A wall in the shade, about as far from the centre. In the black of the lumen a polyp would float."""
        allowed = self._whole & (self.stops >= _DARKEST) & (self.stops <= _DARK_ENOUGH) & (self.roughness <= _ROUGHEST)
        cost = 0.5 * np.abs(self.stops - _DARK) + self.roughness + 3 * np.abs(self.distance - self.own_distance)
        return self._best(cost, allowed, "no evenly shaded wall with half its light or less has room for the polyp")

    def alike(self) -> Offset:
        """As far from the centre and as well lit as its own place, and as clear of that place as can be."""
        allowed = self._whole & (np.abs(self.distance - self.own_distance) <= _SAME_DISTANCE) & self._lit_alike
        cost = 2 * self.overlap + 0.5 * (np.abs(self.stops) + self.roughness)
        return self._best(cost, allowed, "the view has no other place like the polyp's own")

    @property
    def _whole(self) -> np.ndarray:
        return self.lost <= _GRAZE

    @property
    def _lit_alike(self) -> np.ndarray:
        return np.abs(self.stops) < _SAME_LIGHT

    def _best(self, cost: Values, allowed: np.ndarray, otherwise: str) -> Offset:
        if not allowed.any():
            raise CannotEdit(otherwise)
        for right, down in self.offsets[allowed][np.argsort(cost[allowed], kind="stable")].tolist():
            if not exposes_cut(self.scene, translated(self.scene, right, down)):
                return right, down
        raise CannotEdit("the view's edge cuts the polyp, so it cannot leave that edge")
