"""Weighted F (Margolin et al. 2014), which weighs each error by where it lies."""

import cv2
import numpy as np

from polyp_metrics.segmentation.geometry import bounding_window
from polyp_metrics.segmentation.soft_maps import SoftMap
from polyp_metrics.segmentation.truth import BLUR_RADIUS, Surroundings

_BLUR = cv2.getGaussianKernel(2 * BLUR_RADIUS + 1, 5, cv2.CV_64F)


def weighted_f(soft: SoftMap) -> float:
    found = soft.truth.area - _missed_mass(soft)
    false = 2 * soft.false_mass - _forgiven_mass(soft)
    return float(2 * found / (soft.truth.area + found + false))


def _missed_mass(soft: SoftMap) -> float:
    """The error inside the polyp, where a pixel is charged the lesser of its own error and its neighbourhood's."""
    around = _surroundings(soft)
    # The blur is linear, so it works on the map's own levels, and only the sum is scaled.
    error = np.subtract(soft.levels.dtype.type(soft.white), soft.levels[around.blurred])
    # Outside the polyp, the blur sees the error of the nearest polyp pixel.
    error.put(around.rim, error.take(around.nearest))
    blurred = cv2.sepFilter2D(error, cv2.CV_64F, _BLUR, _BLUR, borderType=cv2.BORDER_CONSTANT)
    return float(np.einsum("i,i", np.minimum(blurred, error, out=blurred).ravel(), around.inside)) / soft.white


def _forgiven_mass(soft: SoftMap) -> float:
    """A false pixel at distance d weighs 2 - 2^(-d/5). This is the sum of the second term."""
    around = _surroundings(soft)
    levels = soft.levels[around.near]
    # This box depends on no other method's map, so neither does the order of the sum.
    busy = bounding_window(levels if levels.dtype == np.uint8 else levels > 0)
    return float(np.einsum("ij,ij->i", levels[busy], around.nearness[busy]).sum()) / soft.white


def _surroundings(soft: SoftMap) -> Surroundings:
    assert soft.truth.surroundings, "the truth must have a polyp, and be prepared for the structure scores"
    return soft.truth.surroundings
