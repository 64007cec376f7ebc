"""What a reader is given and what it returns.

A reader is a function from a file to `Annotations`. It lists the objects as records or as columns, and `gather`
checks them and builds the table. `layout.py` chooses the reader.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from polyp_metrics.errors import InputError
from polyp_metrics.formats.annotations import Annotations, BoxFormat, to_xywh
from polyp_metrics.formats.names import REAL_COLON_VIDEO
from polyp_metrics.formats.text import is_number, to_number
from polyp_metrics.formats.timeline import Timeline, named_frames

Groups = Mapping[str, Callable[[], Annotations]]
"""For each video or data set, a function that reads it. The name is empty where the files give none."""


class Record(NamedTuple):
    """One object. `place` tells the user where to find it, in an error message."""

    place: str | int
    box: Sequence[float]
    score: float | None = None
    label: str | None = None
    id: str | float | None = None
    mask: dict[str, Any] | None = None


@dataclass(frozen=True)
class AnnotationFiles:
    """An opened file or folder. Its groups are read one at a time, so that memory does not grow with their number."""

    path: Path
    format: str
    groups: Groups
    sparse: bool = False
    """Whether the format leaves out frames in which nothing was found."""
    one_file_a_frame: bool = False


@dataclass(frozen=True)
class FrameFiles:
    """One video or data set, in a format that has a file for each frame."""

    root: Path
    group: str
    paths: Mapping[str, Path]
    """By frame name."""

    def gather(
        self, frames: Sequence[Sequence[Record]], box_format: BoxFormat, video: bool = False, **timeline: Any
    ) -> Annotations:
        """`frames` holds the records of each of `paths`. `timeline` is what else the files say, such as `sizes`."""
        video = video or bool(REAL_COLON_VIDEO.fullmatch(self.group))
        folder = next(iter(self.paths.values())).parent
        return gather(frames, box_format, named_frames(list(self.paths), video=video, **timeline), folder, "file")


@dataclass(frozen=True)
class FrameFormat:
    """A format that has a file for each frame. `sparse` says that a frame with no objects may have no file."""

    name: str
    read: Callable[[FrameFiles], Annotations]
    sparse: bool = False


@dataclass(frozen=True)
class VideoFormat:
    """A text format in which one file holds a whole video, or several videos by name."""

    name: str
    read: Callable[[Path], Annotations | Mapping[str, Annotations]]
    sparse: bool = False


def already_read(found: Annotations | Mapping[str, Annotations]) -> Groups:
    groups = {"": found} if isinstance(found, Annotations) else found
    return {name: partial(groups.__getitem__, name) for name in groups}


def gather(
    frames: Sequence[Sequence[Record]], box_format: BoxFormat, timeline: Timeline, path: Path, place_name: str
) -> Annotations:
    """`frames` holds the records of each frame that `timeline` lists."""
    assert timeline.numbers is not None
    columns = dict(zip(Record._fields, zip(*chain.from_iterable(frames), strict=True), strict=False))
    columns["frame"] = np.repeat(timeline.numbers, [len(records) for records in frames])
    return gather_columns(columns, box_format, timeline, path, place_name)


def gather_columns(
    columns: Mapping[str, Any], box_format: BoxFormat, timeline: Timeline, path: Path, place_name: str
) -> Annotations:
    """`columns` holds each object's `frame`, and a list for each field of `Record` that the file has."""

    def optional(name: str) -> Sequence[Any] | None:
        values = columns.get(name, ())
        if 0 < (absent := values.count(None)) < len(values):
            place = columns["place"][values.index(None)]
            raise InputError(f"{path}, {place_name} {place}: has no {name}, though other objects have one")
        return values if values and not absent else None

    scores, labels, ids, masks = map(optional, ("score", "label", "id", "mask"))
    corners = np.fromiter(chain.from_iterable(columns.get("box", ())), np.float64)
    return Annotations(
        frames=np.array(columns["frame"], np.float64),
        boxes=to_xywh(corners.reshape(-1, 4), box_format),
        ids=None if ids is None else _track_ids(ids),
        scores=None if scores is None else np.array(scores, np.float64),
        labels=None if labels is None else np.array(labels, str),
        masks=None if masks is None else np.fromiter(masks, object, len(masks)),
        places=np.fromiter(columns.get("place", ()), object),
        place_name=place_name,
        source=str(path),
        timeline=timeline,
    ).checked()


def _track_ids(values: Sequence[str | float]) -> np.ndarray:
    """Ids that are all numbers stay so, and `3.0` is then 3. Words are numbered, and -1 still means untracked."""
    words = [str(value) for value in values]
    if all(map(is_number, words)):
        return np.array([to_number(word) for word in words])
    return np.where(np.array(words) == "-1", -1, np.unique(words, return_inverse=True)[1])
