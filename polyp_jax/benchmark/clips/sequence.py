"""Write one clip as a MOTChallenge sequence, a frame at a time."""

import os
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image as Pillow

from polyp_jax.data.pixels import Image, unit
from polyp_metrics.errors import InputError
from polyp_metrics.storage.clip_records import ClipSource, frame_path, truth_path

_INFO = "seqinfo.ini"
_JPEG = [cv2.IMWRITE_JPEG_QUALITY, 95, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]
_PALETTE = [0, 0, 0, 255, 255, 255, *(level for k in range(2, 256) for level in (255, k * 97 % 256, k * 57 % 256))]
_GREEN, _WHITE = (0, 255, 0), (255, 255, 255)


@dataclass(frozen=True)
class Shot:
    """One frame. A row of `truth` is id, x, y, width, height, 1 (or 0 to leave it unscored) and the visible share."""

    image: Image
    truth: np.ndarray
    labels: np.ndarray | None = None


def is_written(folder: Path, source: ClipSource) -> bool:
    frames = (frame_path(folder, number) for number in range(1, source.frames + 1))
    return all(path.is_file() for path in ((folder / _INFO), truth_path(folder), *frames))


def write_sequence(folder: Path, source: ClipSource, shots: Iterable[Shot], caption: str) -> None:
    """It is made under a hidden name, so a folder with the clip's own name is always whole."""
    draft = folder.with_name(f".{folder.name}.draft")
    shutil.rmtree(draft, ignore_errors=True)
    try:
        for part in (frame_path(draft, 1), truth_path(draft)):
            part.parent.mkdir(parents=True)
        _write_shots(draft, source, shots, caption)
        (draft / _INFO).write_text(_info(source), "utf-8")
        shutil.rmtree(folder, ignore_errors=True)
        os.replace(draft, folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _write_shots(folder: Path, source: ClipSource, shots: Iterable[Shot], caption: str) -> None:
    codec, size = cv2.VideoWriter.fourcc(*"mp4v"), (source.width, source.height)
    video = cv2.VideoWriter(str(folder.absolute() / "preview.mp4"), codec, source.fps, size)
    try:
        if not video.isOpened():
            raise InputError(f"{folder.parent}: OpenCV cannot write an MP4 video of {size[0]} x {size[1]} here")
        with truth_path(folder).open("w") as truth:
            for number, shot in enumerate(shots, start=1):
                picture = cv2.cvtColor(shot.image, cv2.COLOR_RGB2BGR)
                frame_path(folder, number).write_bytes(cv2.imencode(".jpg", picture, _JPEG)[1].tobytes())
                for *id_and_box, scored, visible in shot.truth.tolist():
                    cells = ",".join(f"{value:.10g}" for value in id_and_box)
                    truth.write(f"{number},{cells},{scored:g},1,{visible:.3g}\n")
                if shot.labels is not None:
                    _write_mask(folder / "masks" / f"{number:06}.png", shot.labels)
                video.write(_annotated(picture, shot.truth, caption))
    finally:
        video.release()


def _write_mask(path: Path, labels: np.ndarray) -> None:
    path.parent.mkdir(exist_ok=True)
    mask = Pillow.fromarray(labels)
    mask.putpalette(_PALETTE)
    mask.save(path, compress_level=1)


def _annotated(picture: np.ndarray, truth: np.ndarray, caption: str) -> np.ndarray:
    scale = unit(picture)
    for x, y, width, height in np.rint(truth[:, 1:5]).astype(int).tolist():
        cv2.rectangle(picture, (x, y), (x + width - 1, y + height - 1), _GREEN, max(1, round(scale)))
    place = round(10 * scale), len(picture) - round(10 * scale)
    return cv2.putText(picture, caption, place, cv2.FONT_HERSHEY_SIMPLEX, 0.5 * scale, _WHITE, 1, cv2.LINE_AA)


def _info(source: ClipSource) -> str:
    entries = {"name": " ".join(source.id.split()), "imDir": "img1", "frameRate": f"{source.fps:g}"}
    entries |= {"seqLength": str(source.frames), "imWidth": str(source.width), "imHeight": str(source.height)}
    return "[Sequence]\n" + "".join(f"{key}={value}\n" for key, value in (entries | {"imExt": ".jpg"}).items())
