"""Read a mask or a map that NumPy saved. Nothing is ever unpickled, since a pickle can run any code."""

import math
import tokenize
import zipfile
import zlib
from pathlib import Path
from typing import IO

import numpy as np

from polyp_metrics.errors import InputError, abridge
from polyp_metrics.formats.decoding import MAX_IMAGE_BYTES

_NNUNET_KEYS = ("probabilities.npy", "softmax.npy")
_DAMAGE = (OSError, ValueError, TypeError, SyntaxError, EOFError, RuntimeError, tokenize.TokenError, zlib.error)


def read_array(path: Path) -> np.ndarray:
    """The array of a `.npy` file, or the only one of a `.npz` file."""
    try:
        if not path.is_file():
            raise ValueError("it is not a regular file")
        if path.suffix.lower() == ".npy":
            with path.open("rb") as file:
                return _read(file)
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
            if len(chosen := [name for name in names if name in _NNUNET_KEYS] or names) != 1:
                raise ValueError(f"it holds {len(names)} arrays ({abridge(names, 5)}); save the map alone")
            with archive.open(chosen[0]) as member:
                return _read(member)
    except (*_DAMAGE, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: cannot read the array: {getattr(error, 'strerror', None) or error}") from error


def _read(file: IO[bytes]) -> np.ndarray:
    """The header is checked first, since NumPy sets aside whatever memory it asks for."""
    major, _ = np.lib.format.read_magic(file)
    shape, _, dtype = (np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0)(file)
    if dtype.kind not in "biuf":
        held = "Python objects, which are never unpickled" if dtype.hasobject else dtype
        raise ValueError(f"it holds {held}; save one array of numbers")
    if min(shape, default=0) < 1 or math.prod(shape) * dtype.itemsize > MAX_IMAGE_BYTES:
        raise ValueError(f"its shape {shape} is empty, or over the limit of {MAX_IMAGE_BYTES // 2**30} GiB")
    file.seek(0)
    return np.lib.format.read_array(file, allow_pickle=False).astype(dtype.newbyteorder("="), copy=False)
