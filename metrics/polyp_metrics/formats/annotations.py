"""The one table that every format is read into: a row for each object in each frame."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NoReturn, Self

import numpy as np

from polyp_metrics.errors import InputError
from polyp_metrics.formats import rle
from polyp_metrics.formats.timeline import MAX_COORDINATE, MAX_FRAME, Timeline
from polyp_metrics.interop.arrays import as_numpy

MAX_OBJECTS_PER_FRAME = 5_000
MAX_ID = 2**53
"""Text files are parsed as floats, which tell whole numbers apart only below this."""

BoxFormat = Literal["xywh", "xyxy", "cxcywh"]
COLUMNS = (
    "frames",
    "boxes",
    "ids",
    "scores",
    "labels",
    "masks",
    "ignored",
    "areas",
    "places",
    "outlines",
    "rival_boxes",
)


@dataclass(frozen=True, eq=False)
class Annotations:
    """The objects of one video or set of images. Build it with `from_arrays`, which checks its input."""

    frames: np.ndarray
    boxes: np.ndarray
    """x, y, width, height."""
    ids: np.ndarray | None = None
    scores: np.ndarray | None = None
    labels: np.ndarray | None = None
    masks: np.ndarray | None = None
    """COCO run-length encodings."""
    ignored: np.ndarray | None = None
    """Marks the rows that are regions to ignore, not objects."""
    areas: np.ndarray | None = None
    places: np.ndarray | None = None
    """Where each row is in `source`, for error messages. `place_name` says what this counts, such as lines."""
    place_name: str = "row"
    source: str = "arrays"
    timeline: Timeline = field(default_factory=Timeline)
    outlines: np.ndarray | None = None
    """Polygons in fractions of the frame, which become `masks` once the frame's size is known."""
    rival_boxes: np.ndarray | None = None
    """The boxes under a second reading of the columns, where the file alone does not rule it out."""
    readings: tuple[str, str] | None = None
    """The columns of `boxes` and of `rival_boxes`, as `--pred-columns` takes them."""

    @classmethod
    def from_arrays(
        cls,
        frames: Any,
        boxes: Any = None,
        *,
        masks: Any = None,
        ids: Any = None,
        scores: Any = None,
        labels: Any = None,
        box_format: BoxFormat = "xywh",
    ) -> Self:
        """N objects from NumPy, JAX or PyTorch arrays, or lists.

        `frames` holds each object's frame number, or is one number for all. Give `boxes` (N, 4) or binary `masks`
        (N, H, W). `labels` are whole numbers or strings.
        """
        if (boxes is None) == (masks is None):
            raise InputError("give either boxes or masks")
        encoded = None
        if masks is not None:
            encoded = rle.encode_stack(as_numpy(masks, "masks"))
            boxes = rle.bounding_boxes(encoded)
        else:
            boxes = as_numpy(boxes, "boxes").astype(np.float64)
            if boxes.size and (boxes.ndim != 2 or boxes.shape[1] != 4):
                raise InputError(f"boxes: expected the shape (N, 4), not {boxes.shape}")
            boxes = to_xywh(boxes.reshape(-1, 4), box_format)
        n = len(boxes)
        frames = as_numpy(frames, "frames")
        if labels is not None:
            is_text = isinstance(labels, Sequence | np.ndarray) and np.asarray(labels).dtype.kind in "UO"
            labels = np.array(labels, str) if is_text else as_numpy(labels, "labels")
        return cls(
            frames=_column(np.full(n, frames) if frames.ndim == 0 else frames, n, "frames"),
            boxes=boxes,
            ids=None if ids is None else _column(as_numpy(ids, "ids"), n, "ids"),
            scores=None if scores is None else _column(as_numpy(scores, "scores"), n, "scores").astype(np.float64),
            labels=None if labels is None else _column(labels, n, "labels"),
            masks=encoded,
        ).checked()

    def __len__(self) -> int:
        return len(self.frames)

    def take(self, rows: np.ndarray) -> Self:
        """The rows that an index or a boolean mask picks."""
        return replace(self, **{name: column[rows] for name in COLUMNS if (column := getattr(self, name)) is not None})

    def in_frame_order(self) -> Self:
        """Sorted by frame. Rows of one frame keep their order, on which the result of a tie depends."""
        return self if np.all(self.frames[1:] >= self.frames[:-1]) else self.take(np.argsort(self.frames, stable=True))

    def refuse(self, row: int, cause: str) -> NoReturn:
        place = row if self.places is None else self.places[row]
        raise InputError(f"{self.source}, {self.place_name} {place}: {cause}")

    def require(self, valid: np.ndarray, values: np.ndarray, cause: str) -> None:
        """Refuse the first row that is not `valid`. Its entry in `values` fills the `{}` of `cause`."""
        if not valid.all():
            row = int(np.nonzero(~valid)[0][0])
            self.refuse(row, cause.format(np.asarray(values[row]).tolist()))

    def checked(self) -> Self:
        """The same rows with whole numbers as int64, or an error that names the first impossible row."""
        boxes = self.boxes
        self.require(np.isfinite(boxes), boxes, "the box {} holds NaN or infinity")
        self.require(boxes[:, 2:] >= 0, boxes, "the box (x, y, width, height) = {} has a negative size")
        self.require(np.abs(boxes) <= MAX_COORDINATE, boxes, f"the box {{}} is beyond the limit of {MAX_COORDINATE:,}")
        if self.scores is not None:
            self.require(np.isfinite(self.scores), self.scores, "the score is {}")
        frames = self._whole(self.frames, "frame", MAX_FRAME)
        self.require(frames >= 0, frames, "the frame {} is negative")
        ids, labels = self.ids, self.labels
        if labels is not None and labels.dtype.kind != "U":
            labels = self._whole(labels, "class", MAX_ID - 1)
        return replace(
            self, frames=frames, labels=labels, ids=ids if ids is None else self._whole(ids, "id", MAX_ID - 1)
        )

    def _whole(self, values: np.ndarray, name: str, limit: int) -> np.ndarray:
        floats = values.astype(np.float64, copy=False)
        self.require(floats == np.rint(floats), values, f"the {name} {{}} is not a whole number")
        self.require(np.abs(floats) <= limit, values, f"the {name} {{}} is beyond the limit of {limit:,}")
        return values.astype(np.int64)


