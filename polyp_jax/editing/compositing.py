"""Each stage's work at the source's resolution: what its network is shown, and how the answer is put on the frame.

Every weight here is exactly 0 outside the stage's zone, so the rest of the frame does not change. A stage's `finish`
paints on the canvas that it was given.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from polyp_jax.data.fill import fill_named, smooth_fill
from polyp_jax.data.holes import BAND_INSIDE, HOLE_MARGIN, boundary_band
from polyp_jax.data.pixels import (
    Mask,
    Pixels,
    Plane,
    WindowMask,
    WindowPixels,
    box_around,
    dilate,
    distance_to,
    for_channels,
    to_image,
)
from polyp_jax.data.window import Window
from polyp_jax.editing.geometry import moved_masks
from polyp_jax.editing.grain import with_grain
from polyp_jax.editing.scene import Scene
from polyp_jax.models.config import DenoiserConfig
from polyp_metrics.storage.manifest import PolypMove

FEATHER = 4.0  # px at 512 px
_MOST_GAIN = 3.0
_MOST_BRIGHTENING = 1.25  # A polyp in front of the lumen has more light than the dark fill behind it.
_LUMEN = (0.45, 0.7)  # of the polyp's level: what is darker lies far behind it
_PALE = (0.58, 0.83)  # of white
_HIGHLIGHT = 30  # levels above its surroundings, in the darkest channel


def falloff(scene: Scene, mask: Mask, reach: float, fade: float) -> Plane:
    """1 on the mask, falling to 0 over the last `fade` px of `reach` (at 512 px), and 0 out of view and on text."""
    box, weight = box_around(mask, int(reach * scene.unit) + 1), np.zeros(mask.shape, np.float32)
    if mask.any():
        level = np.clip((reach - distance_to(mask[box]) / scene.unit) / fade, 0, 1)
        weight[box] = level * (scene.view[box] & ~scene.text[box])
    return weight


def _window(weight: Plane, config: DenoiserConfig) -> Window:
    return Window.around(weight > 0, config.window, config.resolution)


def _add(canvas: Pixels, weight: Plane, change: Pixels) -> Pixels:
    if (zone := weight > 0).any():
        box = box_around(zone)
        canvas[box] += for_channels(weight[box], canvas) * change[box]
    return canvas


def paste(
    scene: Scene,
    moves: Sequence[PolypMove],
    background: Pixels,
    reach: float,
    fade: float,
    relit: bool = False,
    elsewhere: bool = False,
    gains: Sequence[float] = (),
) -> tuple[Pixels, Mask]:
    """The source's polyps, resampled once, on the background; and their new mask.

    Each takes a fading collar of its surroundings along, which holds its shadow and the foot of its stalk. If `relit`,
    both are made as bright as their new place: the scope carries its own lamp, so the light belongs to the place.
    A polyp that goes `elsewhere` leaves behind any lumen that it stood against, and dims as much as the wall does.
    `gains` set each polyp's light outright.
    """
    canvas, together = background.copy(), np.zeros_like(scene.mask)
    for label, (move, mask) in enumerate(zip(moves, moved_masks(scene, moves), strict=True), start=1):
        weight = np.where(together, mask, falloff(scene, mask, reach, fade)).astype(np.float32)
        if weight.any():
            rows, columns = box = box_around(weight > 0)
            into_box, size = np.array(move.matrix) - [[0, 0, columns.start], [0, 0, rows.start]], mask[box].shape[::-1]
            polyp = cv2.warpAffine(
                scene.borderless, into_box, size, flags=cv2.INTER_LANCZOS4, borderMode=cv2.BORDER_REPLICATE
            )
            # A collar holds healthy tissue alone: nothing of another polyp, and nothing from beyond the view.
            healthy: np.ndarray = cv2.warpAffine(_usable(scene, label), into_box, size)
            if elsewhere and mask.any():
                light = polyp.mean(-1) + 1
                healthy *= np.interp(light / (np.median(light[mask[box]]) + 1e-3), _LUMEN, (0, 1)).astype(np.float32)
                old_wall = cv2.warpAffine(background, into_box, size, borderMode=cv2.BORDER_REPLICATE)
                polyp = _exposed(polyp, min(_gain(old_wall, background[box], mask[box]), _MOST_BRIGHTENING))
            elif gains and gains[label - 1] != 1:
                polyp = _with_gain(polyp, gains[label - 1])
            elif relit:
                polyp = _relit(polyp, canvas[box], (weight[box] > 0) & (weight[box] < 0.5) & (healthy > 0.99))
            canvas[box] += for_channels(weight[box] * np.maximum(healthy, mask[box]), polyp) * (polyp - canvas[box])
        together |= mask
    return canvas, together


def _relit(pixels: Pixels, canvas: Pixels, collar: Mask) -> Pixels:
    return _with_gain(pixels, _gain(pixels, canvas, collar)) if collar.any() else pixels


def _with_gain(pixels: Pixels, wanted: float) -> Pixels:
    """One gain for all channels keeps the polyp's colour. It is a curve that ends at white, so highlights stay."""
    light, gain = np.clip(pixels + 1, 0, 2), np.float32(min(wanted, _MOST_GAIN))
    return light * gain / (1 + (gain - 1) * light.mean(-1, keepdims=True) / 2) - 1


