"""Each stage's work at the source's resolution: what its network is shown, and how the answer is laid on the frame.

Every weight here is exactly 0 outside the stage's zone, so the rest of the frame keeps its bits.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from polyp_jax.data.fill import smooth_fill
from polyp_jax.data.holes import BAND_INSIDE, HOLE_MARGIN, boundary_band
from polyp_jax.data.pixels import Image, Mask, Pixels, Plane, dilate, distance_to, to_pixels
from polyp_jax.data.window import Window
from polyp_jax.editing.geometry import moved_masks
from polyp_jax.editing.grain import borrowed_grain
from polyp_jax.editing.scene import Scene
from polyp_jax.models.config import DenoiserConfig
from polyp_metrics.storage.manifest import PolypMove

# In pixels at 512 px.
_FEATHER = 4.0
_COLLAR_FADE = 14.0


def _falloff(scene: Scene, mask: Mask, reach: float, fade: float) -> Plane:
    """1 on the mask, falling to 0 over the last `fade` px of `reach` (at 512 px), and 0 out of view."""
    distance = distance_to(mask, reach * scene.unit)
    return np.clip((reach - distance / scene.unit) / fade, 0, 1) * scene.view


def _window(weight: Plane, config: DenoiserConfig) -> Window:
    return Window.around(weight > 0, config.window, config.resolution)


def paste(scene: Scene, moves: Sequence[PolypMove], background: Image, collar: bool = True) -> tuple[Pixels, Mask]:
    """The source's polyps, resampled once, on the background; and their new mask.

    Each takes a fading collar of its surroundings along, which holds its shadow and the foot of its stalk.
    """
    canvas, together = to_pixels(background), np.zeros_like(scene.mask)
    reach, fade = (HOLE_MARGIN, _COLLAR_FADE) if collar else (_FEATHER, _FEATHER)
    for label, (move, mask) in enumerate(zip(moves, moved_masks(scene, moves), strict=True), start=1):
        weight = np.where(together, mask, _falloff(scene, mask, reach, fade)).astype(np.float32)
        x, y, width, height = cv2.boundingRect((weight > 0).view(np.uint8))
        if width:
            box = np.s_[y : y + height, x : x + width]
            into_box = np.array(move.matrix) - [[0, 0, x], [0, 0, y]]
            polyp = cv2.warpAffine(
                scene.borderless, into_box, (width, height), flags=cv2.INTER_LANCZOS4, borderMode=cv2.BORDER_REPLICATE
            )
            # A collar holds healthy tissue alone: nothing of another polyp, and nothing from beyond the view.
            healthy = cv2.warpAffine(_usable(scene, label), into_box, (width, height))
            canvas[box] += (weight[box] * np.maximum(healthy, mask[box]))[..., None] * (polyp - canvas[box])
        together |= mask
    return canvas, together


def _usable(scene: Scene, label: int) -> Plane:
    others = _falloff(scene, scene.mask & (scene.labels != label), _FEATHER, _FEATHER)
    return np.minimum(scene.depth / (_FEATHER * scene.unit), 1 - others).astype(np.float32)


@dataclass(frozen=True)
class Inpainting:
    """One frame's turn in the background or the boundary stage."""

    canvas: Pixels
    weight: Plane
    window: Window
    filled: Pixels  # the window, with nothing of what the hole held
    hole: Mask  # in the window
    grain: Callable[[Pixels], Pixels]  # the fine detail to lay on the network's answer

    @classmethod
    def of_hole(cls, scene: Scene, hole: Mask, config: DenoiserConfig, seed: int) -> "Inpainting":
        """Replaces the hole outright: no frequency of the polyp may be left, so the grain comes from around it."""
        canvas, weight = to_pixels(scene.image), _falloff(scene, hole, _FEATHER, _FEATHER)
        window, zone = _window(weight, config), weight > 0
        donors = scene.tissue & ~dilate(zone | scene.mask, _FEATHER * scene.unit)

        def grain(painted: Pixels) -> Pixels:
            if not config.grain:
                return np.zeros_like(canvas)
            picture = np.where(zone[..., None], painted, canvas)
            return borrowed_grain(picture, donors, zone, config.grain, np.random.default_rng(seed))

        return cls(canvas, weight, window, *_blanked(scene, canvas, hole, window), grain)

    @classmethod
    def of_band(cls, scene: Scene, canvas: Pixels, polyp: Mask, config: DenoiserConfig) -> "Inpainting":
        """Replaces what the window can resolve, and keeps the finer grain that it cannot."""
        band = boundary_band(polyp, scene.view)
        core = _falloff(scene, polyp & ~band, BAND_INSIDE, BAND_INSIDE)
        weight = _falloff(scene, band, _FEATHER, _FEATHER) * (1 - core)
        window = _window(_falloff(scene, polyp, HOLE_MARGIN, _FEATHER), config)
        own = canvas - window.spread(window.cut_filled(canvas, scene.tissue), canvas.shape)
        return cls(canvas, weight, window, *_blanked(scene, canvas, band, window), lambda _: own)

    @property
    def inputs(self) -> tuple[np.ndarray, ...]:
        return self.filled, self.hole

    def finish(self, decoded: Pixels) -> Pixels:
        # The autoencoder's error just outside the hole would show as a colour step; carry its opposite inwards.
        error = smooth_fill(self.filled - decoded, ~self.hole)
        painted = self.window.spread(decoded + error, self.canvas.shape)
        weight = self.weight[..., None]
        return weight * (painted + self.grain(painted)) + (1 - weight) * self.canvas


def _blanked(scene: Scene, canvas: Pixels, hole: Mask, window: Window) -> tuple[Pixels, Mask]:
    pixels, known = window.cut_known(canvas, scene.tissue & ~hole)
    gap = window.cut(hole) >= 0.5
    return smooth_fill(pixels, known & ~gap), gap


@dataclass(frozen=True)
class Blending:
    """One frame's turn in the blend stage, which changes the polyp's surroundings and not the polyp."""

    canvas: Pixels
    weight: Plane
    window: Window
    pasted: Pixels  # this and the polyp are in the window
    polyp: Mask

    @classmethod
    def of(cls, scene: Scene, canvas: Pixels, polyp: Mask, config: DenoiserConfig) -> "Blending":
        around = _falloff(scene, polyp, HOLE_MARGIN, HOLE_MARGIN / 2)
        window = _window(around, config)
        weight = around * (1 - _falloff(scene, polyp, _FEATHER, _FEATHER))
        return cls(canvas, weight, window, window.cut_filled(canvas, scene.tissue), window.cut(polyp) > 0)

    @property
    def inputs(self) -> tuple[np.ndarray, ...]:
        return self.pasted, self.pasted, self.polyp

    def finish(self, decoded: Pixels) -> Pixels:
        return self.canvas + self.weight[..., None] * self.window.spread(decoded - self.pasted, self.canvas.shape)
