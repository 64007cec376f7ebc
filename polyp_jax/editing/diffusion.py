"""The `diffusion` and `paper` editors: fill a hole, paste the polyp, blend it in and repaint its outline.

`paper` takes every polyp through all of that (Polyp-E, III-A). `diffusion` first carries the real tissue along with the
polyp as far as it stretches, and leaves to the networks only what is then uncovered, and any seam.
"""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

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
from polyp_jax.weights.folder import DENOISERS, Folder, Weights, read_config, read_weights
from polyp_metrics.errors import InputError
from polyp_metrics.storage.manifest import PolypMove

_MOST_STRETCH = 2.2  # of real tissue; beyond it, the network paints
_LONGEST_CARRY = 0.5  # of the polyp's box
_COLLAR_FADE = 0.7  # of the collar's width
_BACKGROUND_TRIES = 3


@dataclass
class _Work:
    """An edit on its way through the stages."""

    change: Change
    canvas: Pixels
    mask: Mask  # of the polyps that are on the canvas now
    hole: Mask
    collar: float = 0.0  # in px at 512 px, if the polyps are still to be pasted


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
        self._backgrounds: WeakKeyDictionary[Scene, dict[int, Edit]] = WeakKeyDictionary()

    def make(self, changes: Sequence[Change]) -> list[Edit]:
        works, configs = [self._uncover(change) for change in changes], self._device.configs
        holed = [work for work in works if work.hole.any() and work.change.background is None]
        turns = [
            Inpainting.of_hole(w.change.scene, w.canvas, w.hole, w.mask, configs["background"], w.change.seed)
            for w in holed
        ]
        self._run("background", holed, turns)
        pasted = [work for work in works if work.collar]
        for w in pasted:
            collar = w.collar, _COLLAR_FADE * w.collar
            w.canvas, w.mask = paste(w.change.scene, w.change.moves, w.canvas, *collar, relit=not self._plain)
        if "blend" in self._stages:
            config, reconstruct = configs["blend"], self._device.reconstruct
            blends = [Blending.of(w.change.scene, w.canvas, w.mask, config, reconstruct) for w in pasted]
            self._run("blend", pasted, blends)
        if "boundary" in self._stages:
            turn = Inpainting.of_band if self._plain else Retouching.of
            self._run("boundary", pasted, [turn(w.change.scene, w.canvas, w.mask, configs["boundary"]) for w in pasted])
        return [Edit(to_image(w.canvas), w.mask, w.change.moves, hole=w.hole if w.hole.any() else None) for w in works]

    def decode_whole(self, image: Image) -> Image:
        """The frame with every pixel from the decoder, as in the paper."""
        config = self._device.configs["background"]
        side = config.resolution // config.factor * config.factor
        decoded = self._device.reconstruct(to_pixels(resize(image, side, side)))
        return to_image(cv2.resize(decoded, image.shape[1::-1], interpolation=cv2.INTER_CUBIC))

    def _uncover(self, change: Change) -> _Work:
        """Everything that comes before the networks."""
        scene = change.scene
        if change.background is not None:
            shared = self._background(scene, change.background)
            collar = self._collar(self._margin(scene.mask), change.moves) if change.moves else 0.0
            return _Work(change, to_pixels(shared.image), shared.mask, shared.hole, collar)
        if change.remove is not None:
            staying = scene.mask & ~change.remove
            hole = polyp_hole(change.remove, scene.view & ~staying, self._margin(change.remove))
            return _Work(change, to_pixels(scene.image), staying, hole)
        shares = [0.0 if self._plain else _carried_share(move) for move in change.moves]
        carried = carry(scene, [part_of(*pair) for pair in zip(change.moves, shares, strict=True)], _MOST_STRETCH)
        if min(shares) == 1:
            uncovered = carried.torn & (falloff(scene, carried.mask, FEATHER, FEATHER) == 0)
            return _Work(change, to_pixels(carried.image), carried.mask, uncovered)
        margin = self._margin(carried.mask)
        hole = carried.torn | polyp_hole(carried.mask, scene.view, margin)
        return _Work(change, to_pixels(carried.image), np.zeros_like(hole), hole, self._collar(margin, change.moves))

    def _background(self, scene: Scene, seed: int) -> Edit:
        """The first fill that passes the checks. No edit can draw it again, since others stand on it."""
        known = self._backgrounds.setdefault(scene, {})
        if seed not in known:
            for attempt in range(_BACKGROUND_TRIES):
                [fill] = self.make([Change(scene, seed + attempt, scene.mask)])
                if not find_fault(scene, fill):
                    break
            known[seed] = fill
        return known[seed]

    def _collar(self, margin: float, moves: Sequence[PolypMove]) -> float:
        return max(FEATHER, margin if self._plain else margin * min(1, *(move.scale for move in moves)))

    def _margin(self, polyp: Mask) -> float:
        return HOLE_MARGIN if self._plain else fitted_margin(polyp)

    def _run(self, stage: str, works: Sequence[_Work], turns: Sequence[Inpainting | Blending | Retouching]) -> None:
        decoded = self._device.run(stage, [turn.inputs for turn in turns], [work.change.seed for work in works])
        for work, turn, window in zip(works, turns, decoded, strict=True):
            if not np.isfinite(window).all():
                raise InputError(f"the model's {stage} stage gave values that are not finite; its weights are unusable")
            work.canvas = turn.finish(window)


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
