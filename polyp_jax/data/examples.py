"""One training example for each stage, drawn from a frame. Only the generator that is passed in is random.

Pictures stay uint8 until they are on the device: that is a quarter of the work, and of the bytes to send.
"""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from polyp_jax.data.fill import fold_fill, smooth_fill
from polyp_jax.data.holes import HOLE_MARGIN, boundary_band, training_hole
from polyp_jax.data.pixels import Image, Mask, bounding_box, dilate, resize, to_image, to_pixels, unit
from polyp_jax.data.store import TrainingFrame
from polyp_jax.data.window import Window


@dataclass(frozen=True)
class Framing:
    """An example is `crop` pixels of a window such as the editor cuts; see `Window.around`."""

    crop: int
    window: int
    resolution: int
    folds: bool = False  # the first guess carries folds through a hole


Example = dict[str, np.ndarray]
Draw = Callable[[TrainingFrame, Framing, np.random.Generator], Example]


def tissue_example(frame: TrainingFrame, framing: Framing, rng: np.random.Generator) -> Example:
    """A crop from anywhere, at any of the scales that editing uses. A third are at the closest, as small polyps are."""
    shrink = min(2 ** max(0, rng.uniform(-0.5, 1)) / framing.resolution, 1 / framing.window)
    side = max(1, round(max(frame.polyp.shape) * framing.crop * shrink))
    y, x = (int(rng.integers(min(0, each - side), max(0, each - side) + 1)) for each in frame.polyp.shape)
    window = Window(x, y, side, framing.crop)
    pixels = cv2.LUT(window.cut_image(frame.image), _colour_table(rng, 0.5))
    return _turned({"pixels": smooth_fill(pixels, window.cut_mask(frame.tissue))}, rng)


def hole_example(frame: TrainingFrame, framing: Framing, rng: np.random.Generator) -> Example:
    """A hole in healthy tissue, so that the network never learns to paint a polyp."""
    hole = training_hole(frame.image, frame.polyp, frame.tissue, rng)
    return _inpainting(frame, hole, framing, 2 ** rng.uniform(-0.5, 0.15), rng)


def band_example(frame: TrainingFrame, framing: Framing, rng: np.random.Generator) -> Example:
    """A band along a real polyp's outline."""
    band = boundary_band(frame.polyp, frame.tissue, 2 ** rng.uniform(-0.5, 0.5))
    return _inpainting(frame, band, framing, 2 ** rng.uniform(-0.25, 0.25), rng)


def segmenter_example(frame: TrainingFrame, framing: Framing, rng: np.random.Generator) -> Example:
    """The frame as a square, turned, stretched, zoomed and recoloured, as another scope might have taken it.

    Public frames all hold a polyp, and a network that sees nothing else marks something in every frame. So one example
    in five is only the tissue beside the polyp. Mirroring fills the square; others get it too, or it would be a clue.
    """
    crop, healthy = framing.crop, rng.random() < 0.2
    part = _beside(frame.polyp) if healthy else np.s_[:, :]
    zoom = 2 ** (rng.triangular(-1.4, 0, 0.8) + rng.uniform(-0.15, 0.15, 2))
    sides = np.maximum(1, np.rint(crop * zoom * np.divide(frame.polyp[part].shape, frame.polyp.shape)[::-1]))
    warp: np.ndarray = cv2.getRotationMatrix2D(tuple(sides / 2), rng.uniform(-30, 30), 1)
    warp[:, 2] += (crop - sides) / 2 + rng.uniform(-0.1, 0.1, 2) * crop
    border = cv2.BORDER_REFLECT if rng.random() < (0.8 if healthy else 0.4) else cv2.BORDER_CONSTANT
    image, polyp = (
        cv2.warpAffine(resize(array[part], *sides.astype(int)), warp, (crop, crop), borderMode=border)
        for array in (frame.image, frame.polyp.astype(np.float32))
    )
    sharpness = rng.choice([0.0, 1.0, 1.0, rng.uniform(1, 2.5)])
    image = cv2.addWeighted(image, sharpness, cv2.GaussianBlur(image, (0, 0), rng.uniform(0.4, 1.5)), 1 - sharpness, 0)
    pixels = cv2.LUT(cv2.transform(image, _hue_matrix(rng)), _colour_table(rng, 1.2))
    return _turned({"pixels": pixels, "polyp": polyp}, rng)


def _beside(polyp: Mask) -> tuple[slice, slice]:
    """The largest side of the frame that is clear of the polyp's box, or the whole frame if all four are slivers."""
    x, y, width, height = bounding_box(dilate(polyp, HOLE_MARGIN * unit(polyp)))
    sides = np.s_[:y, :], np.s_[y + height :, :], np.s_[:, :x], np.s_[:, x + width :]
    largest = max(sides, key=lambda side: polyp[side].size)
    return largest if polyp[largest].size > polyp.size / 5 else np.s_[:, :]


def _inpainting(frame: TrainingFrame, hole: Mask, framing: Framing, zoom: float, rng: np.random.Generator) -> Example:
    """`span` is the example's side as a share of the frame's long side."""
    whole = Window.around(hole, framing.window, framing.resolution, zoom)
    window = whole.narrowed(hole, framing.crop)
    pixels = cv2.LUT(window.cut_image(frame.image), _colour_table(rng, 0.8))
    tissue, gap = window.cut_mask(frame.tissue), window.cut_mask(hole)
    known = tissue & ~gap
    filled = to_image(fold_fill(to_pixels(pixels), known)) if framing.folds else smooth_fill(pixels, known)
    cv2.copyTo(filled, (~tissue).view(np.uint8), pixels)
    span = np.asarray(window.side / max(hole.shape), np.float32)
    return _turned({"pixels": pixels, "filled": filled, "hole": gap}, rng) | {"span": span}


def _hue_matrix(rng: np.random.Generator) -> np.ndarray:
    """Another light or colour enhancement: it turns colours about the grey axis, and changes their saturation."""
    grey = np.full((3, 3), 1 / 3)
    turn, _ = cv2.Rodrigues(np.full(3, 3**-0.5) * rng.normal(0, 0.2))
    return grey + 2 ** rng.uniform(-1, 0.5) * (turn - grey)


def _colour_table(rng: np.random.Generator, strength: float) -> Image:
    """Another scope's exposure, gamma and white balance."""
    gain = np.exp(strength * (rng.normal(0, 0.15) + rng.normal(0, 0.08, 3)))
    gamma = np.exp(strength * (rng.normal(0, 0.2) + rng.normal(0, 0.06, 3)))
    levels = np.arange(256)[:, None, None] / 255
    return np.rint(255 * np.minimum(gain * levels**gamma, 1)).astype(np.uint8)


def _turned(example: Example, rng: np.random.Generator) -> Example:
    """One of the square's eight symmetries: a scope has no up."""
    transpose, flip = rng.random() < 0.5, int(rng.integers(-1, 3))  # to OpenCV, -1 is both axes; 2 stands for neither

    def turn(array: np.ndarray) -> np.ndarray:
        plain = array.view(np.uint8) if array.dtype == bool else array
        plain = cv2.transpose(plain) if transpose else plain
        return (plain if flip == 2 else cv2.flip(plain, flip)).view(array.dtype)

    return {name: turn(array) for name, array in example.items()}
