"""Gather objects that were read one at a time into the columns of `Annotations`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from polyp_metrics.errors import InputError
from polyp_metrics.formats.annotations import Annotations, BoxFormat, to_xywh
from polyp_metrics.formats.text import is_number
from polyp_metrics.formats.timeline import Timeline

Size = tuple[float, float]
UNKNOWN_SIZE = (np.nan, np.nan)


class Record(NamedTuple):
    frame: int
    box: Sequence[float]
    place: str | int
    score: float | None = None
    label: str | None = None
    id: str | float | None = None
    mask: dict[str, Any] | None = None
    ignored: bool = False


@dataclass(frozen=True)
class AnnotationFiles:
    """An opened file or folder. Its groups are read one at a time, so that memory does not grow with their number."""

    path: Path
    format: str
    groups: Mapping[str, Callable[[], Annotations]]
    """By video or data set. The name is empty where the files give none."""
    sparse: bool = False
    """Whether the format leaves out frames in which nothing was found."""


def already_read(groups: Mapping[str, Annotations]) -> dict[str, Callable[[], Annotations]]:
    return {name: partial(groups.__getitem__, name) for name in groups}


def gather(
    records: Sequence[Record], box_format: BoxFormat, timeline: Timeline, source: Path, place_name: str
) -> Annotations:
    columns = {name: [record[position] for record in records] for position, name in enumerate(Record._fields)}
    return gather_columns(columns, box_format, timeline, source, place_name)


def gather_columns(
    columns: Mapping[str, Sequence[Any]], box_format: BoxFormat, timeline: Timeline, source: Path, place_name: str
) -> Annotations:
    """`columns` holds a list for each field of `Record`."""

    def optional(name: str) -> Sequence[Any] | None:
        values = columns[name]
        if 0 < (absent := values.count(None)) < len(values):
            place = columns["place"][values.index(None)]
            raise InputError(f"{source}, {place_name} {place}: has no {name}, though other objects have one")
        return values if values and not absent else None

    scores, labels, ids, masks = map(optional, ("score", "label", "id", "mask"))
    corners = np.fromiter(chain.from_iterable(columns["box"]), np.float64)
    return Annotations(
        frames=np.array(columns["frame"], np.float64),
        boxes=to_xywh(corners.reshape(-1, 4), box_format),
        ids=None if ids is None else track_ids(ids),
        scores=None if scores is None else np.array(scores, np.float64),
        labels=None if labels is None else np.array(labels, str),
        masks=None if masks is None else np.fromiter(masks, object, len(masks)),
        ignored=np.array(columns["ignored"], bool),
        places=np.fromiter(columns["place"], object),
        place_name=place_name,
        source=str(source),
        timeline=timeline,
    ).checked()


def named_frames(names: Sequence[str], sizes: Sequence[Size] | None = None, **facts: Any) -> Timeline:
    """The timeline of frames that are known by name. A record's `frame` is then a position among the names."""
    return Timeline(
        numbers=np.arange(len(names)),
        names=names,
        numbered=False,
        sizes=None if sizes is None else np.array(sizes, np.float64).reshape(-1, 2),
        **facts,
    )


def track_ids(values: Sequence[str | float]) -> np.ndarray:
    """Ids that are all numbers stay so, and `3.0` is then 3. Words are numbered, and -1 still means untracked."""
    words = [str(value) for value in values]
    if all(map(is_number, words)):
        return np.array([float(word.replace(",", ".")) for word in words])
    return np.where(np.array(words) == "-1", -1, np.unique(words, return_inverse=True)[1])
