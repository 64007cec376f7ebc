"""Which frame, and which video or patient, each row of a table belongs to. Rows of two must never be merged."""

import re
import unicodedata
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from polyp_metrics.errors import InputError, abridge
from polyp_metrics.formats.columns import spelling
from polyp_metrics.formats.frame_names import is_image_file, is_video_file, without_video_suffix
from polyp_metrics.formats.names import group_and_frame
from polyp_metrics.formats.reader import Side
from polyp_metrics.formats.text import Row, is_number

_CASE = re.compile(
    r"(procedure|colonoscopy|recording|exam|examination|study|case|patient|subject|participant|session|movie|vid)"
    r"(id|name|no|nr|num|number|code)?|pid"
)
_OF_THE_OBJECT = re.compile(r"name|.*(type|kind|finding|diagnos|patholog|morpholog|paris|shape|size|lesion|polyp).*")


@dataclass(frozen=True)
class Table:
    path: Path
    header: Sequence[str]
    rows: Sequence[Row]
    columns: Mapping[str, int]
    """The position of each role."""
    unknown: Mapping[str, int]
    """The position of each other column, by its name."""

    def column(self, position: int) -> list[str]:
        return [row.cells[position] for row in self.rows]

    def filled(self, position: int) -> list[str]:
        values = self.column(position)
        if "" in values:
            line = self.rows[values.index("")].line
            raise InputError(f"{self.path}, line {line}: the column {self.header[position]} is empty")
        return values if "".join(values).isascii() else [unicodedata.normalize("NFC", value) for value in values]


@dataclass(frozen=True)
class Placed:
    """Each row's group, and its frame's name unless the frames are numbered."""

    groups: Sequence[str]
    names: Sequence[str] | None
    videos: bool
    keep_order: bool
    """Whether the groups are patients within one set of images, whose order decides ties between equal scores."""
    unread: Mapping[str, bool]
    """For each column of words that was not read, whether it divides the rows of a frame."""


def sort_rows(table: Table, side: Side) -> Placed:
    video, key, by_name = _video_and_frame(table, side)
    frames = table.filled(key)
    groups = [""] * len(frames)
    if by_name and frames:
        groups, frames = map(list, zip(*map(group_and_frame, frames), strict=True))
    if video is not None:
        groups = table.filled(video)
    used, known = {key, video}, {without_video_suffix(name) for name in side.truth.groups} if side.truth else set()
    cases = [k for name, k in table.unknown.items() if _CASE.fullmatch(spelling(name))]
    cases += [k for k in table.unknown.values() if k not in cases and _names_groups(table.column(k), known)]
    # The finest column comes first. A coarser one is added only if it tells apart what the finer ones do not.
    for case in sorted(set(cases) - used, key=lambda k: (-len(set(table.column(k))), k)):
        values = table.column(case)
        joined = [f"{value}/{group}" if group else value for value, group in zip(values, groups, strict=True)]
        whole = by_name and video is None
        merged = _differ(list(zip(groups, frames, strict=True)) if whole else groups, values)
        first = not any(groups) and all(values) and (not by_name or _grouped_like_truth(side))
        if merged or first or not known.isdisjoint(joined):
            groups = [f"{v}/{group}" if group else v for v, group in zip(table.filled(case), groups, strict=True)]
            used.add(case)
    if "video" not in table.columns and len(set(groups)) == 1 and not by_name and _pairs_unnamed(side):
        groups = [""] * len(groups)
    places = list(zip(groups, frames, strict=True))
    unread = _check_unknown(table, side, places, used, one_video=not by_name and len(used) < 3)
    return Placed(groups, frames if by_name else None, video is not None, video is None and len(used) > 2, unread)


