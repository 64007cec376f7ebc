"""A plain implementation of the segmentation scores, which shares no arithmetic with the fast one.

It follows the definitions on whole float frames, with SciPy where the fast one uses OpenCV and histograms.
"""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from polyp_metrics.segmentation.calibration import BINS
from polyp_metrics.segmentation.lesions import SMALLEST_LESION
from polyp_metrics.segmentation.protocols import Protocol

Scores = dict[str, float | np.ndarray]

ALLOWANCE = 1e-4 / 255  # For rounding, as docs/segmentation.md states.
THRESHOLDS = np.arange(256) / 255 - ALLOWANCE
_OF_AGREEMENT = ("dice", "iou", "precision", "recall", "f2", "nsd", "boundary_iou", "weighted_f", "sensitivity")


def plain_scores(truth: np.ndarray, raw: np.ndarray, protocol: Protocol) -> Scores:
    """One image's scores from a float64 map. A curve over the thresholds stands for a score that is a peak."""
    predicted = raw >= protocol.threshold
    scores: Scores = {} if truth.all() else {"fpr": predicted[~truth].mean()}
    if "ece" in protocol.also:
        bins = np.digitize(raw, np.arange(1, BINS) / BINS + ALLOWANCE)
        scores["ece"] = sum(np.mean(bins == k) * abs((raw - truth)[bins == k].mean()) for k in np.unique(bins))
    if "brier" in protocol.also:
        scores["brier"] = np.mean((raw - truth) ** 2)
    if truth.any():
        scores |= _of_map(truth, raw, protocol) | _of_masks(truth, predicted, protocol)
    else:
        scores |= {"fpr_healthy": predicted.mean(), "alarm_rate": float(predicted.any())}
        scores |= (
            {} if protocol.empty is None else _of_empty_truth(raw, protocol.empty * (not predicted.any()), protocol)
        )
    return {key: score for key, score in scores.items() if key in protocol.keys}


def regions(mask: np.ndarray, smallest: int = SMALLEST_LESION) -> list[np.ndarray]:
    """Each connected region of at least this many pixels, as a mask."""
    labels, _ = ndimage.label(mask, np.ones((3, 3)))
    return [labels == k for k in np.flatnonzero(np.bincount(labels.ravel()) >= smallest) if k]


def _of_map(truth: np.ndarray, raw: np.ndarray, protocol: Protocol) -> Scores:
    soft, predicted = stretched(raw, protocol), raw >= protocol.threshold
    inside, outside = (len(v) - np.searchsorted(np.sort(v), THRESHOLDS) for v in (soft[truth], soft[~truth]))
    curves = plain_overlap(inside, inside + outside, truth.sum())
    if protocol.name == "soft":
        scores = plain_overlap(soft[truth].sum(), soft.sum(), truth.sum(), smoothing=1)
    elif protocol.min_max:
        scores = curves if protocol.best_threshold else {key: float(np.mean(curve)) for key, curve in curves.items()}
    else:
        scores = plain_overlap(predicted[truth].sum(), predicted.sum(), truth.sum())
    precision, recall = curves["precision"], curves["recall"]
    f = 1.3 * precision * recall / np.where(inside, 0.3 * precision + recall, 1)
    scores |= {"f_measure_mean": np.mean(f), "f_measure_max": f, "sensitivity": float(np.mean(recall))}
    if protocol.structure:
        alignment = np.array([_alignment(truth.sum(), truth.size, *pair) for pair in zip(inside, outside, strict=True)])
        scores |= {"weighted_f": _weighted_f(truth, soft), "s_measure": _s_measure(truth, soft)}
        scores |= {"e_measure_mean": alignment.mean(), "e_measure_max": alignment, "mae": np.abs(soft - truth).mean()}
    return scores


def _of_masks(truth: np.ndarray, predicted: np.ndarray, protocol: Protocol) -> Scores:
    scores = Scores()
    if protocol.hd95 and predicted.any():
        one, other = (np.argwhere(mask & ~ndimage.binary_erosion(mask)) for mask in (truth, predicted))
        scores["hd95"] = max(np.percentile(KDTree(a).query(b)[0], 95) for a, b in ((one, other), (other, one)))
    if "nsd" in protocol.also:
        scores["nsd"] = _surface_dice(truth, predicted, protocol.tolerance) if predicted.any() else 0
    if "boundary_iou" in protocol.also:
        width = max(1, round(0.02 * np.hypot(*truth.shape)))
        depths = (ndimage.distance_transform_cdt(np.pad(mask, 1), "chessboard") for mask in (truth, predicted))
        one, other = ((depth > 0) & (depth <= width) for depth in depths)
        scores["boundary_iou"] = (one & other).sum() / (one | other).sum()
    if "lesion_recall" in protocol.also and (lesions := regions(truth)):
        labels, _ = ndimage.label(predicted, np.ones((3, 3)))
        touching = ((lesion, [labels == k for k in np.unique(labels[lesion & predicted])]) for lesion in lesions)
        found = [any((a & b).sum() / (a | b).sum() >= protocol.lesion_iou for b in others) for a, others in touching]
        scores["lesion_recall"] = float(np.mean(found))
    return scores


