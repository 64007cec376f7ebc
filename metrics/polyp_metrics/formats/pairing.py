"""The one way of pairing by name: frames with masks, masks with predictions, frames with edits, videos with videos."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Generic, TypeVar

from polyp_metrics.errors import InputError, abridge
from polyp_metrics.formats.folder_names import is_mask_folder
from polyp_metrics.formats.frame_names import LEFTOVER, ROBOFLOW, TAGS
from polyp_metrics.formats.listings import by_stem
from polyp_metrics.formats.mask_folders import Clip, MaskTree
from polyp_metrics.formats.names import IMAGE_SUFFIXES, MASK_FOLDERS
from polyp_metrics.formats.options import check_policy
from polyp_metrics.storage.files import list_folder

if TYPE_CHECKING:  # Scoring boxes pairs names too, and should not wait for the image libraries.
    from polyp_metrics.formats.labels import Labels
    from polyp_metrics.formats.mask_reader import MaskReader

Item = TypeVar("Item")

_NNUNET_CHANNEL = re.compile(r"_0000$")
# ETIS-Larib names the mask of 12.tif p12.tif, and a model names its output after the frame.
_ETIS_MASK = re.compile(r"(?:^|(?<=__))p(?!.*__)")


@dataclass(frozen=True)
class Pairing(Generic[Item]):
    """The item found for each name, the names that have no item, and the items that have no name."""

    found: dict[str, Item]
    missing: list[str]
    extra: dict[str, Item]


@dataclass(frozen=True)
class MaskFiles:
    """`name` is the stem, or `<group>__<stem>` with several groups. `prediction` is None if its file is missing.

    `group` is the data set or clip that holds the frame, and `dataset` is the part of that above the folder of masks.
    """

    name: str
    group: str
    truth: Path
    prediction: Path | None
    dataset: str = ""
    has_mask: bool = True
    """If not, `truth` is the frame, which is known to be polyp-free."""

    def labels(self, reader: "MaskReader") -> "Labels":
        return reader.read(self.truth) if self.has_mask else reader.blank(self.truth)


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


def pair_files(
    truth: Path,
    prediction: Path,
    missing: str = "error",
    *,
    select: Callable[[Sequence[MaskFiles]], Sequence[MaskFiles]] = lambda pairs: pairs,
) -> MasksToScore:
    """Pair two files, or two folders in any layout of docs/masks.md, by stem.

    A missing prediction is an error, unless `missing` is "empty" (score it as empty) or "skip". `select` may first
    leave out frames, which then need no prediction.
    """
    check_policy("missing", missing)
    if truth.is_file() and prediction.is_file():
        return MasksToScore((MaskFiles(truth.stem, truth.stem, truth, prediction, truth.stem),))
    check_same_benchmark(truth, prediction)
    masks, maps = MaskTree(truth), MaskTree(prediction, predictions=True)
    if not masks.clips or not maps.clips:
        empty = maps if masks.clips else masks
        raise InputError(
            f"nothing to score in {truth} and {prediction}: {empty.root} holds no PNG, JPEG, TIFF, BMP or NumPy files"
            f"{' of masks' * bool(empty.frames_alone)}. {' '.join(empty.notes)}".rstrip(". ")
        )

    everything = _pair_clips(masks, maps)
    used = {pair.prediction for pair in everything if pair.prediction}
    spare = [path.relative_to(prediction) for clip in maps.clips for path in clip.masks.values() if path not in used]
    if not used:
        raise InputError(
            f"no file in {prediction} pairs with a mask in {truth}: masks are named like "
            f"{everything[0].truth.relative_to(truth)}, and predictions like {spare[0]}"
        )

    pairs, notes = select(everything), masks.notes + maps.notes
    if spare:
        notes.append(f"{len(spare)} files in {prediction} have no mask and were not scored: {abridge(spare, 5)}.")
    if negatives := sum(not pair.has_mask for pair in pairs):
        notes.append(f"{negatives} frames of negative sequences have no masks, and were scored as polyp-free.")
    absent = tuple(pair.name for pair in pairs if pair.prediction is None)
    if absent:
        problem = f"{prediction}: {len(absent)} of {len(pairs)} predictions are missing"
        if missing == "error":
            raise InputError(f"{problem}: {abridge(absent)}. Pass --missing empty or --missing skip to go on")
        notes.append(f"{problem} and were {'skipped' if missing == 'skip' else 'scored as empty'}: {abridge(absent)}.")
    scored = tuple(pair for pair in pairs if pair.prediction or missing == "empty")
    return MasksToScore(scored, absent, tuple(notes))


def check_same_benchmark(truth: Path, prediction: Path) -> None:
    """A benchmark, or one of its variants, may be scored like any other folder, but not with maps of another."""
    from polyp_metrics.storage.prediction_records import check_made_for  # Scoring boxes should not wait for it.

    for folder, bench in product((prediction, prediction.resolve().parent), (truth, *truth.resolve().parents[:2])):
        check_made_for(folder, bench)


def images_by_stem(folder: Path) -> dict[str, Path]:
    """The image files directly in `folder`. Two with one stem are an error."""
    return by_stem(path for path in list_folder(folder) if path.suffix.lower() in IMAGE_SUFFIXES)


def without_tags(stems: Collection[str], files: Mapping[str, Item]) -> Mapping[str, Item]:
    """`files`, with `12_pred` or `mask_12` renamed to the stem of frame 12, if no file pairs as it is."""
    if not files.keys().isdisjoint(stems):
        return files
    best, ours, theirs = files, list(stems), list(files)
    for pattern in (TAGS, LEFTOVER, ROBOFLOW, _NNUNET_CHANNEL):
        ours, theirs = ([pattern.sub("", stem) for stem in side] for side in (ours, theirs))
        bare = dict(zip(ours, stems, strict=True))
        renamed = {bare.get(key, stem): files[stem] for key, stem in zip(theirs, files, strict=True)}
        if len(bare) == len(stems) and len(renamed) == len(files):
            best = max(best, renamed, key=lambda named: len(named.keys() & set(stems)))
    return best


def named_subfolder(folder: Path, names: Collection[str]) -> Path | None:
    """The one sub-folder whose lower-case name is among `names`, if any."""
    matches = [path for path in list_folder(folder) if path.name.lower() in names and path.is_dir()]
    if len(matches) > 1:
        raise InputError(f"{folder}: holds both {matches[0].name}/ and {matches[1].name}/; keep one of them")
    return matches[0] if matches else None


def _pair_clips(masks: MaskTree, maps: MaskTree) -> list[MaskFiles]:
    root, folders = masks.root.resolve(), {clip.parts: clip.masks for clip in maps.clips}
    place = tuple(part for part in root.parts if not is_mask_folder(part))
    claims: dict[tuple[str, ...], list[Clip]] = {}
    for clip in masks.clips:
        # The predictions may keep more or fewer of the folders above a clip. The longest match counts.
        path = place + clip.parts
        ends = (clip.parts, *(path[start:] for start in range(len(path))))
        claims.setdefault(next((end for end in ends if end in folders), ()), []).append(clip)
    found: dict[Path, Path] = {}
    for end, clips in claims.items():
        # Masks may carry a tag that the frames of a negative sequence lack.
        for free in (False, True):
            own = _find_predictions([clip for clip in clips if clip.polyp_free == free], folders.get(end, {}))
            taken = set(found.values()) if free and own else set()
            found |= {truth: path for truth, path in own.items() if path not in taken}
    pairs, own_name = dict[str, MaskFiles](), root.parent.name if root.name.lower() in MASK_FOLDERS else root.name
    for clip in masks.clips:
        for stem, truth in (clip.masks or clip.frames).items():
            name = "__".join((*clip.parts, stem)) if len(masks.clips) > 1 else stem
            group, dataset = ("/".join(parts) or own_name for parts in (clip.parts, clip.above))
            if name in pairs:
                raise InputError(f"{pairs[name].truth} and {truth} would share the name {name}")
            pairs[name] = MaskFiles(name, group, truth, found.get(truth), dataset, not clip.polyp_free)
    return list(pairs.values())


def _find_predictions(clips: Sequence[Clip], files: Mapping[str, Path]) -> dict[Path, Path]:
    """Clips may share a folder of predictions if those are named `<clip>__<stem>`, or if all their stems differ."""
    if not clips:
        return {}
    starts = {stem.partition("__")[0] for stem in files if "__" in stem}
    prefixed = any(clip.parts and clip.parts[0].partition("__")[0] in starts for clip in clips)
    named = [
        ("__".join((*clip.parts, stem)) if prefixed else stem, path)
        for clip in clips
        for stem, path in (clip.masks or clip.frames).items()
    ]
    if len(truths := dict(named)) < len(named):
        return {}
    pairing = pair_by_name(truths, without_tags(truths, files), alias=lambda name: _ETIS_MASK.sub("", name))
    return {truths[name]: path for name, path in pairing.found.items()}
