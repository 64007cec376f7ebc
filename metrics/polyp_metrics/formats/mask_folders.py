"""Find the masks under a folder, and the frames beside them, in whatever layout they were published."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from polyp_metrics.errors import InputError, abridge
from polyp_metrics.formats.folder_names import frame_folders, is_companion, is_negative, mask_folders
from polyp_metrics.formats.names import ARRAY_SUFFIXES, IMAGE_SUFFIXES, MASK_SUFFIXES
from polyp_metrics.storage.files import list_folder

_MAX_DEPTH = 12
_UNREADABLE = re.compile(r"\.(gif|webp|avif|heic|jp2|p[bgpn]m|nii(\.gz)?|nrrd|mh[ad]|dcm|mat|pth?|h5)$", re.IGNORECASE)


@dataclass(frozen=True)
class Clip:
    """The masks of one folder, by stem. Its path from the root is `above` the folder of masks, then `below` it."""

    above: tuple[str, ...]
    below: tuple[str, ...]
    masks: dict[str, Path]
    frames: dict[str, Path] = field(default_factory=dict)
    """The frames, if they lie among the masks or need none."""
    frame_folder: Path | None = None
    mask_folder: Path | None = None
    """The `masks/` or the like, which may hold several clips."""
    polyp_free: bool = False

    @property
    def parts(self) -> tuple[str, ...]:
        return self.above + self.below


def by_stem(paths: Iterable[Path]) -> dict[str, Path]:
    """Two files with one stem are an error."""
    found: dict[str, Path] = {}
    for path in paths:
        # macOS stores accented letters decomposed, and other systems composed.
        stem = unicodedata.normalize("NFC", path.stem)
        if found.setdefault(stem, path) != path:
            raise InputError(f"{found[stem]} and {path} have the same stem; keep one of them")
    return found


def maps_by_stem(folder: Path) -> dict[str, Path]:
    """The predictions directly in `folder`. An image comes before an array of the same stem."""
    files = list_folder(folder)
    return by_stem(_with_suffix(files, ARRAY_SUFFIXES)) | by_stem(_with_suffix(files, IMAGE_SUFFIXES))


class MaskTree:
    """The `clips` under `root`. Every other picture there is `left_out`, and `notes` says so.

    Predictions are never frames, whatever their folder is called. `objects` is for detection and tracking: it prefers
    numbered objects to classes, and lets a folder hold both masks and further clips.
    """

    def __init__(self, root: Path, *, predictions: bool = False, objects: bool = False) -> None:
        self.root, self._predictions, self._objects = root, predictions, objects
        self.left_out: list[Path] = []
        self.frames_alone: list[Path] = []
        negative = not predictions and any(map(is_negative, root.resolve().parts[-2:]))
        self.clips = list(self._walk(_Folder(root, 0), Clip((), (), {}, polyp_free=negative)))

    @property
    def notes(self) -> list[str]:
        names = [f"{path.relative_to(self.root)}{'/' * path.is_dir()}" for path in self.left_out + self.frames_alone]
        return [f"{self.root} also holds pictures that were not read: {abridge(sorted(names), 5)}."] if names else []

    def _walk(self, folder: "_Folder", at: Clip) -> Iterator[Clip]:
        children, in_masks = {child.path: child for child in folder.children}, bool(at.mask_folder)
        masks = (
            {} if in_masks else mask_folders([path for path in children if children[path].has_pictures], self._objects)
        )
        frames = {} if in_masks else frame_folders(list(children))
        if self._predictions and not masks and not folder.pictures:
            masks = {tag: path for tag, path in frames.items() if len(children) == 1}
        own = self._own_files(folder)
        nested = [path.name for path, child in children.items() if not folder.depth and own and child.pictures]
        if nested and not (masks and frames) and not self._objects:
            raise InputError(f"{folder.path}: holds images both directly and in {abridge(nested, 5)}; keep one layout")
        if masks:
            self.left_out += own.values()
            for tag, path in masks.items():
                above = at.parts + ((tag,) if len(masks) > 1 and tag else ())
                yield from self._walk(
                    children[path], Clip(above, (), {}, frame_folder=frames.get(tag), mask_folder=path)
                )
            used = {*masks.values(), *(frames.get(tag) for tag in masks)}
            self._leave_out(child for path, child in children.items() if path not in used)
            return
        if own:
            yield self._clip(at, own)
        if own and not self._objects:
            self._leave_out(children.values())
        else:
            yield from self._labelme_clip(at, children)
            for path, child in children.items():
                if path in frames.values() and not at.polyp_free and not self._predictions:
                    self.frames_alone += [path] if child.has_pictures else []
                elif path.name.lower() != "imagesall_positive":
                    name, negative = (
                        unicodedata.normalize("NFC", path.name),
                        not self._predictions and is_negative(path.name),
                    )
                    below = replace(
                        at, below=(*at.below, name), polyp_free=at.polyp_free or (negative and not in_masks)
                    )
                    beside = at.frame_folder and at.frame_folder / path.name
                    yield from self._walk(child, replace(below, frame_folder=beside))

    def _own_files(self, folder: "_Folder") -> dict[str, Path]:
        """An array beside an image of its name, such as nnU-Net's probabilities, is a second form of it."""
        images = by_stem(path for path in folder.pictures if path.suffix.lower() in IMAGE_SUFFIXES)
        arrays = by_stem(path for path in folder.pictures if path.suffix.lower() in ARRAY_SUFFIXES)
        # Only beside other arrays is an array a mask: a folder of data sets often holds some saved scores.
        wanted = self._predictions if images else not any(child.has_pictures for child in folder.children)
        files = (arrays if wanted else {}) | images
        self.left_out += [path for stem, path in arrays.items() if files.get(stem) != path] + folder.unreadable
        return files

    def _clip(self, at: Clip, files: dict[str, Path]) -> Clip:
        if at.polyp_free:
            return replace(at, above=at.parts[:-1], below=at.parts[-1:], frames=files)
        # Roboflow keeps x.jpg and x_mask.png in one folder.
        masks = {stem: path for stem, path in files.items() if stem.endswith("_mask") and stem[:-5] in files}
        if self._predictions or len(masks) < len(files) / 3:
            return replace(at, masks=files)
        return replace(at, above=at.parts, below=(), masks=masks, frames={s: files[s] for s in files if s not in masks})

    def _labelme_clip(self, at: Clip, children: dict[Path, "_Folder"]) -> Iterator[Clip]:
        """LabelMe exports each frame to a folder of its own. These are taken out of `children`."""
        exports = [
            path for path, child in children.items() if {path / "img.png", path / "label.png"} <= {*child.pictures}
        ]
        stems = {path.name.removesuffix("_json"): children.pop(path).path for path in exports}
        if len(stems) < len(exports):
            raise InputError(f"{exports[0].parent}: holds two exports of one frame, with and without _json")
        if stems:
            masks, frames = ({stem: path / name for stem, path in stems.items()} for name in ("label.png", "img.png"))
            yield replace(at, masks=masks, frames=frames)

    def _leave_out(self, folders: Iterable["_Folder"]) -> None:
        self.left_out += [
            folder.path for folder in folders if not is_companion(folder.path.name) and folder.has_pictures
        ]


