"""Find the frame that a mask belongs to, for commands that are given only masks."""

from contextlib import suppress
from pathlib import Path

from polyp_metrics.errors import InputError
from polyp_metrics.formats.folder_names import frame_folders, is_mask_folder, mask_folders
from polyp_metrics.formats.names import IMAGE_SUFFIXES
from polyp_metrics.formats.pairing import pair_by_name, without_tags
from polyp_metrics.storage.files import list_folder


def frames_of_masks(masks: list[Path]) -> dict[Path, Path]:
    """The frame of each mask that has one: `masks/a/1.png` belongs to `images/a/1.jpg`."""
    folders: dict[Path, dict[str, Path]] = {}
    for mask in masks:
        folders.setdefault(mask.parent, {})[mask.stem] = mask
    frames: dict[Path, Path] = {}
    for folder, own in folders.items():
        candidates = without_tags(own, _frames_beside(folder.absolute()))
        found = pair_by_name(own, candidates, alias=lambda stem: stem.removeprefix("p")).found
        frames |= {own[stem]: frame for stem, frame in found.items()}
    return frames


def _frames_beside(folder: Path) -> dict[str, Path]:
    masks = next((path for path in (folder, *folder.parents[:2]) if is_mask_folder(path.name)), None)
    if masks is None:
        return {}
    with suppress(InputError, OSError):  # No score depends on the frames.
        siblings = [path for path in list_folder(masks.parent) if path.is_dir()]
        tag = next((tag for tag, path in mask_folders(siblings).items() if path == masks), "")
        if frames := frame_folders(siblings).get(tag):
            files = list_folder(frames / folder.relative_to(masks))
            return {path.stem: path for path in files if path.suffix.lower() in IMAGE_SUFFIXES}
    return {}
