"""Score detections from files, from arrays, or frame by frame."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from polyp_metrics.detection.bootstrap import resampler
from polyp_metrics.detection.breakdown import with_attributes
from polyp_metrics.detection.classes import comparable_classes
from polyp_metrics.detection.matches import Matches, match_pair
from polyp_metrics.detection.protocol import DetectionProtocol
from polyp_metrics.detection.ranking import rank
from polyp_metrics.detection.summary import curves, summarise
from polyp_metrics.detection.videos import find_lesions
from polyp_metrics.errors import InputError
from polyp_metrics.formats.annotations import Annotations, BoxFormat
from polyp_metrics.formats.in_memory import FrameLog, frame_objects, pair_arrays
from polyp_metrics.formats.inputs import Inputs
from polyp_metrics.formats.notes import UNANNOTATED_GAPS, Notes
from polyp_metrics.formats.options import ReadOptions
from polyp_metrics.interop.numbers import plain_numbers
from polyp_metrics.stats.breakdowns import Parts
from polyp_metrics.stats.summaries import Resampler, with_comparison
from polyp_metrics.storage.results import Result

_DEFAULT = DetectionProtocol()


@plain_numbers
def score_detection(
    truth: Path | str,
    predictions: Path | str,
    options: ReadOptions | None = None,
    protocol: DetectionProtocol = _DEFAULT,
    *,
    intervals: bool = False,
    compare: Path | str | None = None,
    seed: int = 0,
    by: Path | str | None = None,
    by_columns: Sequence[str] = (),
) -> Result:
    """Score two files or two folders, for each video or data set and for all together.

    `compare` names a second method's predictions, and adds `details["comparison"]`. Videos are resampled whole.
    `by` is a table of attributes, and adds `details["by"]`.
    """
    inputs = Inputs(truth, predictions, reading_for(protocol, options))
    result, groups, _ = score_inputs(inputs, protocol, intervals, seed, by, by_columns)
    if compare is None:
        return result
    second_inputs = Inputs(truth, compare, inputs.options)
    second = [match_pair(pair, protocol, second_inputs.notes) for pair in second_inputs]
    each = comparable_classes(groups, inputs.notes), comparable_classes(second, second_inputs.notes)
    classes = sorted({*each[0], *each[1]}) if all(each) else []
    both = pair_methods(groups, second, classes, f"{predictions} and {compare}", seed)
    entries = {key: e for key, e in both.comparison().items() if (e["first"], e["second"]) != (None, None)}
    _note_resampling(both, inputs.notes)
    result = replace(
        result,
        protocol={**result.protocol, **both.describe()},
        notes=tuple(dict.fromkeys((*result.notes, *inputs.notes.sentences()))),
    )
    return with_comparison(result, predictions, compare, {"summary": entries}, second_inputs.notes.sentences())


def reading_for(protocol: DetectionProtocol, options: ReadOptions | None) -> ReadOptions:
    options = options or ReadOptions()
    return replace(options, videos=True) if protocol.one_lesion_per_video and options.videos is None else options


def score_inputs(
    inputs: Inputs,
    protocol: DetectionProtocol,
    intervals: bool,
    seed: int,
    by: Path | str | None = None,
    by_columns: Sequence[str] = (),
) -> tuple[Result, list[Matches], Parts[Sequence[Matches]]]:
    """One method's result, and the matches that a comparison needs: all of them, and those of each attribute."""
    groups = [match_pair(pair, protocol, inputs.notes) for pair in inputs]
    result = _result(groups, protocol, inputs.notes, intervals, seed)
    result, parts = with_attributes(
        result, groups, by, by_columns, lambda own: _result(own, protocol, Notes(), intervals, seed).summary
    )
    return replace(result, protocol={**result.protocol, **inputs.protocol()}), groups, parts


def pair_methods(
    first: Sequence[Matches], second: Sequence[Matches], classes: Sequence[str], names: str, seed: int
) -> Resampler:
    if _extent(first) != _extent(second):
        raise InputError(f"{names} cover different videos or frames, so they cannot be paired")
    return resampler([first, second], classes, seed)


@plain_numbers
def score_boxes(
    truth: Annotations,
    predicted: Annotations,
    protocol: DetectionProtocol = _DEFAULT,
    *,
    n_frames: int | None = None,
    fps: float | None = None,
    intervals: bool = False,
    seed: int = 0,
) -> Result:
    """Score one set of images held in arrays, or one video if `fps` is given."""
    notes = Notes()
    pair = pair_arrays(truth, predicted, n_frames, fps, video=fps is not None)
    return _result([match_pair(pair, protocol, notes)], protocol, notes, intervals, seed)


