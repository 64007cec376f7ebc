"""One tracker on one clip: the counts behind its scores, and how soon it finds each polyp again."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from polyp_metrics.errors import InputError, abridge
from polyp_metrics.formats.annotations import Annotations, Pair
from polyp_metrics.formats.notes import Notes
from polyp_metrics.formats.options import ReadOptions
from polyp_metrics.storage.clip_records import (
    TRACKS_NAME,
    Clip,
    ClipRecord,
    Event,
    clip_folder,
    read_track_record,
    tracks_path,
    truth_path,
)
from polyp_metrics.tracking.clear import match_clear
from polyp_metrics.tracking.evaluation import open_tracks
from polyp_metrics.tracking.scene import build_scene
from polyp_metrics.tracking.scores import TrackingScores, score_scene

_SHIFTED = "the tracks seem to be one frame away from the truth; check that their frames count from 1."


@dataclass(frozen=True)
class Followed:
    """`matched` has the tracker's id for each row of `truth`, or -1 where it missed that polyp."""

    scores: TrackingScores
    truth: Annotations
    predicted: Annotations
    matched: np.ndarray


@dataclass(frozen=True)
class Return:
    """A polyp that the tracker had found before an interruption. `delay` is None if it is never found again."""

    delay: int | None
    same_id: bool


def follow_clips(clips: Path, record: ClipRecord, tracks: Path, notes: Notes) -> dict[Clip, Followed]:
    if (made := read_track_record(tracks)) and not made.fits(record):
        raise InputError(f"{tracks}: holds tracks for other clips than {clips}, as its {TRACKS_NAME} says")
    if missing := [f"{clip.event}/{clip.id}.txt" for clip in record.kept if not tracks_path(tracks, clip).is_file()]:
        raise InputError(f"{tracks}: has no {abridge(missing)}; a clip in which nothing was found needs an empty file")
    named, followed = {source.id for source in record.sources if source.identities}, {}
    for clip in record.kept:
        truth = truth_path(clip_folder(clips, clip))
        inputs = open_tracks(truth, tracks_path(tracks, clip), ReadOptions(gt_format="mot"), None)
        [pair] = inputs
        followed[clip] = _follow(pair, clip.id in named)
        for sentence in inputs.notes.sentences():
            if "--frame-offset" not in sentence:
                notes.add(sentence.removeprefix(f"{pair.name}: "), f"{clip.event}/{clip.id}")
            elif not made:  # `predict` numbers the frames itself, so there the tracker only lags.
                notes.add(_SHIFTED, f"{clip.event}/{clip.id}")
    return followed


def returns(followed: Followed, event: Event) -> list[Return]:
    """The delay counts from the first frame after the polyp's longest gap, or after the burst."""
    found, truth = [], followed.truth
    for polyp in np.unique(truth.ids) if truth.ids is not None and (event.gap or event.burst) else ():
        frames, matched = truth.frames[truth.ids == polyp], followed.matched[truth.ids == polyp]
        if event.burst:
            gone, back = event.burst[0], event.burst[1] + 1
        elif (steps := np.diff(frames)).max(initial=1) > 1:
            gone = back = frames[steps.argmax() + 1]
        else:
            continue
        before, after = (np.flatnonzero((matched >= 0) & part) for part in (frames < gone, frames >= back))
        if len(before) and len(after):
            # Its usual id, since a tracker may already have changed it while the polyp was going.
            usual = np.bincount(matched[before]).argmax()
            found.append(Return(int(frames[after[0]] - back), bool(matched[after[0]] == usual)))
        elif len(before):
            found.append(Return(None, False))
    return found


def _follow(pair: Pair, identities: bool) -> Followed:
    truth = pair.truth if identities else replace(pair.truth, ids=np.arange(len(pair.truth)))
    scene = build_scene(truth, pair.predicted)
    matches, matched = scene.overlaps.take(match_clear(scene)), np.full(len(scene.truth.ids), -1)
    matched[matches.truth] = scene.predicted.ids[matches.predicted]
    return Followed(score_scene(scene, truth.timeline.length), scene.truth.rows, scene.predicted.rows, matched)
