"""A quicker reader for what nearly every mask and map is: a plain 8-bit grey PNG."""

import struct
import zlib
from pathlib import Path

import cv2
import numpy as np

from polyp_metrics.formats.decoding import MAX_PIXELS

_START = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
_PLAIN_GREY = b"\x08\0\0\0\0"  # 8 bits, grey, not interlaced
_PLAIN_CHUNKS = (b"IHDR", b"IDAT", b"IEND", b"pHYs")
_LARGEST_FILE = 2**24


def read_grey_png(path: Path) -> np.ndarray | None:
    """The levels, as uint8 of shape (H, W). None for any other file, or a damaged one: `decode` deals with those.

    OpenCV needs less time than Pillow, and lets other threads run for nearly all of it.
    """
    try:
        if not 0 < path.stat().st_size <= _LARGEST_FILE:  # A pipe has no size, and opening it would wait for ever.
            return None
        data = path.read_bytes()
        plain = data.startswith(_START) and data[24:29] == _PLAIN_GREY and _has_only_plain_chunks(data)
    except (OSError, ValueError, struct.error):
        return None
    if not plain or not 0 < int.from_bytes(data[16:20]) * int.from_bytes(data[20:24]) <= MAX_PIXELS:
        return None
    try:
        return cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    except cv2.error:
        return None


def _has_only_plain_chunks(data: bytes) -> bool:
    """Any other chunk could turn the picture or make a level transparent. A damaged one makes OpenCV print."""
    at, kind = 8, b""
    while kind != b"IEND":
        length, kind = struct.unpack_from(">I4s", data, at)
        chunk, (checksum,) = data[at + 4 : at + 8 + length], struct.unpack_from(">I", data, at + 8 + length)
        if zlib.crc32(chunk) != checksum or not (kind in _PLAIN_CHUNKS or chunk.startswith(b"tEXtSoftware\0")):
            return False
        at += length + 12
    return True
