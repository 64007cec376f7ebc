"""YouTube-VIS: one entry for each track, with a list of masks that has null where the object is absent."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec
import numpy as np

from polyp_metrics.errors import InputError
from polyp_metrics.formats import rle
from polyp_metrics.formats.annotations import Annotations
from polyp_metrics.formats.coco_json import Named, Segmentation, category_names, segmentation_mask
from polyp_metrics.formats.json_text import Key, Positive, Whole, as_label, decode
from polyp_metrics.formats.names import group_and_frame
from polyp_metrics.formats.reader import AnnotationFiles, FileFormat, Side, already_read
from polyp_metrics.formats.records import Record, gather_records
from polyp_metrics.formats.sample import Sample
from polyp_metrics.formats.timeline import MAX_LISTED_FRAMES, Timeline

_NAME = "YouTube-VIS"
Videos = Mapping[str, tuple[str, Timeline]]
"""The name and the frames of each video, by its id."""


class _Video(msgspec.Struct):
    id: Key
    file_names: list[str] = []
    length: Whole | None = None
    width: Positive | None = None
    height: Positive | None = None


class _Track(msgspec.Struct):
    video_id: Key
    segmentations: list[Segmentation | None] | None = None
    bboxes: list[list[float] | None] | None = None
    category_id: Key | None = None
    score: float | None = None
    iscrowd: bool | Whole | None = None

    def __len__(self) -> int:
        return len(self.segmentations or self.bboxes or ())


class _DataSet(msgspec.Struct):
    videos: list[_Video]
    annotations: list[_Track]
    categories: list[Named] = []


def read_youtube_vis(path: Path, side: Side) -> AnnotationFiles:
    """Frames count from 1. Results refer to the truth's videos by id, and against other truth by name."""
    if not Sample(path).is_list:
        data = decode(path, _DataSet, _NAME)
        videos, names = _videos(path, data.videos), category_names(data.categories, data.annotations)
        groups = already_read(_objects(path, data.annotations, videos, names, side))
        return AnnotationFiles(path, _NAME, groups, class_names=names, index=videos)
    tracks = decode(path, list[_Track], f"{_NAME} results")
    if side.truth and side.truth.format == _NAME and side.truth.index:
        videos, names = side.truth.index, dict(side.truth.class_names)
    else:
        videos, names = {str(track.video_id): (str(track.video_id), Timeline(video=True)) for track in tracks}, {}
    groups = already_read(_objects(path, tracks, videos, {}, side))
    return AnnotationFiles(path, f"{_NAME} results", groups, sparse=True, class_numbers=names)


def _videos(path: Path, videos: Sequence[_Video]) -> Videos:
    folders = [group_and_frame(video.file_names[0])[0] if video.file_names else "" for video in videos]
    named = len(set(folders)) == len(videos) and all(folders)
    found = {}
    for video, folder in zip(videos, folders, strict=True):
        names = [group_and_frame(name)[1] for name in video.file_names]
        size = np.array([video.width or 0.0, video.height or 0.0])
        if not 0 <= (length := len(names) or video.length or 0) <= MAX_LISTED_FRAMES:
            raise InputError(f"{path}: a video must have from 0 to {MAX_LISTED_FRAMES:,} frames")
        timeline = Timeline(numbers=np.arange(1, length + 1), names=names or None, sizes=size, video=True)
        found[str(video.id)] = folder if named else str(video.id), timeline
    if len(found) < len(videos):
        raise InputError(f"{path}: two videos have one id")
    return found


def _objects(
    path: Path, tracks: Sequence[_Track], videos: Videos, classes: Mapping[str, str], side: Side
) -> dict[str, Annotations]:
    rows: dict[str, tuple[list[Record], list[int]]] = {key: ([], []) for key in videos}
    for number, track in enumerate(tracks):
        if (key := str(track.video_id)) not in videos:
            raise InputError(f"{path}, track {number}: the video_id {track.video_id!r} names no video of the data set")
        timeline = videos[key][1]
        if timeline.numbers is not None and len(track) != len(timeline.numbers):
            raise InputError(f"{path}, track {number}: has {len(track)} frames, but its video {len(timeline.numbers)}")
        label = classes.get(str(track.category_id), as_label(track.category_id))
        ignored = bool(track.iscrowd) and side.options.crowds != "objects"
        for frame in range(len(track)):
            place = f"{number}, frame {frame + 1}"
            try:
                box, mask = _shape(track, frame, timeline, side.options.masks is False)
            except (ValueError, OverflowError) as error:
                raise InputError(f"{path}, track {place}: {error}") from error
            if box[2] or box[3]:  # Many models write an empty mask, and not null, where the object is absent.
                rows[key][0].append(Record(place, box, track.score, label, number, mask, ignored))
                rows[key][1].append(frame + 1)
    return {
        name: gather_records(*rows[key], "xywh", timeline, path, "track") for key, (name, timeline) in videos.items()
    }


def _shape(track: _Track, frame: int, timeline: Timeline, boxes: bool) -> tuple[Sequence[float], rle.Rle | None]:
    box = track.bboxes[frame] if track.bboxes and frame < len(track.bboxes) else None
    if box and len(box) != 4:
        raise ValueError(f"the box has {len(box)} numbers, not x, y, width and height")
    shape = track.segmentations[frame] if track.segmentations else None
    if not shape or (box and boxes):
        return box or (0, 0, 0, 0), None
    mask = segmentation_mask(shape, *(timeline.sizes.tolist() if timeline.sizes is not None else (None, None)))
    return box or rle.bounding_boxes([mask])[0].tolist(), None if boxes else mask


def _is_youtube_vis(sample: Sample) -> bool:
    if sample.mentions("segmentations", "file_names"):
        return True
    if sample.is_list:
        return sample.mentions("bboxes") and '"video_id"' in sample.head
    return not sample.mentions("images", "annotation") and "videos" in sample.keys and "images" not in sample.keys


YOUTUBE_VIS = FileFormat("youtube-vis", _NAME, read_youtube_vis, _is_youtube_vis)
