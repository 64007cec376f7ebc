"""The arrays of a training loop, as 2-D images: any layout of a batch, logits, and maps of another size."""

import math
from typing import Any

import cv2
import numpy as np

from polyp_metrics.errors import InputError
from polyp_metrics.interop.arrays import as_numpy
from polyp_metrics.segmentation.protocols import Protocol


def images_of(batch: Any, name: str, *, logits: bool = False) -> list[np.ndarray]:
    """One image, a batch, or a list of images that may differ in size. Two channels of logits become one."""
    if isinstance(batch, list | tuple) and batch and all(getattr(each, "ndim", 0) >= 2 for each in batch):
        return [image for each in batch for image in images_of(each, name, logits=logits)]
    array = as_numpy(batch, name)
    if array.ndim == 4 and 1 in (array.shape[1], array.shape[3]):
        array = array[:, 0] if array.shape[1] == 1 else array[..., 0]
    elif array.ndim == 4 and logits and 2 in (array.shape[1], array.shape[3]):
        background, polyp = np.moveaxis(_floats(array), 1 if array.shape[1] == 2 else 3, 0)
        array = polyp - background  # Its sigmoid is the softmax of the two.
    elif array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    elif array.ndim == 3 and array.shape[2] <= 4 < array.shape[0]:
        raise InputError(f"the {name} has shape {array.shape}, like an image with channels; pass one channel")
    if array.ndim not in (2, 3) or array.size == 0:
        raise InputError(f"the {name} has shape {array.shape}; pass (H, W), (N, H, W), (N, 1, H, W) or (N, H, W, 1)")
    return list(np.ascontiguousarray(array if array.ndim == 3 else array[None]))


def map_of_logits(logits: np.ndarray, shape: tuple[int, ...], protocol: Protocol) -> np.ndarray:
    """Resize first and then apply the sigmoid, as PraNet and its successors do."""
    values = resized(_floats(logits), shape)
    if np.isnan(values.min()):
        raise InputError("the logits hold NaN, or an infinity that cannot be resized")
    if protocol.threshold < 1 and not (protocol.structure or protocol.min_max or protocol.optional_scores):
        # Only the mask is scored, and the sigmoid would cost as much as all the rest.
        return (values >= math.log(protocol.threshold / (1 - protocol.threshold))).view(np.uint8) * np.uint8(255)
    with np.errstate(over="ignore"):
        return np.reciprocal(np.exp(-values) + 1)


def resized(levels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Bilinear, like PyTorch's `interpolate` with `align_corners=False`."""
    if levels.shape == shape:
        return levels
    if levels.shape == shape[::-1]:
        raise InputError(f"the prediction has shape {levels.shape}: the truth's height and width, swapped")
    method = cv2.INTER_LINEAR_EXACT if levels.dtype == np.uint8 else cv2.INTER_LINEAR
    return cv2.resize(levels, shape[::-1], interpolation=method)


def listed(values: Any, count: int, name: str) -> list[Any]:
    """One value for each of `count` images, from a list or from an array of any framework."""
    items = values.tolist() if hasattr(values, "tolist") else values
    items = [items] if isinstance(items, str | int) else list(items)
    if len(items) != count:
        raise InputError(f"{len(items)} {name} for {count} images")
    return [item.item() if hasattr(item, "item") else item for item in items]


def _floats(logits: np.ndarray) -> np.ndarray:
    if logits.dtype.kind != "f":
        raise InputError(f"logits must be floats, not {logits.dtype}")
    return logits
