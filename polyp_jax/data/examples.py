"""One training example for each stage, drawn from a frame. Only the generator that is passed in is random."""

from collections.abc import Callable

import cv2
import numpy as np

from polyp_jax.data.fill import Fill, smooth_fill
from polyp_jax.data.holes import HOLE_MARGIN, boundary_band, training_hole
from polyp_jax.data.pixels import Mask, Pixels, bounding_box, dilate, resize, to_pixels, unit
from polyp_jax.data.store import TrainingFrame
from polyp_jax.data.window import Window

Example = dict[str, np.ndarray]
Draw = Callable[[TrainingFrame, int, int, np.random.Generator, Fill], Example]  # frame, crop, resolution


def tissue_example(
    frame: TrainingFrame, crop: int, resolution: int, rng: np.random.Generator, _: Fill = smooth_fill
) -> Example:
    """A crop from anywhere, at any of the scales that editing uses."""
    height, width = frame.polyp.shape
    side = min(round(max(height, width) * crop / resolution * 2 ** rng.uniform(0, 1)), height, width)
    window = Window(int(rng.integers(width - side + 1)), int(rng.integers(height - side + 1)), max(side, 1), crop)
    return _turned({"pixels": window.cut_filled(_recoloured(frame, rng, 0.5), frame.tissue)}, rng)


def hole_example(
    frame: TrainingFrame, crop: int, resolution: int, rng: np.random.Generator, fill: Fill = smooth_fill
) -> Example:
    """A hole in healthy tissue, so that the network never learns to paint a polyp."""
    hole = training_hole(frame.image, frame.polyp, frame.tissue, rng)
    return _turned(_inpainting(frame, hole, crop, resolution, 2 ** rng.uniform(-0.5, 0.15), rng, fill), rng)


def band_example(
    frame: TrainingFrame, crop: int, resolution: int, rng: np.random.Generator, fill: Fill = smooth_fill
) -> Example:
    """A band along a real polyp's outline."""
    band = boundary_band(frame.polyp, frame.tissue, 2 ** rng.uniform(-0.5, 0.5))
    return _turned(_inpainting(frame, band, crop, resolution, 2 ** rng.uniform(0, 0.6), rng, fill), rng)


def segmenter_example(
    frame: TrainingFrame, crop: int, resolution: int, rng: np.random.Generator, _: Fill = smooth_fill
) -> Example:
    """The frame as a square, turned, stretched, zoomed and recoloured, as another scope might have taken it.

    Public frames all hold a polyp, and a network that sees nothing else marks something in every frame. So one example
    in five is only the tissue beside the polyp. Mirroring fills the square; others get it too, or it would be a clue.
    """
    healthy = rng.random() < 0.2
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


def _inpainting(
    frame: TrainingFrame, hole: Mask, crop: int, resolution: int, zoom: float, rng: np.random.Generator, fill: Fill
) -> Example:
    window = Window.around(hole, crop, resolution, zoom)
    pixels, tissue = window.cut_known(_recoloured(frame, rng, 0.8), frame.tissue)
    gap = window.cut(hole) > 0.5
    filled = fill(pixels, tissue & ~gap)
    return {"pixels": np.where(tissue[..., None], pixels, filled), "filled": filled, "hole": gap}


def _hue_matrix(rng: np.random.Generator) -> np.ndarray:
    """Another light or colour enhancement: it turns colours about the grey axis, and changes their saturation."""
    grey = np.full((3, 3), 1 / 3)
    turn, _ = cv2.Rodrigues(np.full(3, 3**-0.5) * rng.normal(0, 0.2))
    return grey + 2 ** rng.uniform(-1, 0.5) * (turn - grey)


def _recoloured(frame: TrainingFrame, rng: np.random.Generator, strength: float) -> Pixels:
    return cv2.LUT(frame.image, _colour_table(rng, strength))


def _colour_table(rng: np.random.Generator, strength: float) -> np.ndarray:
    """Another scope's exposure, gamma and white balance, from levels to network pixels."""
    gain = np.exp(strength * (rng.normal(0, 0.15) + rng.normal(0, 0.08, 3)))
    gamma = np.exp(strength * (rng.normal(0, 0.2) + rng.normal(0, 0.06, 3)))
    levels = np.arange(256)[:, None, None] / 255
    return to_pixels(255 * np.minimum(gain * levels**gamma, 1))


def _turned(example: Example, rng: np.random.Generator) -> Example:
    """One of the square's eight symmetries: a scope has no up."""
    quarter_turns, step = int(rng.integers(4)), int(rng.choice([1, -1]))
    return {name: np.rot90(array, quarter_turns)[::step] for name, array in example.items()}
