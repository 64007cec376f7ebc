"""Fields of view as files: the masks that a user gives, and those that `polyp-jax view` writes for them to correct."""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from os import PathLike
from pathlib import Path

import numpy as np

from polyp_jax.data.overlay import overlay_text
from polyp_jax.data.pixels import Image, Mask, dilate, unit
from polyp_jax.data.view import field_of_view
from polyp_metrics.errors import InputError, abridge
from polyp_metrics.formats.datasets import Frame, find_frames, read_pair
from polyp_metrics.formats.images import describe_size, read_mask, software_of, write_png
from polyp_metrics.formats.pairing import images_by_stem
from polyp_metrics.storage.files import check_not_inputs

_SIGNATURE = "polyp-jax view"
_OUTLINE, _TEXT = (0, 255, 0), (0, 128, 255)


@dataclass(frozen=True)
class WrittenViews:
    frames: int
    kept: tuple[str, ...]  # frames whose mask the user had edited
    empty: tuple[str, ...]  # frames in which no view was found, and which get no mask


def read_view(given: Path | None, name: str, shape: tuple[int, int]) -> Mask | None:
    """The user's view of the frame `name`, from one file for all frames or a folder; None if they gave it none."""
    path = _file_of(given, name)
    if path is None:
        return None
    view = read_mask(path)
    if view.shape != tuple(shape):
        raise InputError(f"{path}: the view's size is {describe_size(view)}, but {name} is {shape[1]} x {shape[0]}")
    if not view.any():
        raise InputError(f"{path}: the view is empty; paint the tissue white and the rest black")
    return view


def read_view_of_file(given: str | PathLike[str] | None, image: Path, shape: tuple[int, int]) -> Mask | None:
    """For a command that edits one frame, where a folder with no mask for it is a mistake."""
    if given is None:
        return None
    if (view := read_view(Path(given), image.stem, shape)) is None:
        raise InputError(f"{given}: holds no mask named {image.stem}; give the file of this frame's view")
    return view


def check_views(given: Path | None, names: Collection[str]) -> None:
    """Refuse masks that would be ignored. `names` are the ids of all the frames, before any limit."""
    if given is None or _existing(given).is_file():
        return
    files = images_by_stem(given)
    rule = f"a view takes its frame's id, such as {min(names, default='frame')}.png"
    if not files:
        hint = f"did you mean {given / 'masks'}?" if (given / "masks").is_dir() else rule
        raise InputError(f"{given}: holds no PNG, JPEG, TIFF or BMP masks; {hint}")
    if spare := sorted(files[stem].name for stem in files.keys() - set(names)):
        by_case = {name.casefold(): name for name in names}
        if meant := by_case.get(Path(spare[0]).stem.casefold()):
            rule = f"letter case counts, and the frame's id is {meant}"
        raise InputError(f"{given}: no frame for {abridge(spare)}; {rule}")


def write_views(data: str | Path, out: str | Path, given: Path | None = None, limit: int | None = None) -> WrittenViews:
    """Write each frame's view to `out/masks`, and a picture of it to `out/pictures`.

    A mask there that the user has edited stays as it is, and its picture shows it.
    """
    data, masks, pictures = Path(data), Path(out) / "masks", Path(out) / "pictures"
    if limit is not None and limit < 1:
        raise InputError(f"--limit must be at least 1, not {limit}")
    frames = find_frames(data)
    check_views(given, [frame.id for frame in frames])
    _check_out(data, Path(out), frames, given)
    there = images_by_stem(masks) if masks.is_dir() else {}
    frames, kept, empty = frames[:limit], [], []
    for frame in frames:
        image, polyp = read_pair(frame)
        view, old = read_view(given, frame.id, polyp.shape), there.get(frame.id)
        source = _file_of(given, frame.id)
        if old and software_of(old) != _signature(read_mask(old)):
            edited = read_view(old, frame.id, polyp.shape)
            assert edited is not None
            if view is not None and not np.array_equal(view, edited):
                raise InputError(f"{old}: was edited, and {source} would overwrite it; choose another --out")
            view = edited
            kept.append(frame.id)
        else:
            view = field_of_view(image, polyp) if view is None else view
            if not view.any():
                empty.append(frame.id)
            elif not (old and source and old.samefile(source)):
                write_png(masks / f"{frame.id}.png", view, software=_signature(view))
        write_png(pictures / f"{frame.id}.png", draw_view(image, view), software=_SIGNATURE)
    return WrittenViews(len(frames), tuple(kept), tuple(empty))


def draw_view(image: Image, view: Mask) -> Image:
    """The frame with a green line just inside the view's edge, and with its overlay text tinted blue."""
    picture = image.copy()
    text = overlay_text(image, view)
    picture[text] = image[text] // 2 + np.array(_TEXT, np.uint8) // 2
    outside = np.pad(~view, 1, constant_values=True)
    picture[view & dilate(outside, max(1, 2 * unit(view)))[1:-1, 1:-1]] = _OUTLINE
    return picture


def _existing(given: Path) -> Path:
    if not given.exists():
        raise InputError(f"{given}: no such file or folder; --view takes one mask, or a folder of masks")
    return given


def _file_of(given: Path | None, name: str) -> Path | None:
    if given is None or not _existing(given).is_dir():
        return given
    # Listing the folder for each frame would take quadratic time. Its time stamp may be coarse, so look again
    # for the usual name.
    listed, usual = _listing(given.absolute(), given.stat().st_mtime_ns).get(name), given / f"{name}.png"
    return next((path for path in (listed, usual) if path and path.exists()), None)


@lru_cache(maxsize=4)
def _listing(folder: Path, _changed_at: int) -> dict[str, Path]:
    return images_by_stem(folder)


def _signature(view: Mask) -> str:
    """It names the pixels too, since a paint program may keep the signature of a file that it changes."""
    return f"{_SIGNATURE} {hashlib.sha256(np.packbits(view).tobytes()).hexdigest()[:16]}"


def _check_out(data: Path, out: Path, frames: Sequence[Frame], given: Path | None) -> None:
    datasets = {frame.image.parent.parent.resolve() for frame in frames}
    inputs = {path.parent.resolve() for frame in frames for path in (frame.image, frame.mask) if path}
    # Beside the data sets, a folder with masks/ would be read as one more of them.
    beside = out.resolve().parent == data.resolve() and data.resolve() not in datasets
    linked = any((out / name).resolve() in inputs for name in ("masks", "pictures"))
    if beside or linked or out.resolve() in {data.resolve(), *datasets}:
        raise InputError(f"{out}: the views would be mixed with the data; choose an --out outside {data}")
    for frame in frames:
        picture = out / "pictures" / f"{frame.id}.png"
        check_not_inputs([picture], [_file_of(given, frame.id)], pictures=True)
        if picture.exists() and software_of(picture) != _SIGNATURE:
            raise InputError(f"{picture}: is not from this command, and would be overwritten; choose another --out")