def _exposed(pixels: Pixels, gain: float) -> Pixels:
    """As `_with_gain`. What was pale from too much light takes it by channel, and so dims to red and not grey."""
    light = np.clip(pixels + 1, 0, 2) / 2
    grey = light.mean(-1, keepdims=True)
    level = grey + np.interp(grey, _PALE, (0, 1)).astype(np.float32) * (light - grey)
    return 2 * light * gain / (1 + (gain - 1) * level) - 1


def _gain(before: Pixels, after: Pixels, region: Mask) -> float:
    was, wanted = (np.clip(np.median(each[region].mean(-1) + 1) / 2, 0.05, 0.95) for each in (before, after))
    return float(np.clip(wanted / (1 - wanted) / (was / (1 - was)), 1 / _MOST_GAIN, _MOST_GAIN))


def _usable(scene: Scene, label: int) -> Plane:
    others = falloff(scene, scene.mask & (scene.labels != label), FEATHER, FEATHER)
    return np.minimum(scene.depth / (FEATHER * scene.unit), 1 - others).astype(np.float32)


@dataclass(frozen=True)
class Inpainting:
    """One frame's work in the background or the boundary stage."""

    canvas: Pixels
    weight: Plane
    window: Window
    filled: WindowPixels  # the window, with nothing of what the hole held
    hole: WindowMask
    detailed: Callable[[Pixels], Pixels]  # gives the network's answer the detail that is too fine for the window

    @classmethod
    def of_hole(
        cls, scene: Scene, canvas: Pixels, hole: Mask, polyp: Mask, config: DenoiserConfig, seed: int
    ) -> "Inpainting":
        """Replaces the hole outright: nothing of what it held may be left, so the grain comes from around it.

        `polyp` is a polyp that stays on the canvas. It is hidden from the network, which would otherwise extend it.
        """
        kept = falloff(scene, polyp, 2 * FEATHER, FEATHER)
        weight = falloff(scene, hole, FEATHER, FEATHER) * (1 - kept)
        window, zone = _window(weight, config), weight > 0
        donors = scene.donors & ~dilate(zone | polyp, FEATHER * scene.unit)

        def detailed(painted: Pixels) -> Pixels:
            picture = cv2.copyTo(painted, zone.view(np.uint8), canvas)
            return with_grain(picture, donors, zone, config.grain, np.random.default_rng(seed))

        hidden = hole | (kept == 1)
        pixels, known = window.cut_known(canvas, scene.tissue & ~hidden)
        gap = window.cut(hidden) >= 0.5
        known &= ~gap & ~_highlights_beside(gap, pixels, known)
        return cls(canvas, weight, window, fill_named(config.first_guess)(pixels, known), gap, detailed)

    @classmethod
    def of_band(cls, scene: Scene, canvas: Pixels, polyp: Mask, config: DenoiserConfig) -> "Inpainting":
        """Replaces what the window can resolve, and keeps the finer grain that it cannot."""
        band = boundary_band(polyp, scene.view)
        core = falloff(scene, polyp & ~band, BAND_INSIDE, BAND_INSIDE)
        weight = falloff(scene, band, FEATHER, FEATHER) * (1 - core)
        window = _window(falloff(scene, polyp, HOLE_MARGIN, FEATHER), config)
        (pixels, known), gap = window.cut_known(canvas, scene.tissue & ~band), window.cut(band) >= 0.5
        filled = fill_named(config.first_guess)(pixels, known & ~gap)

        def detailed(painted: Pixels) -> Pixels:
            return painted + (canvas - window.spread(window.cut_filled(canvas, scene.tissue), canvas.shape))

        return cls(canvas, weight, window, filled, gap, detailed)

    @property
    def inputs(self) -> tuple[np.ndarray, ...]:
        return self.filled, self.hole

    def finish(self, decoded: WindowPixels) -> Pixels:
        # The autoencoder's error just outside the hole would show as a colour step; carry its opposite inwards.
        error = smooth_fill(self.filled - decoded, ~self.hole)
        if not (zone := self.weight > 0).any():
            return self.canvas
        box = box_around(zone)
        weight = for_channels(self.weight[box], self.canvas)
        kept = (1 - weight) * self.canvas[box]
        self.canvas[box] = weight * self.detailed(self.window.spread(decoded + error, self.canvas.shape))[box] + kept
        return self.canvas


