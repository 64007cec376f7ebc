"""An editor with no diffusion: `cv2.inpaint` and a feathered paste. It exists to show what the networks add."""

from collections.abc import Sequence

import cv2
import numpy as np

from polyp_jax.data.fill import smooth_fill
from polyp_jax.data.pixels import Image, Mask, to_image, to_pixels
from polyp_jax.editing.compositing import paste
from polyp_jax.editing.scene import Scene
from polyp_metrics.storage.manifest import PolypMove


def baseline_fill(scene: Scene, hole: Mask, method: int = cv2.INPAINT_TELEA) -> Image:
    """It is kept from reading the black border, as the background stage is."""
    borderless = to_image(smooth_fill(to_pixels(scene.image), scene.tissue & ~hole))
    return np.where(hole[..., None], cv2.inpaint(borderless, hole.view(np.uint8), 5, method), scene.image)


def baseline_paste(scene: Scene, moves: Sequence[PolypMove], background: Image) -> Image:
    return to_image(paste(scene, moves, background, collar=False)[0])
