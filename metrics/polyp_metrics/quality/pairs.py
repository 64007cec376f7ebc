"""Pair edited frames with their sources, and measure one pair."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from polyp_metrics.errors import InputError, abridge
from polyp_metrics.formats.datasets import find_frames, has_frames_and_masks, read_image_and_mask
from polyp_metrics.formats.images import describe_size, read_frame
from polyp_metrics.formats.names import IMAGE_FOLDERS
from polyp_metrics.formats.pairing import images_by_stem, named_subfolder, pair_by_name
from polyp_metrics.quality.crops import crop_around, square_around
from polyp_metrics.quality.scores import VIEW_SCORES, View
from polyp_metrics.storage.manifest import MANIFEST_NAME, read_manifest


@dataclass(frozen=True)
class ImageFiles:
    image: Path
    mask: Path | None = None
    is_hole: bool = False  # The mask is what a `sham` had filled, away from its untouched polyp.

    def read(self) -> tuple[np.ndarray, np.ndarray | None]:
        return read_image_and_mask(self.image, self.mask) if self.mask else (read_frame(self.image), None)


@dataclass(frozen=True)
class EditFiles:
    id: str
    dataset: str | None
    real: ImageFiles
    edited: ImageFiles


@dataclass(frozen=True)
class EditScores:
    """`views` has the scores of `whole`, and of `crop` unless nothing shows where the edit is."""

    pair: EditFiles
    source_hash: str
    views: dict[str, dict[str, float | None]]
    around_masks: bool = False
    crop_share: float | None = None  # of the frame's pixels
    missed: bool = False  # most of the squared difference lies outside the crop


def find_pairs(real: Path, edited: Path) -> tuple[list[EditFiles], list[str]]:
    """Every edited frame with the real one of its stem, and notes. A real frame need not have an edit."""
    sources, edits = _files(real), _files(edited)
    pairing = pair_by_name(sources, edits)
    if orphans := [edit.image.name for edit in pairing.extra.values()]:
        raise InputError(f"{edited}: no frame in {real} for {abridge(orphans)}")
    datasets = _datasets(real)
    pairs = [EditFiles(stem, datasets.get(stem), sources[stem], edits[stem]) for stem in sorted(edits)]
    spare = len(pairing.missing)
    return pairs, [f"Real frames with no edit: {spare}. They are left out of every score."] if spare else []


def score_edit(pair: EditFiles) -> tuple[EditScores, dict[str, tuple[np.ndarray, np.ndarray]]]:
    """A pair's scores, and the real and edited pictures of each view."""
    (real, old), (edited, new) = pair.real.read(), pair.edited.read()
    if real.shape != edited.shape:
        sizes = f"its size is {describe_size(edited)}, but {pair.real.image} is {describe_size(real)}"
        raise InputError(f"{pair.edited.image}: {sizes}")
    try:
        views = {"whole": _view_scores(View((real, edited), (real, edited)))}
    except InputError as error:
        raise InputError(f"{pair.edited.image}: {error}") from error
    pictures, source_hash = {"whole": (real, edited)}, hashlib.sha256(real.data).hexdigest()

    old = new if pair.edited.is_hole else old
    masks = old | new if old is not None and new is not None and (old.any() or new.any()) else None
    region = (real != edited).any(axis=2) if masks is None else masks
    if not region.any():
        return EditScores(pair, source_hash, views), pictures
    square = square_around(region)
    crops = pictures["crop"] = crop_around(real, region), crop_around(edited, region)
    views["crop"] = _view_scores(View((real[square], edited[square]), crops))
    missed = cv2.norm(real[square], edited[square], cv2.NORM_L2SQR) < cv2.norm(real, edited, cv2.NORM_L2SQR) / 2
    return EditScores(pair, source_hash, views, masks is not None, region[square].size / region.size, missed), pictures


def _view_scores(view: View) -> dict[str, float | None]:
    return {score.name: score.value(view) for score in VIEW_SCORES}


def _files(folder: Path) -> dict[str, ImageFiles]:
    images = named_subfolder(folder, IMAGE_FOLDERS)
    if images and (holes := named_subfolder(folder, ("holes",))):
        return {stem: ImageFiles(path, holes / f"{stem}.png", True) for stem, path in images_by_stem(images).items()}
    if not (folder / MANIFEST_NAME).is_file() and has_frames_and_masks(folder):
        return {frame.id: ImageFiles(frame.image, frame.mask) for frame in find_frames(folder)}
    if found := images_by_stem(images or folder):
        return {stem: ImageFiles(path) for stem, path in found.items()}
    if (folder / MANIFEST_NAME).is_file():
        raise InputError(f"{folder}: is a whole benchmark; name one of its variants, such as {folder / 'real'}")
    raise InputError(f"{images or folder}: holds no PNG, JPEG, TIFF or BMP images")


def _datasets(real: Path) -> dict[str, str]:
    """Each frame's data set, which only a benchmark records."""
    bench = real.resolve().parent
    if not ((bench / MANIFEST_NAME).is_file() and (bench / "real" / "images").is_dir()):
        return {}
    return {source.id: source.dataset for source in read_manifest(bench).sources}
