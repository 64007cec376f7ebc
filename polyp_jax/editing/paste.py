"""The `paste` editor: `cv2.inpaint` and a feathered paste. It is the baseline that shows what the others add."""

from collections.abc import Sequence

import cv2
import numpy as np

from polyp_jax.data.fill import smooth_fill
from polyp_jax.data.holes import HOLE_MARGIN, polyp_hole
from polyp_jax.data.pixels import Image, Mask, to_image, to_pixels
from polyp_jax.editing.change import Change, Edit
from polyp_jax.editing.checks import BLOTCHY, FLAT
from polyp_jax.editing.compositing import FEATHER, paste
from polyp_jax.editing.scene import Scene
from polyp_jax.editing.turns import once


class Paste:
    name, digest, batch_size = "paste", "paste", 1
    waived: tuple[str, ...] = (FLAT, BLOTCHY)
    notes: tuple[str, ...] = (
        "These edits come from the paste editor, a baseline with no network. Its fills are flat and streaked, and are "
        "not checked for that. Read each drop net of control, and each alarm beside sham.",
    )

    def make(self, changes: Sequence[Change]) -> list[Edit]:
        return [_edit(change) for change in changes]


def _edit(change: Change) -> Edit:
    scene = change.scene
    region = scene.mask if change.remove is None else change.remove
    if region is scene.mask:
        background, hole = once(scene.shared, Paste, lambda: _fill(scene, region))
    else:
        background, hole = _fill(scene, region)
    if not change.moves:
        return Edit(background, scene.mask & ~region, hole=hole)
    canvas, mask = paste(scene, change.moves, to_pixels(background), FEATHER, FEATHER)
    return Edit(to_image(canvas), mask, change.moves, hole=hole & ~mask)


def _fill(scene: Scene, region: Mask) -> tuple[Image, Mask]:
    """It is kept from reading the black border, as the networks are."""
    hole = polyp_hole(region, scene.view, HOLE_MARGIN) & (region | ~scene.mask)
    borderless = to_image(smooth_fill(to_pixels(scene.image), scene.tissue & ~hole))
    painted = cv2.inpaint(borderless, hole.view(np.uint8), 5, cv2.INPAINT_TELEA)
    return np.where(hole[..., None], painted, scene.image), hole
