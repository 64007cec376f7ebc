"""Variants from a folder of frames that were edited elsewhere."""

import hashlib
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from pathlib import Path

from polyp_jax.benchmark.draws import Draw, Recipe
from polyp_jax.benchmark.own_names import own_edit, own_variant
from polyp_jax.editing.change import Edit
from polyp_jax.editing.scene import CannotEdit
from polyp_metrics.errors import InputError, abridge
from polyp_metrics.formats.datasets import Frame, read_image_and_mask
from polyp_metrics.formats.images import describe_size, read_frame
from polyp_metrics.formats.names import IMAGE_FOLDERS, MASK_FOLDERS
from polyp_metrics.formats.pairing import images_by_stem, named_subfolder, pair_by_name, without_tags
from polyp_metrics.storage.files import list_folder

_Files = tuple[Path, Path | None]  # a frame, and its mask if that changed


def folder_recipe(name: str, folder: Path, frames: Sequence[Frame]) -> Recipe:
    """Each file has its source's name. Every file is read now, so that a wrong one stops the build before it begins."""
    found, spare = _pair(folder, frames)
    if not found:
        seen = f"its files are named like {spare[0].name}" if spare else "it holds no PNG, JPEG, TIFF or BMP file"
        raise InputError(f"{folder}: no file has the name of a source frame, such as {frames[0].image.name}; {seen}")
    digest = hashlib.sha256()
    for frame in (frame for frame in frames if frame.id in found):
        image, mask = found[frame.id]
        arrays, source = read_image_and_mask(image, mask) if mask else (read_frame(image),), read_frame(frame.image)
        if arrays[0].shape != source.shape:
            raise InputError(f"{image}: is {describe_size(arrays[0])}, but {frame.image} is {describe_size(source)}")
        digest.update(b"".join([frame.id.encode(errors="replace"), *(array.tobytes() for array in arrays)]))
    names = abridge([path.name for path in spare])
    notes = (f"{name}: {len(spare)} files have no source frame, and were left out: {names}.",) if spare else ()
    variant = own_variant(name, "the frame as it was edited elsewhere", digest.hexdigest())
    return Recipe(variant, partial(_read, found), notes=notes)


def _read(found: Mapping[str, _Files], draw: Draw) -> Edit:
    if draw.id not in found:
        raise CannotEdit("the folder has no file with this frame's name")
    image, mask = found[draw.id]
    return own_edit(*read_image_and_mask(image, mask)) if mask else own_edit(read_frame(image), draw.scene.mask)


def _pair(folder: Path, frames: Sequence[Frame]) -> tuple[dict[str, _Files], list[Path]]:
    """The files of each frame, by id; and those of no frame. A data set may have a sub-folder with its name."""
    inner = {path.name: path for path in list_folder(folder) if path.is_dir()}
    groups: dict[Path, list[Frame]] = {folder: []}
    for frame in frames:
        groups.setdefault(inner.get(frame.dataset, folder), []).append(frame)
    found: dict[str, _Files] = {}
    spare = [
        file
        for name, path in inner.items()
        if path not in groups and name.lower() not in (*IMAGE_FOLDERS, *MASK_FOLDERS)
        for file in _images(path).values()
    ]
    for place, own in groups.items():
        files, mask_folder = _images(place), named_subfolder(place, MASK_FOLDERS)
        images = _by_id(own, files)
        masks = _by_id(own, images_by_stem(mask_folder)) if mask_folder else {}
        if mask_folder and (bare := [path.name for key, path in images.items() if key not in masks]):
            raise InputError(
                f"{mask_folder}: has no mask for {abridge(bare)}; give a mask for every frame, or for none"
            )
        found |= {key: (path, masks.get(key)) for key, path in images.items()}
        spare += sorted(set(files.values()) - set(images.values()))
    return found, spare


def _images(folder: Path) -> dict[str, Path]:
    return images_by_stem(named_subfolder(folder, IMAGE_FOLDERS) or folder)


def _by_id(frames: Collection[Frame], files: Mapping[str, Path]) -> dict[str, Path]:
    stems = {frame.id: frame.stem for frame in frames}
    found = pair_by_name(stems, without_tags({*stems, *stems.values()}, files), alias=stems.__getitem__).found
    if shared := [path for path, count in Counter(found.values()).items() if count > 1]:
        ids = " and ".join(key for key, path in found.items() if path == shared[0])
        raise InputError(f"{shared[0]}: has the name of both {ids}; put it in a sub-folder named after its data set")
    return found
