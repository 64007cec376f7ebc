"""What a file says about its frames, as opposed to the objects in them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

MAX_FRAME = 10**9
MAX_COORDINATE = 10**9
MAX_LISTED_FRAMES = 10_000_000  # frames of one video: four days at 30 a second
MAX_FRACTION = 1.5  # of the frame: detectors let a box hang over its edge

Size = Sequence[float | None]
"""Width and height, or None where the file states none."""


@dataclass(frozen=True, eq=False)
class Timeline:
    numbers: np.ndarray | None = None
    """Every frame that the file lists, with objects or without. None for formats that list only objects."""
    names: Sequence[str] | None = None
    numbered: bool = True
    """False when `numbers` only gives the positions of the `names`."""
    ranks: np.ndarray | None = None
    """The order of the listed frames across groups, which breaks ties between equal scores as COCO does."""
    sizes: np.ndarray | None = None
    """Width and height: one pair, or one for each listed frame with NaN where unknown."""
    relative: bool = False
    """Whether coordinates are fractions of the frame."""
    length: int | None = None
    fps: float | None = None
    video: bool = False
    measure: Callable[[Sequence[str]], Sequence[Size]] | None = None
    """Reads the sizes of named frames from their images, which is done only if they are needed."""

    @property
    def gaps(self) -> int:
        """How many frames between the first and the last listed one are not listed."""
        return 0 if self.numbers is None or not len(self.numbers) else int(np.ptp(self.numbers)) + 1 - len(self.numbers)

    def positions(self, frames: np.ndarray) -> np.ndarray:
        """The position of each of `frames` among the listed ones, or -1."""
        if self.numbers is None or not len(self.numbers):
            return np.full(len(frames), -1)
        order = np.argsort(self.numbers, stable=True)
        found = order[np.minimum(self.numbers[order].searchsorted(frames), len(order) - 1)]
        return np.where(self.numbers[found] == frames, found, -1)

    def sizes_at(self, frames: np.ndarray) -> np.ndarray:
        """The width and height of each of `frames`. NaN where the file states none, or states 0 as some tools do."""
        if self.sizes is None or self.sizes.ndim == 1:
            sizes = np.broadcast_to(np.nan if self.sizes is None else self.sizes, (len(frames), 2))
        else:
            sizes = np.vstack([self.sizes, [np.nan, np.nan]])[self.positions(frames)]
        return np.where(((sizes >= 1) & (sizes <= MAX_COORDINATE)).all(1, keepdims=True), sizes, np.nan)

    def describe(self, frames: np.ndarray) -> list[str]:
        """Listed frames as the user knows them: by name, if they have one."""
        return list(map(str, frames)) if self.names is None else [self.names[k] for k in self.positions(frames)]

    def only(self, positions: np.ndarray) -> Self:
        return replace(
            self,
            numbers=None if self.numbers is None else self.numbers[positions],
            names=None if self.names is None else [self.names[position] for position in positions],
            ranks=None if self.ranks is None else self.ranks[positions],
            sizes=self.sizes if self.sizes is None or self.sizes.ndim == 1 else self.sizes[positions],
        )

    def extended(self, numbers: np.ndarray, names: Sequence[str]) -> Self:
        """With more frames listed. They take the size of the others if that is all one."""
        assert self.numbers is not None
        sizes = self.sizes
        if sizes is not None and sizes.ndim == 2:
            shared = sizes[0] if len(sizes) and (sizes == sizes[0]).all() else [np.nan, np.nan]
            sizes = np.vstack([sizes, np.tile(shared, (len(numbers), 1))])
        return replace(
            self,
            numbers=np.concatenate([self.numbers, numbers]),
            names=None if self.names is None else [*self.names, *names],
            ranks=None if self.ranks is None else np.append(self.ranks, np.full(len(numbers), MAX_FRAME)),
            sizes=sizes,
        )


def named_frames(names: Sequence[str], sizes: Sequence[Size] | None = None, **rest: Any) -> Timeline:
    """The timeline of frames that are known by name. Their numbers are their positions among the names."""
    table = None if sizes is None else np.array(sizes, np.float64).reshape(-1, 2)
    return Timeline(numbers=np.arange(len(names)), names=names, numbered=False, sizes=table, **rest)
