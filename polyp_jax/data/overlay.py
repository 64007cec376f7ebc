"""Text, digits and little bars that the processor prints over the tissue."""

import cv2
import numpy as np

from polyp_jax.data.pixels import Image, Mask, dilate, unit


def overlay_text(image: Image, view: Mask) -> Mask:
    """The print in the view, with its halo."""
    scale = unit(image)
    white = cv2.min(cv2.min(image[..., 0], image[..., 1]), image[..., 2])
    side = 2 * max(1, round(3 * scale)) + 1
    ink = cv2.morphologyEx(white, cv2.MORPH_TOPHAT, np.ones((side, side), np.uint8)) > 50
    _, labels, stats, _ = cv2.connectedComponentsWithStats(ink.view(np.uint8))
    (index,) = np.nonzero((stats[:, 3] >= max(5, 6 * scale)) & (stats[:, 3] <= 24 * scale))
    x, y, _, height = stats[index, :4].T[..., None]
    level = (abs(y - y.T) <= 1) & (abs(height - height.T) <= 1) & (abs(x - x.T) < 3 * height)
    keep = np.zeros(len(stats), bool)
    keep[index[level.sum(axis=1) >= 3]] = True
    return dilate(keep[np.asarray(labels, np.int32)], 3 * scale) & view
