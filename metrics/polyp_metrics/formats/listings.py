"""List the pictures and the sub-folders of a folder."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from functools import cached_property
from pathlib import Path

from polyp_metrics.errors import InputError
from polyp_metrics.formats.names import ARRAY_SUFFIXES, IMAGE_SUFFIXES, MASK_SUFFIXES
from polyp_metrics.storage.files import list_folder

_MAX_DEPTH = 12
_UNREADABLE = re.compile(r"\.(gif|webp|avif|heic|jp2|p[bgpn]m|nii(\.gz)?|nrrd|mh[ad]|dcm|mat|pth?|h5)$", re.IGNORECASE)


class Listing:
    """A folder that is listed only when asked, and only once."""

    def __init__(self, path: Path, depth: int) -> None:
        if depth > _MAX_DEPTH:
            raise InputError(f"{path}: folders are nested more than {_MAX_DEPTH} deep, or a link loops")
        self.path, self.depth = path, depth

    @cached_property
    def entries(self) -> list[Path]:
        return list_folder(self.path)

    @cached_property
    def pictures(self) -> list[Path]:
        """A folder may be called after its video or its frame, suffix and all. One look shows that."""
        named = _with_suffix(self.entries, MASK_SUFFIXES)
        return [path for path in named if not path.is_dir()] if named and named[0].is_dir() else named

    @cached_property
    def children(self) -> list["Listing"]:
        others = set(self.entries).difference(self.pictures)
        return [Listing(path, self.depth + 1) for path in sorted(others) if path.is_dir()]

    @cached_property
    def has_pictures(self) -> bool:
        return bool(self.pictures or self.unreadable) or any(child.has_pictures for child in self.children)

    @cached_property
    def unreadable(self) -> list[Path]:
        others = len(self.entries) > len(self.pictures)
        return [path for path in self.entries if _UNREADABLE.search(path.name)] if others else []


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


def _with_suffix(paths: Iterable[Path], suffixes: Collection[str]) -> list[Path]:
    return [path for path in paths if path.suffix.lower() in suffixes]
