"""Frames as the page shows them: a JPEG, with outlines that are drawn over it and can be hidden."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np
from PIL import Image

_FULL_SIZE = 2048
_MOST_OUTLINES = 300  # A map of noise has thousands.


@dataclass(frozen=True)
class Picture:
    """`outlines` holds SVG paths by name. They, `width` and `height` are in the frame's own pixels."""

    jpeg: bytes
    width: int
    height: int
    caption: str
    outlines: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Failure:
    """A variant of a frame that a model got wrong. It is the last of `pictures`, after what it is compared with."""

    id: str
    variant: str
    pictures: Sequence[Picture]


def picture_of(image: np.ndarray, caption: str, longest: int = _FULL_SIZE) -> Picture:
    buffer = io.BytesIO()
    Image.fromarray(shrink(image, longest) if max(image.shape) > longest else image).save(buffer, "JPEG", quality=85)
    return Picture(buffer.getvalue(), image.shape[1], image.shape[0], caption)


def trace(mask: np.ndarray) -> str:
    """The outlines of a bool mask, as an SVG path."""
    contours, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    longest = sorted(contours, key=len, reverse=True)[:_MOST_OUTLINES]
    return "".join(f"M{' '.join(map(str, cv2.approxPolyDP(each, 0.7, True).ravel().tolist()))}z" for each in longest)


def shrink(image: np.ndarray, longest: int) -> np.ndarray:
    factor = longest / max(image.shape[:2])
    size = max(1, round(image.shape[1] * factor)), max(1, round(image.shape[0] * factor))
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA if factor < 1 else cv2.INTER_LINEAR)
