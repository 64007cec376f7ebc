"""A source frame, with what every edit of it needs worked out once."""

import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import cv2
import numpy as np
from jaxtyping import Int

from polyp_jax.data.fill import smooth_fill
from polyp_jax.data.holes import polyp_hole
from polyp_jax.data.overlay import overlay_text
from polyp_jax.data.pixels import Mask, Pixels, Plane, dilate, distance_to, to_pixels, unit
from polyp_jax.data.view import clear_of_rim, field_of_view
from polyp_metrics.errors import InputError

Value = TypeVar("Value")

MAX_POLYPS = 100
MIN_SIDE = 16
_LEAST_TISSUE = 0.01  # of the view

# In pixels at 512 px: outlines are drawn a little short of the view's edge, and a graze is not a cut.
_TOUCHING = 6.0
SHORTEST_CUT = 10.0
_NEAR_TEXT = 28.0


class CannotEdit(InputError):
    """No honest edit of this kind exists for this frame. A benchmark records the sample as rejected."""


@dataclass(frozen=True)
class Polyp:
    """One connected region of the mask."""

    label: int
    box: tuple[int, int, int, int]  # x, y, width, height
    cut_side: Int[np.ndarray, "points 2"]  # x, y of the outline along the view's edge; empty for a whole polyp

    @property
    def cut(self) -> bool:
        return len(self.cut_side) > 0


class _worked_out_once(Generic[Value]):
    """Like `cached_property`, with a lock for each scene. That has one for all of them, or none from Python 3.12."""

    def __init__(self, work_out: Callable[[Any], Value]) -> None:
        self._work_out, self.__doc__ = work_out, work_out.__doc__

    def __set_name__(self, _: type, name: str) -> None:
        self._name = name

    def __get__(self, scene: Any, _: type | None = None) -> Value:
        if scene is None:
            return self  # type: ignore[return-value]
        with scene._lock:
            if self._name not in vars(scene):
                vars(scene)[self._name] = self._work_out(scene)
        return vars(scene)[self._name]


class Scene:
    """Without a `view`, the field of view is found in the frame."""

    def __init__(self, image: np.ndarray, mask: np.ndarray, view: np.ndarray | None = None) -> None:
        if image.dtype != np.uint8 or image.shape != (*mask.shape, 3) or mask.dtype != bool:
            given = f"{image.dtype} {image.shape} and {mask.dtype} {mask.shape}"
            raise InputError(f"need a uint8 (H, W, 3) frame and a bool (H, W) mask, not {given}")
        if view is not None and (view.shape != mask.shape or view.dtype != bool):
            raise InputError(f"need a bool view of the frame's size, {mask.shape}, not {view.dtype} {view.shape}")
        if min(mask.shape) < MIN_SIDE:
            raise InputError(f"a frame must be at least {MIN_SIDE} pixels on each side")
        self.image, self.mask = np.ascontiguousarray(image), np.ascontiguousarray(mask)
        count, self.labels, self._stats, _ = cv2.connectedComponentsWithStats(self.mask.view(np.uint8))
        if count - 1 > MAX_POLYPS:
            raise InputError(f"the mask has {count - 1} separate regions, over the limit of {MAX_POLYPS}")
        self.unit, self.view_is_given = unit(mask), view is not None
        self.view = field_of_view(self.image, self.mask) if view is None else np.ascontiguousarray(view)
        self.shared: dict[Hashable, Future] = {}  # what several edits of it use, through `turns.once`
        self._lock = threading.RLock()

    def check_editable(self) -> None:
        if self._obstacle:
            raise CannotEdit(self._obstacle)

    @_worked_out_once
    def _obstacle(self) -> str | None:
        count = np.count_nonzero
        if not self.mask.any():
            return "the mask is empty, so there is no polyp to edit"
        if count(self.mask & self.view) < count(self.mask) / 2:
            return "most of the polyp lies outside the field of view"
        if count(self.tissue & ~polyp_hole(self.mask, self.view)) < _LEAST_TISSUE * count(self.view):
            return "the polyp fills the view, and leaves no healthy tissue to paint from"
        return None

    @_worked_out_once
    def text(self) -> Mask:
        """What the processor printed over healthy tissue. An edit leaves it in place, and never copies it."""
        return overlay_text(self.image, self.view) & ~dilate(self.mask, _TOUCHING * self.unit)

    @_worked_out_once
    def tissue(self) -> Mask:
        """What an edit may be made from."""
        return clear_of_rim(self.view) & ~self.text

    @_worked_out_once
    def donors(self) -> Mask:
        """Where a fill may borrow its grain. Glyphs that were missed lie near those that were found."""
        return self.tissue & ~dilate(self.text, _NEAR_TEXT * self.unit)

    @_worked_out_once
    def depth(self) -> Plane:
        """How far inside the view each pixel is. The frame's edge ends the view too."""
        return distance_to(np.pad(~self.view, 1, constant_values=True))[1:-1, 1:-1]

    @_worked_out_once
    def borderless(self) -> Pixels:
        """The frame with its border and text filled from the tissue, so that resampling pulls in neither."""
        return smooth_fill(to_pixels(self.image), self.tissue | (self.mask & self.view))

    @_worked_out_once
    def polyps(self) -> tuple[Polyp, ...]:
        seen = (self.mask & self.view).view(np.uint8)
        outline = seen > cv2.erode(seen, np.ones((3, 3), np.uint8), borderValue=(0,))
        rim = dilate(np.pad(~self.view, 1, constant_values=True), max(1.0, _TOUCHING * self.unit))[1:-1, 1:-1]
        rows, columns = np.divmod(np.flatnonzero(outline & rim), rim.shape[1])
        points, owners = np.column_stack([columns, rows]), self.labels[rows, columns]
        polyps = []
        for label, (x, y, width, height, _) in enumerate(self._stats[1:].tolist(), start=1):
            side = points[owners == label]
            is_cut = len(side) >= min(SHORTEST_CUT * self.unit, width, height)
            polyps.append(Polyp(label, (x, y, width, height), side if is_cut else side[:0]))
        return tuple(polyps)
