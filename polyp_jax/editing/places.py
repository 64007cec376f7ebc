"""Where a polyp can be relocated to. Several polyps move together, and keep their distances."""

from dataclasses import dataclass

import cv2
import numpy as np
from jaxtyping import Float

from polyp_jax.data.fill import smooth_fill
from polyp_jax.data.pixels import bounding_box, dilate, resize
from polyp_jax.editing.light import luminance, to_light
from polyp_jax.editing.scene import CannotEdit, Scene

Offset = tuple[float, float]  # right and down, in pixels
Values = Float[np.ndarray, " places"]

_CELLS = 128  # places lie on a grid with this many along the frame's long side

# Shares of the distance from the view's centre to its edge.
_CENTRE, _PERIPHERY, _SAME_DISTANCE = 0.25, 0.55, 0.05
# In stops, from the light of the polyp's own place.
_DARKEST, _DARK, _DARK_ENOUGH, _SAME_LIGHT = -2.5, -1.8, -1.0, 0.6
_ROUGHEST = 0.8  # stops across a place; a polyp there would straddle the edge of the lumen


@dataclass(frozen=True)
class Places:
    """Every place where the polyps lie wholly on tissue."""

    offsets: Float[np.ndarray, "places 2"]
    distance: Values  # of the polyps' centre from the view's: 0 there, and about 1 at the edge
    stops: Values  # how much more light falls there than on their own place
    roughness: Values  # of that light: it is high across the edge of a fold or of the lumen
    overlap: Values  # the share of their own place that they still cover
    own_distance: float

    @classmethod
    def of(cls, scene: Scene) -> "Places":
        scene.check_editable()
        if any(polyp.cut for polyp in scene.polyps):
            raise CannotEdit("the view's edge cuts the polyp, so it cannot leave that edge")
        size = [max(2, round(side * min(1, _CELLS / max(scene.mask.shape)))) for side in scene.mask.shape[::-1]]
        cell = np.divide(scene.mask.shape[::-1], size)
        polyp = resize(scene.mask.astype(np.float32), *size) > 0
        tissue = resize((scene.tissue | scene.mask).astype(np.float32), *size) > 0.99
        x, y, width, height = bounding_box(polyp)
        stencil = polyp[y : y + height, x : x + width].astype(np.float32)

        def mean_under(values: np.ndarray) -> np.ndarray:
            return cv2.matchTemplate(values.astype(np.float32), stencil, cv2.TM_CCORR) / stencil.sum()

        free = mean_under(tissue) > 1 - 0.5 / stencil.sum()
        if not free.any():
            raise CannotEdit("there is no room in the view to move the polyp")
        light = smooth_fill(to_light(cv2.medianBlur(resize(scene.image, *size), 5)), tissue & ~dilate(polyp, 2))
        stops = np.log2(luminance(light) + 0.002)
        mean = mean_under(stops)
        spread = np.sqrt(np.maximum(mean_under(stops**2) - mean**2, 0))
        offsets = np.rint((np.argwhere(free)[:, ::-1] - (x, y)) * cell)
        left, top, *sides = bounding_box(scene.view)
        radii = np.divide(sides, 2)
        own = np.argwhere(scene.mask).mean(0)[::-1] + 0.5 - (left, top) - radii
        distance, own_distance = (np.linalg.norm(each / radii, axis=-1) for each in (own + offsets, own))
        overlap = mean_under(polyp)[free]
        return cls(offsets, distance, mean[free] - mean[y, x], spread[free], overlap, float(own_distance))

    def centre(self) -> Offset:
        allowed = (self.distance <= _CENTRE) & (self.stops > _DARK_ENOUGH)
        return self._best(self.distance, allowed, "the centre of the view has no room for the polyp, or is dark")

    def periphery(self) -> Offset:
        """As far out as it fits, in light like its own, so that this is not a test of the dark too."""
        allowed = (self.distance >= max(_PERIPHERY, self.own_distance - _SAME_DISTANCE)) & self._lit_alike
        cost = 0.1 * (np.abs(self.stops) + self.roughness) - self.distance
        return self._best(cost, allowed, "the periphery has no room for the polyp in light like its own")

    def dark(self) -> Offset:
        """A wall in the shade, about as far from the centre. In the black of the lumen a polyp would float."""
        allowed = (self.stops >= _DARKEST) & (self.stops <= _DARK_ENOUGH) & (self.roughness <= _ROUGHEST)
        cost = 0.5 * np.abs(self.stops - _DARK) + self.roughness + 3 * np.abs(self.distance - self.own_distance)
        return self._best(cost, allowed, "no evenly shaded wall with half its light or less has room for the polyp")

    def alike(self) -> Offset:
        """As far from the centre and as well lit as its own place, and as clear of that place as can be."""
        allowed = (np.abs(self.distance - self.own_distance) <= _SAME_DISTANCE) & self._lit_alike
        cost = 2 * self.overlap + 0.5 * (np.abs(self.stops) + self.roughness)
        return self._best(cost, allowed, "the view has no other place like the polyp's own")

    @property
    def _lit_alike(self) -> np.ndarray:
        return np.abs(self.stops) < _SAME_LIGHT

    def _best(self, cost: Values, allowed: np.ndarray, otherwise: str) -> Offset:
        if not allowed.any():
            raise CannotEdit(otherwise)
        right, down = self.offsets[np.where(allowed, cost, np.inf).argmin()].tolist()
        return right, down
