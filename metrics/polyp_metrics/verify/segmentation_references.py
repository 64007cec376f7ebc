"""Two other implementations of the segmentation scores. Neither shares any arithmetic with the fast one.

The plain one follows the definitions on whole float frames, with SciPy where the fast one uses OpenCV and histograms.
"""

import warnings

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from polyp_metrics.segmentation.protocols import Protocol

Scores = dict[str, float | np.ndarray]

_THRESHOLDS = (np.arange(256) - 1e-4) / 255  # With the allowance for rounding that docs/segmentation.md states.


def plain_scores(truth: np.ndarray, raw: np.ndarray, protocol: Protocol) -> Scores:
    """One image's scores from a float64 map. A curve over the thresholds stands for a score that is a peak."""
    predicted = raw >= protocol.threshold
    scores: Scores = {} if truth.all() else {"fpr": predicted[~truth].mean()}
    if not truth.any():
        return scores | {"fpr_healthy": predicted.mean(), "alarm_rate": float(predicted.any())}
    soft = stretched(raw, protocol)
    inside, outside = (len(v) - np.searchsorted(np.sort(v), _THRESHOLDS) for v in (soft[truth], soft[~truth]))
    if protocol.name == "soft":
        scores |= plain_overlap(soft[truth].sum(), soft.sum(), truth.sum(), smoothing=1)
    elif protocol.min_max:
        curves = plain_overlap(inside, inside + outside, truth.sum())
        scores |= curves if protocol.name == "max" else {key: float(np.mean(curve)) for key, curve in curves.items()}
    else:
        scores |= plain_overlap(predicted[truth].sum(), predicted.sum(), truth.sum())
    if protocol.structure:
        alignment = np.array([_alignment(truth.sum(), truth.size, *pair) for pair in zip(inside, outside, strict=True)])
        scores |= {"weighted_f": _weighted_f(truth, soft), "s_measure": _s_measure(truth, soft)}
        scores |= {"e_measure_mean": alignment.mean(), "e_measure_max": alignment, "mae": np.abs(soft - truth).mean()}
    if protocol.hd95 and predicted.any():
        one, other = (np.argwhere(mask & ~ndimage.binary_erosion(mask)) for mask in (truth, predicted))
        scores["hd95"] = max(np.percentile(KDTree(a).query(b)[0], 95) for a, b in ((one, other), (other, one)))
    return scores


def plain_overlap(both: np.ndarray, predicted: np.ndarray, true: np.ndarray, smoothing: int = 0) -> Scores:
    """Overlap scores from the areas of the intersection, the prediction and the truth."""
    wholes = {"dice": predicted + true, "iou": predicted + true - both, "precision": predicted, "recall": true}
    return {
        key: (both * (2 if key == "dice" else 1) + smoothing) / np.maximum(whole + smoothing, 1)
        for key, whole in wholes.items()
    }


def pysodmetrics_scores(truth: np.ndarray, raw: np.ndarray, protocol: Protocol) -> Scores:
    """The scores that pysodmetrics has, for an image with a polyp."""
    import py_sod_metrics as sod

    soft, scores = stretched(raw, protocol), Scores()
    if protocol.structure:
        meters = sod.WeightedFmeasure(), sod.Smeasure(), sod.Emeasure(), sod.MAE()
        with warnings.catch_warnings(action="ignore"):  # It warns of the NaN that `known_difference` explains.
            for meter in meters:
                meter.step(soft, truth, normalize=False)
        found = {key: value for meter in meters for key, value in meter.get_results().items()}
        alignment = found["em"]["curve"][::-1]
        scores |= {"weighted_f": found["wfm"], "s_measure": found["sm"], "mae": found["mae"]}
        scores |= {"e_measure_mean": alignment.mean(), "e_measure_max": alignment}
    if protocol.name in ("default", "pranet", "max"):
        kinds = {"dice": sod.DICEHandler, "iou": sod.IOUHandler}
        meter = sod.FmeasureV2({key: kind(True, False, with_binary=True) for key, kind in kinds.items()})
        meter.step(soft if protocol.min_max else (raw >= protocol.threshold) * 1.0, truth, normalize=False)
        for key, found in meter.get_results().items():
            curve = found["dynamic"][::-1]
            scores[key] = {"default": found["binary"], "pranet": curve.mean(), "max": curve}[protocol.name]
    return scores


def known_difference(key: str, truth: np.ndarray, raw: np.ndarray, protocol: Protocol) -> str | None:
    """The known reason, if there is one, why pysodmetrics gives another value of this score on this image."""
    soft = stretched(raw, protocol)
    if key == "s_measure":
        if np.any(np.argwhere(truth).mean(axis=0) % 2 == 0.5):
            return "it rounds a centroid that lies between two pixels to the even one; the MATLAB original rounds up"
        parts = list(zip(_quadrants(truth, truth), _quadrants(truth, soft), strict=True))
        if any(mask.size == 0 for mask, _ in parts):
            return "it gives NaN when the centroid is in the last row or column, where a quadrant is empty"
        if any(np.ptp(levels) == 0 and mask.all() == mask.any() and 0 < levels.max() < 1 for mask, levels in parts):
            return "rounding gives a constant grey quadrant a tiny variance there, which turns its score from 1 to 0"
    on_curve = key.startswith("e_measure") or (protocol.min_max and key in ("dice", "iou"))
    if on_curve and np.any((soft * 255).astype(int) != np.searchsorted(_THRESHOLDS, soft, "right") - 1):
        return "it truncates 255 p, so a level that rounding leaves just under k/255 fails threshold k"
    return None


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
    for mask, levels in zip(_quadrants(truth, truth), _quadrants(truth, soft), strict=True):
        if mask.size and np.ptp(levels) == 0 and mask.all() == mask.any():
            regions += mask.size / truth.size
        elif mask.size:
            x, y, covariance = levels.mean(), mask.mean(), np.cov(levels.ravel(), mask.ravel())
            ssim = 4 * x * y * covariance[0, 1] / ((x**2 + y**2) * np.trace(covariance) + np.finfo(float).eps)
            regions += mask.size / truth.size * ssim
    return max(0.0, (objects + regions) / 2)


def _quadrants(truth: np.ndarray, array: np.ndarray) -> list[np.ndarray]:
    row, column = np.floor(np.argwhere(truth).mean(axis=0) + 1.5).astype(int)
    return [part for half in np.vsplit(array, [row]) for part in np.hsplit(half, [column])]
