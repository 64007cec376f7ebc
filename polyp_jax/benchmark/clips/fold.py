"""A fold near the scope, which slides in front of the polyps and back. It is one picture, so it cannot flicker."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from polyp_jax.benchmark.clips.camera import Matrix
from polyp_jax.data.pixels import (
    Image,
    Mask,
    Plane,
    blur_within,
    bounding_box,
    dilate,
    for_channels,
    to_image,
    to_pixels,
)
from polyp_jax.editing.grain import with_grain
from polyp_jax.editing.light import Light, smooth_noise, to_levels, to_light, whiteness
from polyp_jax.editing.scene import Scene

_DIRECTIONS = 16
_CURVE, _SOFT_EDGE, _CREST, _SHADOW, _SPARE = 0.9, 0.006, 0.035, 0.03, 0.03  # of the view's width
_GRAIN = 10.0  # px at 512 px


@dataclass(frozen=True)
class Fold:
    """It comes from `side`. `front` is how far each pixel lies inside its crest, in views, when it is furthest in."""

    wall: Image
    front: Plane
    side: np.ndarray
    travel: float  # in views
    width: int  # of the view

    @classmethod
    def over(cls, scene: Scene, seed: int) -> Self:
        """The fold that hides every polyp, and as little else as it can."""
        rng, width = np.random.default_rng(seed), max(bounding_box(scene.view)[2:])
        polyps, view = (np.argwhere(each)[:, ::-1] / width for each in (scene.mask, scene.view))
        middle = polyps.mean(0)

        def front_of(points: np.ndarray, side: np.ndarray) -> np.ndarray:
            # Folds are rings around the lumen, so the crest curves around what lies behind it.
            return np.linalg.norm(points - (middle - _CURVE * side), axis=-1)

        def hidden_from(side: np.ndarray) -> int:
            return int(np.count_nonzero(front_of(view[::97], side) > front_of(polyps[::7], side).min()))

        turns = (np.arange(_DIRECTIONS) + rng.random()) * 2 * np.pi / _DIRECTIONS
        side = min(np.column_stack([np.cos(turns), np.sin(turns)]), key=hidden_from)
        front = front_of(np.indices(scene.mask.shape[::-1]).T / width, side).astype(np.float32, "C")
        front += 0.008 * smooth_noise(front.shape, 0.25 * width, rng)
        front += _SPARE - front[scene.mask].min()
        return cls(_wall(scene, front, rng), front, side, float(front[scene.view].max()) + 2 * _SHADOW, width)

    def drawn(self, image: Image, camera: Matrix, amount: float) -> tuple[Image, Mask]:
        """The picture with the fold this share of its way in, and what the fold covers."""
        away, size = (1 - amount) * self.travel, self.front.shape[::-1]
        slid = camera + np.column_stack([np.zeros((2, 2)), camera[:, :2] @ self.side * away * self.width])
        wall = cv2.warpAffine(self.wall, slid, size, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
        front = cv2.warpAffine(self.front, camera, size, borderMode=cv2.BORDER_REPLICATE) - np.float32(away)
        cover, depth = np.clip(0.5 + front / _SOFT_EDGE, 0, 1), np.abs(front)
        shadow = 1 - 0.7 * np.exp(-depth / _SHADOW) * (1 - whiteness(image))  # A dimmed highlight would be grey.
        crest = 1 + 0.45 * np.exp(-depth / (3 * _CREST)) - 0.8 * np.exp(-depth / (_CREST / 2))
        behind, ahead = _shaded(image, shadow), _shaded(wall, crest)
        return to_levels(behind + for_channels(cover, ahead) * (ahead - behind)), cover > 0.5


def _shaded(image: Image, shade: Plane) -> Light:
    """Light that has scattered in tissue is red, so shade is too."""
    return to_light(image) * cv2.merge([np.sqrt(shade), shade, shade])


def _wall(scene: Scene, front: Plane, rng: np.random.Generator) -> Image:
    """The usual colour of the frame's well lit, healthy tissue, with that tissue's vessels and grain."""
    healthy = scene.donors & ~dilate(scene.mask | (whiteness(scene.image) > 0), _GRAIN / 2 * scene.unit)
    healthy = healthy if healthy.any() else scene.view
    light, red = to_light(scene.image), scene.image[..., 0]
    lit = healthy & (red >= np.quantile(red[healthy], 0.4))
    clouds = (smooth_noise(front.shape, size * max(front.shape), rng) for size in (0.3, 0.08))
    shade = np.exp(0.1 * next(clouds) + 0.04 * next(clouds) - 0.5 * np.maximum(front, 0))
    plain = shade[..., None] * np.median(light[lit], axis=0)
    # Where the frame has such tissue, the wall keeps its detail. The rest borrows from there.
    detail = np.clip((light + 0.01) / (blur_within(light, lit, _GRAIN / 2 * scene.unit) + 0.01), 0.7, 1.3)
    picture = to_pixels(to_levels(np.where(lit[..., None], plain * detail, plain)))
    return to_image(with_grain(picture, lit, ~lit, _GRAIN, rng))
