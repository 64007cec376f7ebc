"""Tracking scores, as functions of counts that add up across videos."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from polyp_metrics.matching.assignment import best_total
from polyp_metrics.storage.results import defined
from polyp_metrics.tracking.clear import count_clear, match_clear
from polyp_metrics.tracking.hota import ALPHAS, count_hota, match_hota
from polyp_metrics.tracking.scene import MATCH_IOU, Scene

_SIZES = ("frames", "truth", "predicted", "truth_ids", "predicted_ids", "truth_left_out", "predicted_left_out")
_CLEAR = ("true_positives", "iou", "id_switches", "fragments", "mostly_tracked", "partly_tracked")
_SINGLE = (*_SIZES, *_CLEAR, "id_true_positives")
_BY_ALPHA = ("true_positives", "iou", "association", "association_recall", "association_precision")
COUNTS = np.dtype([(name, float) for name in _SINGLE] + [(f"hota_{name}", float, len(ALPHAS)) for name in _BY_ALPHA])


@dataclass(frozen=True, eq=False)
class TrackingScores:
    """The scores of one video. Summing the counts of several combines them as TrackEval does."""

    counts: np.ndarray
    """A flat array laid out as `COUNTS`. The number of frames is NaN when it is unknown."""

    def summary(self) -> dict[str, float | int | None]:
        """Every score and count by name. An undefined score is None."""
        scores = {name: defined(value[0]) for name, value in scores_of_counts(self.counts[None]).items()}
        c = self.counts.view(COUNTS)[0]
        counts = {
            "id_switches": c["id_switches"],
            "fragments": c["fragments"],
            "tp": c["true_positives"],
            "fp": c["predicted"] - c["true_positives"],
            "fn": c["truth"] - c["true_positives"],
            "idtp": c["id_true_positives"],
            "idfp": c["predicted"] - c["id_true_positives"],
            "idfn": c["truth"] - c["id_true_positives"],
            "mostly_tracked": c["mostly_tracked"],
            "partly_tracked": c["partly_tracked"],
            "mostly_lost": c["truth_ids"] - c["mostly_tracked"] - c["partly_tracked"],
            **{name: c[name] for name in _SIZES},
        }
        return scores | {name: None if np.isnan(count) else int(count) for name, count in counts.items()}

    def by_alpha(self) -> dict[str, list[float]]:
        """HOTA and its parts at each IoU threshold."""
        c = self.counts.view(COUNTS)
        curves = {name: curve[0].tolist() for name, curve in _hota_curves(c).items()}
        return {"alpha": ALPHAS.round(2).tolist(), **curves, "tp": c["hota_true_positives"][0].astype(int).tolist()}


def score_scene(scene: Scene, n_frames: int | None) -> TrackingScores:
    # TrackEval's identity scores take the threshold exactly, though its other scores allow for rounding.
    shared = np.bincount(scene.links[scene.overlaps.iou >= MATCH_IOU])
    links = np.flatnonzero(shared)
    counts: Mapping[str, object] = {
        "frames": np.nan if n_frames is None else n_frames,
        "truth": len(scene.truth.ids),
        "predicted": len(scene.predicted.ids),
        "truth_ids": len(scene.truth.lengths),
        "predicted_ids": len(scene.predicted.lengths),
        "truth_left_out": scene.truth.left_out,
        "predicted_left_out": scene.predicted.left_out,
        "id_true_positives": best_total(scene.link_truth[links], scene.link_predicted[links], shared[links]),
        **vars(count_clear(scene, match_clear(scene))),
        **{f"hota_{name}": sums for name, sums in vars(count_hota(scene, match_hota(scene))).items()},
    }
    return TrackingScores(np.array([tuple(counts[name] for name in COUNTS.names or ())], COUNTS).view(np.float64))


def scores_of_counts(rows: np.ndarray) -> dict[str, np.ndarray]:
    """Each score for each row of counts, with NaN where it is undefined."""
    c = np.ascontiguousarray(rows).view(COUNTS)[:, 0]
    truth, predicted, hits, id_hits = c["truth"], c["predicted"], c["true_positives"], c["id_true_positives"]
    basis = {"loca": c["hota_true_positives"][:, 0], "detre": truth, "detpr": predicted}
    return {
        **{
            name: np.where(basis.get(name, truth + predicted) > 0, curve.mean(1), np.nan)
            for name, curve in _hota_curves(c).items()
        },
        "mota": _ratio(hits - (predicted - hits) - c["id_switches"], truth),
        "motp": _ratio(c["iou"], hits),
        "idf1": _ratio(2 * id_hits, truth + predicted),
        "idp": _ratio(id_hits, predicted),
        "idr": _ratio(id_hits, truth),
        "precision": _ratio(hits, predicted),
        "recall": _ratio(hits, truth),
        "fp_per_frame": _ratio(predicted - hits, c["frames"]),
    }


def _hota_curves(c: np.ndarray) -> dict[str, np.ndarray]:
    """At a threshold with no true positive, TrackEval counts association as 0 and localisation as 1."""
    truth, predicted, hits = c["truth"][:, None], c["predicted"][:, None], c["hota_true_positives"]
    detection, association = _ratio(hits, truth + predicted - hits, 0), _ratio(c["hota_association"], hits, 0)
    return {
        "hota": np.sqrt(detection * association),
        "deta": detection,
        "assa": association,
        "loca": _ratio(c["hota_iou"], hits, 1),
        "detre": _ratio(hits, truth, 0),
        "detpr": _ratio(hits, predicted, 0),
        "assre": _ratio(c["hota_association_recall"], hits, 0),
        "asspr": _ratio(c["hota_association_precision"], hits, 0),
    }


def _ratio(numerator: np.ndarray, denominator: np.ndarray, otherwise: float = np.nan) -> np.ndarray:
    return np.divide(numerator, denominator, out=np.full(numerator.shape, float(otherwise)), where=denominator > 0)
