"""The values that a mask or a map stores, in one form for every kind of file and array."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from polyp_metrics.errors import InputError
from polyp_metrics.formats.decoding import MAX_PIXELS, decode
from polyp_metrics.formats.grey_png import read_grey_png
from polyp_metrics.formats.names import ARRAY_SUFFIXES
from polyp_metrics.formats.numpy_files import read_array

MAX_CLASS_ID = 32
"""Up to here, a level may be the number of a class. It is also the most classes that a soft-edged mask may have."""

_LOSSY = ("JPEG", "MPO")


@dataclass(frozen=True, eq=False)
class Pixels:
    """`levels` has shape (H, W). In a colour picture it is the brightest channel, since red is dark in grey."""

    source: Path | str
    levels: np.ndarray
    colours: np.ndarray | None = None
    """RGB bytes of shape (H, W, 3), unless the picture is grey."""
    indices: np.ndarray | None = None
    """Each pixel's place in the palette, or its likeliest class."""
    lossy: bool = False


def read_pixels(path: Path) -> Pixels:
    if path.suffix.lower() in ARRAY_SUFFIXES:
        return pixels_of_array(read_array(path), path)
    if (levels := read_grey_png(path)) is not None:
        return Pixels(path, levels)
    image = decode(path)
    if isinstance(image, np.ndarray):
        return _from_channels(image, path)
    if image.mode in ("1", "L"):
        return Pixels(
            path, np.asarray(image if image.mode == "L" else image.convert("L")), lossy=image.format in _LOSSY
        )
    if image.mode == "F" or image.mode.startswith("I"):
        return Pixels(path, _narrowed(np.asarray(image), path))
    lossy = image.format in _LOSSY
    if image.mode != "RGB" or image.has_transparency_data:
        return _from_picture(image, path, lossy)
    # Most of a mask is black, and three channels take long to copy and compare. Only the box of the rest is.
    left, top, right, bottom = box = image.getbbox() or (0, 0, 1, 1)
    part = _from_picture(image.crop(box), path, lossy)

    def whole(array: np.ndarray) -> np.ndarray:
        padded = np.zeros((image.height, image.width, *array.shape[2:]), np.uint8)
        padded[top:bottom, left:right] = array
        return padded

    return Pixels(path, whole(part.levels), None if part.colours is None else whole(part.colours), lossy=lossy)


def pixels_of_array(array: np.ndarray, source: Path | str) -> Pixels:
    """An array of shape (H, W), or with its channels first or last. Other axes must have length 1."""
    shape = array.shape
    while array.ndim > 2 and 1 in array.shape:
        array = array.squeeze(array.shape.index(1))
    if array.ndim == 3 and array.shape[0] < array.shape[2]:
        array = np.moveaxis(array, 0, 2)
    if array.ndim not in (2, 3) or array.size == 0 or array.shape[2:] > (MAX_CLASS_ID,):
        raise InputError(f"{source}: has shape {shape}; one image has (H, W), or a channel for each class too")
    if array.shape[0] * array.shape[1] > MAX_PIXELS:
        raise InputError(f"{source}: the image is over the limit of {MAX_PIXELS:,} pixels")
    return Pixels(source, _narrowed(array, source)) if array.ndim == 2 else _from_channels(array, source)


def _narrowed(levels: np.ndarray, source: Path | str) -> np.ndarray:
    """Whole numbers in the narrowest type that holds them. Floats from 0 to 1 stay floats."""
    levels = np.ascontiguousarray(levels)
    if levels.dtype == bool:
        return levels.astype(np.uint8)
    if levels.dtype in (np.uint8, np.uint16):
        return levels
    low, high = levels.min().item(), levels.max().item()
    if not -(2**31) < low <= high < 2**31:
        raise InputError(f"{source}: holds NaN, or values far out of range")
    if levels.dtype.kind == "f" and ((low >= 0 and high <= 1) or not np.array_equal(levels, np.rint(levels))):
        return levels.astype(np.float64 if levels.itemsize > 4 else np.float32, copy=False)
    return levels.astype(np.int32 if low < 0 or high > 65535 else np.uint8 if high <= 255 else np.uint16)


def _from_channels(array: np.ndarray, source: Path | str) -> Pixels:
    """Channels last: copies of one grey, a softmax or one-hot encoding with the background first, or colours."""
    count = array.shape[2]
    if (array[..., :3] == array[..., :1]).all() and count <= 4:
        return Pixels(source, _narrowed(array[..., 0], source))
    with np.errstate(invalid="ignore", over="ignore"):
        shares = array.min() >= 0 and np.allclose(array.sum(axis=2, dtype=np.float32), 1, atol=0.01)
    if shares:
        polyp = array[..., 1:].sum(axis=2, dtype=np.float32).clip(0, 1)
        return Pixels(source, polyp, indices=array[..., 1:].argmax(axis=2).astype(np.uint8) + 1 if count > 2 else None)
    colours = _narrowed(array[..., :3], source)
    if count not in (3, 4) or colours.dtype == np.int32 or (colours.dtype.kind == "f" and np.any(colours % 1)):
        raise InputError(
            f"{source}: its {count} channels are not colours, and do not add up to 1 as after a softmax; "
            "save the polyp's channel alone"
        )
    peak = colours.max()
    colours = np.rint(colours * (255 / (1 if peak <= 1 else 255 if peak <= 255 else 65535))).astype(np.uint8)
    return Pixels(source, colours.max(axis=2), colours)


def _from_picture(image: Image.Image, path: Path, lossy: bool) -> Pixels:
    mode = "RGBA" if image.has_transparency_data else "RGB"
    picture = np.asarray(image if image.mode == mode else image.convert(mode))
    red, green, blue, *alpha = cv2.split(picture)
    grey = np.array_equal(red, green) and np.array_equal(red, blue)
    levels, colours = (red, None) if grey else (np.maximum(np.maximum(red, green), blue), picture[..., :3])
    if alpha and alpha[0].min() < 255:
        visible = alpha[0] > 0
        black_ink = visible.any() and not visible.all() and not levels[visible].any()
        # Red and green are equally bright, so a cut-out in class colours is not one flat colour.
        if black_ink or (np.ptp(levels) == 0 and (grey or np.ptp(picture[..., :3], axis=(0, 1)).max() == 0)):
            return Pixels(path, alpha[0])
        if visible.any():
            levels, colours = levels * visible, None if colours is None else colours * visible[..., None]
    indices = np.asarray(image) if image.mode == "P" else None
    if indices is not None and not levels.any():
        return Pixels(path, indices)  # Class ids saved with no colours in the palette.
    if indices is not None and not indices.any() and red[0, 0] < 255 and _has_class_colours(image):
        return Pixels(path, indices)  # Only the first class, which MMSegmentation's palettes do not show as black.
    return Pixels(path, levels, colours, None if colours is None else indices, lossy)


def _has_class_colours(image: Image.Image) -> bool:
    return bool(np.ptp(np.reshape(image.getpalette() or [0, 0, 0], (-1, 3))[1:], axis=1).any())
