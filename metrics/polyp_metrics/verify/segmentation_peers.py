"""The segmentation scores of an image with a polyp, as other people's libraries give them."""

import warnings
from collections.abc import Callable, Sequence
from importlib.util import find_spec

import numpy as np

from polyp_metrics.segmentation.calibration import BINS
from polyp_metrics.segmentation.protocols import Protocol
from polyp_metrics.verify.segmentation_references import ALLOWANCE, THRESHOLDS, Scores, quadrants, regions, stretched

Peer = Callable[[np.ndarray, np.ndarray, Protocol], Scores]

PYSODMETRICS, SKLEARN = "pysodmetrics", "scikit-learn"


def find_peers(protocol: Protocol) -> tuple[dict[str, Peer], list[str]]:
    """The libraries that have one of the protocol's scores: those that are installed, and the names of the others."""
    peers: list[tuple[str, str, Peer, set[str]]] = [
        (PYSODMETRICS, "py_sod_metrics", pysodmetrics_scores, {"dice"}),
        (SKLEARN, "sklearn", sklearn_scores, {"f2", "ece", "brier", "classes"}),
        ("surface-distance", "surface_distance", surface_distance_scores, {"nsd"}),
        ("faster-coco-eval", "faster_coco_eval", faster_coco_eval_scores, {"boundary_iou"}),
        ("pycocotools", "pycocotools", pycocotools_scores, {"lesion_recall"}),
    ]
    asked = {*protocol.keys, *["classes"] * protocol.classes}
    wanted = [(name, find_spec(module), peer) for name, module, peer, keys in peers if keys & asked]
    return {name: peer for name, found, peer in wanted if found}, [name for name, found, _ in wanted if not found]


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
    if protocol.name in ("default", "pranet", "max", "vps"):
        handlers = {"dice": sod.DICEHandler(True, False, with_binary=True)}
        handlers["iou"] = sod.IOUHandler(True, False, with_binary=True)
        if "f2" in protocol.also:  # Its `beta` is the square of beta.
            handlers["f2"] = sod.FmeasureHandler(True, False, with_binary=True, beta=4)
        if protocol.by_clip:
            handlers |= {"f": sod.FmeasureHandler(True, False), "sensitivity": sod.RecallHandler(True, False)}
        meter = sod.FmeasureV2(handlers)
        meter.step(soft if protocol.min_max else (raw >= protocol.threshold) * 1.0, truth, normalize=False)
        for key, found in meter.get_results().items():
            curve = found["dynamic"][::-1]
            if key == "f":
                scores |= {"f_measure_mean": curve.mean(), "f_measure_max": curve}
            elif key == "sensitivity" or protocol.name == "pranet":
                scores[key] = curve.mean()
            else:
                scores[key] = curve if protocol.best_threshold else found["binary"]
    return scores


def known_difference(key: str, truth: np.ndarray, raw: np.ndarray, protocol: Protocol) -> str | None:
    """The known reason, if there is one, why a library gives another value of this score on this image."""
    soft = stretched(raw, protocol)
    if key == "s_measure":
        if np.any(np.argwhere(truth).mean(axis=0) % 2 == 0.5):
            return "it rounds a centroid that lies between two pixels to the even one; the MATLAB original rounds up"
        parts = list(zip(quadrants(truth, truth), quadrants(truth, soft), strict=True))
        if any(mask.size == 0 for mask, _ in parts):
            return "it gives NaN when the centroid is in the last row or column, where a quadrant is empty"
        if any(np.ptp(levels) == 0 and mask.all() == mask.any() and 0 < levels.max() < 1 for mask, levels in parts):
            return "rounding gives a constant grey quadrant a tiny variance there, which turns its score from 1 to 0"
    if key == "ece" and np.any(np.floor(raw * (1 - 1e-12) * BINS) != np.floor((raw - ALLOWANCE).clip(0) * BINS)):
        return "it makes no allowance for a value that rounding leaves just above the edge of a bin"
    on_curve = key.startswith(("e_measure", "f_measure", "sens")) or (protocol.min_max and key in ("dice", "iou", "f2"))
    if on_curve and np.any((soft * 255).astype(int) != np.searchsorted(THRESHOLDS, soft, "right") - 1):
        return "it truncates 255 p, so a level that rounding leaves just under k/255 fails threshold k"
    return None


def sklearn_scores(truth: np.ndarray, raw: np.ndarray, protocol: Protocol) -> Scores:
    from sklearn import calibration, metrics

    true, probabilities, scores = truth.ravel(), raw.ravel(), Scores()
    if "f2" in protocol.also and not protocol.min_max:
        scores["f2"] = metrics.fbeta_score(true, probabilities >= protocol.threshold, beta=2)
    if "brier" in protocol.also:
        scores["brier"] = metrics.brier_score_loss(true, probabilities, pos_label=True)
    if "ece" in protocol.also:
        lowered = probabilities * (1 - 1e-12)  # Or rounding would decide the bin of a byte on an edge, such as 17/255.
        observed, stated = calibration.calibration_curve(true, lowered, pos_label=True, n_bins=BINS)
        counts, _ = np.histogram(lowered, BINS, (0, 1))
        scores["ece"] = np.average(np.abs(observed - stated), weights=counts[counts > 0])
    return scores


def sklearn_classes(true: np.ndarray, given: np.ndarray, names: Sequence[str]) -> Scores:
    """The Dice and IoU of each class, from the class of each pixel as a position in `names`, or -1."""
    from sklearn import metrics

    functions = {"dice": metrics.f1_score, "iou": metrics.jaccard_score}
    found = {key: score(true, given, labels=range(len(names)), average=None) for key, score in functions.items()}
    return {f"{key} of {name}": value for key, each in found.items() for name, value in zip(names, each, strict=True)}


def surface_distance_scores(truth: np.ndarray, raw: np.ndarray, protocol: Protocol) -> Scores:
    """It cannot score an empty prediction on NumPy 2."""
    import surface_distance

    if not (predicted := raw >= protocol.threshold).any():
        return {}
    with warnings.catch_warnings(action="ignore"):  # It calls SciPy by old names.
        distances = surface_distance.compute_surface_distances(truth, predicted, (1, 1))
    return {"nsd": surface_distance.compute_surface_dice_at_tolerance(distances, protocol.tolerance)}


def faster_coco_eval_scores(truth: np.ndarray, raw: np.ndarray, protocol: Protocol) -> Scores:
    from faster_coco_eval.core import mask as coco

    masks = (np.asfortranarray(mask, np.uint8) for mask in (truth, raw >= protocol.threshold))
    one, other = (coco.rleToBoundary(coco.encode(mask), backend="opencv") for mask in masks)
    return {"boundary_iou": float(coco.iou([one], [other], [0])[0][0])}


def pycocotools_scores(truth: np.ndarray, raw: np.ndarray, protocol: Protocol) -> Scores:
    """From its IoU of each lesion with each predicted region."""
    from pycocotools import mask as coco
    from scipy import ndimage

    predicted = raw >= protocol.threshold
    touching = ndimage.binary_propagation(truth & predicted, np.ones((3, 3)), predicted)
    lesions, others = (
        [coco.encode(np.asfortranarray(region, np.uint8)) for region in side]
        for side in (regions(truth), regions(touching, smallest=1))
    )
    if not (lesions and others):
        return {"lesion_recall": 0} if lesions else {}
    best = coco.iou(others, lesions, [0] * len(lesions)).max(axis=0)
    return {"lesion_recall": np.mean((best > 0) & (best >= protocol.lesion_iou))}