def _video_and_frame(table: Table, side: Side) -> tuple[int | None, int, bool]:
    """The columns of the video and of the frame, and whether the second holds names and not numbers."""
    video, frame, image = (table.columns.get(role) for role in ("video", "frame", "image"))
    first = table.rows[0].cells if table.rows else [""] * len(table.header)
    if image is None and frame is None:
        image = next((k for k in table.unknown.values() if is_image_file(first[k])), None)
    if video is None:
        spare = [*([image] if None not in (image, frame) else []), *table.unknown.values()]
        video = next((k for k in spare if k is not None and is_video_file(first[k])), None)
        image = None if image == video else image
    if frame is None or (table.rows and not is_number(first[frame])):
        if (key := frame if image is None else image) is None:
            raise InputError(
                f"{table.path}: the header needs a column named frame or image; see {side.flag}-columns image=NAME, "
                f"or {side.flag}-format kvasir-csv if each file is one image"
            )
        return video, key, True
    if video is None and image is not None and all(files := table.column(image)):
        numbers = table.column(frame)
        if _differ(files, numbers) or (_differ(numbers, files) and not is_image_file(files[0])):
            return image, frame, False
        if _differ(numbers, files):
            return None, image, True
    return video, frame, False


def _check_unknown(
    table: Table, side: Side, frames: Sequence[Hashable], used: Collection[int | None], one_video: bool
) -> dict[str, bool]:
    """Refuse a column that seems to name a video, and remark on any other that may. Returns `Placed.unread`."""
    unknown = {name: k for name, k in table.unknown.items() if k not in used}
    doubtful, unread = list(unknown) if one_video and None in used else [], {}
    of_truth = side.truth.index if side.truth and side.truth.format == "CSV" and side.truth.index else {}
    for name, position in unknown.items():
        values, key = table.column(position), spelling(name)
        if any("." in value and is_number(value) for value in values[:20]):
            continue
        # A table may have the class's name in a column of its own, and be sorted by it.
        of_class = "label" in table.columns and not _differ(table.column(table.columns["label"]), values)
        divides = _differ(frames, values)
        if not (of_class or _OF_THE_OBJECT.fullmatch(key) or all(map(is_number, values[:20]))):
            unread[key] = divides
        if key in unread and key in of_truth and (divides or of_truth[key]):
            raise InputError(
                f"{table.path}: both sides have the column {name!r}, and a frame comes under several of its values. "
                f"If it names the video or patient, pass --gt-columns 'video={name}' --pred-columns 'video={name}'; "
                f"if not, --pred-columns 'skip={name}'"
            )
        if divides and not of_class and _frames_start_again(frames, values):
            raise InputError(
                f"{table.path}: the same frames come again under each value of the column {name!r}. If it names the "
                f"video or patient, pass {side.flag}-columns 'video={name}'; if not, {side.flag}-columns 'skip={name}'"
            )
        doubtful += [name] * (divides and name not in doubtful)
    if doubtful:
        side.notes.add(
            f"{table.path.name}: was read without the columns {abridge(doubtful)}; if one names the video or patient, "
            f"pass {side.flag}-columns video=NAME."
        )
    return unread


def _frames_start_again(frames: Sequence[Hashable], values: Sequence[str]) -> bool:
    blocks = sum(1 for _ in groupby(values))
    return blocks == len(set(values)) < len(values) and sum(1 for _ in groupby(frames)) > len(set(frames))


def _differ(keys: Sequence[Hashable], values: Sequence[str]) -> bool:
    """Whether two rows with one key have different values."""
    return len(set(zip(keys, values, strict=True))) > len(set(keys))


def _names_groups(values: Sequence[str], groups: Collection[str]) -> bool:
    return len(groups) > 1 and bool(values) and all(value in groups and not is_number(value) for value in set(values))


def _grouped_like_truth(side: Side) -> bool:
    """Whether to divide a set of images by patient, though no image name is repeated."""
    truth = side.truth
    return not side.one_of_many and (truth is None or (truth.format == "CSV" and "" not in truth.groups))


def _pairs_unnamed(side: Side) -> bool:
    """One video pairs with a truth of one video, though a column that we took for its name may call it otherwise."""
    return side.truth is not None and len(side.truth.groups) == 1 and side.truth.format != "CSV"
