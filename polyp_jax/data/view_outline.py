"""The view's outline, where a dark lumen hides part of it.

The view is convex. And it is round or its own mirror image, unless something cuts it.
"""

import cv2
import numpy as np

from polyp_jax.data.pixels import Mask
from polyp_jax.data.screen import NOISE


def main_hull(lit: Mask, polyp: Mask) -> np.ndarray:
    """The convex hull of the largest lit region and those that hold a polyp; not of a thumbnail or a logo."""
    regions, _ = cv2.findContours(lit.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    *others, largest = sorted(regions, key=cv2.contourArea)
    held = [each for each in others if (polyp & cv2.fillPoly(np.zeros(lit.shape, np.uint8), [each], 1)).any()]
    return cv2.convexHull(np.concatenate([largest, *held]))[:, 0]


def completed(hull: np.ndarray, contrast: np.ndarray) -> Mask:
    """Fill the hull, and carry it on wherever it ends in the dark: there it follows the lumen, not the view."""
    sides = np.roll(hull, -1, axis=0) - hull
    out = sides[:, ::-1] * [1, -1] / np.hypot(*sides.T).clip(1)[:, None]
    points = hull + np.linspace(0, 1, 9)[:, None, None] * sides
    last = np.array(contrast.shape[::-1]) - 1
    x, y = np.rint(points - 3 * out).astype(int).clip(0, last).T
    seen = (contrast[y, x] > 2 * NOISE).mean(axis=1) > 0.7
    free = seen & ((points > 0) & (points < last)).all(axis=2).any(axis=0)  # and not along the pane's own edge
    directions = np.unique(np.arctan2(*sides[free & (np.hypot(*sides.T) > 6)].T) // np.radians(10))
    whole = _ellipse_through(points[:, free].reshape(-1, 2)) if len(directions) >= 12 else None  # an octagon has 8
    outline = np.zeros(contrast.shape, np.uint8)
    cv2.fillConvexPoly(outline, _with_mirror_images(hull) if whole is None else whole, 1)
    # Where the tissue ends sharply, the view does end.
    for start, side, away in zip(hull[seen], sides[seen], out[seen] * last.sum(), strict=True):
        reach = 1 if np.hypot(*side) < 12 else 4  # a short side's direction is unsure
        ends = start - reach * side, start + (1 + reach) * side
        cv2.fillConvexPoly(outline, np.rint([*ends, ends[1] + away, ends[0] + away]).astype(np.int32), 0)
    return cv2.fillConvexPoly(outline, hull, 1).view(bool)


def _ellipse_through(points: np.ndarray) -> np.ndarray | None:
    """The outline of a round view, if the points lie on one and go far enough round to be sure of it."""
    x, y = points.T
    terms = np.column_stack([y**2, x, y, np.ones_like(x)])
    fit = np.linalg.lstsq(terms, -(x**2), rcond=None)[0]
    if fit[0] < 0.25:
        return None
    centre = -fit[1:3] / [2, 2 * fit[0]]
    stretch = np.array([1, np.sqrt(fit[0])])
    radii = np.hypot(*((points - centre) * stretch).T)
    radius = np.median(radii)
    if np.percentile(np.abs(radii - radius), 90) > 0.01 * radius or np.ptp(points * stretch, axis=0).min() < radius:
        return None
    angles = np.linspace(0, 2 * np.pi, 90)
    return np.rint(centre + radius / stretch * np.column_stack([np.cos(angles), np.sin(angles)])).astype(np.int32)


def _with_mirror_images(hull: np.ndarray) -> np.ndarray:
    opposite = hull.min(axis=0) + hull.max(axis=0) - hull
    return cv2.convexHull(np.concatenate([np.where([x, y], opposite, hull) for x in (0, 1) for y in (0, 1)]))
