"""Find the frame that a mask belongs to, for commands that are given only masks."""

from pathlib import Path

from polyp_metrics.formats.names import IMAGE_FOLDERS, IMAGE_SUFFIXES, MASK_FOLDERS
from polyp_metrics.formats.pairing import pair_by_name, without_tags
from polyp_metrics.storage.files import list_folder

_FRAME_FOLDERS = (*IMAGE_FOLDERS, "frame", "frames")


def frames_of_masks(masks: list[Path]) -> dict[Path, Path]:
    """The frame of each mask that has one: `masks/a/1.png` belongs to `images/a/1.jpg`."""
    folders: dict[Path, dict[str, Path]] = {}
    for mask in masks:
        folders.setdefault(mask.parent, {})[mask.stem] = mask
    frames = {}
    for folder, own in folders.items():
        candidates = without_tags(own, _frames_beside(folder.absolute()))
        found = pair_by_name(own, candidates, alias=lambda stem: stem.removeprefix("p")).found
        frames |= {own[stem]: frame for stem, frame in found.items()}
    return frames


def _frames_beside(folder: Path) -> dict[str, Path]:
    masks = next((path for path in (folder, *folder.parents[:2]) if path.name.lower() in MASK_FOLDERS), None)
    for sibling in list_folder(masks.parent) if masks else ():
        if masks and sibling.name.lower() in _FRAME_FOLDERS and (twin := sibling / folder.relative_to(masks)).is_dir():
            return {path.stem: path for path in list_folder(twin) if path.suffix.lower() in IMAGE_SUFFIXES}
    return {}
