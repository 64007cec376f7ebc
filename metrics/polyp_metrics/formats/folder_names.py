"""The names that data sets and labelling tools give to their folders."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from polyp_metrics.errors import InputError
from polyp_metrics.formats.names import IMAGE_FOLDERS, MASK_FOLDERS

# Where several are side by side, they hold the same masks in other forms, and the first is read.
_MASKS = (
    MASK_FOLDERS,
    *(["segmentationclasspng"], ["segmentationclass"], ["segmentationobjectpng"], ["segmentationobject"]),
    *(["labels"], ["annotations"], ["ann_dir"]),
)
_FRAMES = (IMAGE_FOLDERS, ["frame"], ["frames"], ["jpegimages"], ["img_dir"], ["img1"])
# PolypGen has masks_C1/ beside images_C1/, and nnU-Net has labelsTr/ beside imagesTr/.
_TAGGED_MASKS = re.compile(r"masks?_(.+)|labels(tr|ts|val)", re.IGNORECASE)
_TAGGED_FRAMES = re.compile(r"images?_(.+)|images(tr|ts|val)", re.IGNORECASE)
_COMPANION = re.compile(
    r"bbox.*|imagesall_positive|edge|scribble|polygon|holes|segmentation(class|object).*|edits", re.IGNORECASE
)
_NEGATIVE = re.compile(r"negativeonly|seq\d+_neg|sun-negative", re.IGNORECASE)
_TRAINING_PART = re.compile(r"Tr|(?i:train(ing)?[-_ ]?(data)?(set)?)")
_TEST_PART = re.compile(r"Ts|(?i:(test(ing)?(easy|hard)?|val(id(ation)?)?)[-_ ]?(data)?(set)?)")


def is_mask_folder(name: str) -> bool:
    return any(name.lower() in names for names in _MASKS) or bool(_TAGGED_MASKS.fullmatch(name))


def is_frame_folder(name: str) -> bool:
    return any(name.lower() in names for names in _FRAMES) or bool(_TAGGED_FRAMES.fullmatch(name))


def is_companion(name: str) -> bool:
    """Whether a data set keeps outlines, drawn boxes or second copies here, which nobody expects to be scored."""
    return bool(_COMPANION.fullmatch(name))


def is_negative(name: str) -> bool:
    """Whether PolypGen or SUN keeps polyp-free frames here. They have no masks."""
    return bool(_NEGATIVE.fullmatch(name))


def training_and_test_parts(names: Collection[str]) -> tuple[str, str] | None:
    """One of each, if these names of folders hold both."""
    training, test = (min(filter(part.fullmatch, names), default="") for part in (_TRAINING_PART, _TEST_PART))
    return (training, test) if training and test else None


def mask_folders(folders: Sequence[Path], objects: bool = False) -> dict[str, Path]:
    """Those of these sibling folders that hold masks, by tag. `objects` prefers numbered objects to classes."""
    tagged, frames = _by_tag(folders, _TAGGED_MASKS), _by_tag(folders, _TAGGED_FRAMES)
    # Otherwise masks_a/ and masks_b/ are just two data sets.
    tagged = {
        tag: path
        for tag, path in tagged.items()
        if tag in frames or path.name.lower().startswith("labels") or path.absolute().parent.name.endswith(tag)
    }
    first = (["segmentationobjectpng"], ["segmentationobject"]) if objects else ()
    return _first_of(folders, (*first, *_MASKS)) | tagged


def frame_folders(folders: Sequence[Path]) -> dict[str, Path]:
    return _first_of(folders, _FRAMES) | _by_tag(folders, _TAGGED_FRAMES)


def _first_of(folders: Sequence[Path], choices: Sequence[Sequence[str]]) -> dict[str, Path]:
    for names in choices:
        if len(found := [path for path in folders if path.name.lower() in names]) > 1:
            raise InputError(f"{found[0].parent}: holds both {found[0].name}/ and {found[1].name}/; keep one of them")
        if found:
            return {"": found[0]}
    return {}


def _by_tag(folders: Sequence[Path], pattern: re.Pattern[str]) -> dict[str, Path]:
    return {match[1] or match[2]: path for path in folders if (match := pattern.fullmatch(path.name))}
