"""What a segmenter's outline error, in pixels, would cost on a polyp of another size or shape.

Dice punishes the same error more on a small polyp. So the error is measured on one mask, as the share of pixels that
were marked at each distance from the true outline, and then laid around the other mask.
"""

from dataclasses import dataclass

import cv2
import numpy as np

Shift = tuple[int, int]
"""Pixels down and to the right."""

_SHIFT_MUST_LEAVE = 0.5  # A shift is believed only if it explains most of the error. Half a polyp missed is no shift.


@dataclass(frozen=True, eq=False)
class Rings:
    """A mask cut into rings, one pixel wide, on both sides of its outline.

    Rings 0 to `reach` - 1 are inside, from the deepest out. The last ring is all that is over `reach` pixels outside.
    """

    mask: np.ndarray
    reach: int
    top: int
    left: int
    labels: np.ndarray  # each pixel's ring, in a window around the mask
    sizes: np.ndarray

    def count(self, marked: np.ndarray, shift: Shift = (0, 0)) -> np.ndarray:
        """The marked pixels in each ring, once the rings are moved by `shift`."""
        near = _histogram(self.labels, self.window(marked, shift), 2 * self.reach)
        return np.append(near, np.count_nonzero(marked) - near.sum())

    def window(self, marked: np.ndarray, shift: Shift = (0, 0)) -> np.ndarray:
        """The part of a bool frame that lies under `labels`, as uint8. It is 0 where that leaves the frame."""
        top, left, (height, width) = self.top + shift[0], self.left + shift[1], self.labels.shape
        part = marked[max(top, 0) : max(top + height, 0), max(left, 0) : max(left + width, 0)].view(np.uint8)
        if part.shape == self.labels.shape:
            return part
        whole = np.zeros_like(self.labels)
        whole[max(-top, 0) :, max(-left, 0) :][: part.shape[0], : part.shape[1]] = part
        return whole


@dataclass(frozen=True, eq=False)
class OutlineError:
    """`shares` of each ring were marked, around the mask moved by `shift`. `strays` are marked pixels apart from it."""

    shares: np.ndarray
    strays: float
    shift: Shift

    def dice_on(self, rings: Rings) -> float:
        """The Dice of a prediction that has this error on another mask of the same frame."""
        area = rings.sizes[: rings.reach].sum()
        if any(self.shift):
            found = self.shares @ rings.count(rings.mask, self.shift)
        else:
            found = self.shares[: rings.reach] @ rings.sizes[: rings.reach]
        return min(1.0, float(2 * found / (area + self.shares @ rings.sizes + self.strays)))


def rings_of(mask: np.ndarray) -> Rings:
    """`mask` is bool, and not empty."""
    reach = int(np.clip(max(mask.shape) // 16, 32, 127))
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    top, left = max(y - reach, 0), max(x - reach, 0)
    inside = mask[top : y + height + reach, left : x + width + reach].view(np.uint8)
    labels = np.minimum(_steps_from_zero(1 - inside), np.uint8(reach + 1)) + np.uint8(reach - 1)
    box = np.s_[max(y - top - 1, 0) : y - top + height + 1, max(x - left - 1, 0) : x - left + width + 1]
    labels[box] -= np.minimum(_steps_from_zero(inside[box]), np.uint8(reach)) - inside[box]
    near = _histogram(labels, None, 2 * reach)
    return Rings(mask, reach, top, left, labels, np.append(near, mask.size - near.sum()))


def outline_error(rings: Rings, predicted: np.ndarray) -> OutlineError:
    """The error of a bool prediction for the mask of `rings`."""
    marked, shift = rings.count(predicted), _centre(rings.window(predicted)) - _centre(rings.window(rings.mask))
    if np.abs(shift).max() >= 0.5:  # It is NaN if nothing is marked near the polyp.
        whole = round(shift[0]), round(shift[1])
        moved = rings.count(predicted, whole)
        if _unexplained(moved, rings) < _SHIFT_MUST_LEAVE * _unexplained(marked, rings):
            return _error(moved, rings, whole)
    return _error(marked, rings, (0, 0))


def _error(marked: np.ndarray, rings: Rings, shift: Shift) -> OutlineError:
    present = np.flatnonzero(rings.sizes)
    # A larger polyp has deeper rings. They get the share of the deepest one here, so a missed polyp stays missed.
    shares = np.interp(np.arange(len(marked)), present, np.minimum(marked[present] / rings.sizes[present], 1))
    # An outline error thins out with distance. The rest is a false alarm elsewhere, which keeps its size.
    shares[rings.reach :] = np.minimum.accumulate(shares[rings.reach :])
    return OutlineError(shares, float(marked.sum() - shares @ rings.sizes), shift)


def _unexplained(marked: np.ndarray, rings: Rings) -> float:
    """The squared error of guessing each pixel near the polyp from its ring alone."""
    return float(np.sum(marked[:-1] * (1 - marked[:-1] / np.maximum(rings.sizes[:-1], 1))))


def _steps_from_zero(pixels: np.ndarray) -> np.ndarray:
    """Each pixel's distance from a 0, as uint8. It is rounded up, so that a mask grown by 3 px fills three rings."""
    distances = cv2.distanceTransform(pixels, cv2.DIST_L2, cv2.DIST_MASK_5)
    return cv2.convertScaleAbs(distances.clip(max=255, out=distances), beta=0.499)


def _centre(pixels: np.ndarray) -> np.ndarray:
    moments = cv2.moments(pixels)
    return np.array([moments["m01"], moments["m10"]]) / (moments["m00"] or np.nan)


def _histogram(labels: np.ndarray, where: np.ndarray | None, bins: int) -> np.ndarray:
    return cv2.calcHist([labels], [0], where, [bins], [0, bins]).ravel().astype(np.float64)
