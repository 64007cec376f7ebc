"""The processor prints its text after the lens and the sensor. So it is lifted off before an edit, and put back."""

import numpy as np

from polyp_jax.data.fill import smooth_fill
from polyp_jax.data.pixels import Image, Mask, dilate, to_image, to_pixels
from polyp_jax.editing.scene import Scene
from polyp_jax.editing.turns import once

_INK = 25  # levels by which a glyph is brighter than its ground


def without_text(scene: Scene) -> tuple[Image, Mask]:
    """The frame with tissue in place of the glyphs, and the glyphs."""
    return once(scene.shared, "without text", lambda: _lift(scene)) if scene.text.any() else (scene.image, scene.text)


def _lift(scene: Scene) -> tuple[Image, Mask]:
    ink = scene.text & ((scene.image.astype(np.int16) - to_image(scene.borderless)).max(-1) > _INK)
    lifted = dilate(ink, 1.5 * scene.unit) & scene.view & ~scene.mask
    tissue = to_image(smooth_fill(to_pixels(scene.image), scene.view & ~lifted))
    return np.where(lifted[..., None], tissue, scene.image), ink


def with_text(scene: Scene, edited: Image, ink: Mask) -> Image:
    return np.where(ink[..., None], scene.image, edited) if ink.any() else edited