@dataclass(frozen=True, eq=False)
class Pair:
    """The truth and the predictions for one video or data set, in the same frame numbers and coordinates.

    The truth's timeline holds for both: its `length` is the number of frames scored, if that is known.
    """

    name: str
    truth: Annotations
    predicted: Annotations


def no_objects(source: str, timeline: Timeline | None = None) -> Annotations:
    return Annotations(np.zeros(0, np.int64), np.zeros((0, 4)), source=source, timeline=timeline or Timeline())


def concatenate(parts: Sequence[Annotations], source: str) -> Annotations:
    """The rows of all `parts`. A column must be present in all that have rows, or in none."""
    parts = [part for part in parts if len(part)]
    if not parts:
        return no_objects(source)
    columns: dict[str, Any] = {}
    for name in COLUMNS:
        present = [column for part in parts if (column := getattr(part, name)) is not None]
        if present and len(present) < len(parts):
            raise InputError(f"{source}: some frames have {name} and others have none")
        columns[name] = np.concatenate(present) if present else None
    return Annotations(**columns, source=source, place_name=parts[0].place_name)


def rows_by_group(groups: np.ndarray, n_groups: int) -> list[np.ndarray]:
    """The positions in `groups` of each number from 0, in their order."""
    return np.split(np.argsort(groups, stable=True), np.cumsum(np.bincount(groups, minlength=n_groups)))[:-1]


def to_xywh(boxes: np.ndarray, box_format: BoxFormat) -> np.ndarray:
    first, second = boxes[:, :2], boxes[:, 2:]
    with np.errstate(invalid="ignore", over="ignore"):  # `checked` names the row of an infinite box.
        if box_format == "xyxy":
            return np.hstack([first, second - first])
        if box_format == "cxcywh":
            return np.hstack([first - second / 2, second])
    if box_format != "xywh":
        raise InputError(f"box_format must be xywh, xyxy or cxcywh, not {box_format!r}")
    return boxes


def _column(values: np.ndarray, n: int, name: str) -> np.ndarray:
    if values.shape != (n,):
        raise InputError(f"{name}: expected the shape ({n},), one for each object, not {values.shape}")
    return values
