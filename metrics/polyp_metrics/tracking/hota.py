"""The matching and the counts behind HOTA (Luiten et al. 2021)."""

import numpy as np

from polyp_metrics.matching.assignment import match_frames
from polyp_metrics.matching.overlaps import EPSILON
from polyp_metrics.tracking.scene import Scene

ALPHAS = np.arange(0.05, 0.99, 0.05)
"""The 19 IoU thresholds, with the same rounding as TrackEval's."""


def match_hota(scene: Scene) -> np.ndarray:
    """The numbers of the matched overlaps. A pair weighs its IoU times how well its two tracks align overall."""
    pairs = scene.overlaps
    if not len(pairs.iou):
        return np.zeros(0, np.intp)
    around = np.bincount(pairs.predicted, pairs.iou)[pairs.predicted] + np.bincount(pairs.truth, pairs.iou)[pairs.truth]
    around -= pairs.iou
    around[around <= EPSILON] = np.inf
    together = np.bincount(scene.links, np.divide(pairs.iou, around, out=around))
    lengths = scene.truth.lengths[scene.link_truth] + scene.predicted.lengths[scene.link_predicted]
    weights = (together / (lengths - together))[scene.links] * pairs.iou
    return np.flatnonzero(match_frames(scene.truth.rows.frames, scene.predicted.rows.frames, pairs, weights))


def count_hota(scene: Scene, matched: np.ndarray) -> dict[str, np.ndarray]:
    """Sums over the true positives at each of `ALPHAS`."""
    iou = scene.overlaps.iou[matched]
    links, link_of_match = np.unique(scene.links[matched], return_inverse=True)
    passed, bins = (ALPHAS - EPSILON).searchsorted(iou, "right"), len(ALPHAS) + 1
    hits = _at_each_alpha(np.bincount(link_of_match * bins + passed, minlength=len(links) * bins).reshape(-1, bins))
    true_length = scene.truth.lengths[scene.link_truth[links], None]
    predicted_length = scene.predicted.lengths[scene.link_predicted[links], None]
    squared = hits * hits
    return {
        "hota_tp": hits.sum(0),
        "hota_iou": _at_each_alpha(np.bincount(passed, iou, bins)),
        "association": (squared / (true_length + predicted_length - hits)).sum(0),
        "association_recall": (squared / true_length).sum(0),
        "association_precision": (squared / predicted_length).sum(0),
    }


def _at_each_alpha(by_thresholds_passed: np.ndarray) -> np.ndarray:
    return np.cumsum(by_thresholds_passed[..., :0:-1], axis=-1)[..., ::-1]
