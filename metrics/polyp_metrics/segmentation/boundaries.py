"""The scores of outlines: HD95, normalised surface distance (NSD) and boundary IoU. Masks are bool."""

import math

import cv2
import numpy as np

from polyp_metrics.segmentation.geometry import bounding_window, distances_at

_CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
_BAND = 0.02  # Of the frame's diagonal.


def hd95(truth: np.ndarray, predicted: np.ndarray) -> float | None:
    """In pixels: the larger of the two directed 95th percentiles between outlines. None if either mask is empty."""
    if not (truth.any() and predicted.any()):
        return None
    window = bounding_window(truth | predicted)
    one, other = _edge(truth[window], _CROSS), _edge(predicted[window], _CROSS)
    return float(max(np.percentile(distances_at(a, b), 95) for a, b in ((one, other), (other, one))))


def surface_dice(truth: np.ndarray, predicted: np.ndarray, tolerance: float) -> float | None:
    """NSD (Nikolov et al. 2018): the share of both outlines' length that is within `tolerance` pixels of the other."""
    if not (truth.any() and predicted.any()):
        return 0.0 if truth.any() else None
    window = bounding_window(truth | predicted)
    one, other = _outline_lengths(truth[window]), _outline_lengths(predicted[window])
    close = sum(b[b > 0][distances_at(a > 0, b > 0) <= tolerance].sum() for a, b in ((one, other), (other, one)))
    return min(float(close / (one.sum() + other.sum())), 1.0)


def boundary_iou(truth: np.ndarray, predicted: np.ndarray) -> float | None:
    """The IoU of a band along the inside of each mask's edge (Cheng et al. 2021). None if the truth is empty."""
    if not truth.any():
        return None
    window, width = bounding_window(truth | predicted), max(round(_BAND * math.hypot(*truth.shape)), 1)
    one, other = (_edge(mask[window], np.ones((2 * width + 1,) * 2, np.uint8)) for mask in (truth, predicted))
    return np.count_nonzero(one & other) / np.count_nonzero(one | other)


def _edge(mask: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    """The frame's edge is an edge of the mask too."""
    inside = cv2.erode(mask.astype(np.uint8), kernel, borderType=cv2.BORDER_CONSTANT, borderValue=(0,))
    return mask & (inside == 0)


def _outline_lengths(mask: np.ndarray) -> np.ndarray:
    """The length of the outline at each corner between four pixels, as marching squares would draw it."""
    padded = np.pad(mask, 1).view(np.uint8)
    a, b, c, d = padded[:-1, :-1], padded[:-1, 1:], padded[1:, :-1], padded[1:, 1:]
    lengths = np.array([0, math.sqrt(0.5), 1, math.sqrt(0.5), 0])[inside := a + b + c + d]
    lengths[(inside == 2) & (a == d)] = math.sqrt(2)  # Two pixels that touch only at this corner.
    return lengths
