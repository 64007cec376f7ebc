"""The record of a folder of clips, and the one that `polyp-jax predict` leaves beside a tracker's tracks."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import msgspec

from polyp_metrics.errors import InputError
from polyp_metrics.storage.files import read_text, write_atomic
from polyp_metrics.storage.manifest import FileName, Settings
from polyp_metrics.storage.versions import decode_versioned

CLIPS_NAME, CLIPS_VERSION = "clips.json", 1
TRACKS_NAME, TRACKS_VERSION = "tracks.json", 1


@dataclass(frozen=True)
class Event:
    """What happens in a clip. The event that others are `compared_with` is itself compared with None."""

    name: FileName
    description: str
    compared_with: FileName | None = None
    gap: bool = False  # the polyp cannot be seen for a while
    burst: tuple[int, int] | None = None  # the first and the last frame that a passing fault of the picture spoils


@dataclass(frozen=True)
class ClipSource:
    """A still frame or a real video."""

    id: FileName
    dataset: str
    file: str
    sha256: str  # of its pictures and its truth
    picture_sha256: str  # of the pictures alone, which shows copies
    width: int
    height: int
    frames: int
    fps: float
    identities: bool = True  # False for boxes with no track ids


@dataclass(frozen=True)
class Clip:
    """One event of one source. A rejected clip has a `reason` and no files."""

    id: FileName
    event: FileName
    reason: str | None = None


@dataclass(frozen=True)
class ClipRecord:
    """`notes` are sentences that every report must show. `method` rises whenever the pixels of a clip change."""

    made_from: Literal["stills", "videos"]
    settings: Settings
    method: int
    events: tuple[Event, ...]
    sources: tuple[ClipSource, ...]
    clips: tuple[Clip, ...] = ()
    complete: bool = False
    notes: tuple[str, ...] = ()
    made_by: str = ""
    version: int = CLIPS_VERSION

    @property
    def kept(self) -> list[Clip]:
        return [clip for clip in self.clips if clip.reason is None]

    @property
    def origin(self) -> dict[str, str]:
        """For each source, all that decides its clips."""
        shared = msgspec.json.encode([self.settings, self.method]).decode()
        return {source.id: f"{source.sha256} {source.frames} {shared}" for source in self.sources}


@dataclass(frozen=True)
class TrackRecord:
    made_with: dict[str, Any]  # the tracker and its detector
    origin: dict[str, str]  # of the clips
    version: int = TRACKS_VERSION

    def fits(self, clips: ClipRecord) -> bool:
        return self.origin.items() <= clips.origin.items()


def clip_folder(clips: Path, clip: Clip) -> Path:
    return clips / clip.event / clip.id


def frame_path(folder: Path, number: int) -> Path:
    """Frames count from 1."""
    return folder / "img1" / f"{number:06}.jpg"


def truth_path(folder: Path) -> Path:
    return folder / "gt" / "gt.txt"


def tracks_path(tracks: Path, clip: Clip) -> Path:
    return tracks / clip.event / f"{clip.id}.txt"


def holds_clips(folder: Path) -> bool:
    return (folder / CLIPS_NAME).is_file()


def read_clips(folder: Path, *, unfinished: bool = False) -> ClipRecord:
    path = folder / CLIPS_NAME
    if not holds_clips(folder):
        cause = f"it has no {CLIPS_NAME}" if folder.is_dir() else "there is no such folder"
        raise InputError(f"{folder}: not a folder from `polyp-jax clips`: {cause}")
    record = decode_versioned(read_text(path), ClipRecord, CLIPS_VERSION, path)
    events, ids = {event.name for event in record.events}, {source.id for source in record.sources}
    if stray := next((clip for clip in record.clips if clip.event not in events or clip.id not in ids), None):
        raise InputError(f"{path}: damaged file: the clip {stray.event}/{stray.id} has no event or no source")
    if not (record.complete or unfinished):
        raise InputError(f"{folder}: is not finished; run the same `polyp-jax clips` again to continue it")
    return record


def read_track_record(folder: Path) -> TrackRecord | None:
    """None for tracks made elsewhere. Another program may have a file of its own under the same name."""
    path = folder / TRACKS_NAME
    if not (path.is_file() and '"made_with"' in read_text(path, 100)):
        return None
    return decode_versioned(read_text(path), TrackRecord, TRACKS_VERSION, path)


def write_record(path: Path, record: ClipRecord | TrackRecord) -> None:
    write_atomic(path, msgspec.json.format(msgspec.json.encode(record), indent=1))
