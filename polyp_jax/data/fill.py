"""Fills of unknown pixels from the known ones around them, with no network. A denoiser starts from one."""

from collections.abc import Callable
from functools import lru_cache

import cv2
import numpy as np
from jaxtyping import Real
from scipy import sparse
from scipy.sparse.linalg import splu

from polyp_jax.data.pixels import Mask, Pixels, blur_within, erode, resize

Channels = Real[np.ndarray, "height width channels"]  # float32, or uint8 where speed matters more
Fill = Callable[[Pixels, Mask], Pixels]  # the pixels, and which of them are known

_RELAXATIONS = 3
_MOST_NODES = 64  # along a side
_ACROSS_FOLDS = 0.002  # how freely colour spreads across a fold, against along it


def smooth_fill(pixels: Channels, known: Mask) -> Channels:
    """Stretch a membrane over the unknown pixels, from coarse to fine. Their own values are never read."""
    height, width = known.shape
    keep = known.astype(np.uint8)
    filled = np.zeros(pixels.shape, pixels.dtype)
    if not known.any():
        return filled
    cv2.copyTo(pixels, keep, filled)
    if known.all():
        return filled
    half = ((width + 1) // 2, (height + 1) // 2)
    weight = cv2.resize(known.astype(np.float32), half, interpolation=cv2.INTER_AREA)
    sums = cv2.resize(filled, half, interpolation=cv2.INTER_AREA)
    coarse = smooth_fill(sums / cv2.merge([np.maximum(weight, 1e-6)] * pixels.shape[2]), weight > 1e-4)
    coarse = cv2.convertScaleAbs(coarse) if pixels.dtype == np.uint8 else coarse
    filled = cv2.resize(coarse, (width, height), interpolation=cv2.INTER_LINEAR)
    for _ in range(_RELAXATIONS):
        cv2.copyTo(pixels, keep, filled)
        filled = cv2.blur(filled, (3, 3))
    cv2.copyTo(pixels, keep, filled)
    return filled


def fold_fill(pixels: Pixels, known: Mask) -> Pixels:
    """Carry colours along the folds that enter the unknown part of a square, and hardly at all across them."""
    nodes, smooth = min(_MOST_NODES, len(known) // 2), smooth_fill(pixels, known)
    fixed = resize(known.astype(np.float32), nodes, nodes) > 0.99
    if fixed.all() or not fixed.any():
        return smooth
    coarse = cv2.medianBlur(resize(smooth, nodes, nodes), 5)  # A highlight is no fold.
    across, down, membrane = _differences(nodes)
    angle = _edge_angles(coarse.mean(-1), fixed).ravel()
    along = sparse.diags_array(np.cos(angle)) @ down - sparse.diags_array(np.sin(angle)) @ across
    free, values = ~fixed.ravel(), coarse.reshape(-1, 3)
    rows = sparse.csr_array(along.T @ along + _ACROSS_FOLDS * membrane)[free]
    system = splu(rows[:, free].tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    values[free] = system.solve(-rows[:, ~free] @ values[~free])
    guess = cv2.resize(coarse, known.shape, interpolation=cv2.INTER_CUBIC)
    return np.where(known[..., None], smooth, guess + smooth_fill(smooth - guess, known))


def fill_named(name: object) -> Fill:
    """By a denoiser's `first_guess`."""
    return fold_fill if name == "folds" else smooth_fill


def _edge_angles(grey: np.ndarray, known: Mask) -> np.ndarray:
    """The direction across the edges, between the nodes. In a hole, the strongest edges around it decide."""
    down, across = np.gradient(blur_within(grey, known, 1))
    clear = erode(known, 1.5)
    # With the angle doubled, the two sides of a ridge agree.
    doubled = np.dstack([across**2 - down**2, 2 * across * down])
    doubled = smooth_fill(blur_within(doubled, clear, 1.5), clear)
    cosine, sine = np.moveaxis(doubled[1:, 1:] + doubled[:-1, :-1], -1, 0)
    return np.arctan2(sine, cosine) / 2


@lru_cache(maxsize=4)
def _differences(nodes: int) -> tuple[sparse.csr_array, sparse.csr_array, sparse.csr_array]:
    step = sparse.diags_array([-1.0, 1.0], offsets=[0, 1], shape=(nodes - 1, nodes))
    mean, second = abs(step) / 2, step.T @ step
    return sparse.kron(mean, step, "csr"), sparse.kron(step, mean, "csr"), sparse.kronsum(second, second, "csr")
