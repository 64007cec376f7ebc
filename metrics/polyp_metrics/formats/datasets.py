"""Find the frames of a data folder and pair each with its mask."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from polyp_metrics.errors import InputError, abridge
from polyp_metrics.formats.images import describe_size, read_frame, read_mask
from polyp_metrics.formats.names import IMAGE_FOLDERS, MASK_FOLDERS
from polyp_metrics.formats.pairing import images_by_stem, named_subfolder, pair_by_name, without_tags
from polyp_metrics.storage.files import list_folder


@dataclass(frozen=True)
class Frame:
    """A frame and its mask. `id` is the stem, or `<dataset>__<stem>` when there are several data sets."""

    id: str
    dataset: str
    stem: str
    image: Path
    mask: Path


def find_frames(data: Path) -> list[Frame]:
    """The frames of a folder with `images/` and `masks/`, or of a folder of such data sets, sorted by id."""
    datasets = [data] if _is_dataset(data) else [path for path in list_folder(data) if _is_dataset(path)]
    if not datasets:
        raise InputError(f"{data}: found no images/ and masks/ folders, in it or one level down")
    frames: dict[str, Frame] = {}
    for folder in datasets:
        dataset = folder.resolve().name if folder == data else folder.name
        for stem, image, mask in _pair_dataset(folder):
            frame = Frame(f"{dataset}__{stem}" if len(datasets) > 1 else stem, dataset, stem, image, mask)
            if frame.id in frames:
                raise InputError(f"{frames[frame.id].image} and {image} would share the id {frame.id}")
            frames[frame.id] = frame
    return [frames[key] for key in sorted(frames)]


def read_pair(frame: Frame) -> tuple[np.ndarray, np.ndarray]:
    """A frame's uint8 RGB image and bool mask."""
    return read_image_and_mask(frame.image, frame.mask)


def read_image_and_mask(image: Path, mask: Path) -> tuple[np.ndarray, np.ndarray]:
    """A uint8 RGB image and its bool mask, which must have the same size."""
    pixels, polyp = read_frame(image), read_mask(mask)
    if pixels.shape[:2] != polyp.shape:
        turned = "; one of them may carry an EXIF rotation" if pixels.shape[:2] == polyp.shape[::-1] else ""
        raise InputError(
            f"{mask}: the mask's size is {describe_size(polyp)}, but {image} is {describe_size(pixels)}{turned}"
        )
    return pixels, polyp


def _is_dataset(folder: Path) -> bool:
    return folder.is_dir() and any(named_subfolder(folder, names) for names in (IMAGE_FOLDERS, MASK_FOLDERS))


def _pair_dataset(folder: Path) -> list[tuple[str, Path, Path]]:
    image_folder, mask_folder = named_subfolder(folder, IMAGE_FOLDERS), named_subfolder(folder, MASK_FOLDERS)
    if image_folder is None or mask_folder is None:
        raise InputError(f"{folder}: has no {'images' if image_folder is None else 'masks'}/ folder")
    images, masks = images_by_stem(image_folder), images_by_stem(mask_folder)
    if not images:
        raise InputError(f"{image_folder}: holds no PNG, JPEG, TIFF or BMP images")
    # ETIS-Larib names the mask of 12.tif p12.tif.
    pairing = pair_by_name(images, without_tags(images, masks), alias=lambda stem: f"p{stem}")
    if bare := [images[stem].name for stem in pairing.missing]:
        raise InputError(f"{image_folder}: no mask in {mask_folder} for {abridge(bare)}; a mask takes its frame's name")
    if spare := sorted(mask.name for mask in pairing.extra.values()):
        raise InputError(f"{mask_folder}: no frame in {image_folder} for {abridge(spare)}")
    return [(stem, images[stem], mask) for stem, mask in pairing.found.items()]
