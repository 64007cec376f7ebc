"""Pair the frames of one video or data set, by name or by number, and account for those that one side lacks."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from polyp_metrics.errors import InputError, abridge
from polyp_metrics.formats.annotations import Annotations
from polyp_metrics.formats.frame_names import frame_numbers, same_frames, video_of
from polyp_metrics.formats.notes import Notes
from polyp_metrics.formats.options import ReadOptions
from polyp_metrics.formats.timeline import MAX_LISTED_FRAMES, Timeline


def align_frames(
    group: str, truth: Annotations, predicted: Annotations, sparse: bool, options: ReadOptions, notes: Notes
) -> tuple[Annotations, Annotations]:
    """Both sides in the truth's frame numbers, with the truth's timeline completed for both."""
    video = options.videos
    if video is None:
        stated = predicted.timeline.video and (len(predicted) > 0 or predicted.timeline.numbers is not None)
        video = truth.timeline.video or stated or options.fps is not None
    truth, predicted = _common_numbers(group, truth, predicted, video, options.frame_offset, notes)
    length = truth.timeline.length or options.n_frames
    lists_all = not sparse and predicted.timeline.numbers is not None
    if truth.timeline.numbers is None and lists_all:
        truth = _list_frames(truth, predicted, length)
    if truth.timeline.numbers is None:
        predicted = _within_length(group, truth, predicted, length, options, notes)
    else:
        truth, predicted = _unannotated(group, truth, predicted, options, notes)
        if video and options.unannotated == "empty" and options.n_frames and not truth.timeline.length:
            truth = _whole_video(group, truth, options.n_frames, notes)
        if predicted.timeline.numbers is not None:
            truth = _missing(group, truth, predicted, sparse, options, notes)
        assert truth.timeline.numbers is not None
        length = len(truth.timeline.numbers)
    if options.n_frames not in (None, length):
        notes.add("the files list or count the frames, so --frames was not used.", group)
    fps = options.fps or truth.timeline.fps or predicted.timeline.fps
    return replace(truth, timeline=replace(truth.timeline, length=length, fps=fps, video=video)), predicted


def _common_numbers(
    group: str, truth: Annotations, predicted: Annotations, video: bool, offset: int, notes: Notes
) -> tuple[Annotations, Annotations]:
    ours, theirs = truth.timeline, predicted.timeline
    both_named = ours.names is not None and theirs.names is not None
    if both_named and not offset and (not video or (ours.numbered and _share_a_name(ours, theirs))):
        return truth, predicted if theirs is ours else _renumber(predicted, _numbers_by_name(truth, predicted, notes))
    if not video and not len(predicted) and theirs.numbers is None:
        return truth, predicted
    if ours.names is not None and not ours.numbered:
        truth = _renumber(truth, frame_numbers(ours.names, truth.source))
        if ours.names and video_of(ours.names[0]) != video_of(ours.names[-1]):
            notes.add("the frames' names begin differently, but they were read as one video.", group)
    if theirs.names is not None and not (theirs.numbered and ours.numbered):
        predicted = _renumber(predicted, frame_numbers(theirs.names, predicted.source))
    if offset:
        numbers = predicted.timeline.numbers
        timeline = replace(predicted.timeline, numbers=None if numbers is None else numbers + offset)
        return truth, replace(predicted, frames=predicted.frames + offset, timeline=timeline).checked()
    return truth, predicted


def _share_a_name(ours: Timeline, theirs: Timeline) -> bool:
    known, names = ours.names or (), theirs.names or ()
    return ours is theirs or not set(known).isdisjoint(names) or any(not n.isdigit() for n in same_frames(known, names))


def _numbers_by_name(truth: Annotations, predicted: Annotations, notes: Notes) -> np.ndarray:
    """The truth's number for each predicted frame. One that the truth lacks gets a number beyond the truth's."""
    for side in (truth, predicted):
        ordered = sorted(side.timeline.names or ())
        if repeated := [name for name, following in pairwise(ordered) if name == following]:
            raise InputError(f"{side.source}: two images are named {repeated[0]}")
    assert truth.timeline.numbers is not None
    known = dict(zip(truth.timeline.names or (), truth.timeline.numbers.tolist(), strict=True))
    beyond = max(known.values(), default=0) + 1
    names = predicted.timeline.names or ()
    if same := same_frames(list(known), names):
        notes.add(
            "{n} frames were paired though their names differ in zeros, a tag such as _mask, or a hash.",
            count=len(same),
        )
    return np.array([known.get(same.get(name, name), beyond + k) for k, name in enumerate(names)], np.int64)


def _renumber(side: Annotations, numbers: np.ndarray) -> Annotations:
    frames = numbers[side.timeline.positions(side.frames)]
    return replace(side, frames=frames, timeline=replace(side.timeline, numbers=numbers, numbered=True))


def _list_frames(truth: Annotations, predicted: Annotations, length: int | None) -> Annotations:
    """The frames of a truth that lists only objects, against predictions that list every frame."""
    listed = predicted.timeline.numbers
    assert listed is not None
    if length is not None:
        if length > 100 * (len(listed) + 10_000):
            raise InputError(f"{predicted.source}: lists {len(listed):,} frames of a video that has {length:,}")
        listed = np.arange(length) + (0 if 0 in truth.frames or (0 in listed and length not in truth.frames) else 1)
        truth.require(truth.frames <= listed[-1], truth.frames, f"frame {{}} is beyond the video's {length} frames")
    return replace(truth, timeline=replace(truth.timeline, numbers=np.union1d(listed, truth.frames)))


def _within_length(
    group: str, truth: Annotations, predicted: Annotations, length: int | None, options: ReadOptions, notes: Notes
) -> Annotations:
    if length is None:
        return predicted
    # A `seqinfo.ini` counts from 0 or 1, but a clip whose length came by flag may start anywhere.
    frames = np.concatenate([truth.frames, predicted.frames, [1] if truth.timeline.length else []])
    first = int(frames.min(initial=2**62))
    cause = f"frame {{}} is beyond the video's {length} frames, counted from {first}"
    truth.require(truth.frames < first + length, truth.frames, cause)
    inside = predicted.frames < first + length
    last = max(truth.frames.max(initial=0), predicted.frames.max(initial=0, where=inside))
    if not truth.timeline.length and last > length:
        notes.add("frame numbers pass --frames, so the video was taken for a clip that starts later.", group)
    if options.unannotated != "skip":
        predicted.require(inside, predicted.frames, cause + "; see --unannotated skip")
    notes.add("{n} predictions beyond the end of the video were skipped.", group, int(np.sum(~inside)))
    return predicted if inside.all() else predicted.take(inside)


def _unannotated(
    group: str, truth: Annotations, predicted: Annotations, options: ReadOptions, notes: Notes
) -> tuple[Annotations, Annotations]:
    ours, theirs = truth.timeline, predicted.timeline
    assert ours.numbers is not None
    if ours is theirs:
        return truth, predicted
    listed = np.unique(predicted.frames) if theirs.numbers is None else theirs.numbers
    extra = listed[~np.isin(listed, ours.numbers)]
    if not len(extra):
        return truth, predicted
    names = theirs.describe(extra)
    if len(extra) == len(listed) and options.unannotated != "empty":
        raise InputError(
            f"{truth.source} and {predicted.source}: no frames pair. The truth has "
            f"{abridge(ours.describe(ours.numbers), 3)}; the predictions have {abridge(names, 3)}"
        )
    if options.unannotated == "error":
        raise InputError(
            f"{truth.source}: has no truth for the frames {abridge(names)} of {predicted.source}; "
            "see --unannotated empty, --unannotated skip and --frame-offset"
        )
    if options.unannotated == "skip":
        notes.add("{n} frames that the truth does not list were skipped.", group, len(extra))
        return truth, predicted.take(~np.isin(predicted.frames, extra))
    notes.add("{n} frames that the truth does not list were scored as polyp-free.", group, len(extra))
    return replace(truth, timeline=ours.extended(extra, names)), predicted


def _whole_video(group: str, truth: Annotations, length: int, notes: Notes) -> Annotations:
    """List all `length` frames of a video whose truth lists only some."""
    listed = truth.timeline.numbers
    assert listed is not None
    if length > MAX_LISTED_FRAMES:
        raise InputError(
            f"--frames {length:,} is over the limit of {MAX_LISTED_FRAMES:,} for a truth that lists its frames"
        )
    first = max(int(listed.min(initial=1)), int(listed.max(initial=0)) - length + 1)
    if listed.min(initial=first) < first:
        raise InputError(f"{truth.source}: the frames of {group} span more than the {length} of --frames")
    extra = np.setdiff1d(np.arange(first, first + length), listed)
    notes.add("{n} frames that the truth does not list were scored as polyp-free.", group, len(extra))
    return replace(truth, timeline=truth.timeline.extended(extra, list(map(str, extra.tolist()))))


def _missing(
    group: str, truth: Annotations, predicted: Annotations, sparse: bool, options: ReadOptions, notes: Notes
) -> Annotations:
    ours, theirs = truth.timeline, predicted.timeline
    assert ours.numbers is not None and theirs.numbers is not None
    present = np.isin(ours.numbers, theirs.numbers)
    missing = ours.numbers[~present]
    if sparse or options.missing == "empty" or not len(missing):
        notes.add("{n} frames are missing from the predictions, and were scored as empty.", group, len(missing))
        return truth
    if options.missing == "error":
        raise InputError(
            f"{predicted.source}: has no prediction for the frames {abridge(ours.describe(missing))}; "
            "see --missing empty and --missing skip"
        )
    notes.add("{n} frames are missing from the predictions, and were skipped.", group, len(missing))
    return replace(truth.take(~np.isin(truth.frames, missing)), timeline=ours.only(np.flatnonzero(present)))
