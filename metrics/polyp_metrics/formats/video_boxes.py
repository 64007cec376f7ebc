"""The true boxes of video files, in any format, put on each video's own frames and pixels."""

import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from polyp_metrics.errors import InputError, abridge
from polyp_metrics.formats.annotations import Annotations
from polyp_metrics.formats.frame_names import frame_numbers
from polyp_metrics.formats.layout import open_annotations
from polyp_metrics.formats.notes import Notes
from polyp_metrics.formats.options import ReadOptions
from polyp_metrics.formats.reader import Side

_COUNT_FROM_ONE = ("MOTChallenge", "MOTS")


class VideoBoxes:
    def __init__(self, path: Path, options: ReadOptions) -> None:
        self._options, self._notes = options, Notes()
        self._files = open_annotations(path, Side(replace(options, videos=True), self._notes))
        self._groups = dict(self._files.groups)

    def check_names(self, videos: Sequence[str]) -> None:
        """One video and the boxes of one video belong together, unless each has a name and those differ."""
        if len(videos) == 1 and list(self._groups) == [""]:
            self._groups = {_plain(videos[0]): self._groups[""]}
        self._groups = {_plain(name): read for name, read in self._groups.items()}
        if missing := [name for name in videos if _plain(name) not in self._groups]:
            held = abridge([name or "one unnamed video" for name in self._groups])
            raise InputError(f"{self._files.path}: has no boxes for {abridge(missing)}, only for {held or 'nothing'}")

    def rows(self, name: str, length: int, size: tuple[int, int], notes: Notes) -> np.ndarray:
        """Frame (from 1), id (or -1), x, y, width, height, and 0 for a box that is not scored. In frame order."""
        truth = self._groups[_plain(name)]()
        notes.include(self._notes)
        frames, stated = self._frames(truth, name, length, notes), truth.timeline.sizes_at(truth.frames)
        factors = size / (np.ones_like(stated) if truth.timeline.relative else np.where(np.isnan(stated), size, stated))
        if not truth.timeline.relative and (factors != 1).any():
            notes.add(f"the boxes were rescaled to the video's {size[0]} x {size[1]}.", name)
        ids, scored = np.full(len(truth), -1) if truth.ids is None else truth.ids, np.ones(len(truth), bool)
        if truth.scores is not None:
            scored &= truth.scores != 0
        if truth.ignored is not None:
            scored &= ~truth.ignored
        return np.column_stack([frames, ids, truth.boxes * np.tile(factors, 2), scored])[frames.argsort(kind="stable")]

    def _frames(self, truth: Annotations, name: str, length: int, notes: Notes) -> np.ndarray:
        timeline, frames, listed = truth.timeline, truth.frames, truth.timeline.numbers
        if timeline.names is not None and not timeline.numbered:
            listed = frame_numbers(timeline.names, truth.source)
            frames = listed[timeline.positions(frames)]
        known, offset = frames if listed is None else listed, self._options.frame_offset
        if not offset and (0 in known or self._files.format == "CVAT"):
            offset = 1
        elif not offset and len(known) and length not in known and self._files.format not in _COUNT_FROM_ONE:
            notes.add("the boxes' frames were counted from 1; if they count from 0, use --frame-offset 1.", name)
        inside = (known + offset >= 1) & (known + offset <= length)
        if not inside.all() or (timeline.length or length) != length:
            cause = f"has frame {known[~inside][0]}" if not inside.all() else f"is for {timeline.length} frames"
            raise InputError(f"{truth.source}: {cause}, but the video {name} has {length} frames; see --frame-offset")
        if listed is not None and len(listed) < length:
            if not (self._files.sparse or self._options.unannotated == "empty"):
                raise InputError(
                    f"{truth.source}: lists {len(listed)} of the {length} frames of {name}. If the others are "
                    "polyp-free, use --unannotated empty"
                )
            notes.add("{n} frames that the truth does not list were taken as polyp-free.", name, length - len(listed))
        return frames + offset


def _plain(name: str) -> str:
    return unicodedata.normalize("NFC", name)
