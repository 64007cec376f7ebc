"""Tracking scores, as functions of counts that add up across videos."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from polyp_metrics.matching.assignment import best_total
from polyp_metrics.stats.scores import Score
from polyp_metrics.stats.summaries import count_entries
from polyp_metrics.storage.results import defined
from polyp_metrics.tracking.clear import count_clear, match_clear
from polyp_metrics.tracking.hota import ALPHAS, count_hota, match_hota
from polyp_metrics.tracking.scene import MATCH_IOU, Scene

_SIZES = ("frames", "truth", "predicted", "truth_ids", "predicted_ids", "truth_left_out", "predicted_left_out")
_CLEAR = ("id_switches", "fragments", "tp", "fp", "fn")
_IDENTITY = ("idtp", "idfp", "idfn")
_REPORTED = (*_CLEAR, *_IDENTITY, "mostly_tracked", "partly_tracked", "mostly_lost", *_SIZES)
_BY_ALPHA = ("hota_tp", "hota_iou", "association", "association_recall", "association_precision")
COUNTS = np.dtype([(name, float) for name in (*_REPORTED, "iou")] + [(name, float, len(ALPHAS)) for name in _BY_ALPHA])


@dataclass(frozen=True)
class MeanOverAlphas:
    """HOTA or one of its parts. It is undefined where the count that `needs` gives is 0."""

    curve: Callable[[np.ndarray], np.ndarray]
    needs: Callable[[np.ndarray], np.ndarray] = lambda c: c["truth"] + c["predicted"]

    def __call__(self, counts: np.ndarray) -> np.ndarray:
        return np.where(self.needs(counts) > 0, self.curve(counts).mean(1), np.nan)


def _ratio(numerator: np.ndarray, denominator: np.ndarray, otherwise: float = np.nan) -> np.ndarray:
    return np.divide(numerator, denominator, out=np.full(numerator.shape, float(otherwise)), where=denominator > 0)


def _detection(c: np.ndarray) -> np.ndarray:
    return _ratio(c["hota_tp"], (c["truth"] + c["predicted"])[:, None] - c["hota_tp"], 0)


def _association(total: str) -> MeanOverAlphas:
    """At a threshold with no true positive, TrackEval counts association as 0, and localisation as 1."""
    return MeanOverAlphas(lambda c: _ratio(c[total], c["hota_tp"], 0))


def _share_matched(side: str) -> MeanOverAlphas:
    return MeanOverAlphas(lambda c: _ratio(c["hota_tp"], c[side][:, None], 0), needs=lambda c: c[side])


_ASSOCIATION = _association("association")
_LOCALISATION = MeanOverAlphas(lambda c: _ratio(c["hota_iou"], c["hota_tp"], 1), needs=lambda c: c["hota_tp"][:, 0])

# Each takes an array of `COUNTS`, and gives a value for each of its rows.
MAIN_SCORES = (
    Score("hota", MeanOverAlphas(lambda c: np.sqrt(_detection(c) * _ASSOCIATION.curve(c))), label="HOTA"),
    Score("deta", MeanOverAlphas(_detection), label="DetA"),
    Score("assa", _ASSOCIATION, label="AssA"),
    Score("loca", _LOCALISATION, label="LocA"),
    Score(
        "mota", lambda c: _ratio(c["tp"] - c["fp"] - c["id_switches"], c["truth"]), label="MOTA", range=(-math.inf, 1)
    ),
    Score("motp", lambda c: _ratio(c["iou"], c["tp"]), label="MOTP"),
    Score("idf1", lambda c: _ratio(2 * c["idtp"], c["truth"] + c["predicted"]), label="IDF1"),
)
FP_PER_FRAME = Score(
    "fp_per_frame",
    lambda c: _ratio(c["fp"], c["frames"]),
    label="FP/frame",
    range=(0, math.inf),
    higher_is_better=False,
)
SCORES = (
    *MAIN_SCORES,
    Score("detre", _share_matched("truth"), label="DetRe"),
    Score("detpr", _share_matched("predicted"), label="DetPr"),
    Score("assre", _association("association_recall"), label="AssRe"),
    Score("asspr", _association("association_precision"), label="AssPr"),
    Score("idp", lambda c: _ratio(c["idtp"], c["predicted"]), label="IDP"),
    Score("idr", lambda c: _ratio(c["idtp"], c["truth"]), label="IDR"),
    Score("precision", lambda c: _ratio(c["tp"], c["predicted"]), label="Precision"),
    Score("recall", lambda c: _ratio(c["tp"], c["truth"]), label="Recall"),
    FP_PER_FRAME,
)


@dataclass(frozen=True, eq=False)
class TrackingScores:
    """The scores of one video. Summing the counts of several combines them as TrackEval does."""

    counts: np.ndarray
    """A flat array laid out as `COUNTS`. The number of frames is NaN when it is unknown."""

    def summary(self) -> dict[str, float | int | None]:
        """Every score and count by name. An undefined score is None."""
        c = self.counts.view(COUNTS)
        values = {score.name: defined(score.compute(c)[0]) for score in SCORES}
        return {**values, **count_entries({name: c[name][0] for name in _REPORTED})}

    def by_alpha(self) -> dict[str, list[float]]:
        """HOTA and its parts at each IoU threshold."""
        c = self.counts.view(COUNTS)
        curves = {s.name: s.compute.curve(c)[0].tolist() for s in SCORES if isinstance(s.compute, MeanOverAlphas)}
        return {"alpha": ALPHAS.round(2).tolist(), **curves, "tp": c["hota_tp"][0].astype(int).tolist()}


def named_counts(rows: np.ndarray) -> np.ndarray:
    """Rows of flat counts as an array of `COUNTS`."""
    return np.ascontiguousarray(rows).view(COUNTS)[:, 0]


def score_scene(scene: Scene, n_frames: int | None) -> TrackingScores:
    # TrackEval's identity scores take the threshold exactly, though its other scores allow for rounding.
    shared = np.bincount(scene.links[scene.overlaps.iou >= MATCH_IOU])
    links = np.flatnonzero(shared)
    idtp = best_total(scene.link_truth[links], scene.link_predicted[links], shared[links])
    truth, predicted, clear = len(scene.truth.ids), len(scene.predicted.ids), count_clear(scene, match_clear(scene))
    counts: Mapping[str, object] = {
        "frames": np.nan if n_frames is None else n_frames,
        "truth": truth,
        "predicted": predicted,
        "truth_ids": len(scene.truth.lengths),
        "predicted_ids": len(scene.predicted.lengths),
        "truth_left_out": scene.truth.left_out,
        "predicted_left_out": scene.predicted.left_out,
        "fp": predicted - clear["tp"],
        "fn": truth - clear["tp"],
        "idtp": idtp,
        "idfp": predicted - idtp,
        "idfn": truth - idtp,
        "mostly_lost": len(scene.truth.lengths) - clear["mostly_tracked"] - clear["partly_tracked"],
        **clear,
        **count_hota(scene, match_hota(scene)),
    }
    return TrackingScores(np.array([tuple(counts[name] for name in COUNTS.names or ())], COUNTS).view(np.float64))
