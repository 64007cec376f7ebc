"""The `diffusion` and `paper` editors: fill a hole, paste the polyp, blend it in and repaint its outline.

`paper` takes every polyp through all of that (Polyp-E, III-A). `diffusion` first carries the real tissue along with the
polyp as far as it stretches, and leaves to the networks only what is then uncovered, and any seam.
"""

import hashlib
from collections.abc import Collection, Sequence
from functools import partial

import cv2
import msgspec
import numpy as np

from polyp_jax.data.holes import HOLE_MARGIN, fitted_margin, polyp_hole
from polyp_jax.data.pixels import Image, Mask, Pixels, resize, to_image, to_pixels
from polyp_jax.editing.change import Change, Edit
from polyp_jax.editing.checks import find_fault
from polyp_jax.editing.compositing import FEATHER, Blending, Inpainting, Retouching, falloff, paste
from polyp_jax.editing.device import DeviceStages
from polyp_jax.editing.flow import SCALES, carry
from polyp_jax.editing.geometry import part_of
from polyp_jax.editing.scene import Scene
from polyp_jax.editing.turns import once, side_by_side
from polyp_jax.weights.folder import DENOISERS, Folder, Weights, read_config, read_weights
from polyp_metrics.errors import InputError
from polyp_metrics.storage.manifest import PolypMove

_MOST_STRETCH = 2.2  # of real tissue; beyond it, the network paints
_LONGEST_CARRY = 0.5  # of the polyp's box
_COLLAR_FADE = 0.7  # of the collar's width
_BACKGROUND_TRIES = 3


class Diffusion:
    """`plain` is the paper's method. Leaving one of `stages` out shows what it adds."""

    waived: tuple[str, ...] = ()

    def __init__(
        self,
        folder: Folder,
        *,
        plain: bool = False,
        stages: Collection[str] = ("blend", "boundary"),
        rows_per_device: int | None = None,
        precision: str = "float32",
        whole_frame: bool = False,
    ) -> None:
        weights = _read_networks(folder)
        identity = [precision, whole_frame, *((each.config, each.digest) for each in weights.values())]
        self.name = "paper" if plain else "diffusion"
        self.digest = hashlib.sha256(msgspec.json.encode(identity)).hexdigest()
        self.notes = read_config(folder).notes
        self._plain, self._stages = plain, stages
        self._device = DeviceStages(weights, rows_per_device, precision)
        self.batch_size = self._device.batch_size

    def make(self, changes: Sequence[Change]) -> list[Edit]:
        return side_by_side(self._edit, changes, self.batch_size)

    def decode_whole(self, image: Image) -> Image:
        """The frame with every pixel from the decoder, as in the paper."""
        config = self._device.configs["background"]
        side = config.resolution // config.factor * config.factor
        decoded = self._device.reconstruct(to_pixels(resize(image, side, side)))
        return to_image(cv2.resize(decoded, image.shape[1::-1], interpolation=cv2.INTER_CUBIC))

    def _edit(self, change: Change) -> Edit:
        scene = change.scene
        if change.background is not None:
            shared = once(scene.shared, (self, change.background), partial(self._background, scene, change.background))
            if not change.moves:
                return shared
            return self._pasted(change, to_pixels(shared.image), shared.hole, self._margin(scene.mask))
        if change.remove is not None:
            staying = scene.mask & ~change.remove
            hole = polyp_hole(change.remove, scene.view & ~staying, self._margin(change.remove))
            canvas = self._filled(change, scene.image, hole, staying)
            if change.moves:
                return self._pasted(change, canvas, hole, self._margin(scene.mask) / 2)
            return Edit(to_image(canvas), staying, hole=hole if hole.any() else None)
        shares = [0.0 if self._plain else _carried_share(move) for move in change.moves]
        carried = carry(scene, [part_of(*pair) for pair in zip(change.moves, shares, strict=True)], _MOST_STRETCH)
        if min(shares) < 1:
            margin = self._margin(carried.mask)
            hole = carried.torn | polyp_hole(carried.mask, scene.view, margin)
            return self._pasted(change, self._filled(change, carried.image, hole, np.zeros_like(hole)), hole, margin)
        if carried.torn.any() and (hole := carried.torn & (falloff(scene, carried.mask, FEATHER, FEATHER) == 0)).any():
            image = to_image(self._filled(change, carried.image, hole, carried.mask))
            return Edit(image, carried.mask, change.moves, hole=hole)
        return Edit(carried.image, carried.mask, change.moves)

    def _filled(self, change: Change, image: Image, hole: Mask, polyp: Mask) -> Pixels:
        """The image with its hole painted. `polyp` is a polyp that stays in it."""
        canvas, config = to_pixels(image), self._device.configs["background"]
        if not hole.any():
            return canvas
        return self._run(
            "background", change, Inpainting.of_hole(change.scene, canvas, hole, polyp, config, change.seed)
        )

    def _pasted(self, change: Change, canvas: Pixels, hole: Mask | None, margin: float) -> Edit:
        """The moved polyps on the canvas, each with a collar as wide as `margin`, or narrower if it shrank."""
        scene, configs = change.scene, self._device.configs
        collar = max(FEATHER, margin if self._plain else margin * min(1, *(move.scale for move in change.moves)))
        relit, elsewhere = not self._plain, change.background is not None and not self._plain
        canvas, mask = paste(scene, change.moves, canvas, collar, _COLLAR_FADE * collar, relit, elsewhere)
        if "blend" in self._stages:
            canvas = self._run("blend", change, Blending.of(scene, canvas, mask, configs["blend"]))
        if "boundary" in self._stages:
            turn = Inpainting.of_band if self._plain else Retouching.of
            canvas = self._run("boundary", change, turn(scene, canvas, mask, configs["boundary"]))
        return Edit(to_image(canvas), mask, change.moves, hole=hole if hole is not None and hole.any() else None)

    def _background(self, scene: Scene, seed: int) -> Edit:
        """The first fill that passes the checks. No edit can draw it again, since others stand on it."""
        for attempt in range(_BACKGROUND_TRIES):
            fill = self._edit(Change(scene, seed + attempt, scene.mask))
            if not find_fault(scene, fill):
                break
        return fill

    def _margin(self, polyp: Mask) -> float:
        return HOLE_MARGIN if self._plain else fitted_margin(polyp)

    def _run(self, stage: str, change: Change, turn: Inpainting | Blending | Retouching) -> Pixels:
        window = self._device.run(stage, turn.inputs, change.seed)
        if not np.isfinite(window).all():
            raise InputError(f"the model's {stage} stage gave values that are not finite; its weights are unusable")
        return turn.finish(window)


def _carried_share(move: PolypMove) -> float:
    """How much of the move the tissue around the polyp can follow. A polyp that goes far leaves its tissue behind."""
    if max(map(abs, move.shift)) > _LONGEST_CARRY:
        return 0.0
    return 1.0 if move.scale >= SCALES[0] else (1 - SCALES[0]) / (1 - move.scale)


def _read_networks(folder: Folder) -> dict[str, Weights]:
    weights = {stage: read_weights(folder, stage) for stage in ("autoencoder", *DENOISERS)}
    for stage in DENOISERS:
        config, autoencoder = weights[stage].config, weights["autoencoder"]
        if not config.fits(autoencoder.config) or weights[stage].autoencoder not in (None, autoencoder.digest):
            raise InputError(f"{folder}: the {stage} stage was trained with another autoencoder; train it again")
        if (config.condition == "none") != (stage == "blend"):
            raise InputError(f"{folder}: the {stage} stage cannot have the condition {config.condition!r}")
    return weights
