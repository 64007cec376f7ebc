"""Find the annotation files of a folder, among the frames, lists and summaries that tools leave beside them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from polyp_metrics.errors import InputError, abridge
from polyp_metrics.formats.catalogue import Kind, recognise
from polyp_metrics.formats.listings import Listing
from polyp_metrics.formats.names import IMAGE_FOLDERS, MASK_SUFFIXES
from polyp_metrics.formats.reader import Side
from polyp_metrics.formats.sample import Sample
from polyp_metrics.storage.files import is_our_result

KINDS: dict[str, Kind] = {".xml": "xml", ".json": "json", ".txt": "text", ".csv": "text", ".tsv": "text"}
KINDS |= dict.fromkeys(MASK_SUFFIXES, "image")

_SIDE_FILE = re.compile(
    r"(readme|licen[sc]e|pedestrian_|seqmap|dataset|predict|postprocessing).*|.*(classes|summary|_detailed|_info)"
    r"|(class|label)_names|label_?map|labels|names|train|trainval|val|valid|test|default|results|plans|notes|classification"
    r"|(.*_)?log(_.*)?|args|config|metrics"
)
_UNREMARKED = {"det.txt", "labels.txt", "lesion_info.csv", "video_info.csv"}
_SKIPPED_FOLDERS = {"img1", "imagesets", "seqmaps"}
_FRAME_FOLDERS = frozenset({"frame", "frames", *IMAGE_FOLDERS})
_MOST_RESULTS = 20  # Up to so many files are opened to see whether an earlier run wrote them.


def annotation_files(folder: Path, side: Side, wanted: Kind | None) -> tuple[Kind, list[Path]]:
    """The files of the `wanted` kind, or of the only kind there is. Images are masks only if there is nothing else."""
    found = list(_walk(Listing(folder, 0)))
    images = [path for path, kind in found if kind == "image"]
    others = {path: kind for path, kind in found if kind != "image" and wanted in (None, kind)}
    tables = [path for path in others if path.suffix != ".txt" and path.parent == folder]
    if len(tables) <= _MOST_RESULTS:
        others = {path: kind for path, kind in others.items() if path not in tables or not is_our_result(path)}
    kept = [path for path in others if path.name.lower() == "gt.txt"] or _without_side_files(others)
    # Ultralytics' `val` may save both. Only the JSON always has the scores.
    if (both := folder / "predictions.json") in kept and all(p == both or p.parent == folder / "labels" for p in kept):
        kept = [both]
    masks = [] if kept or wanted not in (None, "image") else [p for p in images if not _among_frames(folder, p)]
    if not kept and not masks:
        kept = [path for path in others if path.name.lower() not in _UNREMARKED]  # Their reader says what is wrong.
    if skipped := sorted(path for path in others.keys() - kept if path.name.lower() not in _UNREMARKED):
        names = abridge([path.relative_to(folder) for path in skipped], 8)
        side.notes.add(f"{folder}: these files were not read as annotations: {names}.")
    kinds = {others[path]: path for path in reversed(kept)}
    if len(kinds) > 1:
        examples = " and ".join(str(path.relative_to(folder)) for path in sorted(kinds.values()))
        raise InputError(
            f"{folder}: holds annotations of several kinds, such as {examples}; choose one with {side.flag}-format"
        )
    return next(iter(kinds), "image"), kept or masks


def _walk(folder: Listing) -> Iterator[tuple[Path, Kind]]:
    for path in folder.entries:
        if not path.is_dir():
            if kind := KINDS.get(path.suffix.lower()):
                yield path, kind
        elif path.name.lower() not in _SKIPPED_FOLDERS:
            yield from _walk(Listing(path, folder.depth + 1))


def _without_side_files(files: Mapping[Path, Kind]) -> list[Path]:
    """A name only raises the question: a video may be called `test` or `pedestrian_1`. The content answers it."""
    suspects = {path for path in files if _SIDE_FILE.fullmatch(path.stem.lower())}
    if not suspects:
        return list(files)
    doubtful = {path for path in suspects if not _holds_annotations(path, files[path], among_others=False)}
    folders = {path.parent for path in files if path not in doubtful}
    return [
        path
        for path, kind in files.items()
        if path not in doubtful or _holds_annotations(path, kind, among_others=not folders or path.parent in folders)
    ]


def _holds_annotations(path: Path, kind: Kind, among_others: bool) -> bool:
    prose = path.stem.lower() in ("readme", "license", "licence", "classes")
    try:
        if kind == "text" and not Sample(path).rows:
            return among_others and not prose
        found = recognise(path, kind)
    except InputError:
        return False
    return found is not None and not (prose and found.key == "ldpolyp")  # A list of class numbers starts alike.


def _among_frames(folder: Path, path: Path) -> bool:
    between: Sequence[str] = path.parts[len(folder.parts) : -1]
    return any(part.lower() in _FRAME_FOLDERS for part in between)
