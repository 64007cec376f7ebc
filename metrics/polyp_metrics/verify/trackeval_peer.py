"""Run TrackEval on a video: its own overlaps, its own filtering and its own scores."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import trackeval
from pycocotools import mask as coco_mask

from polyp_metrics.formats.annotations import Annotations
from polyp_metrics.matching.overlaps import frame_rows
from polyp_metrics.tracking.scene import Benchmark

NAME = "TrackEval"
_HOTA = {key.lower(): key for key in ("HOTA", "DetA", "AssA", "LocA", "DetRe", "DetPr", "AssRe", "AssPr")}
_CLEAR = {"mota": "MOTA", "motp": "MOTP", "precision": "CLR_Pr", "recall": "CLR_Re"}
_CLEAR_COUNTS = {"id_switches": "IDSW", "fragments": "Frag", "tp": "CLR_TP", "fp": "CLR_FP", "fn": "CLR_FN"}
_CLEAR_COUNTS |= {"mostly_tracked": "MT", "partly_tracked": "PT", "mostly_lost": "ML"}
_MOTS_PEDESTRIAN = 2

Raw = dict[str, Any]
Matches = set[tuple[int, int]]
"""The true and the predicted id of each match in one frame."""
MatchesByFrame = dict[int, Matches]


@dataclass(frozen=True)
class Prepared:
    """A video after TrackEval's filtering. Step t is frame `frames[t]`. Ids are renumbered in order, as ours are."""

    data: Raw
    frames: list[int]

    def steps(self) -> Iterator[tuple[int, np.ndarray, np.ndarray, np.ndarray]]:
        """Each frame's number, true ids, predicted ids and matrix of IoU."""
        data = self.data
        return zip(self.frames, data["gt_ids"], data["tracker_ids"], data["similarity_scores"], strict=True)


def prepare(truth: Annotations, predicted: Annotations, benchmark: Benchmark | None) -> Prepared:
    """TrackEval gets only the frames with objects, and small ids. Neither changes a score; both save memory."""
    masks = truth.masks is not None or predicted.masks is not None
    frames = np.union1d(truth.frames, predicted.frames).tolist()
    if benchmark is None and truth.scores is not None:
        truth = truth.take(truth.scores != 0)
    raw: Raw = {"seq": "video", "num_timesteps": len(frames)}
    for prefix, side in (("gt", truth.in_frame_order()), ("tracker", predicted.in_frame_order())):
        raw |= _columns(prefix, side, frames, benchmark, masks)
    dataset = _dataset(raw, benchmark, masks)
    data = dataset.get_preprocessed_seq_data(dataset.get_raw_seq_data("tracker", "video"), "pedestrian")
    return Prepared(data, frames)


def evaluate(data: Raw) -> dict[str, Raw]:
    return {name: metric.eval_sequence(data) for name, metric in _metrics().items()}


def combine(videos: dict[str, dict[str, Raw]]) -> dict[str, Raw]:
    return {
        name: metric.combine_sequences({video: scores[name] for video, scores in videos.items()})
        for name, metric in _metrics().items()
    }


def in_our_terms(scores: dict[str, Raw]) -> dict[str, float]:
    return {
        **{key: float(np.mean(scores["hota"][name])) for key, name in _HOTA.items()},
        **{key: float(scores["clear"][name]) for key, name in _CLEAR.items()},
        **{key: float(scores["identity"][key.upper()]) for key in ("idf1", "idp", "idr")},
        **{key: int(scores["clear"][name]) for key, name in _CLEAR_COUNTS.items()},
        **{key: int(scores["identity"][key.upper()]) for key in ("idtp", "idfp", "idfn")},
    }


def matches(video: Prepared, metric: str) -> MatchesByFrame:
    """The pairs that `metric` ("clear" or "hota") matches.

    TrackEval does not return them, but it looks each one up in the matrix of overlaps, and those look-ups are recorded.
    """
    found: MatchesByFrame = {}

    class Watched(np.ndarray):
        step: tuple[int, np.ndarray, np.ndarray] | None = None

        def __getitem__(self, index: Any) -> Any:
            values = np.asarray(self)[index]
            if self.step is not None and isinstance(index, tuple) and all(isinstance(i, np.ndarray) for i in index):
                frame, truth, predicted = self.step
                rows, columns = (part[values > 0] for part in index)
                found.setdefault(frame, set(zip(truth[rows].tolist(), predicted[columns].tolist(), strict=True)))
            return values

    watched = []
    for frame, truth, predicted, iou in video.steps():
        watched.append(iou.view(Watched))
        watched[-1].step = frame, truth, predicted
    _metrics()[metric].eval_sequence(video.data | {"similarity_scores": watched})
    return found


def _metrics() -> dict[str, Any]:
    quiet = {"PRINT_CONFIG": False}
    metrics = trackeval.metrics
    return {"hota": metrics.HOTA(), "clear": metrics.CLEAR(dict(quiet)), "identity": metrics.Identity(dict(quiet))}


def _columns(prefix: str, side: Annotations, frames: list[int], benchmark: Benchmark | None, masks: bool) -> Raw:
    is_region = np.zeros(len(side), bool) if side.ignored is None else side.ignored
    regions, side = side.take(is_region), side.take(~is_region)
    _, ids = np.unique(np.zeros(0, int) if side.ids is None else side.ids, return_inverse=True)
    classes = np.full(len(side), _MOTS_PEDESTRIAN if masks else 1)
    if side.labels is not None and benchmark is not None and (benchmark, prefix) != ("mot15", "gt"):
        classes = side.labels.astype(int)
    scores = np.ones(len(side)) if side.scores is None or benchmark is None else side.scores
    spans = [frame_rows(side.frames, frame) for frame in frames]
    columns: Raw = {
        f"{prefix}_ids": [ids[span] for span in spans],
        f"{prefix}_classes": [classes[span] for span in spans],
        f"{prefix}_dets": [_masks(side, span) if masks else side.boxes[span] for span in spans],
    }
    if prefix == "tracker":
        return columns | {"tracker_confidences": [scores[span] for span in spans]}
    columns["gt_extras"] = [{"zero_marked": scores[span].astype(int)} for span in spans]
    if masks:
        columns["gt_ignore_region"] = [coco_mask.merge(_masks(regions, frame_rows(regions.frames, f))) for f in frames]
    return columns


def _masks(side: Annotations, rows: slice) -> list[Raw]:
    return [] if side.masks is None else list(side.masks[rows])


def _dataset(raw: Raw, benchmark: Benchmark | None, masks: bool) -> Any:
    def load(self: Any, tracker: str, video: str, is_gt: bool) -> Raw:
        return raw

    base = trackeval.datasets.MOTSChallenge if masks else trackeval.datasets.MotChallenge2DBox
    with tempfile.TemporaryDirectory() as folder:
        # The constructor insists on a file of truth, though it reads none.
        Path(folder, "video").touch()
        config = {"GT_FOLDER": folder, "GT_LOC_FORMAT": "{gt_folder}/{seq}", "TRACKERS_FOLDER": folder}
        settings = {"TRACKERS_TO_EVAL": [], "SEQ_INFO": {"video": 1}, "SKIP_SPLIT_FOL": True, "PRINT_CONFIG": False}
        filtering = {} if masks else {"BENCHMARK": (benchmark or "mot15").upper()}
        return type("FromArrays", (base,), {"_load_raw_file": load})(config | settings | filtering)
