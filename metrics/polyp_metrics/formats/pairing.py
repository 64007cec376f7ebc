"""Find the truth masks under one path, and each one's prediction under another."""

import re
import unicodedata
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from polyp_metrics.errors import InputError, abridge
from polyp_metrics.formats.images import IMAGE_SUFFIXES
from polyp_metrics.storage.files import list_folder

IMAGE_FOLDERS = ("images", "image", "original")
MASK_FOLDERS = ("masks", "mask", "ground truth", "groundtruth", "gt")
_TAG = r"(?:mask|gt|label|seg|segmentation|pred|prediction|predicted|prob|output|out|image|img)"
_TAGS = re.compile(rf"^{_TAG}[-_. ]|(?:[-_. ]{_TAG}){{1,2}}$", re.IGNORECASE)
MISSING_POLICIES = ("error", "empty", "skip")


@dataclass(frozen=True)
class MaskFiles:
    """`name` is the stem, or `<group>__<stem>` with several groups. `prediction` is None if its file is missing."""

    name: str
    group: str
    truth: Path
    prediction: Path | None


@dataclass(frozen=True)
class Pairing:
    """The pairs to score, the names that lack a prediction, and notes on everything that did not pair."""

    pairs: tuple[MaskFiles, ...]
    missing: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


def pair_files(truth: Path, prediction: Path, missing: str = "error") -> Pairing:
    """Pair two files, two folders, or two folders of data sets, by stem.

    A missing prediction is an error, unless `missing` is "empty" (score it as empty) or "skip".
    """
    if missing not in MISSING_POLICIES:
        raise InputError(f"unknown choice {missing!r} for missing files; choose from {', '.join(MISSING_POLICIES)}")
    if truth.is_file() and prediction.is_file():
        return Pairing((MaskFiles(truth.stem, truth.stem, truth, prediction),))
    masks, maps = _find_sets(truth), _find_sets(prediction)
    if not masks or not maps:
        empty = prediction if masks else truth
        raise InputError(f"nothing to score in {truth} and {prediction}: {empty} holds no PNG, JPEG, TIFF or BMP files")

    pairs = []
    for group, files in masks.items():
        found = under_stems_of(files, _predictions_for(group, maps, alone=len(masks) == 1))
        for stem, path in files.items():
            # ETIS-Larib names the mask of 12.tif p12.tif, and a model names its output after the frame.
            bare = stem[1:] if stem.startswith("p") and stem[1:] not in files else stem
            name = f"{group}__{stem}" if len(masks) > 1 else stem
            pairs.append(MaskFiles(name, group or _folder_name(truth), path, found.get(stem, found.get(bare))))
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
    return Pairing(tuple(pair for pair in pairs if pair.prediction or missing == "empty"), absent, tuple(notes))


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


def under_stems_of(ours: Collection[str], theirs: Mapping[str, Path]) -> Mapping[str, Path]:
    """`theirs`, with `12_pred` or `mask_12` under our stem for frame 12, if no stem pairs as it is."""
    if not theirs.keys().isdisjoint(ours):
        return theirs
    stems = {_TAGS.sub("", stem): stem for stem in ours}
    renamed = {stems.get(_TAGS.sub("", stem), stem): path for stem, path in theirs.items()}
    return renamed if len(stems) == len(ours) and len(renamed) == len(theirs) else theirs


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
