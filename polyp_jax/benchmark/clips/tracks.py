"""A tracker's tracks for every clip of a folder, as MOTChallenge text."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from polyp_jax.adapters.detectors import Detector
from polyp_jax.adapters.trackers import Tracker, TrackerSpecs, load_tracker
from polyp_jax.benchmark.builder import OnProgress
from polyp_jax.runtime.locks import locked, refuse_foreign
from polyp_metrics.errors import InputError
from polyp_metrics.formats.images import read_frame
from polyp_metrics.storage.clip_records import (
    TRACKS_NAME,
    Clip,
    TrackRecord,
    clip_folder,
    frame_path,
    read_clips,
    read_track_record,
    tracks_path,
    write_record,
)
from polyp_metrics.storage.files import read_text, write_atomic

_NOISE = 0.5  # px by which two runs of one network on a GPU may differ
_REMEMBERED = 1000  # frames


def pair_trackers(specs: TrackerSpecs, detectors: Sequence[Detector]) -> list[tuple[Tracker, Detector | None]]:
    """Each tracker that takes detections with each detector, under both their names; and the others alone."""
    pairs: list[tuple[Tracker, Detector | None]] = []
    for tracker in map(load_tracker, specs if isinstance(specs, list | tuple) else [specs]):
        if "detections" not in tracker.arguments:
            pairs.append((tracker, None))
        elif not detectors:
            raise InputError(f"{tracker.name}: needs detections; add --detector, such as --detector unet")
        else:
            pairs += [(replace(tracker, name=f"{tracker.name}+{each.name}"), each) for each in detectors]
    names = [tracker.name.casefold() for tracker, _ in pairs]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"two trackers would share the name {repeated[0]}; add ,name=NAME to one")
    return pairs


def predict_tracks(clips: Path, out: Path, tracker: Tracker, detector: Detector | None, progress: OnProgress) -> None:
    """Write `out/<event>/<id>.txt`. `detector` is needed by a tracker that takes detections."""
    record = read_clips(clips)
    lengths, found = {source.id: source.frames for source in record.sources}, dict[bytes, np.ndarray]()

    def detections(paths: list[Path]) -> Iterator[np.ndarray]:
        """Before and after its event, a clip has the very frames of its control."""
        assert detector
        for path in paths:
            if (key := hashlib.sha256(path.read_bytes()).digest()) not in found:
                if len(found) == _REMEMBERED:
                    del found[next(iter(found))]
                try:
                    found[key] = detector.detect(read_frame(path))
                except InputError as error:
                    raise InputError(f"{detector.name} failed on {path.name}: {error}") from error
            yield found[key].copy()

    def track(clip: Clip) -> np.ndarray:
        folder, length = clip_folder(clips, clip), lengths[clip.id]
        paths = [frame_path(folder, number) for number in range(1, length + 1)]
        return tracker.track(length, folder, frames=map(read_frame, paths), detections=detections(paths))

    check_tracks_folder(out, tracker, detector)
    with locked(out):
        if (stored := _stored(out)) and not stored.fits(record):
            raise InputError(f"{out}: holds tracks for other clips; choose another --out")
        # Code can change, or load another checkpoint, where no hash sees it.
        made = [clip for clip in record.kept if tracks_path(out, clip).exists()]
        gaps = {event.name for event in record.events if event.gap}
        for clip in dict.fromkeys([*made[:1], *[clip for clip in made if clip.event in gaps][-1:]]):
            if _differs(path := tracks_path(out, clip), track(clip)):
                raise InputError(
                    f"{path}: {tracker.name} now gives other tracks; delete {out}, or choose another --out"
                )
        write_record(out / TRACKS_NAME, TrackRecord(_made_with(tracker, detector), record.origin))
        for done, clip in enumerate(record.kept, start=1):
            if not tracks_path(out, clip).exists():
                lines = (",".join(f"{value:.10g}" for value in row) + ",-1,-1,-1\n" for row in track(clip).round(4))
                write_atomic(tracks_path(out, clip), "".join(lines))
            progress(f"tracking with {tracker.name}", done, len(record.kept))


def check_tracks_folder(out: Path, tracker: Tracker, detector: Detector | None) -> None:
    if read_track_record(out) is None and (out / TRACKS_NAME).exists():
        raise InputError(f"{out / TRACKS_NAME}: is not from this command; choose another --out")
    refuse_foreign(out, TRACKS_NAME)
    if (stored := _stored(out)) and stored.made_with != _made_with(tracker, detector):
        raise InputError(f"{out}: holds the tracks of another tracker or detector; delete it, or choose another --out")


def _stored(out: Path) -> TrackRecord | None:
    """None for a folder with no tracks yet, so that a run which failed on its first clip can be corrected."""
    return read_track_record(out) if any(out.glob("*/*.txt")) else None


def _made_with(tracker: Tracker, detector: Detector | None) -> dict[str, object]:
    """As it stands in JSON."""
    used = {"detector": {"name": detector.name, **detector.provenance}} if detector else {}
    return msgspec.json.decode(msgspec.json.encode({**tracker.provenance, **used}))


def _differs(path: Path, rows: np.ndarray) -> bool:
    try:
        old = np.array([line.split(",")[:6] for line in read_text(path).split()], float).reshape(-1, 6)
    except ValueError:
        return True
    return len(old) != len(rows) or not np.allclose(old, rows[:, :6], rtol=0, atol=_NOISE)
