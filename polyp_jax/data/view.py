"""The endoscope's field of view: the screen less its border, panels, bars, text and insets."""

import cv2
import numpy as np

from polyp_jax.data.morphology import opened, square, transposed
from polyp_jax.data.pixels import GridMask, Image, Mask, dilate, erode, unit
from polyp_jax.data.screen import NOISE, cold_boxes, colour_steps, contrast_with_border, corner_insets, main_band
from polyp_jax.data.view_outline import completed, main_hull

_WORKING_SIDE = 340  # px, about; the view is found on a grid of this size
_THICKEST_PRINT = 15  # px at 512 px; anything thinner than this is not tissue
_RIM = 4  # px at 512 px over which the picture fades into the border


def field_of_view(image: Image, polyp: Mask) -> Mask:
    """Where an edit may paint. The polyp tells which picture is meant, on a screen with several."""
    step = max(1, round(max(polyp.shape) / _WORKING_SIDE))
    # Averaging would merge lines of text into blocks as solid as tissue.
    view = _view_of(image[::step].take(np.arange(0, polyp.shape[1], step), axis=1), polyp[::step, ::step].copy())
    return view if step == 1 else _enlarged(view, image, step)


def clear_of_rim(view: Mask) -> Mask:
    """The view less its rim, whose darkened pixels would tint a fill."""
    return erode(view, max(1.5, _RIM * unit(view)))


def _view_of(image: Image, polyp: Mask) -> Mask:
    view = window = np.zeros(polyp.shape, bool)
    level, upright = colour_steps(image), colour_steps(cv2.transpose(image))  # the second stays transposed
    scale, border = unit(image), [np.zeros(3, np.uint8)]
    while True:  # A bar may span only what a side panel leaves, and either may hide another colour of border.
        contrast, border = contrast_with_border(image, polyp, border)
        lit = opened(contrast > NOISE, _THICKEST_PRINT * scale)
        pane = main_band(lit, level, polyp), main_band(transposed(lit), upright, transposed(polyp))
        if lit[pane].shape == lit.shape:
            break
        image, polyp, level, window = (each[pane] for each in (image, polyp, level, window))
        upright = upright[pane[::-1]]
    insets = corner_insets(lit, level, upright, polyp) | cold_boxes(image, polyp)
    tissue = opened(lit & ~insets, _THICKEST_PRINT * scale)
    if tissue.any():
        outline = completed(main_hull(tissue, polyp), contrast)
        # The outline cuts across small dents and takes in JPEG's ringing, so near it each pixel must be lit itself.
        core = cv2.erode(outline.view(np.uint8), square(2 * _RIM * scale)).view(bool)
        clearly_lit = contrast > (cv2.dilate(contrast, square(3)) // 3).clip(NOISE, 4 * NOISE)
        # A box is found a little too large. Beside a black one, that would leave a bright line of the old picture.
        beside_black = dilate(opened(insets & ~lit, 7), 3) & dilate(~insets, 3)
        insets &= ~(beside_black & clearly_lit)
        window[:] = opened((core | outline & clearly_lit) & ~insets, 3)
    return view


def _enlarged(view: GridMask, image: Image, step: int) -> Mask:
    """Between grid points that disagree, each pixel follows the one that is nearest to it in colour."""
    height, width = image.shape[:2]
    large = np.ascontiguousarray(view.repeat(step, axis=1)[:, :width].repeat(step, axis=0)[:height])
    mixed = cv2.morphologyEx(view.view(np.uint8), cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8), anchor=(0, 0))
    top, left = (step * each for each in np.divmod(np.flatnonzero(mixed.view(bool)), view.shape[1]))

    def around(offsets: np.ndarray) -> np.ndarray:
        rows, columns = np.minimum(top + offsets[:, None], height - 1), np.minimum(left + offsets[:, None], width - 1)
        return (rows[:, None] * width + columns).reshape(len(offsets) ** 2, -1)

    pixels, points = around(np.arange(step)), around(np.array([0, step]))
    ours, theirs = (image.reshape(-1, 3).take(each, axis=0).astype(np.int16) for each in (pixels, points))
    distance = sum(np.abs(ours[..., channel] - theirs[:, None, :, channel]) for channel in range(3))
    inside = large.take(points)[:, None]
    large.put(pixels, np.where(inside, distance, 999).min(axis=0) < np.where(inside, 999, distance).min(axis=0))
    return large
