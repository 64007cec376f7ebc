"""Give the videos or data sets of both sides the same names, and divide a flat folder that holds several."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from polyp_metrics.errors import InputError, abridge
from polyp_metrics.formats.annotations import Annotations, rows_by_group
from polyp_metrics.formats.frame_names import bare_video, frame_numbers, same_frames, video_of, without_video_suffix
from polyp_metrics.formats.layout import video_name
from polyp_metrics.formats.notes import Notes
from polyp_metrics.formats.options import ReadOptions
from polyp_metrics.formats.reader import AnnotationFiles, Groups, already_read

_OUTSIDE = "images outside the truth"


def name_groups(
    truth: AnnotationFiles, predictions: AnnotationFiles, options: ReadOptions, notes: Notes
) -> tuple[Groups, Groups]:
    """A group that has no name gets that of the other side's only group, or else that of its file or folder."""
    truths, predicted = _without_video_suffixes(truth.groups), _without_video_suffixes(predictions.groups)
    videos = options.videos or (options.videos is None and options.fps is not None)
    if len(truths) == 1:
        [(name, read)] = truths.items()
        whole = read()
        truths = dict(already_read({name: whole}))
        named_there = predicted.keys() - {"", name}
        if (videos or named_there) and options.videos is not False:
            owners = _several_videos(whole)
            if owners and (videos or not named_there.isdisjoint(owners)):
                notes.add("the names of the truth's frames divide it into {n} videos.", count=len(set(owners)))
                truths = dict(already_read(_divide(whole, owners, video=True)))
                predicted = {"": predicted[name]} if list(predicted) == [name] else predicted
        videos = videos or (options.videos is None and whole.timeline.video)
    if list(predicted) == [""]:
        flat = predicted[""]()
        predicted = dict(already_read(flat))
        apart = video_name(predictions.path) not in truths if len(truths) > 1 else videos and _several_videos(flat)
        if apart and (flat.timeline.names is not None or (predictions.sparse and not len(flat))):
            loaded = {name or video_name(truth.path): read() for name, read in truths.items()}
            return already_read(loaded), already_read(_divide(flat, _owners(flat, loaded, bool(videos)), video=False))
    if len(truths) == len(predicted) == 1 and (
        "" in truths or "" in predicted or (not videos and _moved(truths, predicted, notes))
    ):
        name = next(iter(truths)) or video_name(truth.path)
        return {name: truths.popitem()[1]}, {name: predicted.popitem()[1]}
    shared = video_name(truth.path) if "" in truths and "" in predicted else None
    for groups, files in ((truths, truth), (predicted, predictions)):
        if "" in groups:
            name = shared or video_name(files.path)
            if name in groups:
                raise InputError(f"{files.path}: holds frames both directly and in a folder of the same name")
            groups[name] = groups.pop("")
    return truths, _by_the_truths_names(predicted, truths)


def _moved(truths: Groups, predicted: Groups, notes: Notes) -> bool:
    """Whether both sides name the same images, and a file gives their whole path on some other machine."""
    [ours], [theirs] = truths, predicted
    if ours == theirs or "/" not in ours + theirs:
        return False
    known, found = truths[ours]().timeline, predicted[theirs]().timeline
    shared = {*(known.names or ()), *same_frames(known.names or (), found.names or ())} & {*(found.names or ())}
    if found.video or all(name.isdigit() for name in shared):
        return False
    notes.add(f"the truth's images are in {ours} and the predictions' in {theirs}; they were paired by name.")
    return True


def _without_video_suffixes(groups: Groups) -> dict:
    """`p1.mp4` is the video `p1`, unless two would then share a name."""
    bare = {without_video_suffix(name): group for name, group in groups.items()}
    return bare if len(bare) == len(groups) else dict(groups)


def _by_the_truths_names(predicted: Groups, truths: Collection[str]) -> Groups:
    """One side may give a video's path, and the other only the end of it."""
    ends = _unique_ends([name for name in truths if name not in predicted])
    renamed = {}
    for name, read in predicted.items():
        other = ends.get(name.replace("\\", "/").rpartition("/")[2], name)
        longer, shorter = sorted((name.replace("\\", "/"), other), key=len, reverse=True)
        renamed[other if name not in truths and longer.endswith(f"/{shorter}") else name] = read
    return renamed if len(renamed) == len(predicted) else predicted


def _unique_ends(names: Collection[str]) -> dict[str, str]:
    by_end: dict[str, list[str]] = {}
    for name in names:
        by_end.setdefault(name.rpartition("/")[2], []).append(name)
    return {end: found[0] for end, found in by_end.items() if len(found) == 1}


def _several_videos(side: Annotations) -> list[str] | None:
    """The video of each frame, if names such as `north_12` and `south_12` show several."""
    names = side.timeline.names
    if names is None or side.timeline.numbered:
        return None
    owners = [video_of(name) for name in names]
    if len(set(owners)) < 2:
        return None
    if len(set(owners)) == len(names):  # Each name may begin with the time, and end with a running number.
        try:
            if np.ptp(frame_numbers(names, side.source)) == len(names) - 1:
                return None
        except InputError:
            pass
    return owners


def _owners(flat: Annotations, truths: Mapping[str, Annotations], videos: bool) -> list[str]:
    """The group of the truth that each predicted frame belongs to: the one that has its image, or that it names."""
    holders: dict[str, list[str]] = {}
    for group, truth in truths.items():
        for name in truth.timeline.names or ():
            holders.setdefault(name, []).append(group)
    names = flat.timeline.names or ()
    videos = videos or any(truth.timeline.video for truth in truths.values())
    same, groups = same_frames(list(holders), names), _unique_ends(truths) | {name: name for name in truths}
    owners = []
    for name in names:
        if (found := holders.get(same.get(name, name))) is None:
            video = video_of(name)
            found = [(groups.get(video) or groups.get(bare_video(video)) or video or _OUTSIDE) if videos else _OUTSIDE]
        if len(found) > 1:
            raise InputError(f"{flat.source}: the image {name} could be in {abridge(found)}; name its folder too")
        owners.append(found[0])
    return owners


def _divide(side: Annotations, owners: Sequence[str], video: bool) -> dict[str, Annotations]:
    """`owners` holds the group of each listed frame."""
    codes = {name: code for code, name in enumerate(dict.fromkeys(owners))}
    by_frame = np.array([codes[owner] for owner in owners], np.int64)
    timeline = replace(side.timeline, video=video or side.timeline.video)
    frames, rows = (rows_by_group(g, len(codes)) for g in (by_frame, by_frame[timeline.positions(side.frames)]))
    return {name: replace(side.take(rows[k]), timeline=timeline.only(frames[k])) for name, k in codes.items()}
