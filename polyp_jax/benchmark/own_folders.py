"""Variants from a folder of frames that were edited elsewhere."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

from polyp_jax.benchmark.draws import Draw, Recipe
from polyp_jax.benchmark.own_names import own_edit, own_variant
from polyp_jax.editing.change import Edit
from polyp_jax.editing.scene import CannotEdit
from polyp_metrics.errors import InputError, abridge
from polyp_metrics.formats.datasets import Frame, read_image_and_mask
from polyp_metrics.formats.folder_names import is_frame_folder, is_mask_folder
from polyp_metrics.formats.images import describe_size, read_frame
from polyp_metrics.formats.pairing import images_by_stem, without_tags
from polyp_metrics.storage.files import list_folder

_Files = tuple[Path, Path | None]  # a frame, and its mask if that changed
_DEEPEST = 4  # levels of sub-folders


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
    """The files of each frame, by id; and those of no frame. Sub-folders may be named after data sets or clips."""
    files: dict[bool, dict[str, Path]] = {False: {}, True: {}}
    for parts, path in _walk(folder):
        plain = [part for part in parts[:-1] if not (is_frame_folder(part) or is_mask_folder(part))]
        name, is_mask = "__".join((*plain, parts[-1])), any(map(is_mask_folder, parts[:-1]))
        if (other := files[is_mask].setdefault(name, path)) != path:
            raise InputError(f"{other} and {path} are both for the frame {name}; keep one of them")
    images, masks = (_by_id(frames, files[is_mask]) for is_mask in (False, True))
    if files[True] and (bare := [path.name for key, path in images.items() if key not in masks]):
        raise InputError(f"{folder}: has no mask for {abridge(bare)}; give a mask for every frame, or for none")
    spare = sorted(set(files[False].values()) - set(images.values()))
    return {key: (path, masks.get(key)) for key, path in images.items()}, spare


def _walk(folder: Path, above: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Path]]:
    yield from (((*above, stem), path) for stem, path in images_by_stem(folder).items())
    for inner in list_folder(folder) if len(above) < _DEEPEST else ():
        if inner.is_dir():
            yield from _walk(inner, (*above, inner.name))


def _by_id(frames: Sequence[Frame], files: Mapping[str, Path]) -> dict[str, Path]:
    names = {frame.id: _names(frame) for frame in frames}
    files = without_tags({name for own in names.values() for name in own}, files)
    found = {key: paths[0] for key, own in names.items() if (paths := [files[name] for name in own if name in files])}
    if shared := [path for path, count in Counter(found.values()).items() if count > 1]:
        ids = " and ".join([key for key, path in found.items() if path == shared[0]][:2])
        raise InputError(f"{shared[0]}: has the name of both {ids}; put it in a sub-folder named after its data set")
    return found


def _names(frame: Frame) -> list[str]:
    """What a file for the frame may be called, from the fullest name to the bare stem."""
    above = frame.id.removesuffix(frame.stem).split("__")[:-1] or [frame.dataset]
    return ["__".join((*above[start:], frame.stem)) for start in range(len(above) + 1)]
