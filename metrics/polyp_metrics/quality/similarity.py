"""MS-SSIM (Wang, Simoncelli and Bovik, 2003) and PSNR between two frames."""

import math

import cv2
import numpy as np

from polyp_metrics.errors import InputError
from polyp_metrics.formats.images import describe_size
from polyp_metrics.interop.arrays import as_numpy

_EXPONENTS = np.array([0.0448, 0.2856, 0.3001, 0.2363, 0.1333])
_RADIUS = 5
_WINDOW = cv2.getGaussianKernel(2 * _RADIUS + 1, 1.5, cv2.CV_32F)
_C1, _C2 = (0.01 * 255) ** 2, (0.03 * 255) ** 2
_MIN_SIDE = 2 * _RADIUS * 2 ** (len(_EXPONENTS) - 1) + 1


def ms_ssim(a: np.ndarray, b: np.ndarray) -> float:
    """The MS-SSIM of two uint8 RGB frames, from 0 to 1: the mean of the three channels' scores.

    A scale whose mean is negative counts as 0, so a frame against its negative gives 0.
    """
    a, b = _checked(a, b)
    if min(a.shape[:2]) < _MIN_SIDE:
        raise InputError(f"the five scales of MS-SSIM need {_MIN_SIDE} pixels on each side, not {describe_size(a)}")
    total, gap = cv2.add(a, b, dtype=cv2.CV_32F), cv2.subtract(a, b, dtype=cv2.CV_32F)
    scores = []
    for _ in _EXPONENTS[:-1]:
        scores.append(_similarity(total, gap, luminance=False))
        total, gap = _halve(total), _halve(gap)
    scores.append(_similarity(total, gap, luminance=True))
    return float(np.prod(np.clip(scores, 0, 1) ** _EXPONENTS[:, None], axis=0).mean())


def psnr(a: np.ndarray, b: np.ndarray) -> float:
    """The PSNR of two uint8 RGB frames in dB, over all channels. Equal frames give infinity."""
    a, b = _checked(a, b)
    error = cv2.norm(a, b, cv2.NORM_L2SQR) / a.size
    return 10 * math.log10(255**2 / error) if error else math.inf


def as_frame(image: np.ndarray) -> np.ndarray:
    """`image` as a contiguous array, if it is uint8 RGB. Floats are refused, since their range cannot be known."""
    image = as_numpy(image, "frame")
    if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] != 3 or not image.size:
        raise InputError(f"a frame must be uint8 of shape (H, W, 3), not {image.dtype} of shape {image.shape}")
    return np.ascontiguousarray(image)


def _checked(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    a, b = as_frame(a), as_frame(b)
    if a.shape != b.shape:
        raise InputError(f"the frames differ in size: {describe_size(a)} and {describe_size(b)}")
    return a, b


def _similarity(total: np.ndarray, gap: np.ndarray, luminance: bool) -> np.ndarray:
    """Each channel's mean score at one scale, from the sum and the difference of the frames.

    In those terms the formula takes four filters in place of five, and is exactly 1 wherever the frames agree,
    so only the box around their differences is filtered.
    """
    rows, columns = gap.shape[:2]
    x, y, width, height = cv2.boundingRect((gap.reshape(rows, -1) != 0).view(np.uint8))
    if not width:
        return np.ones(3)
    reach = 2 * _RADIUS
    box = np.s_[max(0, y - reach) : y + height + reach, max(0, x // 3 - reach) : (x + width + 2) // 3 + reach]
    # Centred, so that float32 keeps the digits of a variance.
    centred, gap = total[box] - np.float32(255), gap[box]
    total_mean, gap_mean = _blur(centred), _blur(gap)
    total_variance, gap_variance = _blur(centred * centred) - total_mean**2, _blur(gap * gap) - gap_mean**2
    loss = 2 * gap_variance / (total_variance + gap_variance + 2 * _C2)
    if luminance:
        loss += (1 - loss) * 2 * gap_mean**2 / ((total_mean + 255) ** 2 + gap_mean**2 + 2 * _C1)
    return 1 - np.array(cv2.sumElems(loss))[:3] / ((rows - reach) * (columns - reach))


def _blur(planes: np.ndarray) -> np.ndarray:
    """Only the windows that lie wholly inside."""
    return cv2.sepFilter2D(planes, -1, _WINDOW, _WINDOW)[_RADIUS:-_RADIUS, _RADIUS:-_RADIUS]


def _halve(planes: np.ndarray) -> np.ndarray:
    """Means of 2 x 2 pixels. An odd side first gains a leading line of zeros, as in pytorch-msssim."""
    rows, columns = planes.shape[:2]
    if rows % 2 or columns % 2:
        planes = cv2.copyMakeBorder(planes, rows % 2, 0, columns % 2, 0, cv2.BORDER_CONSTANT, value=(0, 0, 0))
    return cv2.resize(planes, (planes.shape[1] // 2, planes.shape[0] // 2), interpolation=cv2.INTER_LINEAR)