def _of_empty_truth(raw: np.ndarray, value: float, protocol: Protocol) -> Scores:
    soft = stretched(raw, protocol)
    alignment = np.searchsorted(np.sort(soft.ravel()), THRESHOLDS) / max(soft.size - 1, 1)
    scores: Scores = dict.fromkeys((*_OF_AGREEMENT, "f_measure_mean"), value)
    if protocol.best_threshold:
        scores |= dict.fromkeys((*_OF_AGREEMENT[:5], "f_measure_max"), np.full(256, value))
    scores |= {"e_measure_mean": alignment.mean(), "e_measure_max": alignment}
    return scores | {"s_measure": 1 - soft.mean(), "mae": soft.mean()}


def _surface_dice(truth: np.ndarray, predicted: np.ndarray, tolerance: float) -> float:
    corners, lengths = [], []
    for mask in (truth, predicted):
        blocks = np.lib.stride_tricks.sliding_window_view(np.pad(mask, 1), (2, 2))
        crossed = blocks.any(axis=(2, 3)) & ~blocks.all(axis=(2, 3))
        corners.append(np.argwhere(crossed))
        # The outline crosses two sides of a block, straight or round a corner, or else all four.
        across, down = (np.diff(blocks[crossed], axis=axis).sum(axis=(1, 2)) for axis in (1, 2))
        lengths.append(np.where(across * down, across * 0.5**0.5, 1))
    close = (lengths[k] @ (KDTree(corners[1 - k]).query(corners[k])[0] <= tolerance) for k in (0, 1))
    return sum(close) / sum(map(np.sum, lengths))


def plain_overlap(both: np.ndarray, predicted: np.ndarray, true: np.ndarray, smoothing: int = 0) -> Scores:
    """Overlap scores from the areas of the intersection, the prediction and the truth."""
    wholes = {"dice": predicted + true, "iou": predicted + true - both, "precision": predicted, "recall": true}
    return {
        key: (both * {"dice": 2, "f2": 5}.get(key, 1) + smoothing) / np.maximum(whole + smoothing, 1)
        for key, whole in (wholes | {"f2": predicted + 4 * true}).items()
    }


def stretched(raw: np.ndarray, protocol: Protocol) -> np.ndarray:
    return (raw - raw.min()) / np.ptp(raw) if protocol.min_max and np.ptp(raw) else raw


def _alignment(area: int, size: int, inside: int, outside: int) -> float:
    if area == size:
        return inside / max(size - 1, 1)
    table = np.array([[size - area - outside, outside], [area - inside, inside]])
    true, predicted = np.array([[0], [1]]) - area / size, np.array([[0, 1]]) - (inside + outside) / size
    return np.sum(table * (1 + 2 * true * predicted / (true**2 + predicted**2)) ** 2) / 4 / (size - 1)


def _weighted_f(truth: np.ndarray, soft: np.ndarray) -> float:
    distance, nearest = ndimage.distance_transform_edt(~truth, return_indices=True)
    error = np.abs(soft - truth)
    blurred = ndimage.gaussian_filter(error[tuple(nearest)], sigma=5, radius=3, mode="constant")
    missed = np.minimum(error, blurred)[truth].sum()
    false = (error * (2 - 0.5 ** (distance / 5)))[~truth].sum()
    found = truth.sum() - missed
    if found == 0:
        return 0.0
    precision, recall = found / (found + false), found / truth.sum()
    return 2 * precision * recall / (precision + recall)


def _s_measure(truth: np.ndarray, soft: np.ndarray) -> float:
    if truth.all():
        return soft.mean()
    objects = 0.0
    for levels in (soft[truth], 1 - soft[~truth]):
        spread = levels.std(ddof=1) if levels.size > 1 else 0
        objects += levels.size / truth.size * 2 * levels.mean() / (levels.mean() ** 2 + 1 + spread)
    regions = 0.0
    for mask, levels in zip(quadrants(truth, truth), quadrants(truth, soft), strict=True):
        if mask.size and np.ptp(levels) == 0 and mask.all() == mask.any():
            regions += mask.size / truth.size
        elif mask.size:
            x, y, covariance = levels.mean(), mask.mean(), np.cov(levels.ravel(), mask.ravel())
            ssim = 4 * x * y * covariance[0, 1] / ((x**2 + y**2) * np.trace(covariance) + np.finfo(float).eps)
            regions += mask.size / truth.size * ssim
    return max(0.0, (objects + regions) / 2)


def quadrants(truth: np.ndarray, array: np.ndarray) -> list[np.ndarray]:
    row, column = np.floor(np.argwhere(truth).mean(axis=0) + 1.5).astype(int)
    return [part for half in np.vsplit(array, [row]) for part in np.hsplit(half, [column])]
