"""Write a file whole or not at all, read text of a limited size, and list a folder."""

import os
import re
import uuid
from collections.abc import Iterable, Sequence
from pathlib import Path

from polyp_metrics.errors import InputError

MAX_TEXT_BYTES = 2 * 2**30

_PART_FILE = re.compile(r"\.[0-9a-f]{32}\.part")
# How a `--json` result, a `--per-image` table and a `--froc` curve begin, and how a signed PNG does.
_OUR_RESULT = re.compile(rb'\{\s*"schema": \d+,\s*"scored_by": "polyp-|name,group,dice,|threshold,fp_per_frame,')
_OUR_PICTURE = re.compile(rb"\x89PNG.*Software\0polyp-jax ", re.DOTALL)
# Frames, class lists and the like are looked for around a folder of annotations, not only in it.
_READ_BESIDE_INPUTS = re.compile(
    r".*\.(bmp|jpe?g|png|tiff?|np[yz]|ini|cfg|names|ya?ml|py)|(dataset|manifest|predictions)\.json|(lesion|video)_info\.csv"
    r"|(classes|class_names|label_names|labelmap)\.txt|_classes\.csv|_darknet\.labels",
    re.IGNORECASE,
)
_SYSTEM_FILES = {"__macosx", "thumbs.db", "desktop.ini", "$recycle.bin", "system volume information", "@eadir"}


def write_atomic(path: Path, data: bytes | str, *, durable: bool = False) -> None:
    """Write `data` (text as UTF-8) so that a reader sees the old file or the new one, never a part.

    `durable` makes that hold through a power failure too, for files that cannot be made again.
    """
    if path.exists() and not path.is_file():  # The rename would replace a device such as /dev/null.
        raise InputError(f"{path}: not a regular file, so it cannot be written")
    path.parent.mkdir(parents=True, exist_ok=True)
    # Hidden, so that `list_folder` skips one left by a killed process; unique, so that two writers never share one.
    part = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with part.open("wb") as file:
            file.write(data.encode() if isinstance(data, str) else data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        os.replace(part, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        part.unlink(missing_ok=True)


def remove_drafts(folder: Path) -> None:
    """Delete what `write_atomic` left under `folder` when its process was killed. The caller must hold its lock."""
    for parent, children, names in os.walk(folder):
        if Path(parent) != folder and any(name.endswith(".lock") for name in names):
            children.clear()  # another command's folder
            continue
        for name in filter(_PART_FILE.fullmatch, names):
            Path(parent, name).unlink(missing_ok=True)


def check_not_inputs(outputs: Iterable[Path | None], inputs: Sequence[Path | None], *, pictures: bool = False) -> None:
    """Refuse an output that would replace an input, a file in an input folder, or another output.

    A new file may be written in an input folder, and so may the same command's result when it is run again.
    A picture that we wrote is such a result only if the outputs are `pictures`. To a score it is an input.
    """
    wanted = [output for output in outputs if output]
    check_not_input_files(wanted, inputs)
    places = [_place(output) for output in wanted]
    for output, place in zip(wanted, places, strict=True):
        if places.count(place) > 1:
            raise InputError(
                f"{output}: is named for two outputs, and one would be overwritten; give each its own file"
            )
        if not output.is_file() or is_our_result(output, pictures):
            continue
        for folder in inputs:
            if folder and folder.is_dir() and _holds(folder, output):
                raise InputError(f"{output}: is in the input {folder}, and would be overwritten; write to another file")
        if _READ_BESIDE_INPUTS.fullmatch(output.name):
            raise InputError(f"{output}: may be read with the inputs, and would be overwritten; write to another file")


def check_not_input_files(outputs: Iterable[Path], inputs: Sequence[Path | None]) -> None:
    """The part of `check_not_inputs` that compares files, for outputs that are known to be ours."""
    for output in outputs:
        if output.exists() and any(path and path.exists() and output.samefile(path) for path in inputs):
            raise InputError(f"{output}: is one of the inputs, and would be overwritten; write to another file")


def check_text_size(path: object, size: int) -> None:
    if size > MAX_TEXT_BYTES:
        raise InputError(f"{path}: the file is over the limit of {MAX_TEXT_BYTES // 2**30} GiB")


def read_text(path: Path, max_characters: int = -1) -> str:
    try:
        if path.exists() and not path.is_file():  # A pipe would lose the lines read to tell its format.
            raise InputError(f"{path}: not a regular file; save it to one first")
        check_text_size(path, path.stat().st_size)
        with open(path, encoding="utf-8-sig") as file:
            text = file.read(max_characters)
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it with the encoding UTF-8") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    if "\0" in text:
        raise InputError(f"{path}: holds zero bytes, so it is damaged or not UTF-8 text")
    return text


def list_folder(folder: Path) -> list[Path]:
    """The entries of `folder` in name order, without hidden files and what macOS and Windows leave behind."""
    if not folder.is_dir():
        raise InputError(f"{folder}: {'not a folder' if folder.exists() else 'no such folder'}")
    names = sorted(os.listdir(folder))
    return [folder / name for name in names if not name.startswith(".") and name.lower() not in _SYSTEM_FILES]


def _place(path: Path) -> Path:
    """What a rename to `path` replaces: a link itself, and not the file that it points to."""
    return Path(os.path.realpath(path.parent), path.name)


def is_our_result(path: Path, picture: bool = False) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return bool((_OUR_PICTURE if picture else _OUR_RESULT).match(file.read(200)))


def _holds(folder: Path, file: Path) -> bool:
    """Whether `file` is under `folder`, or under anything that a link in it points to."""
    parents = {parent for place in (_place(file), file.resolve()) for parent in place.parents}
    waiting, seen = [folder], set()
    while waiting:
        if (path := Path(os.path.realpath(waiting.pop()))) in seen or not path.exists():
            continue
        seen.add(path)
        if any(path.samefile(other) for other in (file, *parents)):
            return True
        if path.is_dir():
            with os.scandir(path) as entries:
                waiting += [Path(entry) for entry in entries if entry.is_symlink() or entry.is_dir()]
    return False
