"""Run motmetrics on a video, and account for each frame that it matches differently."""

from collections.abc import Mapping, Sequence
from typing import Any

import motmetrics
import numpy as np

from polyp_metrics.matching.overlaps import EPSILON
from polyp_metrics.storage.results import defined
from polyp_metrics.verify.trackeval_peer import Matches, MatchesByFrame, Prepared

NAME = "motmetrics"
MEMORY = "it keeps an object's last match however old, where TrackEval keeps only the previous frame's"
MOST_MATCHES = "it makes the most matches, where TrackEval takes the largest sum of IoU"
TIE = "it breaks a tie between equally good matchings the other way"

_SCORES = {"mota": "mota", "motp": "motp", "idf1": "idf1", "precision": "precision", "recall": "recall"}
_COUNTS = {"id_switches": "num_switches", "tp": "num_detections", "fp": "num_false_positives", "fn": "num_misses"}
_COUNTS |= {"idtp": "idtp"}

Overlaps = Mapping[tuple[int, int], float]


def accumulate(video: Prepared) -> Any:
    """It is handed TrackEval's overlaps, because its own box IoU does not run on NumPy 2."""
    accumulator = motmetrics.MOTAccumulator()
    for frame, truth, predicted, iou in video.steps():
        accumulator.update(truth, predicted, np.where(iou >= 0.5 - EPSILON, 1 - iou, np.nan), frameid=frame)
    return accumulator


def evaluate(accumulators: Sequence[Any]) -> dict[str, float | None]:
    """The combined scores. MOTP is turned from a distance into an IoU."""
    names = [*_SCORES.values(), *_COUNTS.values()]
    with np.errstate(divide="ignore", invalid="ignore"):
        table = motmetrics.metrics.create().compute_many(accumulators, metrics=names, generate_overall=True)
    videos, overall = table.iloc[:-1], table.iloc[-1]
    # Its own combined MOTP is NaN as soon as one video has no match.
    distance = (videos["motp"] * videos["num_detections"]).sum() / (overall["num_detections"] or np.nan)
    scores = {key: defined(overall[name]) for key, name in _SCORES.items()} | {"motp": defined(1 - distance)}
    return scores | {key: int(overall[name]) for key, name in _COUNTS.items()}


def matches(accumulator: Any) -> MatchesByFrame:
    events = accumulator.mot_events
    events = events[events["Type"].isin(["MATCH", "SWITCH"])]
    found: MatchesByFrame = {}
    for (frame, _), truth, predicted in zip(events.index, events["OId"], events["HId"], strict=True):
        found.setdefault(int(frame), set()).add((int(truth), int(predicted)))
    return found


def explain(video: Prepared, ours: MatchesByFrame, theirs: MatchesByFrame) -> list[tuple[int, str | None]]:
    """Each frame whose matches differ, with the convention that explains it, or None."""
    reasons = []
    previous: Matches = set()
    latest: dict[int, int] = {}
    for frame, truth, predicted, iou in video.steps():
        mine, other = ours.get(frame, set()), theirs.get(frame, set())
        if mine != other:
            close = {(int(truth[t]), int(predicted[p])): iou[t, p] for t, p in np.argwhere(iou >= 0.5 - EPSILON)}
            carried = _carried(truth.tolist(), latest, close)
            reasons.append((frame, _reason(mine, other, close, previous & close.keys(), carried)))
        previous = mine if iou.size else previous
        latest.update(other)
    return reasons


def _carried(truth: Sequence[int], latest: Mapping[int, int], close: Overlaps) -> Matches:
    """The matches that motmetrics carries into a frame. Of two objects that remember one id, the first keeps it."""
    holders = {latest[t]: t for t in reversed(truth) if (t, latest.get(t)) in close}
    return {(t, p) for p, t in holders.items()}


def _reason(mine: Matches, other: Matches, close: Overlaps, we_carry: Matches, they_carry: Matches) -> str | None:
    if not (we_carry <= mine <= close.keys() and they_carry <= other <= close.keys()):
        return None
    if we_carry != they_carry:
        return MEMORY
    gain = sum(close[pair] for pair in mine) - sum(close[pair] for pair in other)
    if len(other) > len(mine) and gain > -1e-9:
        return MOST_MATCHES
    return TIE if len(other) == len(mine) and abs(gain) < 1e-9 else None
