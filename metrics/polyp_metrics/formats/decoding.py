"""Decode an image file, within the limits on its size."""

import io
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import cv2
import numpy as np
from PIL import Image, ImageFile, ImageOps, TiffImagePlugin, UnidentifiedImageError
from PIL.ExifTags import Base as Tag

from polyp_metrics.errors import InputError

MAX_PIXELS = 64_000_000
"""The largest image that is decoded. An 8K frame has 33 million pixels."""
MAX_IMAGE_BYTES = 2**30

_FORMATS = ("PNG", "JPEG", "TIFF", "BMP")
_MOST_PLANES = 4
_PLANAR = 2
_SAME_IN_EACH_PLANE = (
    *(Tag.ImageWidth, Tag.ImageLength, Tag.BitsPerSample, Tag.SampleFormat, Tag.Compression, Tag.Predictor),
    *(Tag.Orientation, Tag.RowsPerStrip, Tag.TileWidth, Tag.TileLength),
)
_SHARED_OUT_AMONG_PLANES = (Tag.StripOffsets, Tag.StripByteCounts, Tag.TileOffsets, Tag.TileByteCounts)

# Some TIFF writers store red, green and blue under the tag for grey. Pillow's table of layouts lacks that case.
for _byte_order in (TiffImagePlugin.II, TiffImagePlugin.MM):
    TiffImagePlugin.OPEN_INFO.setdefault((_byte_order, 1, (1,), 1, (8, 8, 8), ()), ("RGB", "RGB"))


def decode(path: Path) -> Image.Image | np.ndarray:
    """The whole file, turned as its EXIF tag says, so that any damage shows here and nowhere later.

    What Pillow cannot hold comes as an array of shape (H, W, channels): 16-bit colour, and a TIFF's planes or pages.
    """
    with _opened(path) as file:
        if planes := _deep_planes(file):
            return np.dstack([np.asarray(_loaded(_image(plane))) for plane in planes])
        image = _image(file)
        if image.format == "TIFF" and len(pages := _pages(image)) > 1:
            return np.dstack(pages)
        deep_colour = image.mode in ("RGB", "RGBA") and any(";16" in str(tile.args) for tile in image.tile)
        loaded = _loaded(image)
        return _deep_colour(path) if deep_colour else loaded


def shape_of(path: Path) -> tuple[int, int]:
    """An image's height and width. Of a JPEG file, only the header is read."""
    with _opened(path) as file:
        if file.read(2) == b"\xff\xd8":
            image = _image(file)
            return image.size if image.getexif().get(Tag.Orientation) in (5, 6, 7, 8) else image.size[::-1]
    height, width = np.asarray(decode(path)).shape[:2]
    return height, width


@contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
    try:
        if not path.is_file() and path.exists():  # Opening a pipe would wait for ever.
            raise ValueError("it is not a regular file")
        with open(path, "rb") as file:
            if os.fstat(file.fileno()).st_size > MAX_IMAGE_BYTES:
                raise ValueError(f"the file is over the limit of {MAX_IMAGE_BYTES // 2**30} GiB")
            yield file
    except Image.DecompressionBombError:
        raise InputError(f"{path}: the image is over the limit of {MAX_PIXELS:,} pixels") from None
    except UnidentifiedImageError:
        raise InputError(f"{path}: not a readable PNG, JPEG, TIFF or BMP image") from None
    except (OSError, SyntaxError, ValueError, TypeError, EOFError, LookupError, OverflowError, struct.error) as error:
        raise InputError(f"{path}: cannot read the image: {getattr(error, 'strerror', None) or error}") from error


def _image(file: IO[bytes]) -> ImageFile.ImageFile:
    image = Image.open(file, formats=_FORMATS)
    if image.width * image.height > MAX_PIXELS:
        raise Image.DecompressionBombError
    return image


def _loaded(image: Image.Image) -> Image.Image:
    image.load()
    ImageOps.exif_transpose(image, in_place=True)
    return image


def _pages(image: Image.Image) -> list[np.ndarray]:
    """An array with its channels first is often saved as pages. A page of another size is a thumbnail."""
    if not getattr(image, "is_animated", False):
        return []
    size, count = image.size, getattr(image, "n_frames", 1)
    image.seek(1)
    if image.size == size and (count > _MOST_PLANES or len(image.getbands()) > 1):
        raise ValueError(f"it is a stack of {count} images; save each frame in a file of its own")
    pages = []
    for page in range(count if image.size == size else 0):
        image.seek(page)
        if image.size != size:
            raise ValueError("its pages differ in size")
        pages.append(np.asarray(ImageOps.exif_transpose(image)))
    image.seek(0)
    return pages


def _deep_planes(file: IO[bytes]) -> list[IO[bytes]]:
    """A grey TIFF for each plane of a planar one. Above 8 bits, Pillow and OpenCV both return garbage for those."""
    header = file.read(16)
    if header[:4] not in TiffImagePlugin.PREFIXES:
        return []
    tags = TiffImagePlugin.ImageFileDirectory_v2(header if header[2] == ord("+") else header[:8])
    file.seek(tags.next)
    tags.load(file)
    count = tags.get(Tag.SamplesPerPixel, 1)
    if tags.get(Tag.PlanarConfiguration) != _PLANAR or not 1 < count <= _MOST_PLANES:
        return []
    if tags.get(Tag.PhotometricInterpretation) != 1 and max(tags[Tag.BitsPerSample]) <= 8:
        return []
    file.seek(0)
    stored, planes = file.read(), list[IO[bytes]]()
    for plane in range(count):
        own = {tag: np.ravel(tags[tag])[:1].tolist() for tag in _SAME_IN_EACH_PLANE if tag in tags}
        own |= {
            tag: np.reshape(tags[tag], (count, -1))[plane].tolist() for tag in _SHARED_OUT_AMONG_PLANES if tag in tags
        }
        planes.append(io.BytesIO(_with_tags(stored, own | {Tag.PhotometricInterpretation: [1]})))
    return planes


def _with_tags(tiff: bytes, tags: dict[Tag, list[int]]) -> bytes:
    """The same bytes, with a new directory of 32-bit tags at their end, and a header that points to it."""
    order, start = "<" if tiff[:2] == b"II" else ">", len(tiff) + len(tiff) % 2
    lists_at, entries, lists = start + 6 + 12 * len(tags), b"", b""
    for tag, values in sorted(tags.items()):
        entries += struct.pack(f"{order}HHII", tag, 4, len(values), lists_at + len(lists) if values[1:] else values[0])
        lists += struct.pack(f"{order}{len(values)}I", *values)
    header = tiff[:2] + struct.pack(f"{order}HI", 42, start)
    return (header + tiff[8:]).ljust(start, b"\0") + struct.pack(f"{order}H", len(tags)) + entries + bytes(4) + lists


def _deep_colour(path: Path) -> np.ndarray:
    """Pillow keeps only the high byte of 16-bit colour, which would erase a mask of 0 and 1, or a frame of 10 bits."""
    deep = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR)
    if deep is None:
        raise ValueError("its 16-bit colour data is damaged")
    return cv2.cvtColor(deep, cv2.COLOR_BGR2RGB)
