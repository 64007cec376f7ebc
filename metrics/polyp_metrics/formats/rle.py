"""COCO run-length masks. pycocotools trusts its input and can hang on a damaged mask, so each is checked first."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from pycocotools import mask as coco_mask

from polyp_metrics.errors import InputError

Rle = dict[str, Any]
MAX_PIXELS = 64_000_000


def from_text(counts: str, height: int, width: int) -> Rle:
    """A mask from COCO's compressed string. Raises ValueError, with the cause, on a damaged one."""
    check_runs(_runs(counts), height, width)
    return {"size": [height, width], "counts": counts.encode()}


def from_runs(runs: Sequence[int], height: int, width: int) -> Rle:
    check_runs(np.array(runs, np.float64), height, width)
    return coco_mask.frPyObjects({"size": [height, width], "counts": list(runs)}, height, width)


def from_polygons(polygons: Sequence[Sequence[float]], height: int, width: int) -> Rle:
    check_size(height, width)
    if not polygons or any(len(polygon) < 6 or len(polygon) % 2 for polygon in polygons):
        raise ValueError("a polygon needs three or more points, each an x and a y")
    if not all(abs(value) <= 2 * max(height, width) for polygon in polygons for value in polygon):
        raise ValueError(f"a polygon lies far outside its {width} x {height} frame")
    return coco_mask.merge(coco_mask.frPyObjects([list(polygon) for polygon in polygons], height, width))


def encode(mask: np.ndarray) -> Rle:
    return coco_mask.encode(np.asfortranarray(mask, np.uint8))


def encode_stack(masks: np.ndarray) -> np.ndarray:
    if masks.size and masks.ndim != 3:
        raise InputError(f"masks: expected the shape (N, H, W), not {masks.shape}")
    if masks.dtype != bool and not (masks == masks.astype(bool)).all():
        raise InputError("masks: expected bool, or only 0 and 1; apply a threshold first")
    return column([encode(mask) for mask in masks])


def column(masks: Sequence[Rle]) -> np.ndarray:
    return np.fromiter(masks, object, len(masks))


def bounding_boxes(masks: Iterable[Rle]) -> np.ndarray:
    return np.array([coco_mask.toBbox(mask) for mask in masks], np.float64).reshape(-1, 4)


def pixel_counts(masks: np.ndarray) -> np.ndarray:
    return np.array([coco_mask.area(mask) for mask in masks], np.float64)


def union(masks: np.ndarray) -> Rle:
    return coco_mask.merge(list(masks))


def overlap_matrix(predicted: np.ndarray, truth: np.ndarray, is_region: np.ndarray) -> np.ndarray:
    """IoU of shape (truth, predicted). Against a region it is the share of the prediction that lies inside."""
    return np.asarray(coco_mask.iou(list(predicted), list(truth), is_region.astype(np.uint8))).T


def resized(mask: Rle, height: int, width: int) -> Rle:
    """Nearest-neighbour resampling at pixel centres."""
    old_height, old_width = mask["size"]
    runs = _runs(mask["counts"].decode())
    pixels = np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(old_width, old_height).T
    rows = (2 * np.arange(height) + 1) * old_height // (2 * height)
    columns = (2 * np.arange(width) + 1) * old_width // (2 * width)
    return encode(pixels[np.ix_(rows, columns)])


def _runs(counts: str) -> np.ndarray:
    """Each character holds five bits and a flag that more follow. From the fourth on, a run is a difference."""
    codes = np.frombuffer(counts.encode(), np.uint8).astype(np.int64) - 48
    if not len(codes) or codes.min() < 0 or codes.max() > 63 or codes[-1] & 32:
        raise ValueError("the run-length string is damaged")
    ends = np.flatnonzero(codes & 32 == 0)
    starts = np.concatenate([[0], ends[:-1] + 1])
    lengths = ends - starts + 1
    if lengths.max() > 6:
        raise ValueError("the run-length string is damaged")
    runs = np.add.reduceat((codes & 31) << 5 * (np.arange(len(codes)) - np.repeat(starts, lengths)), starts)
    runs -= (codes[ends] & 16 != 0) << 5 * lengths
    runs[1::2], runs[2::2] = np.cumsum(runs[1::2]), np.cumsum(runs[2::2])
    return runs


def check_runs(runs: np.ndarray, height: int, width: int) -> None:
    check_size(height, width)
    if runs.sum(dtype=np.float64) != height * width or runs.min() < 0:
        raise ValueError(f"the run lengths do not fill a frame of {width} x {height}")


def check_size(height: int, width: int) -> None:
    if height < 1 or width < 1 or height * width > MAX_PIXELS:
        raise ValueError(f"a mask of {width} x {height} is empty or over the limit of {MAX_PIXELS:,} pixels")
