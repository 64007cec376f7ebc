"""CVAT counts frames from 0, and MOTChallenge and Ultralytics from 1, so one frame has two numbers."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

from polyp_metrics.errors import InputError
from polyp_metrics.formats.alignment import align_frames
from polyp_metrics.formats.annotations import Annotations
from polyp_metrics.formats.doubts import nearest_truth
from polyp_metrics.formats.frame_names import frame_numbers
from polyp_metrics.formats.notes import Notes
from polyp_metrics.formats.options import ReadOptions
from polyp_metrics.formats.reader import AnnotationFiles, Groups
from polyp_metrics.formats.scaling import common_scale

_COUNT_FROM_ONE = ("MOTChallenge", "MOTS", "YOLO", "frame-list JSON")
_CVAT_FRAME = re.compile(r"frame_\d{6}")


def offset_of_formats(
    files: tuple[AnnotationFiles, AnnotationFiles], groups: tuple[Groups, Groups], options: ReadOptions, notes: Notes
) -> int:
    """What to add to the predictions' frame numbers, if the user has not said: -1 or 0, and the same for all videos.

    A script may keep CVAT's numbers in another format. A frame 0 shows that, or boxes that fit better as they are.
    """
    (truths, predictions), from_xml = groups, files[0].format == "CVAT"
    if files[1].format not in _COUNT_FROM_ONE or not (from_xml or len(truths) == 1):
        return 0
    videos = []
    for name in sorted(truths.keys() & predictions.keys()):
        if not _numbered_by_cvat(truth := truths[name](), from_xml):
            return 0
        if _keeps_cvat_numbers(predicted := predictions[name]()):
            return 0
        videos.append((name, truth, predicted))
    as_video = options.videos or options.fps or any(side.timeline.video for video in videos for side in video[1:])
    if not as_video or not any(len(predicted) for _, _, predicted in videos):
        return 0
    kept, shifted = (_fit(videos, replace(options, frame_offset=offset)) for offset in (0, -1))
    if shifted == kept == -math.inf:
        return 0
    if shifted > kept or (shifted == kept and from_xml):
        notes.add(f"CVAT counts frames from 0 and {files[1].format} from 1, so 1 was taken off each predicted frame.")
        return -1
    notes.add(
        "CVAT counts frames from 0, and the predictions were read so too, since they fit no worse that way. If they "
        "count from 1, as their format does, use --frame-offset -1."
    )
    return 0


def _numbered_by_cvat(truth: Annotations, from_xml: bool) -> bool:
    """Its other exports of a video name the frames `frame_000000` and so on."""
    names, numbers = truth.timeline.names, truth.timeline.numbers
    if names is None:
        return from_xml and (numbers is None or 0 in numbers[:1])
    return all(map(_CVAT_FRAME.fullmatch, names)) and "frame_000000" in names


def _keeps_cvat_numbers(predicted: Annotations) -> bool:
    """Whether there is a frame 0, or the files are named after the frames that CVAT exported."""
    if (names := predicted.timeline.names) is None:
        return 0 in predicted.frames
    try:
        return any(map(_CVAT_FRAME.fullmatch, names)) or 0 in frame_numbers(names, "")
    except InputError:
        return True


def _fit(videos: Sequence[tuple[str, Annotations, Annotations]], options: ReadOptions) -> float:
    """The sum of the boxes' IoUs. It is lowest of all if a predicted frame lies outside its video."""
    total = 0.0
    for name, truth, predicted in videos:
        try:
            truth, predicted = align_frames(name, truth, predicted, True, options, Notes())
            truth, predicted = common_scale(name, truth, replace(predicted, masks=None), options, Notes())
        except InputError:
            return -math.inf
        total += nearest_truth(truth.frames, truth.boxes, predicted.frames, predicted.boxes)[2].sum()
    return total
