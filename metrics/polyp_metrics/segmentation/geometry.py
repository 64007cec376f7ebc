"""Boxes around masks, and exact distances to them."""

import cv2
import numpy as np

Window = tuple[slice, slice]


def bounding_window(mask: np.ndarray, margin: int = 0) -> Window:
    """The box around what is not 0 in a bool or uint8 array, grown by `margin` and clipped to the frame."""
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    rows = slice(max(y - margin, 0), min(y + height + margin, mask.shape[0]))
    return rows, slice(max(x - margin, 0), min(x + width + margin, mask.shape[1]))


def squared_distances(source: np.ndarray) -> np.ndarray:
    """From each pixel to the nearest one of `source`, as whole numbers. They are exact up to 1,000 pixels."""
    rough = _distance_transform(source)
    return np.rint(np.square(rough, out=rough), out=rough).astype(np.intp)


def distances_at(source: np.ndarray, where: np.ndarray) -> np.ndarray:
    """The distance to `source` from each pixel of `where`."""
    # OpenCV answers in float32, but a squared distance between pixels is a whole number.
    return np.sqrt(np.rint(_distance_transform(source)[where].astype(np.float64) ** 2))


def _distance_transform(source: np.ndarray) -> np.ndarray:
    return cv2.distanceTransform((~source).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
