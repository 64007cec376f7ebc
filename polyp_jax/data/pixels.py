"""Array types for frames and masks, and the distances that the method states at 512 px."""

import cv2
import numpy as np
from jaxtyping import Bool, Float32, UInt8

Image = UInt8[np.ndarray, "height width 3"]
Mask = Bool[np.ndarray, "height width"]
Plane = Float32[np.ndarray, "height width"]
Pixels = Float32[np.ndarray, "height width 3"]  # from -1 to 1, as the networks see them

# Within one call, axes of the same name have the same size, and the tests check that. These have another size.
WindowMask = Bool[np.ndarray, "size size"]
WindowPixels = Float32[np.ndarray, "size size 3"]
GridMask = Bool[np.ndarray, "rows columns"]
GridPlane = Float32[np.ndarray, "rows columns"]
TransposedMask = Bool[np.ndarray, "width height"]

REFERENCE_SIDE = 512


def unit(array: np.ndarray) -> float:
    """How many pixels of this frame make one pixel of the same frame at 512 px."""
    return max(array.shape[:2]) / REFERENCE_SIDE


def distance_to(mask: Mask, reach: float | None = None) -> Plane:
    """Euclidean distance from each pixel to the nearest one of the mask; huge when the mask is empty.

    With a `reach`, distances beyond it may be infinite, and only the mask's surroundings are computed.
    """
    near: tuple[slice, slice] = np.s_[:, :]
    if reach is not None:
        x, y, width, height = bounding_box(mask)
        pad = int(reach) + 1
        near = np.s_[max(0, y - pad) : y + height + pad, max(0, x - pad) : x + width + pad]
    distance = np.full(mask.shape, np.inf, np.float32)
    found = cv2.distanceTransform((~mask[near]).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    # OpenCV's last digit depends on the number of cores and on the array's address. The square is an integer.
    distance[near] = np.sqrt(np.rint(cv2.multiply(found, found)))
    return distance


def dilate(mask: Mask, radius: float) -> Mask:
    return distance_to(mask, radius) <= radius


def erode(mask: Mask, radius: float) -> Mask:
    """The frame's own edge does not erode the mask."""
    return distance_to(~mask) > radius


def bounding_box(mask: Mask) -> tuple[int, int, int, int]:
    """x, y, width and height."""
    x, y, width, height = cv2.boundingRect(mask.astype(np.uint8))
    return x, y, width, height


def resize(array: np.ndarray, width: int, height: int) -> np.ndarray:
    """Average when shrinking and interpolate when enlarging, so that no value leaves the input's range."""
    shrinking = width * height < array.shape[0] * array.shape[1]
    return cv2.resize(array, (width, height), interpolation=cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR)


def blur_within(array: np.ndarray, within: Mask, sigma: float) -> np.ndarray:
    """A Gaussian mean over `within` alone, so that neither the border nor a polyp counts as detail."""
    weight = within.astype(np.float32)
    shape = (*weight.shape, *[1] * (array.ndim - 2))
    total = np.maximum(cv2.GaussianBlur(weight, (0, 0), sigma), 1e-6).reshape(shape)
    return cv2.GaussianBlur(array * weight.reshape(shape), (0, 0), sigma) / total


def to_pixels(image: np.ndarray) -> Pixels:
    return image.astype(np.float32) / 127.5 - 1


def to_image(pixels: np.ndarray) -> Image:
    return np.rint((np.clip(pixels, -1, 1) + 1) * 127.5).astype(np.uint8)
