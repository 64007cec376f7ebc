"""Find the frames of a data folder and pair each with its mask."""

import warnings
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from polyp_metrics.errors import InputError, InputWarning, abridge
from polyp_metrics.formats.folder_names import frame_folders, mask_folders
from polyp_metrics.formats.images import describe_size, read_frame
from polyp_metrics.formats.mask_folders import Clip, MaskTree
from polyp_metrics.formats.mask_reader import MaskReader
from polyp_metrics.formats.names import IMAGE_FOLDERS
from polyp_metrics.formats.pairing import images_by_stem, pair_by_name, without_tags
from polyp_metrics.storage.files import list_folder


@dataclass(frozen=True)
class Frame:
    """A frame and its mask. `id` is the stem, or `<dataset>__<stem>` when there are several data sets or clips."""

    id: str
    dataset: str
    stem: str
    image: Path
    mask: Path | None
    """None for a frame of a negative sequence."""
    reader: MaskReader | None = field(default=None, compare=False, repr=False)


def find_frames(data: Path) -> list[Frame]:
    """The frames under a folder, in any layout of docs/masks.md, sorted by id. What is left out gives a warning."""
    tree, reader = MaskTree(data), MaskReader(option=None)
    clips = _clips_with_frames(tree)
    frames: dict[str, Frame] = {}
    for clip in clips:
        dataset = "/".join(clip.above) or data.resolve().name
        for stem, image, mask in _pair_clip(clip):
            name = "__".join((*clip.parts, stem)) if len(clips) > 1 else stem
            if name in frames:
                raise InputError(f"{frames[name].image} and {image} would share the id {name}")
            frames[name] = Frame(name, dataset, stem, image, mask, reader)
    for note in tree.notes:
        warnings.warn(note, InputWarning, stacklevel=1)
    return [frames[key] for key in sorted(frames)]


def has_frames_and_masks(folder: Path) -> bool:
    """Whether `folder` is itself a data set, and not a folder of frames that has one inside."""
    folders = [path for path in list_folder(folder) if path.is_dir()]
    return bool(mask_folders(folders) and frame_folders(folders))


def read_pair(frame: Frame) -> tuple[np.ndarray, np.ndarray]:
    """A frame's uint8 RGB image and bool mask."""
    return read_image_and_mask(frame.image, frame.mask, frame.reader)


def read_image_and_mask(
    image: Path, mask: Path | None, reader: MaskReader | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """A uint8 RGB image and its bool mask, which must have the same size. With no mask, it has no polyp."""
    pixels = read_frame(image)
    if mask is None:
        return pixels, np.zeros(pixels.shape[:2], bool)
    reader = reader or MaskReader(option=None)
    labels = reader.read(mask)
    if pixels.shape[:2] != (shape := labels.ids.shape):
        turned = "; one of them may carry an EXIF rotation" if pixels.shape[:2] == shape[::-1] else ""
        raise InputError(
            f"{mask}: the mask's size is {describe_size(labels.ids)}, but {image} is {describe_size(pixels)}{turned}"
        )
    for remark in labels.remarks:
        warnings.warn(reader.note(str(mask.parent), remark), InputWarning, stacklevel=1)
    return pixels, labels.polyp


def _clips_with_frames(tree: MaskTree) -> list[Clip]:
    # A data set that lacks one half is a mistake. Further down, such folders are more likely something else.
    for folder in tree.frames_alone:
        if folder.name.lower() in IMAGE_FOLDERS and len(folder.relative_to(tree.root).parts) <= 2:
            raise InputError(f"{folder.parent}: has no masks/ folder")
    for clip in tree.clips:
        if clip.mask_folder and len(clip.above) <= 1 and not (clip.frames or clip.frame_folder):
            raise InputError(f"{clip.mask_folder.parent}: has no images/ folder beside {clip.mask_folder.name}/")
    clips = [clip for clip in tree.clips if clip.frames or clip.frame_folder]
    if not clips:
        raise InputError(f"{tree.root}: found no images/ and masks/ folders, and no other layout of frames and masks")
    # Beside plain data sets, a deeper one is more likely an old copy, or a benchmark made from them.
    if any(
        len(clip.parts) == 1 and clip.frame_folder and clip.frame_folder.name.lower() in IMAGE_FOLDERS for clip in clips
    ):
        clips = [clip for clip in clips if len(clip.above) <= 1]
    kept = {clip.parts for clip in clips}
    tree.left_out += [tree.root.joinpath(*clip.parts) for clip in tree.clips if clip.parts not in kept]
    used = {clip.frame_folder for clip in clips if clip.frame_folder}
    above = {folder for clip in clips if clip.frame_folder for folder in clip.frame_folder.parents[: len(clip.below)]}
    others = (path for folder in used | above if folder.is_dir() for path in list_folder(folder) if not path.suffix)
    tree.left_out += [path for path in others if path not in used and path not in above and path.is_dir()]
    return clips


def _pair_clip(clip: Clip) -> list[tuple[str, Path, Path | None]]:
    if clip.polyp_free:
        return [(stem, image, None) for stem, image in clip.frames.items()]
    images, mask_folder = clip.frames, next(iter(clip.masks.values())).parent
    image_folder = clip.frame_folder or mask_folder
    if not (images := images or images_by_stem(image_folder)):
        raise InputError(f"{image_folder}: holds no PNG, JPEG, TIFF or BMP images")
    # ETIS-Larib names the mask of 12.tif p12.tif.
    pairing = pair_by_name(images, without_tags(images, clip.masks), alias=lambda stem: f"p{stem}")
    if bare := [images[stem].name for stem in pairing.missing]:
        raise InputError(f"{image_folder}: no mask in {mask_folder} for {abridge(bare)}; a mask takes its frame's name")
    if spare := sorted(mask.name for mask in pairing.extra.values()):
        raise InputError(f"{mask_folder}: no frame in {image_folder} for {abridge(spare)}")
    return [(stem, images[stem], mask) for stem, mask in pairing.found.items()]
