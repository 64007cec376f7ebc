"""Small operations on masks and frames, through OpenCV, where NumPy's own are several times slower."""

import cv2
import numpy as np

from polyp_jax.data.pixels import Mask, TransposedMask


def opened(mask: Mask, side: float) -> Mask:
    return cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, square(side)).view(bool)


def square(side: float) -> np.ndarray:
    return np.ones((2 * max(1, int(side / 2)) + 1,) * 2, np.uint8)


def transposed(mask: Mask) -> TransposedMask:
    return cv2.transpose(mask.view(np.uint8)).view(bool)


def largest_channel(image: np.ndarray) -> np.ndarray:
    red, green, blue = cv2.split(image)
    return cv2.max(cv2.max(red, green), blue)
