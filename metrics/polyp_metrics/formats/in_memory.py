"""Pairs from arrays: a whole video at once, or frame by frame."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from polyp_metrics.errors import InputError
from polyp_metrics.formats.annotations import Annotations, BoxFormat, Pair, concatenate
from polyp_metrics.formats.options import ReadOptions
from polyp_metrics.formats.timeline import MAX_FRAME, Timeline
from polyp_metrics.interop.arrays import as_numpy


def pair_arrays(
    truth: Annotations, predicted: Annotations, n_frames: int | None, fps: float | None, video: bool
) -> Pair:
    ReadOptions(n_frames=n_frames, fps=fps)  # Checks the two numbers.
    occupied = len(np.union1d(truth.frames, predicted.frames))
    if not occupied and not n_frames:
        raise InputError("both sides are empty, so there is nothing to score")
    if n_frames is not None and occupied > n_frames:
        raise InputError(f"objects lie in {occupied} frames, but n_frames is {n_frames}")
    return Pair("all", replace(truth, timeline=Timeline(length=n_frames, fps=fps, video=video)), predicted)


def frame_objects(shapes: Any, box_format: BoxFormat, **columns: Any) -> Annotations:
    """One frame's objects, from boxes (N, 4) or masks (N, H, W)."""
    array = as_numpy(shapes, "boxes")
    if array.ndim == 3 and array.shape[2] == 4 and array.dtype != bool:
        raise InputError(f"boxes: {array.shape} looks like a batch; call `update` once for each frame")
    if array.ndim == 3:
        return Annotations.from_arrays(0, masks=array, **columns)
    return Annotations.from_arrays(0, array, box_format=box_format, **columns)


@dataclass
class FrameLog:
    """The frames given to an accumulator, by video. Frames without a number are numbered in their order."""

    numbered: dict[str, dict[int, tuple[Annotations, Annotations]]] = field(default_factory=dict)
    unnumbered: dict[str, list[tuple[Annotations, Annotations]]] = field(default_factory=dict)

    def add(self, group: str, frame: Any, truth: Annotations, predicted: Annotations) -> None:
        if frame is None:
            self.unnumbered.setdefault(group, []).append((truth, predicted))
            return
        number = as_numpy(frame, "frame")
        if number.size != 1 or not 0 <= number.item() <= MAX_FRAME or number.item() % 1:
            raise InputError(f"frame: expected a whole number from 0 to {MAX_FRAME:,}, not {frame}")
        self.merge(FrameLog({group: {int(number.item()): (truth, predicted)}}))

    def merge(self, other: "FrameLog") -> None:
        """Distributed samplers pad the last batch with repeats, which must not be scored twice."""
        for group, frames in other.numbered.items():
            known = self.numbered.get(group, {})
            if repeated := [frame for frame in frames if frame in known]:
                raise InputError(f"frame {repeated[0]} of {group} was added twice")
        for group, frames in other.numbered.items():
            self.numbered.setdefault(group, {}).update(frames)
        for group, rest in other.unnumbered.items():
            self.unnumbered.setdefault(group, []).extend(rest)

    def pairs(self, video: bool, fps: float | None = None) -> list[Pair]:
        if both := self.numbered.keys() & self.unnumbered.keys():
            raise InputError(f"{min(both)}: give a number with every frame, or with none")
        groups = self.numbered | {group: dict(enumerate(frames)) for group, frames in self.unnumbered.items()}
        if not groups:
            raise InputError("there are no frames to score")
        pairs = []
        for group, frames in sorted(groups.items()):
            numbers = sorted(frames)
            truth, predicted = (_join(group, numbers, [frames[n][side] for n in numbers]) for side in (0, 1))
            timeline = Timeline(numbers=np.array(numbers), length=len(numbers), fps=fps, video=video)
            pairs.append(Pair(group, replace(truth, timeline=timeline), predicted))
        return pairs


def _join(group: str, numbers: list[int], parts: list[Annotations]) -> Annotations:
    frames = np.repeat(numbers, [len(part) for part in parts])
    return replace(concatenate(parts, group), frames=frames, places=frames, place_name="frame")
