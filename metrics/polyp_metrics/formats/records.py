"""A reader lists its objects as records or as columns, and `gather` checks them and builds the table."""

from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from polyp_metrics.errors import InputError
from polyp_metrics.formats.annotations import Annotations, BoxFormat, to_xywh
from polyp_metrics.formats.text import is_number, to_number
from polyp_metrics.formats.timeline import Timeline


class Record(NamedTuple):
    """One object. `place` tells the user where to find it, in an error message."""

    place: str | int
    box: Sequence[float]
    score: float | None = None
    label: str | None = None
    id: str | float | None = None
    mask: dict[str, Any] | None = None
    ignored: bool = False


def gather(
    frames: Sequence[Sequence[Record]], box_format: BoxFormat, timeline: Timeline, path: Path, place_name: str
) -> Annotations:
    """`frames` holds the records of each frame that `timeline` lists."""
    assert timeline.numbers is not None
    numbers = np.repeat(timeline.numbers, [len(records) for records in frames])
    return gather_records(list(chain.from_iterable(frames)), numbers, box_format, timeline, path, place_name)


def gather_records(
    records: Sequence[Record],
    frames: Sequence[float] | np.ndarray,
    box_format: BoxFormat,
    timeline: Timeline,
    path: Path,
    place_name: str,
) -> Annotations:
    """`frames` holds the frame of each record."""
    columns = dict(zip(Record._fields, zip(*records, strict=True), strict=False))
    return gather_columns({**columns, "frame": frames}, box_format, timeline, path, place_name)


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
    corners, places = columns.get("box", ()), columns.get("place", ())
    if not isinstance(corners, np.ndarray):
        corners = np.fromiter(chain.from_iterable(corners), np.float64)
    return Annotations(
        frames=np.array(columns["frame"], np.float64),
        boxes=to_xywh(corners.reshape(-1, 4), box_format),
        ids=None if ids is None else _track_ids(ids),
        scores=None if scores is None else np.array(scores, np.float64),
        labels=None if labels is None else _labels(labels),
        masks=None if masks is None else np.fromiter(masks, object, len(masks)),
        ignored=np.array(columns["ignored"]) if any(columns.get("ignored", ())) else None,
        places=places if isinstance(places, np.ndarray) else np.fromiter(places, object),
        place_name=place_name,
        source=str(path),
        timeline=timeline,
    ).checked()


def _labels(values: Sequence[str | int]) -> np.ndarray:
    """Numbers stay numbers, which are far quicker to compare."""
    return np.array(values, np.int64 if set(map(type, set(values))) == {int} else str)


def _track_ids(values: Sequence[str | float]) -> np.ndarray:
    """Ids that are all numbers stay so, and `3.0` is then 3. Words are numbered, and -1 still means untracked."""
    if set(map(type, values)) == {int}:
        return np.array(values, np.float64)
    words = [str(value) for value in values]
    if all(map(is_number, words)):
        return np.array([to_number(word) for word in words])
    return np.where(np.array(words) == "-1", -1, np.unique(words, return_inverse=True)[1])
