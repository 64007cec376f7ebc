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
    near = np.s_[:, :] if reach is None else box_around(mask, int(reach) + 1)
    distance = np.full(mask.shape, np.inf, np.float32)
    found = cv2.distanceTransform((~mask[near]).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    # OpenCV's last digit depends on the number of cores and on the array's address. The square is an integer.
    distance[near] = np.sqrt(np.rint(cv2.multiply(found, found)))
    return distance


def dilate(mask: Mask, radius: float) -> Mask:
    """The pixels within `radius` of the mask.

    Each run of a row casts a run on every row in reach, and those are merged. For a polyp or a view, with a few runs
    in each row, that is ten times as fast as a distance transform.
    """
    (height, width), reach = mask.shape, int(radius)
    padded = np.pad(mask, ((0, 0), (1, 1))).ravel()
    rows, columns = np.divmod(np.flatnonzero(padded[1:] != padded[:-1]).astype(np.int32), width + 2)
    if not len(rows):
        return np.zeros(mask.shape, bool)
    if (len(rows) + reach) * (2 * reach + 1) > mask.size:
        return distance_to(mask, radius) <= radius
    down = np.arange(-reach, reach + 1, dtype=np.int32)
    in_disc = np.sqrt(down[:, None] ** 2 + down[reach + 1 :] ** 2, dtype=np.float32) <= radius
    across, first = in_disc.sum(1, dtype=np.int32), (rows[::2, None] + down) * width
    starts, stops = (
        np.sort((first + each.clip(0, width)).clip(0, mask.size), axis=None)
        for each in (columns[::2, None] - across, columns[1::2, None] + across)
    )
    gaps = np.flatnonzero(starts[1:] > stops[:-1])
    between = np.column_stack([stops[gaps], starts[gaps + 1]]).ravel()
    lengths = np.diff(np.concatenate(([0, starts[0]], between, [stops[-1], mask.size])))
    return np.repeat(np.arange(len(lengths)) % 2 == 1, lengths).reshape(height, width)


def erode(mask: Mask, radius: float) -> Mask:
    """The frame's own edge does not erode the mask."""
    return ~dilate(~mask, radius)


def bounding_box(mask: Mask) -> tuple[int, int, int, int]:
    """x, y, width and height."""
    x, y, width, height = cv2.boundingRect(mask.astype(np.uint8))
    return x, y, width, height


def box_around(mask: Mask, margin: int = 0) -> tuple[slice, slice]:
    """The rows and columns of the bounding box, with a margin."""
    x, y, width, height = bounding_box(mask)
    return np.s_[max(0, y - margin) : y + height + margin, max(0, x - margin) : x + width + margin]


def for_channels(plane: np.ndarray, like: np.ndarray) -> np.ndarray:
    """The plane, repeated for each channel of `like`. NumPy is slow to broadcast along so short an axis."""
    return plane if like.ndim == 2 else cv2.merge([plane] * like.shape[2]).reshape(*plane.shape, -1)


def resize(array: np.ndarray, width: int, height: int) -> np.ndarray:
    """Average when shrinking and interpolate when enlarging, so that no value leaves the input's range."""
    shrinking = width * height < array.shape[0] * array.shape[1]
    return cv2.resize(array, (width, height), interpolation=cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR)


def blur_within(array: np.ndarray, within: Mask, sigma: float) -> np.ndarray:
    """A Gaussian mean over `within` alone, so that neither the border nor a polyp counts as detail."""
    weight = within.astype(np.float32)
    total = np.maximum(cv2.GaussianBlur(weight, (0, 0), sigma), 1e-6)
    return cv2.GaussianBlur(array * for_channels(weight, array), (0, 0), sigma) / for_channels(total, array)


def to_pixels(image: np.ndarray) -> Pixels:
    pixels = image.astype(np.float32)
    pixels /= 127.5
    pixels -= 1
    return pixels


def to_image(pixels: np.ndarray) -> Image:
    levels = np.clip(pixels, -1.0, 1.0)
    levels += 1
    levels *= 127.5
    return np.rint(levels, out=levels).astype(np.uint8)
