"""Read frames, masks and prediction maps, and write PNG files."""

import io
from pathlib import Path

import numpy as np
from PIL import Image, PngImagePlugin

from polyp_metrics.errors import InputError
from polyp_metrics.formats.areas import JPEG_NOISE, soft_areas
from polyp_metrics.formats.decoding import decode
from polyp_metrics.formats.labels import label_pixels
from polyp_metrics.formats.mask_rule import is_on_white, is_picture
from polyp_metrics.formats.mask_values import BLACK
from polyp_metrics.formats.pixels import MAX_CLASS_ID, Pixels, read_pixels
from polyp_metrics.storage.files import write_atomic


def read_frame(path: Path) -> np.ndarray:
    """A frame as uint8 RGB of shape (H, W, 3), turned as its EXIF tag says."""
    image = decode(path)
    if isinstance(image, np.ndarray):
        levels = image[..., :3] if image.shape[2] > 2 else np.repeat(image[..., :1], 3, axis=2)
    elif image.mode == "F" or image.mode.startswith("I"):
        levels = np.repeat(np.asarray(image)[..., None], 3, axis=2)
    else:
        return np.array(image.convert("RGB"))
    if not (levels.min() >= 0 and levels.max() <= 65535):
        raise InputError(f"{path}: holds NaN or values outside 0 to 65535")
    # Cameras put 8 to 16 bits in a 16-bit file, and the file does not say how many.
    unit = levels.dtype.kind == "f" and levels.max() <= 1
    white = 1 if unit else max(255, 2 ** int(levels.max()).bit_length() - 1)
    return np.rint(levels * np.float32(255 / white)).astype(np.uint8)


def read_mask(path: Path) -> np.ndarray:
    """The polyp of one mask, as bool of shape (H, W). For a user's folder of masks, see `MaskReader`."""
    return label_pixels(read_pixels(path)).polyp


def read_map(path: Path) -> np.ndarray:
    """A prediction's stored levels, of shape (H, W): uint8 (1-bit files give 0 and 255), uint16 or float.

    The level that means "certainly polyp" cannot be told from one file: see `predictions.full_scale`.
    """
    return map_of(read_pixels(path))


def map_of(pixels: Pixels) -> np.ndarray:
    levels, path = pixels.levels, pixels.source
    if levels.dtype.kind != "u" and not (levels.min() >= 0 and levels.max() <= 65535):
        raise InputError(f"{path}: holds values outside 0 to 65535; apply a sigmoid to logits before saving")
    if pixels.colours is None:
        return levels
    if is_painted(pixels):
        return label_pixels(pixels).polyp * np.uint8(255)
    if levels.min() > JPEG_NOISE or is_picture(levels):
        raise InputError(f"{path}: is a colour picture, such as a heat map or an overlay; save the map itself in grey")
    return levels


def write_png(path: Path, array: np.ndarray, *, software: str | None = None) -> None:
    """Write uint8 grey (H, W), uint8 RGB (H, W, 3), or bool as 0 and 255. `software` signs the file."""
    pixels = np.asarray(array)
    if pixels.dtype == bool:
        pixels = pixels.astype(np.uint8) * 255
    if pixels.dtype != np.uint8:
        raise TypeError(f"write_png takes bool or uint8, not {pixels.dtype}")
    # OpenCV writes a frame in half the time. But it cannot sign a file, and its masks and maps are slower to read.
    if software or pixels.ndim == 2:
        buffer, text = io.BytesIO(), PngImagePlugin.PngInfo()
        if software:
            text.add_text("Software", software)
        Image.fromarray(pixels).save(buffer, "PNG", compress_level=1, pnginfo=text)
        write_atomic(path, buffer.getvalue())
    else:
        import cv2

        write_atomic(path, cv2.imencode(".png", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))[1].tobytes())


def software_of(path: Path) -> str | None:
    return getattr(decode(path), "info", {}).get("Software")


def describe_size(array: np.ndarray) -> str:
    """Width by height, as people state an image's size."""
    return f"{array.shape[1]} x {array.shape[0]}"


def is_painted(pixels: Pixels) -> bool:
    """Whether the colours are classes. Otherwise the brightest channel is a map."""
    if pixels.colours is None:
        return False
    if is_on_white(pixels):
        return True
    count = np.count_nonzero(np.bincount(pixels.levels.ravel()))
    if not pixels.lossy and count <= MAX_CLASS_ID:
        return bool(count <= 2 or pixels.levels.min() == 0)
    # A dark colour would fall below the threshold.
    dark = (0 < max(value.colour or BLACK) < 200 for value in soft_areas(pixels).values)
    return pixels.lossy and pixels.levels.min() <= JPEG_NOISE and any(dark)
