"""`clips`: from still frames, or from videos with boxes, to a folder of clips."""

import hashlib
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from functools import partial
from pathlib import Path

from polyp_jax import __version__
from polyp_jax.benchmark.builder import OnProgress, describe_frame, read_scene
from polyp_jax.benchmark.clips.camera import FPS
from polyp_jax.benchmark.clips.events import check_drift, film, still_events
from polyp_jax.benchmark.clips.folder import CLIP_METHOD, Film, fill_folder
from polyp_jax.benchmark.clips.sequence import Shot
from polyp_jax.benchmark.clips.stage import Stage
from polyp_jax.benchmark.clips.videos import LADDERS, VIDEO_EVENTS, find_videos, open_video
from polyp_jax.benchmark.samples import sample_seed
from polyp_jax.data.view_masks import check_views
from polyp_jax.editing.change import Method
from polyp_jax.editing.editor import METHOD_VERSION, Editor, editor_for
from polyp_jax.editing.turns import once, side_by_side
from polyp_jax.weights.folder import Folder
from polyp_metrics.errors import InputError
from polyp_metrics.formats.datasets import Frame, find_frames
from polyp_metrics.formats.images import read_frame
from polyp_metrics.formats.notes import Notes
from polyp_metrics.formats.options import ReadOptions
from polyp_metrics.formats.video_boxes import VideoBoxes
from polyp_metrics.interop.numbers import plain_numbers
from polyp_metrics.storage.clip_records import ClipRecord, ClipSource, Event
from polyp_metrics.storage.manifest import Settings

STILLS_NOTE = (
    "These clips are animated stills, not recorded video. Each is one flat frame under a drifting camera: the tissue "
    "does not deform, and the polyp is never seen from another side. They show how a tracker copes with an event, "
    "not what it would score in a procedure. A polyp that recedes or leaves uncovers painted tissue, which the "
    "control mostly hides."
)
_FRAMES, _FEWEST_FRAMES, _MOST_FRAMES = 60, 12, 10_000
_USUAL_LEVEL = 3
_MADE_BY = f"polyp-jax {__version__}"

Plan = tuple[ClipRecord, Callable[[str], Film]]


@plain_numbers
def clips(
    data: Folder,
    out: Folder,
    *,
    boxes: Folder | None = None,
    reading: ReadOptions | None = None,
    variants: str | Iterable[str] | None = None,
    limit: int | None = None,
    frames: int | None = None,
    seed: int = 0,
    model: Folder | Editor | None = None,
    editor: str | Method | None = None,
    view: Folder | None = None,
    progress: OnProgress = lambda *_: None,
) -> ClipRecord:
    """Write `out/<event>/<id>/` as MOTChallenge sequences. Calling it again continues where it stopped.

    `data` holds still frames with masks, and each of the first `limit` becomes clips of `frames` frames, 60 by default.
    With `boxes`, it is a video or a folder of videos instead, whose first `frames` frames get the picture ladders.
    `reading` says how to read those boxes. `variants` names the events or the levels. The rest are as for `build`.
    """
    data, views = Path(data), None if view is None else Path(view)
    for name, number in (("limit", limit), ("number of frames", frames)):
        if number is not None and number < 1:
            raise InputError(f"the {name} must be at least 1, and is {number}")
    if boxes is not None:
        events = _chosen(variants, VIDEO_EVENTS, [name for name in LADDERS if LADDERS[name].level == _USUAL_LEVEL])
        plan = _plan_videos(data, VideoBoxes(Path(boxes), reading or ReadOptions()), events, limit, frames, seed, views)
    elif data.is_file():
        raise InputError(f"{data}: is a file; for a video, give its boxes with --boxes")
    elif not _FEWEST_FRAMES <= (frames := frames or _FRAMES) <= _MOST_FRAMES:
        raise InputError(f"an animated still has {_FEWEST_FRAMES} to {_MOST_FRAMES:,} frames, not {frames}")
    else:
        events = _chosen(variants, known := still_events(frames), known)
        plan = _plan_stills(data, editor_for(model, editor), events, limit, frames, seed, views)
    return fill_folder(Path(out), *plan, progress)


def _chosen(wanted: str | Iterable[str] | None, known: Mapping[str, Event], usual: Iterable[str]) -> tuple[Event, ...]:
    """With the control, in their usual order. A ladder's kind stands for all its levels."""
    words = usual if wanted is None else wanted.split(",") if isinstance(wanted, str) else wanted
    names, kinds = {str(word).strip().lower() for word in words} - {""}, {k: k.partition("-")[0] for k in known}
    if unknown := sorted(names - {*known, *kinds.values()}):
        raise InputError(f"unknown variant {unknown[0]!r}; choose from {', '.join(dict.fromkeys(kinds.values()))}")
    return tuple(each for name, each in known.items() if not each.compared_with or names & {name, kinds[name]})


def _plan_stills(
    data: Path, editor: Editor, events: tuple[Event, ...], limit: int | None, frames: int, seed: int, views: Path | None
) -> Plan:
    found = find_frames(data)
    check_views(views, [frame.id for frame in found])
    stills = {frame.id: frame for frame in found[:limit]}

    def describe(frame: Frame) -> ClipSource:
        still, pictures = describe_frame(frame, views), hashlib.sha256(read_frame(frame.image).tobytes()).hexdigest()
        size = still.width, still.height
        return ClipSource(still.id, still.dataset, still.file, still.sha256, pictures, *size, frames, FPS)

    def set_up(frame: Frame) -> tuple[Stage, int]:
        scene = read_scene(frame, views)
        seeded = partial(sample_seed, seed, frame.stem, scene)
        stage, camera_seed = Stage.of(scene, editor, seeded("/background")), seeded("/camera")
        check_drift(stage, frames, camera_seed)
        return stage, camera_seed

    def shots(frame: Frame, shared: dict[Hashable, Future[tuple[Stage, int]]], event: Event) -> Iterator[Shot]:
        stage, own_seed = once(shared, None, partial(set_up, frame))
        return film(stage, event, frames, own_seed)

    settings = Settings(seed, editor.model_hash, METHOD_VERSION, editor=editor.name)
    sources, notes = tuple(side_by_side(describe, list(stills.values()))), (STILLS_NOTE,)
    record = ClipRecord("stills", settings, CLIP_METHOD, events, sources, notes=notes, made_by=_MADE_BY)
    return record, lambda name: partial(shots, stills[name], {})


def _plan_videos(
    data: Path,
    boxes: VideoBoxes,
    events: tuple[Event, ...],
    limit: int | None,
    frames: int | None,
    seed: int,
    views: Path | None,
) -> Plan:
    paths, notes = find_videos(data), Notes()
    check_views(views, list(paths))
    boxes.check_names(list(paths))
    videos = {name: open_video(paths[name], boxes, views, frames, notes) for name in list(paths)[:limit]}

    def open_source(name: str) -> Film:
        own_seed = int.from_bytes(hashlib.sha256(f"{seed}/{name}".encode()).digest()[:6], "big")
        return partial(videos[name].film, seed=own_seed)

    settings, sources = Settings(seed, "", METHOD_VERSION, editor="none"), tuple(v.source for v in videos.values())
    record = ClipRecord("videos", settings, CLIP_METHOD, events, sources, notes=notes.sentences(), made_by=_MADE_BY)
    return record, open_source
