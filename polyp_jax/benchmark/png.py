"""A benchmark's pictures, as PNG. ISA-L compresses them several times as fast as Pillow, and as well."""

import struct
from pathlib import Path

import numpy as np
from isal import isal_zlib

from polyp_metrics.storage.files import write_atomic

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_GREY, _RGB = 0, 2  # colour types
_UP = 2  # the filter that stores each byte's difference from the one above it


def write_png(path: Path, array: np.ndarray) -> None:
    """Write uint8 RGB (H, W, 3), or a bool mask as 0 and 255."""
    height, width = array.shape[:2]
    rows = (array * np.uint8(255) if array.dtype == bool else array).reshape(height, -1)
    lines = np.empty((height, 1 + rows.shape[1]), np.uint8)
    lines[:, 0], lines[0, 1:] = _UP, rows[0]
    np.subtract(rows[1:], rows[:-1], out=lines[1:, 1:])
    header = struct.pack(">2I5B", width, height, 8, _RGB if array.ndim == 3 else _GREY, 0, 0, 0)
    chunks = b"IHDR" + header, b"IDAT" + isal_zlib.compress(lines.data, 1), b"IEND"
    framed = (struct.pack(">I", len(each) - 4) + each + struct.pack(">I", isal_zlib.crc32(each)) for each in chunks)
    write_atomic(path, _SIGNATURE + b"".join(framed))
