"""How much was read from each side, for the result and for the line that the commands print."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from polyp_metrics.errors import abridge
from polyp_metrics.formats.annotations import Annotations
from polyp_metrics.formats.names import class_labels


@dataclass
class Census:
    videos: int = 0
    image_sets: int = 0
    frames: int = 0
    """Those that the files list or count, or else those that hold an object."""
    objects: int = 0
    classes: set[str] = field(default_factory=set)

    def add(self, side: Annotations, video: bool) -> None:
        listed, length = side.timeline.numbers, side.timeline.length
        self.videos += video
        self.image_sets += not video
        self.frames += len(listed) if listed is not None else length or _count_distinct(side.frames)
        self.objects += len(side)
        self.classes |= distinct_classes(side)

    def entry(self, format_name: str) -> dict[str, Any]:
        return {"format": format_name, **vars(self), "classes": sorted(self.classes)[:100]}


def distinct_classes(side: Annotations) -> set[str]:
    if side.labels is None or not len(side):
        return set()
    labels = side.labels if side.ignored is None or not side.ignored.any() else side.labels[~side.ignored]
    changes = np.append(labels[:1], labels[1:][labels[1:] != labels[:-1]])  # Most rows repeat the one before.
    return set(class_labels(np.unique(changes), {}).tolist())


def describe(read: Mapping[str, Mapping[str, Any]]) -> str:
    """The `entry` of each side, in one line."""
    return "; ".join(f"{side} as {entry['format']} ({_amounts(entry)})" for side, entry in read.items())


def _amounts(entry: Mapping[str, Any]) -> str:
    nouns = {"videos": "video", "image_sets": "image set", "frames": "frame", "objects": "object"}
    counts = {noun: entry[key] for key, noun in nouns.items() if entry[key] or key in ("frames", "objects")}
    classes = f"classes: {abridge(entry['classes'], 8)}" if entry["classes"] else "no classes"
    return ", ".join([*(f"{n:,} {noun}{'s' * (n != 1)}" for noun, n in counts.items()), classes])


def _count_distinct(frames: np.ndarray) -> int:
    steps = np.diff(frames)
    return int(np.count_nonzero(steps)) + bool(len(frames)) if (steps >= 0).all() else len(np.unique(frames))
