"""CVAT's own XML: an `<image>` for each frame, or for videos a `<track>` for each object."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from polyp_metrics.errors import InputError
from polyp_metrics.formats import rle, shapes
from polyp_metrics.formats.annotations import Annotations
from polyp_metrics.formats.names import REAL_COLON_VIDEO, group_and_frame
from polyp_metrics.formats.notes import NO_AREA
from polyp_metrics.formats.reader import FileFormat, Side
from polyp_metrics.formats.records import Record, gather, gather_records
from polyp_metrics.formats.timeline import MAX_LISTED_FRAMES, Size, Timeline, named_frames
from polyp_metrics.formats.xml_text import number, parse, text_of

_WITH_AREA = ("box", "polygon", "ellipse", "mask")


def read_cvat(path: Path, side: Side) -> dict[str, Annotations]:
    tree = parse(path)
    if tree.tag != "annotations":
        raise InputError(f"{path}: not CVAT's XML, which is inside <annotations>")
    tasks = tree.findall("meta/project/tasks/task") or tree.findall("meta/task") or tree.findall("meta/job")
    if tree.find("image") is None and (tasks or tree.find("track") is not None):
        return dict(_videos(path, tree, tasks, side))
    if tree.find("track") is not None:
        raise InputError(f"{path}: has both <image> and <track>; export it for images or for video")
    return _images(path, tree.findall("image"), {text_of(task, "id"): _name(task) for task in tasks}, side)


def _images(path: Path, images: list[Element], tasks: dict[str | None, str], side: Side) -> dict[str, Annotations]:
    places = [group_and_frame(image.get("name", "")) for image in images]
    by_task = len(set(places)) < len(places)  # Each task of a project may have its own frame_000000.
    groups: dict[str, dict[str, tuple[list[Record], Size]]] = {}
    for image, (group, name) in zip(images, places, strict=True):
        frames = groups.setdefault(tasks.get(image.get("task_id"), group) if by_task else group, {})
        if not name or name in frames:
            raise InputError(f"{path}: an image has no name, or two are named {name!r}")
        size = [number(image.get(key, "0"), path, key) for key in ("width", "height")]
        records = (_record(path, name, item, item.get("label"), size, side) for item in image if item.tag != "tag")
        frames[name] = [record for record in records if record], size
    found = {}
    for group, frames in groups.items():
        objects, sizes = zip(*frames.values(), strict=True)
        timeline = named_frames(list(frames), sizes, video=bool(REAL_COLON_VIDEO.fullmatch(group)))
        found[group] = gather(objects, "xyxy", timeline, path, "image")
    return found


def _videos(path: Path, tree: Element, tasks: list[Element], side: Side) -> Iterator[tuple[str, Annotations]]:
    """In a project, the frame numbers of each task go on from those of the task before it in the same subset."""
    if len({_name(task) for task in tasks}) < len(tasks):
        raise InputError(f"{path}: its <meta> describes two tasks with one name")
    tracks: dict[str | None, list[Element]] = {}
    for track in tree.iterfind("track"):
        tracks.setdefault(track.get("task_id") if len(tasks) > 1 else None, []).append(track)
    offset, subset = 0, None
    for task in tasks or [tree]:
        offset, subset = offset if text_of(task, "subset") == subset else 0, text_of(task, "subset")
        timeline, end = _timeline(path, task, task if task.find("original_size") is not None else tree.find("meta"))
        frames, records = [], []
        for track in tracks.pop(text_of(task, "id") if len(tasks) > 1 else None, ()):
            for item in track:
                frame = number(item.get("frame"), path, "frame") - offset
                size = (None, None) if timeline.sizes is None else timeline.sizes.tolist()
                place = f"{track.get('id')}, frame {item.get('frame')}"
                if item.get("outside") != "1" and (
                    record := _record(path, place, item, track.get("label"), size, side)
                ):
                    frames.append(frame)
                    records.append(record._replace(id=track.get("id")))
        found = gather_records(records, frames, "xyxy", timeline, path, "track")
        if timeline.numbers is not None:
            found.require(timeline.positions(found.frames) >= 0, found.frames, "the task has no frame {}")
        elif len(tasks) > 1:
            raise InputError(
                f"{path}: the task {_name(task)} has no <size>, so its frames cannot be told from the next"
            )
        yield _name(task) if len(tasks) > 1 else "", found
        offset += end
    if tracks:
        raise InputError(f"{path}: a track has the task_id {next(iter(tracks))}, which its <meta> lacks")


def _timeline(path: Path, task: Element, sized: Element | None) -> tuple[Timeline, int]:
    """The task's frames, and the number after its last."""
    step = re.search(r"step\s*=\s*([1-9]\d{0,8})", text_of(task, "frame_filter") or "")
    first, count = (number(text_of(task, tag) or "0", path, f"<{tag}>") for tag in ("start_frame", "size"))
    if not (0 <= first <= MAX_LISTED_FRAMES and 0 <= count <= MAX_LISTED_FRAMES):
        raise InputError(f"{path}: a task must have from 0 to {MAX_LISTED_FRAMES:,} frames")
    numbers = int(first) + np.arange(int(count) + 1) * int(step[1] if step else 1)
    timeline = Timeline(numbers=numbers[:-1] if count else None, video=True)
    if sized is not None and sized.find("original_size") is not None:
        size = [number(text_of(sized, f"original_size/{key}"), path, f"<{key}>") for key in ("width", "height")]
        timeline = replace(timeline, sizes=np.array(size))
    return timeline, int(numbers[-1])


def _name(task: Element) -> str:
    return text_of(task, "name") or text_of(task, "id") or ""


def _record(path: Path, place: str, item: Element, label: str | None, size: Size, side: Side) -> Record | None:
    if item.tag not in _WITH_AREA:
        side.notes.add(NO_AREA)
        return None
    attributes = {(child.get("name") or "").lower(): child.text for child in item.iterfind("attribute")}
    score = (attributes.get("score") or attributes.get("confidence")) if side.truth else None
    try:
        shape = _shape(item)
        mask = shape.mask(size) if side.options.masks else None
        return Record(place, shape.corners, float(score) if score else None, label, None, mask)
    except (ValueError, OverflowError) as error:
        raise InputError(f"{path}, <{item.tag}> of {place}: {error}") from error


def _shape(item: Element) -> shapes.Shape:
    def values(*keys: str) -> list[float]:
        if absent := [key for key in keys if key not in item.attrib]:
            raise ValueError(f"has no {absent[0]}")
        return [float(item.attrib[key]) for key in keys]

    degrees = float(item.get("rotation", 0))
    if item.tag == "box":
        return shapes.rectangle(values("xtl", "ytl"), values("xbr", "ybr"), degrees)
    if item.tag == "ellipse":
        return shapes.ellipse(values("cx", "cy"), values("rx", "ry"), degrees)
    if item.tag == "polygon":
        return shapes.polygon([[float(x) for x in point.split(",")] for point in item.get("points", "").split(";")])
    height, width = map(int, values("height", "width"))
    runs = np.array([int(run) for run in item.get("rle", "").split(",")], np.int64)  # Along the rows, from background.
    rle.check_runs(runs, height, width)
    left, top = values("left", "top")
    return shapes.patch(left, top, np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(height, width))


CVAT = FileFormat("cvat", "CVAT", read_cvat, lambda sample: bool(re.search(r"<annotations[\s>]", sample.head)))