class _Folder:
    """A folder that is listed only when asked, and only once."""

    def __init__(self, path: Path, depth: int) -> None:
        if depth > _MAX_DEPTH:
            raise InputError(f"{path}: folders are nested more than {_MAX_DEPTH} deep, or a link loops")
        self.path, self.depth = path, depth

    @cached_property
    def _entries(self) -> list[Path]:
        return list_folder(self.path)

    @cached_property
    def pictures(self) -> list[Path]:
        """A folder may be called after its video or its frame, suffix and all. One look shows that."""
        named = _with_suffix(self._entries, MASK_SUFFIXES)
        return [path for path in named if not path.is_dir()] if named and named[0].is_dir() else named

    @cached_property
    def children(self) -> list["_Folder"]:
        others = set(self._entries).difference(self.pictures)
        return [_Folder(path, self.depth + 1) for path in sorted(others) if path.is_dir()]

    @cached_property
    def has_pictures(self) -> bool:
        return bool(self.pictures or self.unreadable) or any(child.has_pictures for child in self.children)

    @cached_property
    def unreadable(self) -> list[Path]:
        others = len(self._entries) > len(self.pictures)
        return [path for path in self._entries if _UNREADABLE.search(path.name)] if others else []


def _with_suffix(paths: Iterable[Path], suffixes: Collection[str]) -> list[Path]:
    return [path for path in paths if path.suffix.lower() in suffixes]
