"""A still frame taken apart, so that it can be filmed: one background, the polyps, and the screen's fixed border."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from jaxtyping import UInt8
from scipy import ndimage

from polyp_jax.benchmark.clips.camera import Matrix, as_seen
from polyp_jax.data.fill import smooth_fill
from polyp_jax.data.holes import fitted_margin
from polyp_jax.data.pixels import GridPlane, Image, Mask, resize, to_image, to_pixels
from polyp_jax.editing.change import Change
from polyp_jax.editing.compositing import paste
from polyp_jax.editing.editor import Editor
from polyp_jax.editing.geometry import moved_masks
from polyp_jax.editing.ink import with_text, without_text
from polyp_jax.editing.scene import CannotEdit, Scene
from polyp_metrics.storage.manifest import PolypMove

Labels = UInt8[np.ndarray, "height width"]  # each polyp's id, and 0 elsewhere

_SPECK = 6.0  # px at 512 px; a region of a mask with less than its square would blink as it is resampled
_LIGHT_CELLS, _LEAST_GAIN = 24, 0.7  # Dimmed further, a polyp looks grey.
_COLLAR_FADE = 0.7  # of the collar's width


@dataclass(frozen=True)
class Stage:
    """`scene` has no printed text. If no fill could be painted, `no_fill` says why, and the polyps must stay put."""

    source: Scene
    scene: Scene
    ink: Mask
    background: Image
    light: GridPlane  # the background's brightness, from 0 to 1
    collar: float
    no_fill: str | None

    @classmethod
    def of(cls, source: Scene, editor: Editor, seed: int) -> Self:
        source.check_editable()
        areas = np.bincount(source.labels.ravel())[1:]
        kept = 1 + np.flatnonzero(areas >= min((_SPECK * source.unit) ** 2, areas.max()))
        bare, ink = without_text(source)
        scene = Scene(bare, np.isin(source.labels, kept), source.view)
        vars(scene)["text"] = np.zeros_like(ink)  # It is lifted off, so a polyp may pass under its place.
        [fill] = editor.make([Change(source, seed, source.mask, background=seed)])
        no_fill = str(fill) if isinstance(fill, CannotEdit) else fill.fault
        if not (isinstance(fill, CannotEdit) or no_fill):
            bare = np.where((fill.image != source.image).any(-1, keepdims=True), fill.image, bare)
        background = to_image(smooth_fill(to_pixels(bare), scene.tissue))
        light = cv2.GaussianBlur(resize(background, _LIGHT_CELLS, _LIGHT_CELLS).mean(-1, np.float32) / 255, (0, 0), 1)
        return cls(source, scene, ink, background, light, fitted_margin(scene.mask), no_fill)

    def labels(self, moves: Sequence[PolypMove], camera: Matrix) -> Labels:
        """Where two polyps overlap, the later one is in front, as in `picture`."""
        labels = np.zeros(self.ink.shape, np.uint8)
        for label, mask in enumerate(moved_masks(self.scene, [as_seen(move, camera) for move in moves]), start=1):
            np.copyto(labels, label, where=mask)
        return labels

    def picture(self, moves: Sequence[PolypMove], camera: Matrix) -> Image:
        size = self.ink.shape[::-1]
        wall = cv2.warpAffine(self.background, camera, size, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
        if self.no_fill:
            return wall
        collar = self.collar * float(camera[0, 0]) * min(1, *(move.scale for move in moves))
        seen, gains = [as_seen(move, camera) for move in moves], [self._gain(move) for move in moves]
        return to_image(paste(self.scene, seen, to_pixels(wall), collar, _COLLAR_FADE * collar, gains=gains)[0])

    def _gain(self, move: PolypMove) -> float:
        """A polyp that slides takes the light of its place. Measured in each frame's collar, that would flicker."""
        x, y, width, height = move.box
        places = np.array([[x + width / 2, y + height / 2]]) + np.outer([0, 1], move.shift) * [width, height]
        cells = places / self.ink.shape[::-1] * _LIGHT_CELLS - 0.5
        was, now = ndimage.map_coordinates(self.light, cells.T[::-1], order=1, mode="nearest").clip(0.05, 0.95)
        return max(_LEAST_GAIN, float(now / (1 - now) / (was / (1 - was))))

    def on_screen(self, picture: Image) -> Image:
        """The picture inside the source's border, and under its text. Neither drifts."""
        framed = cv2.copyTo(picture, self.scene.view.view(np.uint8), self.source.image.copy())
        return with_text(self.source, framed, self.ink)
