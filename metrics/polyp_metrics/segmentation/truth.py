"""What the structure scores need of a true mask. It is worked out once, however many methods are scored against it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np

from polyp_metrics.segmentation.geometry import Window, bounding_window, squared_distances

BLUR_RADIUS = 3
_BLUR_AREA = np.ones((2 * BLUR_RADIUS + 1,) * 2, np.uint8)
_SEARCH_RADIUS = int(BLUR_RADIUS * 2**0.5)
# Steps of (row, column), nearest first. A tie goes left and then up, as in SciPy's distance transform.
_STEPS = np.array(
    sorted(
        product(range(-_SEARCH_RADIUS, _SEARCH_RADIUS + 1), repeat=2), key=lambda s: (s[0] ** 2 + s[1] ** 2, s[1], s[0])
    )
)
_SEARCHES_AT_ONCE = 512  # Keeps the table of candidates in the cache.
_HALVING_DISTANCE = 5
_REACH = 40 * _HALVING_DISTANCE  # Past this, a false pixel's weight is within 1e-12 of its limit of 2.
_NEARNESS = np.exp2(-np.sqrt(np.arange(_REACH**2 + 1)) / _HALVING_DISTANCE)  # By squared distance.
_NEARNESS[[0, -1]] = 0


@dataclass(frozen=True, eq=False)
class Surroundings:
    """The polyp and the pixels around it, as weighted F sees them."""

    blurred: Window
    """The polyp's box, and as much around it as the blur reaches."""
    inside: np.ndarray
    """1 for each polyp pixel of that window, in one row."""
    rim: np.ndarray
    """The places in that row of the other pixels that the blur reaches. `nearest` has the polyp pixel for each."""
    nearest: np.ndarray
    near: Window
    nearness: np.ndarray
    """In the window `near`: 2^(-d/5) at a distance d from the polyp, and 0 inside it."""


@dataclass(frozen=True, eq=False)
class Truth:
    """A bool mask. Its `box` holds the whole polyp. An empty one has no `surroundings`."""

    mask: np.ndarray
    void: np.ndarray | None
    """Pixels that are neither polyp nor background. Nothing that is predicted there counts."""
    area: int
    box: Window
    centre: tuple[int, int]
    """The row and the column at which the S-measure cuts the frame into quadrants."""
    surroundings: Surroundings | None


def prepare_truth(
    mask: np.ndarray, predictions: Sequence[np.ndarray], structure: bool, void: np.ndarray | None = None
) -> Truth:
    """Make a mask ready for these maps. Only the `structure` scores need the centre and the surroundings."""
    area = int(np.count_nonzero(mask))
    if not (area and structure):
        return Truth(mask, void, area, np.s_[0:, 0:], (0, 0), None)
    box = bounding_window(mask)
    centre = _past_centroid(mask[box], 1) + box[0].start, _past_centroid(mask[box], 0) + box[1].start
    blurred, near = bounding_window(mask, BLUR_RADIUS), _where_distance_counts(mask, predictions)
    nearness = _NEARNESS.take(squared_distances(mask[near]), mode="clip")
    inside = mask[blurred].astype(np.float64).ravel()
    return Truth(mask, void, area, box, centre, Surroundings(blurred, inside, *_rim(mask[blurred]), near, nearness))


def _where_distance_counts(mask: np.ndarray, predictions: Sequence[np.ndarray]) -> Window:
    """The box around the polyp and whatever a map marks within reach of it. Distances are the slowest part."""
    reach, marked = bounding_window(mask, _REACH), np.zeros_like(mask)
    marked[reach] = mask[reach]
    for prediction in predictions:
        marked[reach] |= prediction[reach] > 0
    return bounding_window(marked)


def _past_centroid(polyp: np.ndarray, axis: int) -> int:
    """One past the centroid's pixel. A half rounds up, as in the S-measure's MATLAB original."""
    areas = np.count_nonzero(polyp, axis=axis)
    moment, area = int(areas @ np.arange(len(areas))), int(areas.sum())
    return (2 * moment + area) // (2 * area) + 1


def _rim(polyp: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rim that the blur reaches, and the polyp pixel nearest to each. A short search beats a distance transform."""
    mask, padded = polyp.view(np.uint8), np.pad(polyp, _SEARCH_RADIUS)
    rim = np.flatnonzero(cv2.dilate(mask, _BLUR_AREA) > mask)
    rows, columns = np.divmod(rim, mask.shape[1])
    starts = (rows + _SEARCH_RADIUS) * padded.shape[1] + columns + _SEARCH_RADIUS
    offsets, first = _STEPS @ (padded.shape[1], 1), np.zeros(len(starts), np.intp)
    for start in range(0, len(starts), _SEARCHES_AT_ONCE):
        part = np.s_[start : start + _SEARCHES_AT_ONCE]
        first[part] = padded.ravel().take(starts[part, None] + offsets).argmax(axis=1)
    return rim, rim + (_STEPS @ (mask.shape[1], 1))[first]
