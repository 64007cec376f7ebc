"""The square around an edit. Most of a whole frame is the source's own pixels, which flatters any editor."""

import math

import cv2
import numpy as np
from PIL import Image

from polyp_metrics.errors import InputError
from polyp_metrics.formats.images import describe_size
from polyp_metrics.interop.arrays import as_numpy
from polyp_metrics.interop.numbers import plain_numbers
from polyp_metrics.quality.similarity import as_frame

CROP_SIDE = 224  # The least: enough for the five scales of MS-SSIM, and the size that DINOv2 takes.
CONTEXT = 1.25  # The square's side over the mask's longer side, which takes in the seam.
_SMALLEST = 32


def square_around(mask: np.ndarray) -> tuple[slice, slice]:
    """The rows and columns of a square that holds all of `mask`, moved as needed to lie inside the frame.

    Only a mask longer than the frame's shorter side gives a rectangle.
    """
    mask = as_numpy(mask, "mask") != 0
    if mask.ndim != 2 or not mask.any():
        raise InputError("a crop needs a mask of shape (H, W) that is not empty")
    x, y, width, height = cv2.boundingRect(np.ascontiguousarray(mask).view(np.uint8))
    longest = max(width, height)
    side = max(longest, min(max(math.ceil(CONTEXT * longest), _SMALLEST), *mask.shape))
    return _span(y, height, side, mask.shape[0]), _span(x, width, side, mask.shape[1])


@plain_numbers
def crop_around(image: np.ndarray, mask: np.ndarray, side: int | None = None) -> np.ndarray:
    """The part of a uint8 RGB frame in `square_around(mask)`, resampled to `side` pixels each way if given.

    Otherwise it keeps the frame's own pixels, since shrinking hides blur, and is enlarged only if under `CROP_SIDE`.
    """
    image, square = as_frame(image), square_around(mask)
    if image.shape[:2] != tuple(mask.shape):
        raise InputError(f"the mask's size is {describe_size(mask)}, but the frame's is {describe_size(image)}")
    if side is None and min(image[square].shape[:2]) >= CROP_SIDE:
        return image[square].copy()
    return to_square(image[square], side or CROP_SIDE)


def to_square(image: np.ndarray, side: int) -> np.ndarray:
    """Pillow's bicubic filter widens as it shrinks, so that fine grain does not alias."""
    return np.array(Image.fromarray(image).resize((side, side), Image.Resampling.BICUBIC))


def _span(start: int, length: int, side: int, limit: int) -> slice:
    side = min(side, limit)
    first = min(max(start - (side - length) // 2, 0), limit - side)
    return slice(first, first + side)
