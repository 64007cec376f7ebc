"""Polyps counted one by one. Each connected region of a mask is one, and pixels that share a corner are connected."""

import cv2
import numpy as np

from polyp_metrics.segmentation.geometry import bounding_window

SMALLEST_LESION = 9
"""In pixels. One region in twelve of Kvasir's and CVC-ClinicDB's masks is a stray speck of 1 to 3 pixels."""


def count_lesions(truth: np.ndarray) -> int:
    return int(np.count_nonzero(_regions(truth)[1] >= SMALLEST_LESION))


def lesion_recall(truth: np.ndarray, predicted: np.ndarray, lowest_iou: float) -> float | None:
    """The share of lesions that some predicted region overlaps with at least this IoU. None if there is no lesion."""
    if not truth.any():
        return None
    window = bounding_window(truth | predicted)
    (true, true_areas), (given, given_areas) = _regions(truth[window]), _regions(predicted[window])
    both = (true > 0) & (given > 0)
    pairs, shared = np.unique(true[both].astype(np.int64) * len(given_areas) + given[both], return_counts=True)
    lesion, region = np.divmod(pairs, len(given_areas))
    found = np.zeros(len(true_areas), bool)
    found[lesion[shared / (true_areas[lesion] + given_areas[region] - shared) >= lowest_iou]] = True
    counted = true_areas >= SMALLEST_LESION
    return float(found[counted].mean()) if counted.any() else None


def _regions(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's region, and the area of each. Region 0 is the background, which is given no area."""
    _, labels = cv2.connectedComponents(mask.astype(np.uint8))
    return labels, np.bincount(labels[mask], minlength=1)
