"""The one way of pairing by name: frames with masks, masks with predictions, frames with edits, videos with videos."""

import re
import unicodedata
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from polyp_metrics.errors import InputError, abridge
from polyp_metrics.formats.names import IMAGE_FOLDERS, IMAGE_SUFFIXES, MASK_FOLDERS
from polyp_metrics.formats.options import check_policy
from polyp_metrics.storage.files import list_folder

Item = TypeVar("Item")

_TAG = r"(?:mask|gt|label|seg|segmentation|pred|prediction|predicted|prob|output|out|image|img)"
_TAGS = re.compile(rf"^{_TAG}[-_. ]|(?:[-_. ]{_TAG}){{1,2}}$", re.IGNORECASE)
_VIDEO_SUFFIX = re.compile(r"(?<=.)\.(avi|mkv|mov|mp4|mpe?g|webm|wmv)$", re.IGNORECASE)


@dataclass(frozen=True)
class Pairing(Generic[Item]):
    """The item found for each name, the names that have no item, and the items that have no name."""

    found: dict[str, Item]
    missing: list[str]
    extra: dict[str, Item]


@dataclass(frozen=True)
class MaskFiles:
    """`name` is the stem, or `<group>__<stem>` with several groups. `prediction` is None if its file is missing."""

    name: str
    group: str
    truth: Path
    prediction: Path | None


@dataclass(frozen=True)
class MasksToScore:
    """The files to score, the names that lack a prediction, and notes on everything that did not pair."""

    pairs: tuple[MaskFiles, ...]
    missing: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


def pair_by_name(
    names: Collection[str], items: Mapping[str, Item], alias: Callable[[str], str] = lambda name: name
) -> Pairing[Item]:
    """Find the item of each name. If there is none, its `alias` is tried, unless that is one of the names too."""
    keys = {name: name if name in items or alias(name) in names else alias(name) for name in names}
    found, used = {name: items[key] for name, key in keys.items() if key in items}, set(keys.values())
    extra = {key: item for key, item in items.items() if key not in used}
    return Pairing(found, [name for name in names if name not in found], extra)


def pair_files(truth: Path, prediction: Path, missing: str = "error") -> MasksToScore:
    """Pair two files, two folders, or two folders of data sets, by stem.

    A missing prediction is an error, unless `missing` is "empty" (score it as empty) or "skip".
    """
    check_policy("missing", missing)
    if truth.is_file() and prediction.is_file():
        return MasksToScore((MaskFiles(truth.stem, truth.stem, truth, prediction),))
    masks, maps = _find_sets(truth), _find_sets(prediction)
    if not masks or not maps:
        empty = prediction if masks else truth
        raise InputError(f"nothing to score in {truth} and {prediction}: {empty} holds no PNG, JPEG, TIFF or BMP files")

    pairs = []
    for group, files in masks.items():
        candidates = without_tags(files, _predictions_for(group, maps, alone=len(masks) == 1))
        # ETIS-Larib names the mask of 12.tif p12.tif, and a model names its output after the frame.
        found = pair_by_name(files, candidates, alias=lambda stem: stem.removeprefix("p")).found
        for stem, path in files.items():
            name = f"{group}__{stem}" if len(masks) > 1 else stem
            pairs.append(MaskFiles(name, group or _folder_name(truth), path, found.get(stem)))
    used = {pair.prediction for pair in pairs if pair.prediction}
    spare = [path.relative_to(prediction) for files in maps.values() for path in files.values() if path not in used]
    if not used:
        raise InputError(
            f"no file in {prediction} pairs with a mask in {truth}: masks are named like "
            f"{pairs[0].truth.relative_to(truth)}, and predictions like {spare[0]}"
        )

    notes = [f"{len(spare)} files in {prediction} have no mask and were not scored: {abridge(spare, 5)}."] * bool(spare)
    absent = tuple(pair.name for pair in pairs if pair.prediction is None)
    if absent:
        problem = f"{prediction}: {len(absent)} of {len(pairs)} predictions are missing"
        if missing == "error":
            raise InputError(f"{problem}: {abridge(absent)}. Pass --missing empty or --missing skip to go on")
        notes.append(f"{problem} and were {'skipped' if missing == 'skip' else 'scored as empty'}: {abridge(absent)}.")
    scored = tuple(pair for pair in pairs if pair.prediction or missing == "empty")
    return MasksToScore(scored, absent, tuple(notes))


def images_by_stem(folder: Path) -> dict[str, Path]:
    """The image files directly in `folder`. Two with one stem are an error."""
    found: dict[str, Path] = {}
    for path in list_folder(folder):
        if path.suffix.lower() in IMAGE_SUFFIXES:
            # macOS stores accented letters decomposed, and other systems composed.
            stem = unicodedata.normalize("NFC", path.stem)
            if stem in found:
                raise InputError(f"{found[stem]} and {path} have the same stem; keep one of them")
            found[stem] = path
    return found


def without_tags(stems: Collection[str], files: Mapping[str, Path]) -> Mapping[str, Path]:
    """`files`, with `12_pred` or `mask_12` renamed to the stem of frame 12, if no file pairs as it is."""
    if not files.keys().isdisjoint(stems):
        return files
    bare = {_TAGS.sub("", stem): stem for stem in stems}
    renamed = {bare.get(_TAGS.sub("", stem), stem): path for stem, path in files.items()}
    return renamed if len(bare) == len(stems) and len(renamed) == len(files) else files


def without_video_suffixes(groups: Mapping[str, Item]) -> dict[str, Item]:
    """`p1.mp4` is the video `p1`, unless two would then share a name."""
    bare = {_VIDEO_SUFFIX.sub("", name): group for name, group in groups.items()}
    return bare if len(bare) == len(groups) else dict(groups)


def named_subfolder(folder: Path, names: Collection[str]) -> Path | None:
    """The one sub-folder whose lower-case name is among `names`, if any."""
    matches = [path for path in list_folder(folder) if path.name.lower() in names and path.is_dir()]
    if len(matches) > 1:
        raise InputError(f"{folder}: holds both {matches[0].name}/ and {matches[1].name}/; keep one of them")
    return matches[0] if matches else None


def _find_sets(root: Path) -> dict[str, dict[str, Path]]:
    """Files by data set and stem. The set's name is "" if `root` is itself the set."""
    masks = named_subfolder(root, MASK_FOLDERS)
    own = {} if masks and named_subfolder(root, IMAGE_FOLDERS) else images_by_stem(root)
    if masks and not own:
        return {"": files} if (files := images_by_stem(masks)) else {}
    nested = {path.name: files for path in list_folder(root) if path.is_dir() and (files := _mask_files(path))}
    if own and nested:
        raise InputError(f"{root}: holds images both directly and in {abridge(list(nested), 5)}; keep one layout")
    return {"": own} if own else nested


def _mask_files(folder: Path) -> dict[str, Path]:
    return images_by_stem(named_subfolder(folder, MASK_FOLDERS) or folder)


def _predictions_for(group: str, maps: Mapping[str, Mapping[str, Path]], alone: bool) -> Mapping[str, Path]:
    if group in maps:
        return maps[group]
    flat, prefix = maps.get("", {}), f"{group}__"
    prefixed = {stem.removeprefix(prefix): path for stem, path in flat.items() if stem.startswith(prefix)}
    return prefixed or (flat if alone else {})


def _folder_name(folder: Path) -> str:
    resolved = folder.resolve()
    return resolved.parent.name if resolved.name.lower() in MASK_FOLDERS else resolved.name
