"""Read frames, masks and prediction maps, and write PNG files."""

import io
import os
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps, PngImagePlugin, TiffImagePlugin, UnidentifiedImageError

from polyp_metrics.errors import InputError
from polyp_metrics.storage.files import write_atomic

MAX_PIXELS = 64_000_000
"""The largest image that is decoded. An 8K frame has 33 million pixels."""
MAX_IMAGE_BYTES = 2**30

_FORMATS = ("PNG", "JPEG", "TIFF", "BMP")
_LOSSY = ("JPEG", "MPO")
_JPEG_NOISE = 16  # How far JPEG may move the black and the white of a mask.
_GREEN_AS_GREY = (149, 150)  # Beside it, red is only 76.
_MAX_LABELS = 32  # A dark mask with more levels than this has soft edges, not class ids.

# Some TIFF writers store red, green and blue under the tag for grey. Pillow's table of layouts lacks that case.
for _byte_order in (TiffImagePlugin.II, TiffImagePlugin.MM):
    TiffImagePlugin.OPEN_INFO.setdefault((_byte_order, 1, (1,), 1, (8, 8, 8), ()), ("RGB", "RGB"))


def read_frame(path: Path) -> np.ndarray:
    """A frame as uint8 RGB of shape (H, W, 3), turned as its EXIF tag says."""
    image = _open(path)
    if image.info["deep_colour"]:
        levels = _deep_colour(path)
    elif image.mode == "F" or image.mode.startswith("I"):
        levels = np.repeat(np.asarray(image)[..., None], 3, axis=2)
    else:
        return np.array(image.convert("RGB"))
    _check_levels(levels, path)
    # Cameras put 8 to 16 bits in a 16-bit file, and the file does not say how many.
    white = 1 if image.mode == "F" and levels.max() <= 1 else max(255, 2 ** int(levels.max()).bit_length() - 1)
    return np.rint(levels * np.float32(255 / white)).astype(np.uint8)


def read_mask(path: Path) -> np.ndarray:
    """A ground-truth mask as bool of shape (H, W). docs/segmentation.md lists the encodings."""
    image = _open(path)
    levels, coloured = _levels(image, path)
    darkest, peak = levels.min(), levels.max()
    if levels.dtype.kind == "f" and peak <= 1:
        return levels > 0.5
    if peak > 255:
        return levels > peak / 2
    if peak == 0:
        return np.zeros(levels.shape, bool)
    if peak > 128 and _is_picture(levels):
        raise InputError(f"{path}: not a mask: much of it is neither dark nor bright, as in a photograph")
    if image.format in _LOSSY:
        if peak <= 2:
            raise InputError(f"{path}: JPEG does not preserve a mask of 0 and 1; save it as PNG")
        return levels > (128 if peak > 128 else max(peak / 2, _JPEG_NOISE))
    if peak > 128 and not (darkest == 0 and (coloured or peak in _GREEN_AS_GREY)):
        return levels > 128
    if darkest > 1:
        raise InputError(f"{path}: not a mask: its levels run from {darkest} to {peak}, with no black and no white")
    if len(np.unique(levels)) > _MAX_LABELS:
        return levels > (128 if peak > 128 else peak / 2)
    return levels > 0


def read_map(path: Path) -> np.ndarray:
    """A prediction's stored levels, of shape (H, W): uint8 (1-bit files give 0 and 255), uint16 or float32.

    The level that means "certainly polyp" cannot be told from one file: see `predictions.full_scale`.
    """
    image = _open(path)
    levels, coloured = _levels(image, path)
    if not coloured:
        return levels
    if levels.min() == 0 and len(np.unique(levels)) <= _MAX_LABELS and image.format not in _LOSSY:
        return (levels > 0).astype(np.uint8) * 255
    if levels.min() > _JPEG_NOISE or _is_picture(levels):
        raise InputError(f"{path}: is a colour picture, such as a heat map or an overlay; save the map itself in grey")
    return levels