def _highlights_beside(gap: Mask, pixels: Pixels, known: Mask) -> Mask:
    """They are hidden from the fill, which would draw them out into streaks."""
    white, reach = to_image(smooth_fill(pixels, known & ~gap)).min(-1), max(1, len(gap) // 24)
    spots = cv2.subtract(white, cv2.medianBlur(white, 2 * reach + 1)) > _HIGHLIGHT
    return dilate(spots & dilate(gap, reach), 1.5)


@dataclass(frozen=True)
class Blending:
    """One frame's work in the blend stage, which changes the polyp's surroundings and not the polyp."""

    canvas: Pixels
    weight: Plane
    window: Window
    pasted: WindowPixels
    polyp: WindowMask

    @classmethod
    def of(cls, scene: Scene, canvas: Pixels, polyp: Mask, config: DenoiserConfig) -> "Blending":
        around = falloff(scene, polyp, HOLE_MARGIN, HOLE_MARGIN / 2)
        window = _window(around, config)
        weight = around * (1 - falloff(scene, polyp, FEATHER, FEATHER))
        pasted = window.cut_filled(canvas, scene.tissue)
        return cls(canvas, weight, window, pasted, window.cut(polyp) > 0)

    @property
    def inputs(self) -> tuple[np.ndarray, ...]:
        return self.pasted, self.polyp

    def finish(self, change: WindowPixels) -> Pixels:
        return _add(self.canvas, self.weight, self.window.spread(change, self.canvas.shape))


@dataclass(frozen=True)
class Retouching:
    """One frame's work in the boundary stage, starting from the polyp's real outline and not from a blank band."""

    band: Inpainting
    draft: WindowPixels  # the window as it is

    @classmethod
    def of(cls, scene: Scene, canvas: Pixels, polyp: Mask, config: DenoiserConfig) -> "Retouching":
        band = Inpainting.of_band(scene, canvas, polyp, config)
        return cls(band, band.window.cut_filled(canvas, scene.tissue))

    @property
    def inputs(self) -> tuple[np.ndarray, ...]:
        return *self.band.inputs, self.draft

    def finish(self, change: WindowPixels) -> Pixels:
        band = self.band
        return _add(band.canvas, band.weight, band.window.spread(change, band.canvas.shape))
