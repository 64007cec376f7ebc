"""Score tracks from files, from arrays, or frame by frame."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from polyp_metrics.errors import InputError
from polyp_metrics.formats.annotations import Annotations, BoxFormat, Pair
from polyp_metrics.formats.attributes import Place, read_attributes
from polyp_metrics.formats.in_memory import FrameLog, frame_objects, pair_arrays
from polyp_metrics.formats.inputs import Inputs
from polyp_metrics.formats.notes import UNANNOTATED_GAPS, Notes
from polyp_metrics.formats.options import ReadOptions
from polyp_metrics.interop.numbers import plain_numbers
from polyp_metrics.stats.breakdowns import Parts, with_breakdown
from polyp_metrics.stats.summaries import Resampler, with_comparison
from polyp_metrics.storage.results import Result
from polyp_metrics.tracking.scene import MATCH_IOU, Benchmark, build_scene
from polyp_metrics.tracking.scores import FP_PER_FRAME, MAIN_SCORES, TrackingScores, named_counts, score_scene


@plain_numbers
def score_tracking(
    truth: Path | str,
    predictions: Path | str,
    options: ReadOptions | None = None,
    *,
    benchmark: Benchmark | None = None,
    intervals: bool = False,
    compare: Path | str | None = None,
    seed: int = 0,
    by: Path | str | None = None,
    by_columns: Sequence[str] = (),
) -> Result:
    """Score two files or two folders, for each video and combined.

    `compare` names a second method's predictions, and adds `details["comparison"]`. Videos are resampled whole.
    `by` is a table of attributes, and adds `details["by"]`.
    """
    inputs = open_tracks(truth, predictions, options, benchmark)
    result, videos, _ = score_videos(inputs, benchmark, intervals, seed, by, by_columns, resampled=compare is not None)
    if compare is None:
        return result
    second_inputs = open_tracks(truth, compare, options, benchmark)
    second = _score_pairs(second_inputs, benchmark, second_inputs.notes)
    entries = pair_methods(videos, second, f"{predictions} and {compare}", seed).comparison()
    return with_comparison(result, predictions, compare, {"summary": entries}, second_inputs.notes.sentences())


def score_videos(
    inputs: Inputs,
    benchmark: Benchmark | None,
    intervals: bool,
    seed: int,
    by: Path | str | None,
    by_columns: Sequence[str],
    resampled: bool = False,
) -> tuple[Result, dict[str, TrackingScores], Parts[dict[str, TrackingScores]]]:
    """One method's result, and the counts that a comparison needs: all of them, and those of each attribute."""
    videos = _score_pairs(inputs, benchmark, inputs.notes)
    result = _summarise(videos, benchmark, inputs.notes, intervals, seed, resampled)
    names, parts = list(videos), {}
    if attributes := read_attributes(by, [Place(name) for name in names], by_columns):
        parts = attributes.parts(lambda own: {names[k]: videos[names[k]] for k in own})
        result = with_breakdown(
            result, parts, lambda own: _summarise(own, benchmark, Notes(), intervals, seed).summary, attributes.notes
        )
    return replace(result, protocol={**result.protocol, **inputs.protocol()}), videos, parts


def pair_methods(
    first: Mapping[str, TrackingScores], second: Mapping[str, TrackingScores], names: str, seed: int
) -> Resampler:
    if _extent(first) != _extent(second):
        raise InputError(f"{names} cover different videos or frames, so they cannot be paired")
    return _resampler([first, second], seed)


@plain_numbers
def score_tracks(
    truth: Annotations, predicted: Annotations, *, n_frames: int | None = None, benchmark: Benchmark | None = None
) -> Result:
    """Score one video held in arrays. Without `n_frames`, `fp_per_frame` is undefined."""
    notes = Notes()
    videos = _score_pairs([pair_arrays(truth, predicted, n_frames, None, video=True)], benchmark, notes)
    return _summarise(videos, benchmark, notes, intervals=False, seed=0)


