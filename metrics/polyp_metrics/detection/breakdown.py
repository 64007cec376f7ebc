"""Detection scores for each value of an attribute of the frames or the videos."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from polyp_metrics.detection.matches import Matches, Predictions, TrueObjects
from polyp_metrics.formats.attributes import Place, read_attributes
from polyp_metrics.stats.breakdowns import Parts, with_breakdown
from polyp_metrics.storage.results import Result


def with_attributes(
    result: Result,
    groups: Sequence[Matches],
    by: Path | str | None,
    columns: Sequence[str],
    summary_of: Callable[[Sequence[Matches]], Mapping[str, Any]],
) -> tuple[Result, Parts[Sequence[Matches]]]:
    """`result`, broken down by the table `by`, if there is one. Frames that have names can be told apart."""
    names = [group.timeline.names or [""] for group in groups] if by else []
    places = [Place(group.name, name) for group, own in zip(groups, names, strict=False) for name in own]
    if (attributes := read_attributes(by, places, columns)) is None:
        return result, {}
    ends = np.cumsum([len(own) for own in names])

    def take(members: Sequence[int]) -> Sequence[Matches]:
        chosen = np.split(np.isin(np.arange(len(places)), members), ends[:-1])
        return [_only(group, own) for group, own in zip(groups, chosen, strict=True) if own.any()]

    parts = attributes.parts(take)
    return with_breakdown(result, parts, summary_of, attributes.notes), parts


def shared_frames(first: Sequence[Matches], second: Sequence[Matches]) -> tuple[list[Matches], list[Matches]]:
    """Two methods' matches, in the videos and the named frames that both have."""
    others, shared = {group.name: group for group in second}, (list[Matches](), list[Matches]())
    for both in ((group, others[group.name]) for group in first if group.name in others):
        names = [group.timeline.names or [""] for group in both]
        if common := set(names[0]) & set(names[1]):
            for side, group, own in zip(shared, both, names, strict=True):
                side.append(_only(group, np.array([name in common for name in own])))
    return shared


def _only(group: Matches, frames: np.ndarray) -> Matches:
    """Each frame is matched alone, so its outcomes hold in any company. Part of a video has no lesions or delays."""
    if frames.all():
        return group
    timeline = replace(group.timeline.only(np.flatnonzero(frames)), length=int(frames.sum()))
    true, given = (timeline.positions(side.frames) >= 0 for side in (group.truth, group.predicted))
    truth = TrueObjects(**{name: values[true] for name, values in vars(group.truth).items()})
    predicted = Predictions(**{name: values[given] for name, values in vars(group.predicted).items()})
    new_rows = np.append(np.cumsum(true) - 1, -1)
    truth = replace(truth, lesions=np.full(len(truth.frames), -1))
    return Matches(group.name, timeline, truth, replace(predicted, partners=new_rows[predicted.partners]))
