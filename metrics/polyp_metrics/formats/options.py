"""What a user may need to say about the files, because the files do not."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, get_args

from polyp_metrics.errors import InputError
from polyp_metrics.interop.numbers import plain_numbers

Policy = Literal["error", "empty", "skip"]


def check_policy(name: str, policy: str) -> None:
    if policy not in get_args(Policy):
        raise InputError(f"{name} must be error, empty or skip, not {policy!r}")


@plain_numbers
@dataclass(frozen=True)
class ReadOptions:
    """How to read and pair two sets of annotations. docs/annotation-formats.md gives the matching flags."""

    missing: Policy = "error"
    """For a video or frame of the truth that has no prediction file."""
    unannotated: Policy = "error"
    """For predictions on a video or frame that the truth does not list."""
    videos: bool | None = None
    """Whether the groups are videos. None lets the formats decide."""
    masks: bool | None = None
    """Whether to match by mask, not by box. None does so when both sides are MOTS text."""
    n_frames: int | None = None
    fps: float | None = None
    frame_size: tuple[int, int] | None = None
    """Width and height, for files that state none."""
    frame_offset: int = 0
    """Added to the predictions' frame numbers."""
    class_names: Mapping[str, str] = field(default_factory=dict)
    min_area: int = 1
    """The fewest pixels that make an object, when boxes come from mask images."""
    lengths: Mapping[str, int] = field(default_factory=dict)
    """`n_frames` for single videos, by name."""
    gt_format: str | None = None
    """The truth's format by name, such as "yolo". None takes the format that the files prove."""
    pred_format: str | None = None
    gt_columns: str | None = None
    """The columns of a text file, in order ("class,score,cx,cy,w,h") or by their header ("video=centre")."""
    pred_columns: str | None = None
    gt_classes: Mapping[str, str] = field(default_factory=dict)
    """Renames classes in the truth alone, before `class_names` does on both sides."""
    pred_classes: Mapping[str, str] = field(default_factory=dict)
    crowds: Literal["ignore", "objects"] | None = None
    """What COCO's `iscrowd` marks. None is "ignore", except in CVAT's exports, which set it on every painted mask."""
    untracked: Literal["error", "skip"] = "error"
    """For predictions with no track id among others that have one."""
    gt_values: str | None = None
    """What the values of the truth's mask images mean, as in "1=AD,2=HP,255=void" or "instances"."""
    pred_values: str | None = None

    def __post_init__(self) -> None:
        check_policy("missing", self.missing)
        check_policy("unannotated", self.unannotated)
        if self.crowds not in (None, "ignore", "objects"):
            raise InputError(f"crowds must be ignore or objects, not {self.crowds!r}")
        if self.untracked not in ("error", "skip"):
            raise InputError(f"untracked must be error or skip, not {self.untracked!r}")
        for text in (self.gt_format, self.pred_format, self.gt_columns, self.pred_columns):
            if not isinstance(text, str | None):
                raise InputError(f"a format or a list of columns is one string, as its flag takes it, not {text!r}")
        counts = [("frames", count) for count in (self.n_frames, *self.lengths.values())]
        for name, value in (("fps", self.fps), *counts, ("frame size", min(self.frame_size or [1]))):
            if value is not None and not 0 < value < math.inf:
                raise InputError(f"{name} must be above 0, not {value}")
        if abs(self.frame_offset) > 10**9:
            raise InputError(f"the frame offset {self.frame_offset} is beyond the limit on frame numbers")