class DetectionAccumulator:
    """Collects frames in any order. It can be pickled, and merged with those of other processes.

    With `fps`, each group is a video.
    """

    @plain_numbers
    def __init__(
        self, protocol: DetectionProtocol = _DEFAULT, *, box_format: BoxFormat = "xywh", fps: float | None = None
    ) -> None:
        self.protocol, self.box_format, self.fps = protocol, box_format, ReadOptions(fps=fps).fps
        self._log = FrameLog()

    def update(
        self,
        truth: Any,
        predicted: Any,
        scores: Any,
        *,
        truth_labels: Any = None,
        predicted_labels: Any = None,
        truth_ids: Any = None,
        frame: Any = None,
        group: str = "all",
    ) -> None:
        """Add one frame's boxes (N, 4) or masks (N, H, W). Add empty frames too: they count towards `fp_per_frame`.

        A `frame` number is needed in videos. For images it guards against repeats, and orders equal scores.
        """
        if frame is None and self.fps is not None:
            raise InputError("frame: a video needs each frame's number")
        true_objects = frame_objects(truth, self.box_format, labels=truth_labels, ids=truth_ids)
        predictions = frame_objects(predicted, self.box_format, labels=predicted_labels, scores=scores)
        self._log.add(group, frame, true_objects, predictions)

    def merge(self, other: "DetectionAccumulator") -> Self:
        """Add another accumulator's frames to this one, and return this one. A numbered frame in both is an error."""
        if (other.protocol, other.fps) != (self.protocol, self.fps):
            raise InputError("cannot merge accumulators that differ in protocol or fps")
        self._log.merge(other._log)
        return self

    @plain_numbers
    def result(self, *, intervals: bool = False, seed: int = 0) -> Result:
        notes = Notes()
        groups = [match_pair(pair, self.protocol, notes) for pair in self._log.pairs(self.fps is not None, self.fps)]
        return _result(groups, self.protocol, notes, intervals, seed)


def _result(groups: Sequence[Matches], protocol: DetectionProtocol, notes: Notes, intervals: bool, seed: int) -> Result:
    for group in groups:
        _note_what_is_undefined(group, notes)
    classes, ranking = comparable_classes(groups, notes), rank(groups)
    summary = summarise(groups, ranking, classes)
    by_group = {g.name: dict(summary) if len(groups) == 1 else summarise([g], rank([g]), classes) for g in groups}
    notes.add("{n} predictions lie in ignore regions, and were left out.", count=summary["ignored"])
    scores = ranking.predicted.scores
    if summary["tp"] and summary["fp"] and np.count_nonzero(np.diff(scores)) < min(10, len(scores) // 10):
        notes.add("the predictions have few distinct scores, so AP depends on the order of their frames.")
    videos = any(group.timeline.video for group in groups)
    description = {"name": "default", "task": "detection", **vars(protocol), "videos": videos}
    if intervals:
        resampled = resampler([groups], classes, seed)
        summary |= resampled.intervals()
        description |= resampled.describe()
        _note_resampling(resampled, notes)
    return Result(description, summary, by_group, notes.sentences(), curves(groups, ranking, classes))


def _note_what_is_undefined(group: Matches, notes: Notes) -> None:
    timeline = group.timeline
    if timeline.length is None:
        notes.add("the number of frames is unknown, so rates of false alarms are undefined; see --frames.", group.name)
    if timeline.video and timeline.fps is None:
        notes.add("the frame rate is unknown, so scores in minutes and seconds are undefined; see --fps.", group.name)
    if timeline.video and find_lesions(group) is None:
        notes.add("the truth has no track ids, so lesions are not counted; see --one-lesion-per-video.", group.name)
    if timeline.fps:
        notes.add(UNANNOTATED_GAPS, group.name, timeline.gaps)


def _note_resampling(resampled: Resampler, notes: Notes) -> None:
    if resampled.resampled_by == "image":
        notes.add("images were resampled one by one; if they are frames of videos, see --videos.")
    elif resampled.n == 1:
        notes.add("videos are resampled whole, so one video gives no interval.")


def _extent(groups: Sequence[Matches]) -> list[tuple[object, ...]]:
    def frames(group: Matches) -> object:
        timeline = group.timeline
        return timeline.length if timeline.video else sorted(timeline.names or ())

    return [(group.name, group.timeline.video, frames(group), group.truth.frames.tolist()) for group in groups]
