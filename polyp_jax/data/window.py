"""The square of a frame that a network sees. It has one size in pixels, so one compiled program serves every frame."""

from dataclasses import dataclass

import cv2
import numpy as np

from polyp_jax.data.fill import smooth_fill
from polyp_jax.data.pixels import Image, Mask, Pixels, Plane, WindowMask, WindowPixels, bounding_box, resize

_CONTEXT = 1.4  # the window's side over that of the zone, where the frame is large enough


@dataclass(frozen=True)
class Window:
    """`side` frame pixels from (`x`, `y`), seen as `size` pixels. It may overhang the frame."""

    x: int
    y: int
    side: int
    size: int

    @classmethod
    def around(cls, zone: Mask, size: int, resolution: int, zoom: float = 1.0) -> "Window":
        """Frame the zone, as close as if the frame's long side had `resolution` pixels, or as the zone allows."""
        long_side = max(zone.shape)
        wanted = max(_CONTEXT * max(bounding_box(zone)[2:]), long_side * size / resolution)
        return cls._centred(zone, min(wanted / zoom, long_side), size)

    @classmethod
    def _centred(cls, zone: Mask, length: float, size: int) -> "Window":
        (x, y, width, height), side = bounding_box(zone), max(1, round(length))
        return cls(_start(x, width, side, zone.shape[1]), _start(y, height, side, zone.shape[0]), side, size)

    def narrowed(self, zone: Mask, size: int) -> "Window":
        """A window of `size` pixels on the zone, at the scale of this one."""
        return self._centred(zone, self.side * size / self.size, size)

    def cut(self, array: np.ndarray) -> np.ndarray:
        """The window's part of a frame-sized array, as float32, and zero beyond the frame."""
        return resize(self._square(array).astype(np.float32, copy=False), self.size, self.size)

    def cut_known(self, pixels: Pixels, known: Mask) -> tuple[WindowPixels, WindowMask]:
        """Cut with the unknown pixels blanked first, so that resizing cannot carry them into the known ones."""
        weight: Plane = self.cut(known)
        square = self._square(pixels)
        blanked = cv2.copyTo(square, self._square(known).view(np.uint8), np.zeros_like(square))
        return resize(blanked, self.size, self.size) / np.maximum(weight, 1e-6)[..., None], weight > 0.5

    def cut_filled(self, pixels: Pixels, known: Mask) -> WindowPixels:
        """Cut, and fill what is unknown smoothly: no network ever sees a black border, so none learns to paint one."""
        return smooth_fill(*self.cut_known(pixels, known))

    def cut_image(self, image: Image) -> np.ndarray:
        """As uint8, which is several times quicker. The frame's edge is repeated beyond it."""
        in_frame, (rows, columns) = self._overlap(image.shape)
        beyond = rows.start, self.side - rows.stop, columns.start, self.side - columns.stop
        return resize(cv2.copyMakeBorder(image[in_frame], *beyond, cv2.BORDER_REPLICATE), self.size, self.size)

    def cut_mask(self, mask: Mask) -> WindowMask:
        return resize(self._square(mask).view(np.uint8) * np.uint8(255), self.size, self.size) > 127

    def spread(self, pixels: WindowPixels, shape: tuple[int, ...]) -> Pixels:
        """Put window-sized pixels back on a frame of zeros."""
        how = cv2.INTER_CUBIC if self.side > self.size else cv2.INTER_AREA
        in_frame, in_window = self._overlap(shape)
        frame = np.zeros((*shape[:2], 3), np.float32)
        frame[in_frame] = cv2.resize(pixels, (self.side, self.side), interpolation=how)[in_window]
        return frame

    def _square(self, array: np.ndarray) -> np.ndarray:
        in_frame, in_window = self._overlap(array.shape)
        square = np.zeros((self.side, self.side, *array.shape[2:]), array.dtype)
        square[in_window] = array[in_frame]
        return square

    def _overlap(self, shape: tuple[int, ...]) -> tuple[tuple[slice, slice], tuple[slice, slice]]:
        top, bottom = max(self.y, 0), min(self.y + self.side, shape[0])
        left, right = max(self.x, 0), min(self.x + self.side, shape[1])
        in_window = slice(top - self.y, bottom - self.y), slice(left - self.x, right - self.x)
        return (slice(top, bottom), slice(left, right)), in_window


def _start(start: int, length: int, side: int, extent: int) -> int:
    """Centre on the zone, then slide so as to overhang the frame as little as can be."""
    centred = start + (length - side) // 2
    return min(max(centred, min(0, extent - side)), max(0, extent - side))
