"""What a reader is given and what it returns.

A format is a module with a reader and a test of whether a `Sample` proves that format. `catalogue.py` lists them.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from polyp_metrics.formats.annotations import Annotations, BoxFormat
from polyp_metrics.formats.columns import Columns, parse_columns
from polyp_metrics.formats.names import REAL_COLON_VIDEO
from polyp_metrics.formats.notes import Notes
from polyp_metrics.formats.options import ReadOptions
from polyp_metrics.formats.records import Record, gather
from polyp_metrics.formats.sample import Sample
from polyp_metrics.formats.timeline import Timeline, named_frames

Groups = Mapping[str, Callable[[], Annotations]]
"""For each video or data set, a function that reads it. The name is empty where the files give none."""


@dataclass(frozen=True)
class AnnotationFiles:
    """An opened file or folder. Its groups are read one at a time, so that memory does not grow with their number."""

    path: Path
    format: str
    groups: Groups
    sparse: bool = False
    """Whether the format leaves out frames in which nothing was found."""
    one_file_a_frame: bool = False
    class_names: Mapping[str, str] = field(default_factory=dict)
    """The name of each class number, where the files have such a list."""
    class_numbers: Mapping[str, str] = field(default_factory=dict)
    """What the classes of these predictions are called in the truth, where the two formats prove it."""
    index: Any = None
    """What predictions of the same family need to know of this truth, such as the ids that results refer to."""
    blank: bool = False
    """Whether every file is empty, so that none shows the format."""


@dataclass(frozen=True)
class Side:
    """The truth, or, given `truth`, the predictions for it, with what the user said about its files."""

    options: ReadOptions = field(default_factory=ReadOptions)
    notes: Notes = field(default_factory=Notes)
    truth: AnnotationFiles | None = None
    tracking: bool = False
    one_of_many: bool = False
    """Whether the file is one of a folder that has a file for each video."""

    @property
    def flag(self) -> str:
        """How this side's options begin, for messages."""
        return "--gt" if self.truth is None else "--pred"

    @property
    def format(self) -> str | None:
        return self.options.gt_format if self.truth is None else self.options.pred_format

    @property
    def columns(self) -> Columns:
        return parse_columns(self.options.gt_columns if self.truth is None else self.options.pred_columns)

    @property
    def stated(self) -> bool:
        """Whether the user has said how to read the files, so that no other reading needs to be ruled out."""
        return bool(self.format or self.columns.in_order)


@dataclass(frozen=True)
class FrameFiles:
    """One video or data set, in a format that has a file for each frame."""

    root: Path
    group: str
    paths: Mapping[str, Path]
    """By frame name."""
    side: Side = field(default_factory=Side)

    @property
    def folder(self) -> Path:
        return next(iter(self.paths.values())).parent

    def timeline(self, video: bool = False, **stated: Any) -> Timeline:
        """`stated` is what else the files say, such as `sizes`."""
        return named_frames(list(self.paths), video=video or bool(REAL_COLON_VIDEO.fullmatch(self.group)), **stated)

    def gather(self, frames: Sequence[Sequence[Record]], box_format: BoxFormat, **timeline: Any) -> Annotations:
        """`frames` holds the records of each of `paths`."""
        return gather(frames, box_format, self.timeline(**timeline), self.folder, "file")


@dataclass(frozen=True)
class FrameFormat:
    """A format that has a file for each frame. `sparse` says that a frame with no objects may have no file."""

    key: str
    """As `--gt-format` takes it."""
    name: str
    read: Callable[[FrameFiles], Annotations]
    proven_by: Callable[[Sample], bool] = lambda sample: False
    sparse: bool = False


@dataclass(frozen=True)
class FileFormat:
    """A format in which one file holds a whole video or data set, or several by name."""

    key: str
    name: str
    read: Callable[[Path, Side], Annotations | Mapping[str, Annotations] | AnnotationFiles]
    proven_by: Callable[[Sample], bool] = lambda sample: False
    sparse: bool = False


Format = FrameFormat | FileFormat


def already_read(found: Annotations | Mapping[str, Annotations]) -> Groups:
    groups = {"": found} if isinstance(found, Annotations) else found
    return {name: partial(groups.__getitem__, name) for name in groups}
