"""Number the objects of a mask."""

import cv2
import numpy as np

from polyp_metrics.formats.areas import nearest
from polyp_metrics.formats.labels import Labels

Regions = tuple[np.ndarray, np.ndarray]
"""Each pixel's object, or 0; and a row for each object from 1 on, with its x, y, width, height and area."""


def connected_regions(polyp: np.ndarray) -> Regions:
    _, regions, stats, _ = cv2.connectedComponentsWithStats(polyp.view(np.uint8), connectivity=8)
    return regions, stats[1:]


def regions_of_each_value(labels: Labels) -> Regions:
    """Touching regions of two values are two objects. A sliver, such as a soft rim, joins its neighbour."""
    blobs, stats = connected_regions(labels.polyp)
    if len(labels.names) < 2:
        return blobs, stats
    regions, count = np.zeros_like(blobs), len(stats)
    for blob, (x, y, width, height, _) in enumerate(stats.tolist(), 1):
        box = np.s_[y : y + height, x : x + width]
        inside = blobs[box] == blob
        parts = _solid_parts(labels.ids[box] * inside)
        # The first part keeps the blob's number.
        regions[box][inside] = np.where(parts > 1, parts + (count - 1), blob)[inside]
        count += max(int(parts.max()) - 1, 0)
    return measured(regions) if count > len(stats) else (blobs, stats)


def measured(regions: np.ndarray) -> Regions:
    """`regions` numbers its objects from 1, and leaves no number out."""
    rows, columns = np.nonzero(regions)
    numbers, count = regions[rows, columns].astype(np.intp) - 1, int(regions.max())
    low, high = np.full((2, count), max(regions.shape)), np.zeros((2, count), np.intp)
    for axis, places in enumerate((columns, rows)):
        np.minimum.at(low[axis], numbers, places)
        np.maximum.at(high[axis], numbers, places + 1)
    return regions, np.column_stack([*low, *(high - low), np.bincount(numbers, minlength=count)])


def _solid_parts(ids: np.ndarray) -> np.ndarray:
    """Each pixel's nearest part. A part is a region of one value, with a pixel that has that value on all sides."""
    inner = cv2.morphologyEx(np.pad(ids, 1), cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))[1:-1, 1:-1] == 0
    parts, count = np.zeros(ids.shape, np.int32), 0
    for value in np.unique(ids[inner & (ids > 0)]):
        pieces, stats = connected_regions(ids == value)
        solid = np.isin(np.arange(len(stats) + 1), pieces[inner & (pieces > 0)])
        parts += np.where(solid, solid.cumsum() + count, 0)[pieces]
        count += int(solid.sum())
    return nearest(parts) if count > 1 else parts
