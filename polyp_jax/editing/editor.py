"""The editor: remove a polyp, or paste it back scaled or shifted (Polyp-E, III-A)."""

import hashlib
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import cv2
import msgspec
import numpy as np

from polyp_jax.data.pixels import Image, Mask, Pixels, resize, to_image, to_pixels
from polyp_jax.editing.checks import find_fault
from polyp_jax.editing.compositing import Blending, Inpainting, paste
from polyp_jax.editing.device import DeviceStages
from polyp_jax.editing.geometry import projections, scaled, shifted
from polyp_jax.editing.scene import Scene
from polyp_jax.models.config import LATENT_FACTOR
from polyp_jax.weights.folder import BUNDLED, DENOISERS, Folder, read_config, read_weights
from polyp_metrics.errors import InputError
from polyp_metrics.interop.arrays import as_numpy
from polyp_metrics.storage.manifest import PolypMove

METHOD_VERSION = 1  # raise it with any change to the pixels that an edit gives, so that no benchmark mixes the two
SCALE_LIMITS = (0.1, 4.0)
SHIFT_LIMIT = 4.0


@dataclass(frozen=True)
class Edit:
    """An edited frame, its mask, what was done to each polyp (nothing, for a removal), and any check it failed."""

    image: Image
    mask: Mask
    moves: tuple[PolypMove, ...] = ()
    fault: str | None = None


@dataclass(frozen=True)
class Placement:
    """Polyps to be put back on their frame's healthy background."""

    scene: Scene
    background: Image
    moves: tuple[PolypMove, ...]
    seed: int


class Editor:
    """A model folder's autoencoder and three denoisers, ready to edit. `model=None` is the bundled model.

    `whole_frame` passes each edit whole through the autoencoder, as the paper does, and so changes every pixel.
    """

    def __init__(
        self,
        model: Folder | None = None,
        *,
        rows_per_device: int | None = None,
        precision: Literal["float32", "bfloat16"] = "float32",
        whole_frame: bool = False,
    ) -> None:
        folder = BUNDLED if model is None else model
        weights = {stage: read_weights(folder, stage) for stage in ("autoencoder", *DENOISERS)}
        for stage in DENOISERS:
            config, autoencoder = weights[stage].config, weights["autoencoder"]
            other_latents = config.latent_channels != autoencoder.config.latent_channels
            if other_latents or weights[stage].autoencoder not in (None, autoencoder.digest):
                raise InputError(f"{folder}: the {stage} stage was trained with another autoencoder; train it again")
            if (config.condition == "none") != (stage == "blend"):
                raise InputError(f"{folder}: the {stage} stage cannot have the condition {config.condition!r}")
        identity = [precision, whole_frame, *((each.config, each.digest) for each in weights.values())]
        self.model_hash = hashlib.sha256(msgspec.json.encode(identity)).hexdigest()
        self.notes = read_config(folder).notes
        self._whole_frame = whole_frame
        self._stages = DeviceStages(weights, rows_per_device, precision)

    @property
    def batch_size(self) -> int:
        return self._stages.batch_size

    def edit(
        self,
        image: Image,
        mask: Mask,
        *,
        remove: bool = False,
        scale: float | None = None,
        shift: tuple[float, float] | None = None,
        seed: int = 0,
    ) -> Edit:
        """Do one of three things to every polyp of a uint8 RGB frame with a bool mask.

        `scale` is a factor. `shift` is right and down, as shares of each polyp's box; a polyp that the view's edge cuts
        gets the nearest shift that keeps it on that edge, and `Edit.moves` says which.
        """
        check_request(remove, scale, shift, seed)
        scene = Scene(as_numpy(image, "image"), as_numpy(mask, "mask"))
        scene.check_editable()
        moves = scaled(scene, [scale]) if scale else shifted(scene, projections(shift)) if shift else ()
        [background] = self.backgrounds([scene], [seed])
        edit = Edit(background, np.zeros_like(scene.mask))
        if not remove:
            [edit] = self.place([Placement(scene, background, moves, seed)])
        fault = find_fault(scene, edit.image, scene.hole, edit.mask, moves)
        return replace(edit, image=self.deliver(edit.image), fault=fault)

    # The methods below serve this package's benchmark builder and tools, and may change.

    def backgrounds(self, scenes: Sequence[Scene], seeds: Sequence[int], holes: Sequence[Mask] = ()) -> list[Image]:
        """Stage 1: each frame with healthy tissue in its hole, which is by default that of its polyps."""
        rows = zip(scenes, holes or [scene.hole for scene in scenes], seeds, strict=True)
        turns = [
            Inpainting.of_hole(scene, hole, self._stages.configs["background"], seed) for scene, hole, seed in rows
        ]
        return [to_image(canvas) for canvas in self._run("background", turns, seeds)]

    def place(self, placements: Sequence[Placement], stages: Collection[str] = ("blend", "boundary")) -> list[Edit]:
        """Stages 2 and 3: paste the polyps, blend their surroundings, and repaint their outlines."""
        pasted = [paste(each.scene, each.moves, each.background) for each in placements]
        canvases, masks = [canvas for canvas, _ in pasted], [mask for _, mask in pasted]
        for stage, prepare in (("blend", Blending.of), ("boundary", Inpainting.of_band)):
            if stage in stages:
                rows = zip(placements, canvases, masks, strict=True)
                turns = [prepare(each.scene, canvas, mask, self._stages.configs[stage]) for each, canvas, mask in rows]
                canvases = self._run(stage, turns, [each.seed for each in placements])
        finished = zip(placements, canvases, masks, strict=True)
        return [Edit(to_image(canvas), mask, each.moves) for each, canvas, mask in finished]

    def deliver(self, image: Image) -> Image:
        """The checked edit as it is saved: unchanged, or with every pixel from the decoder, as in the paper."""
        if not self._whole_frame:
            return image
        side = self._stages.configs["background"].resolution // LATENT_FACTOR * LATENT_FACTOR
        decoded = self._stages.reconstruct(to_pixels(resize(image, side, side)))
        return to_image(cv2.resize(decoded, image.shape[1::-1], interpolation=cv2.INTER_CUBIC))

    def _run(self, stage: str, turns: Sequence[Inpainting | Blending], seeds: Sequence[int]) -> list[Pixels]:
        decoded = self._stages.run(stage, [turn.inputs for turn in turns], seeds)
        if not all(np.isfinite(window).all() for window in decoded):
            raise InputError(f"the model's {stage} stage gave values that are not finite; its weights are unusable")
        return [turn.finish(window) for turn, window in zip(turns, decoded, strict=True)]


def check_request(remove: bool, scale: float | None, shift: tuple[float, float] | None, seed: int) -> None:
    if remove + (scale is not None) + (shift is not None) != 1:
        raise InputError("choose exactly one of remove, scale and shift")
    if scale is not None and not SCALE_LIMITS[0] <= scale <= SCALE_LIMITS[1]:
        raise InputError(f"the scale is a factor from {SCALE_LIMITS[0]} to {SCALE_LIMITS[1]}, such as 1.2; not {scale}")
    if shift is not None and not all(math.isfinite(share) and abs(share) <= SHIFT_LIMIT for share in shift):
        raise InputError(f"a shift is a share of the polyp's box, such as 0.2, and at most {SHIFT_LIMIT}; not {shift}")
    if seed < 0:
        raise InputError(f"the seed must not be negative, and is {seed}")
