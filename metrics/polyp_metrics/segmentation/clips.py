"""The frames that the video protocol scores: all but the first and the last of each clip."""

import re
from collections.abc import Callable, Hashable, Sequence
from typing import TypeVar

from polyp_metrics.errors import InputError, abridge

Frame = TypeVar("Frame")

_SUN_SEG = re.compile(r"_a(\d+)_.*image(\d+)$")


def inner_frames(
    frames: Sequence[Frame], clip_of: Callable[[Frame], Hashable], name_of: Callable[[Frame], str]
) -> tuple[list[Frame], list[str]]:
    """The frames that remain, and notes. The numbers in their names order them; frames with none keep their order."""
    clips: dict[Hashable, list[int]] = {}
    for index, frame in enumerate(frames):
        clips.setdefault(clip_of(frame), []).append(index)
    inner = [sorted(clip, key=lambda index: _place(name_of(frames[index])))[1:-1] for clip in clips.values()]
    if not any(inner):
        raise InputError("the vps protocol leaves out each clip's first and last frame, and no clip has a third frame")
    notes = [f"The first and the last frame of each clip are left out (clips: {len(clips)})."]
    if short := [str(clip) for clip, kept in zip(clips, inner, strict=True) if not kept]:
        notes.append(f"{len(short)} clips have under three frames, and were not scored: {abridge(short, 5)}.")
    return [frames[index] for index in sorted(index for kept in inner for index in kept)], notes


def _place(name: str) -> list[int]:
    """SUN-SEG's evaluator reads only the part (`_a2_`) and the image number from its long names."""
    numbers = match.groups() if (match := _SUN_SEG.search(name)) else re.findall(r"\d{1,30}", name)
    return [int(number) for number in numbers]
