"""What happens in an animated still: each event as the frames of its clip, with their exact truth."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np

from polyp_jax.benchmark.clips.camera import as_seen, camera_path
from polyp_jax.benchmark.clips.fold import Fold
from polyp_jax.benchmark.clips.sequence import Shot
from polyp_jax.benchmark.clips.stage import Labels, Stage
from polyp_jax.data.pixels import bounding_box
from polyp_jax.editing.geometry import exposes_cut, part_of, scaled, translated
from polyp_jax.editing.pictures import glare, motion
from polyp_jax.editing.scene import CannotEdit, Scene
from polyp_metrics.storage.clip_records import Event
from polyp_metrics.storage.manifest import PolypMove

_SCALES = {"approach": 1.8, "recede": 0.5}
_BURSTS = {"blur": motion, "glare": glare}
_STRONGEST = 5  # level of a burst
_DIRECTIONS = 16
_LEAST_IN_VIEW = 1 / 3  # of a polyp, in every frame of the control


def still_events(frames: int) -> dict[str, Event]:
    spoiled = np.flatnonzero(_burst_levels(frames)) + 1
    event, burst = partial(Event, compared_with="control"), (int(spoiled[0]), int(spoiled[-1]))
    events = (
        Event("control", "the camera drifts, and nothing else happens"),
        event("approach", "the polyp grows to 180% of its size"),
        event("recede", "the polyp shrinks to 50% of its size"),
        event("hide", "a fold hides the polyp, and draws back", gap=True),
        event("leave", "the polyp leaves the view, and returns", gap=True),
        event("blur", "a burst of motion blur", burst=burst),
        event("glare", "a burst of glare", burst=burst),
    )
    return {each.name: each for each in events}


@dataclass(frozen=True)
class _Script:
    """For each frame: the polyps' moves, how far in the fold is, and the level of the burst."""

    moves: list[tuple[PolypMove, ...]]
    folded: np.ndarray
    levels: np.ndarray


def check_drift(stage: Stage, frames: int, seed: int) -> None:
    """The control must keep every polyp in view. Without it, no event could be compared."""
    scene, still = stage.scene, translated(stage.scene, 0, 0)
    areas = np.bincount(scene.labels.ravel())[1:]
    for camera in camera_path(scene.view, scene.mask, frames, seed):
        rows = _truth(stage.labels(still, camera), areas * camera[0, 0] ** 2)
        if len(rows) < len(areas) or rows[:, -1].min() < _LEAST_IN_VIEW:
            raise CannotEdit("a polyp lies so near the edge that the camera's drift loses it")


def film(stage: Stage, event: Event, frames: int, seed: int) -> Iterator[Shot]:
    """Every event of one stage and seed has the same camera path. It may raise `CannotEdit` after any frame."""
    scene, script = stage.scene, _script(stage, event.name, frames)
    fold = Fold.over(scene, seed) if script.folded.any() else None
    areas, seen = np.bincount(scene.labels.ravel())[1:], []
    for index, camera in enumerate(camera_path(scene.view, scene.mask, frames, seed)):
        moves = script.moves[index]
        picture, labels = stage.picture(moves, camera), stage.labels(moves, camera)
        if fold and script.folded[index]:
            picture, covered = fold.drawn(picture, camera, float(script.folded[index]))
            labels[covered] = 0
        if level := int(script.levels[index]):
            picture = _BURSTS[event.name](picture, scene.view, level, seed)
        rows = _truth(labels, areas * [as_seen(move, camera).scale ** 2 for move in moves])
        seen.append(np.isin(np.arange(len(areas)) + 1, rows[:, 0]))
        yield Shot(stage.on_screen(picture), rows, labels)
    _check(event, np.array(seen))


def _script(stage: Stage, name: str, frames: int) -> _Script:
    scene, nothing, time = stage.scene, np.zeros(frames), np.linspace(0, 1, frames)
    there_and_back = _eased(time, 0.2, 0.45) - _eased(time, 0.55, 0.8)
    if name not in (*_SCALES, "leave"):
        folded, levels = there_and_back * (name == "hide"), _burst_levels(frames) * (name in _BURSTS)
        return _Script([translated(scene, 0, 0)] * frames, folded, levels)
    if stage.no_fill:
        raise CannotEdit(f"the polyp's place could not be painted: {stage.no_fill}")
    whole = _ways_out(scene) if name == "leave" else scaled(scene, [_SCALES[name]])
    shares = there_and_back if name == "leave" else _eased(time, 0.2, 0.8)
    return _Script([tuple(part_of(move, share) for move in whole) for share in shares.tolist()], nothing, nothing)


def _eased(time: np.ndarray, start: float, end: float) -> np.ndarray:
    way = np.clip((time - start) / (end - start), 0, 1)
    return way * way * (3 - 2 * way)


def _burst_levels(frames: int) -> np.ndarray:
    """Over the middle fifth of the clip. The first and the last two of its 12 frames are weaker."""
    inside = 0.1 - np.abs((np.arange(frames) + 0.5) / frames - 0.5)
    return np.clip(np.ceil(inside * 130), 0, _STRONGEST)


def _ways_out(scene: Scene) -> tuple[PolypMove, ...]:
    """Each polyp's shortest straight way out of the view that does not bring a cut side into it."""
    turns = np.arange(_DIRECTIONS) * 2 * np.pi / _DIRECTIONS
    ways, moves = np.column_stack([np.cos(turns), np.sin(turns)]), list(translated(scene, 0, 0))
    edge = (_hull(scene.view) @ ways.T).max(0)
    for index, polyp in enumerate(scene.polyps):
        lengths = edge - (_hull(scene.labels == polyp.label) @ ways.T).min(0) + 1
        for way in (ways * lengths[:, None])[np.argsort(lengths)].tolist():
            moves[index] = translated(scene, *way)[index]
            if not any(exposes_cut(scene, [part_of(move, share) for move in moves]) for share in (0.1, 0.3, 0.6)):
                break
        else:
            raise CannotEdit("the view's edge cuts the polyp on several sides, so it has no way out")
    return tuple(moves)


def _hull(mask: np.ndarray) -> np.ndarray:
    return cv2.convexHull(cv2.findNonZero(mask.view(np.uint8))).reshape(-1, 2)


def _truth(labels: Labels, whole_areas: np.ndarray) -> np.ndarray:
    masks = ((label, labels == label, area) for label, area in enumerate(whole_areas, start=1))
    rows = [(k, *bounding_box(mask), 1, min(1, np.count_nonzero(mask) / area)) for k, mask, area in masks if mask.any()]
    return np.reshape(rows, (-1, 7))


def _check(event: Event, seen: np.ndarray) -> None:
    """`seen` says which polyps show in each frame. A clip must have a gap just if its event says so."""
    if event.gap and not (seen[-1].all() and not seen.all(0).any()):
        raise CannotEdit("a polyp does not go out of sight and come back")
    if not event.gap and not seen.all():
        raise CannotEdit("a polyp goes out of sight")
