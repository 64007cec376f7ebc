"""Find the masks under a folder, and the frames beside them, in whatever layout they were published."""

import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from polyp_metrics.errors import InputError, abridge
from polyp_metrics.formats.folder_names import (
    frame_folders,
    is_companion,
    is_mask_folder,
    is_negative,
    mask_folders,
    training_and_test_parts,
)
from polyp_metrics.formats.listings import Listing, by_stem
from polyp_metrics.formats.names import ARRAY_SUFFIXES, IMAGE_SUFFIXES, MASK_FOLDERS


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
        self.clips = list(self._walk(Listing(root, 0), Clip((), (), {}, polyp_free=negative)))

    @property
    def notes(self) -> list[str]:
        names = [f"{path.relative_to(self.root)}{'/' * path.is_dir()}" for path in self.left_out + self.frames_alone]
        notes = [f"{self.root} also holds pictures that were not read: {abridge(sorted(names), 5)}."] if names else []
        parts = training_and_test_parts({part for clip in self.clips for part in clip.parts})
        if parts and not self._predictions:
            notes.append(
                f"{self.root} holds a training part ({parts[0]}) and a test part ({parts[1]}), and both were read. "
                "To keep them apart, give a folder that holds just one."
            )
        return notes

    def _walk(self, folder: Listing, at: Clip) -> Iterator[Clip]:
        children, own = {child.path: child for child in folder.children}, self._own_files(folder)
        masks, frames = ({}, {}) if at.mask_folder else self._layout(folder, own)
        nested = [path.name for path, child in children.items() if not folder.depth and own and child.pictures]
        if nested and not (masks and frames) and not self._objects:
            raise InputError(f"{folder.path}: holds images both directly and in {abridge(nested, 5)}; keep one layout")
        if masks:
            for tag, path in masks.items():
                above = at.parts + ((tag,) if len(masks) > 1 and tag else ())
                yield from self._walk(children[path], Clip(above, (), {}, {}, frames.get(tag), path))
            used = {*masks.values(), *map(frames.get, masks)}
            self.left_out += own.values()
            self._leave_out(child for path, child in children.items() if path not in used)
            return
        if own:
            yield self._clip(at, own)
        if own and not self._objects:
            self._leave_out(children.values())
            return
        yield from self._labelme_clip(at, children)
        for path, child in children.items():
            if path in frames.values() and not at.polyp_free and not self._predictions:
                self.frames_alone += [path] if child.has_pictures else []
            elif _is_benchmark(path):  # made from these frames
                self.left_out.append(path)
            elif path.name.lower() != "imagesall_positive":
                yield from self._walk(child, self._below(at, path.name))

    def _layout(self, folder: Listing, own: Mapping[str, Path]) -> tuple[dict[str, Path], dict[str, Path]]:
        """The sub-folders of masks and of frames, by tag."""
        paths = [child.path for child in folder.children]
        named = [child.path for child in folder.children if is_mask_folder(child.path.name) and child.has_pictures]
        frames = frame_folders(paths)
        masks = mask_folders([*named, *frames.values()], self._objects)
        if own and not frames:  # Beside loose masks, only the plainest names are taken for the real ones.
            masks = {tag: path for tag, path in masks.items() if path.name.lower() in MASK_FOLDERS}
        # A script that mirrors its input saves predictions under the name of the frames' folder.
        return frames if self._predictions and not own and len(paths) == 1 and frames else masks, frames

    def _below(self, at: Clip, name: str) -> Clip:
        return replace(
            at,
            below=(*at.below, unicodedata.normalize("NFC", name)),
            frame_folder=at.frame_folder and at.frame_folder / name,
            polyp_free=at.polyp_free or (is_negative(name) and not (self._predictions or at.mask_folder)),
        )

    def _own_files(self, folder: Listing) -> dict[str, Path]:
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

    def _labelme_clip(self, at: Clip, children: dict[Path, Listing]) -> Iterator[Clip]:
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

    def _leave_out(self, folders: Iterable[Listing]) -> None:
        self.left_out += [
            folder.path for folder in folders if not is_companion(folder.path.name) and folder.has_pictures
        ]


def _is_benchmark(folder: Path) -> bool:
    from polyp_metrics.storage.manifest import MANIFEST_NAME  # Scoring boxes should not wait for it.

    return (folder / MANIFEST_NAME).is_file() and (folder / "real").is_dir()