def write_png(path: Path, array: np.ndarray, *, software: str | None = None) -> None:
    """Write uint8 grey (H, W), uint8 RGB (H, W, 3), or bool as 0 and 255. `software` signs the file."""
    pixels = np.asarray(array)
    if pixels.dtype == bool:
        pixels = pixels.astype(np.uint8) * 255
    if pixels.dtype != np.uint8:
        raise TypeError(f"write_png takes bool or uint8, not {pixels.dtype}")
    buffer, text = io.BytesIO(), PngImagePlugin.PngInfo()
    if software:
        text.add_text("Software", software)
    Image.fromarray(pixels).save(buffer, "PNG", compress_level=1, pnginfo=text)
    write_atomic(path, buffer.getvalue())


def software_of(path: Path) -> str | None:
    return _open(path).info.get("Software")


def describe_size(array: np.ndarray) -> str:
    """Width by height, as people state an image's size."""
    return f"{array.shape[1]} x {array.shape[0]}"


def _open(path: Path) -> Image.Image:
    """Decode a whole file, so that any damage shows here and nowhere later."""
    try:
        with open(path, "rb") as file:
            if os.fstat(file.fileno()).st_size > MAX_IMAGE_BYTES:
                raise ValueError(f"the file is over the limit of {MAX_IMAGE_BYTES // 2**30} GiB")
            image = Image.open(file, formats=_FORMATS)
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            image.info["deep_colour"] = image.mode in ("RGB", "RGBA") and any(";16" in str(t.args) for t in image.tile)
            image.load()
            ImageOps.exif_transpose(image, in_place=True)
            return image
    except Image.DecompressionBombError:
        raise InputError(f"{path}: the image is over the limit of {MAX_PIXELS:,} pixels") from None
    except UnidentifiedImageError:
        raise InputError(f"{path}: not a readable PNG, JPEG, TIFF or BMP image") from None
    except (OSError, SyntaxError, ValueError, TypeError, EOFError) as error:
        raise InputError(f"{path}: cannot read the image: {getattr(error, 'strerror', None) or error}") from error


def _levels(image: Image.Image, path: Path) -> tuple[np.ndarray, bool]:
    """One level a pixel, and whether the file is in colour. The brightest channel counts, since red is dark in grey."""
    if image.info["deep_colour"]:
        return _deep_colour(path).max(axis=2), False
    if image.mode in ("1", "L"):
        return np.asarray(image if image.mode == "L" else image.convert("L")), False
    if image.mode == "F" or image.mode.startswith("I"):
        levels = np.asarray(image)
        _check_levels(levels, path)
        return levels.astype(np.float32 if image.mode == "F" else np.uint16), False

    mode = "RGBA" if image.has_transparency_data else "RGB"
    red, green, blue, *alpha = cv2.split(np.asarray(image if image.mode == mode else image.convert(mode)))
    levels = np.maximum(np.maximum(red, green), blue)
    coloured = not (np.array_equal(red, green) and np.array_equal(red, blue))
    if alpha and alpha[0].min() < 255:
        visible = alpha[0] > 0
        if np.ptp(levels) == 0 or (visible.any() and not visible.all() and not levels[visible].any()):
            return alpha[0], False
        if visible.any():
            levels = levels * visible
    if image.mode == "P" and not levels.any():
        return np.asarray(image), False  # Class ids saved with no colours in the palette.
    return levels, coloured


def _deep_colour(path: Path) -> np.ndarray:
    """Pillow keeps only the high byte of 16-bit colour, which would erase a mask of 0 and 1, or a frame of 10 bits."""
    deep = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR)
    if deep is None:
        raise InputError(f"{path}: cannot read the image: its 16-bit colour data is damaged")
    return cv2.cvtColor(deep, cv2.COLOR_BGR2RGB)


def _is_picture(levels: np.ndarray) -> bool:
    middling = np.count_nonzero((levels > 32) & (levels < 224))
    return int(middling) > levels.size / 4 and len(np.unique(levels)) > 2 * _MAX_LABELS


def _check_levels(levels: np.ndarray, path: Path) -> None:
    if not (levels.min() >= 0 and levels.max() <= 65535):
        raise InputError(f"{path}: holds NaN or values outside 0 to 65535; apply a sigmoid to logits before saving")