class TrackingAccumulator:
    """Collects frames in any order. It can be pickled, and merged with others, even those that saw the same video."""

    def __init__(self, box_format: BoxFormat = "xywh") -> None:
        self.box_format = box_format
        self._log = FrameLog()

    def update(
        self, truth: Any, truth_ids: Any, predicted: Any, predicted_ids: Any, *, frame: Any, video: str = "all"
    ) -> None:
        """Add one frame's boxes (N, 4) or masks (N, H, W). Add empty frames too: they count towards `fp_per_frame`."""
        if frame is None:
            raise InputError("frame: tracking needs each frame's number")
        sides = (
            frame_objects(truth, self.box_format, ids=truth_ids),
            frame_objects(predicted, self.box_format, ids=predicted_ids),
        )
        self._log.add(video, frame, *sides)

    def merge(self, other: "TrackingAccumulator") -> Self:
        """Add another accumulator's frames to this one, and return this one. A frame in both is an error."""
        self._log.merge(other._log)
        return self

    @plain_numbers
    def result(self, *, intervals: bool = False, seed: int = 0) -> Result:
        notes = Notes()
        return _summarise(_score_pairs(self._log.pairs(video=True), None, notes), None, notes, intervals, seed)


def open_tracks(
    truth: Path | str, predictions: Path | str, options: ReadOptions | None, benchmark: Benchmark | None
) -> Inputs:
    return Inputs(truth, predictions, reading_for(benchmark, options), tracking=True)


def reading_for(benchmark: Benchmark | None, options: ReadOptions | None) -> ReadOptions:
    options = replace(options or ReadOptions(), videos=True)
    return replace(options, masks=True) if benchmark == "mots" else options


def _score_pairs(pairs: Iterable[Pair], benchmark: Benchmark | None, notes: Notes) -> dict[str, TrackingScores]:
    videos = {}
    for pair in pairs:
        scene = build_scene(pair.truth, pair.predicted, benchmark)
        videos[pair.name] = score_scene(scene, pair.truth.timeline.length)
        cause = "have confidence 0" if benchmark is None else f"are not scored under {benchmark}"
        notes.add(f"{{n}} rows of the truth {cause}, and were left out.", pair.name, scene.truth.left_out)
        cause = "lie in ignore regions" if benchmark is None else f"are not scored under {benchmark}"
        notes.add(f"{{n}} predictions {cause}, and were left out.", pair.name, scene.predicted.left_out)
        if len(scene.truth.ids) and len(scene.predicted.ids) and not len(scene.overlaps.iou):
            notes.add("no prediction overlaps the truth; check the frame numbers and the box format.", pair.name)
        if pair.truth.timeline.length is None:
            notes.add("the number of frames is unknown, so fp_per_frame is undefined; see --frames.", pair.name)
        notes.add(UNANNOTATED_GAPS, pair.name, pair.truth.timeline.gaps)
    return videos


def _summarise(
    videos: Mapping[str, TrackingScores],
    benchmark: Benchmark | None,
    notes: Notes,
    intervals: bool,
    seed: int,
    resampled: bool = False,
) -> Result:
    combined = TrackingScores(_rows(videos).sum(0))
    summary: dict[str, Any] = {**combined.summary(), "videos": len(videos)}
    protocol: dict[str, Any] = {"name": benchmark or "default", "task": "tracking", "iou_threshold": MATCH_IOU}
    if intervals or resampled:
        resampler = _resampler([videos], seed)
        protocol |= resampler.describe()
        notes.add("videos are resampled whole, so one video gives no interval.", count=len(videos) == 1)
        if intervals:
            summary |= resampler.intervals()
    groups = {name: scores.summary() for name, scores in videos.items()}
    return Result(protocol, summary, groups, notes.sentences(), {"by_alpha": combined.by_alpha()})


def _rows(videos: Mapping[str, TrackingScores]) -> np.ndarray:
    return np.stack([scores.counts for scores in videos.values()])


def _extent(videos: Mapping[str, TrackingScores]) -> dict[str, tuple[object, object]]:
    summaries = {name: scores.summary() for name, scores in videos.items()}
    return {name: (summary["frames"], summary["truth"]) for name, summary in summaries.items()}


def _resampler(methods: Sequence[Mapping[str, TrackingScores]], seed: int) -> Resampler:
    rows = [_rows(videos) for videos in methods]
    return Resampler("video", len(rows[0]), rows, named_counts, (*MAIN_SCORES, FP_PER_FRAME), seed)
