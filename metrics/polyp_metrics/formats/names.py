"""What the names of files say: the video or data set, the frame, and its number. Also the spelling of classes."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

IMAGE_SUFFIXES = frozenset({".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff"})
IMAGE_FOLDERS = ("images", "image", "original")
MASK_FOLDERS = ("masks", "mask", "ground truth", "groundtruth", "gt")
ARRAY_SUFFIXES = frozenset({".npy", ".npz"})
MASK_SUFFIXES = IMAGE_SUFFIXES | ARRAY_SUFFIXES

REAL_COLON_VIDEO = re.compile(r"\d{3}-\d{3}")
_REAL_COLON_FRAME = re.compile(r"(\d{3}-\d{3})_(\d+)(\.0)?")
_REAL_COLON_HINT = re.compile(r"-\d{3}_\d")
_SUFFIXES = IMAGE_SUFFIXES | {".txt", ".xml"}
_LAYOUT_FOLDERS = {"", ".", "annotation", "annotations", "frame", "frames", "labels", *IMAGE_FOLDERS, *MASK_FOLDERS}
_HISTOLOGY = {"ad": "AD", "adenoma": "AD", "adenomatous": "AD", "hp": "HP", "hyperplastic": "HP"}


def group_and_frame(path: str) -> tuple[str, str]:
    """The group and the frame name of a relative path. The group is empty for a frame in no folder of its own."""
    if not path.isascii():
        path = unicodedata.normalize("NFC", path)  # macOS stores accented letters decomposed.
    folder, _, name = path.replace("\\", "/").rpartition("/")
    stem, dot, suffix = name.rpartition(".")
    if dot + suffix.lower() not in _SUFFIXES:
        stem = name
    if stem[7:8] == "_" and (match := _REAL_COLON_FRAME.fullmatch(stem)):
        return match[1], f"{match[1]}_{match[2]}"
    return _group(folder), stem


def group_names(paths: Sequence[str]) -> list[str]:
    """The group of each path, as `group_and_frame` gives it, but quickly for a large data set."""
    everything = "\n".join(paths)
    if not everything.isascii() or "\\" in everything or _REAL_COLON_HINT.search(everything):
        return [group_and_frame(path)[0] for path in paths]
    return [_group(path.rpartition("/")[0]) for path in paths] if "/" in everything else [""] * len(paths)


class FrameNames(Sequence[str]):
    """The frame names of some of `paths`, worked out on demand: results that name images by id never need them."""

    def __init__(self, paths: Sequence[str], positions: np.ndarray) -> None:
        self._paths, self._positions = paths, positions

    @cached_property
    def _names(self) -> list[str]:
        return [group_and_frame(self._paths[position])[1] for position in self._positions.tolist()]

    def __getitem__(self, index: Any) -> Any:
        return self._names[index]

    def __len__(self) -> int:
        return len(self._positions)


def class_labels(labels: np.ndarray, class_names: Mapping[str, str]) -> np.ndarray:
    """Labels as strings, renamed by `class_names`, with one spelling for each class."""
    renamed = {_spelling(old): _spelling(new) for old, new in class_names.items()}
    distinct = np.array(sorted(set(labels.tolist())), labels.dtype)  # Quicker than `np.unique` on strings.
    spelt = [_spelling(str(label)) for label in distinct]
    return np.array([renamed.get(label, label) for label in spelt], str)[distinct.searchsorted(labels)]


def _spelling(label: str) -> str:
    label = " ".join(unicodedata.normalize("NFKC", label).lower().split()).removesuffix(".")
    label = re.sub(r"^(-?\d+)[.,]0+$", r"\1", label)
    return _HISTOLOGY.get(label, label)


@lru_cache(maxsize=1024)
def _group(folder: str) -> str:
    return "/".join(part for part in folder.split("/") if part.lower() not in _LAYOUT_FOLDERS)
