"""Which frames the grid shows, and what is drawn on them."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np

from polyp_metrics.errors import InputError
from polyp_metrics.formats.frames import frames_of_masks
from polyp_metrics.formats.images import read_frame
from polyp_metrics.formats.mask_reader import MaskReader
from polyp_metrics.segmentation.files import MapReader
from polyp_metrics.segmentation.folders import MethodScores
from polyp_metrics.segmentation.overlap import binarise
from polyp_metrics.segmentation.protocols import Protocol
from polyp_metrics.segmentation.scores import DICE
from polyp_metrics.stats.tables import format_cell

_GRID_ROWS = 6


def typical_frames(scored: Mapping[str, MethodScores]) -> list[str]:
    """Frames from easy to hard by the mean Dice of all methods, which favours none. The data sets take turns."""
    dice: dict[tuple[str, str], list[float]] = {}
    for image in (image for own in scored.values() for image in own.images):
        if (value := DICE.value(image.pixels)) is not None:
            dice.setdefault((image.group, image.name), []).append(value)
    sets: dict[str, list[str]] = {}
    for group, name in sorted(dice, key=lambda frame: -sum(dice[frame])):
        if len(dice[group, name]) == len(scored):
            sets.setdefault(group, []).append(name)
    turns = zip(range(_GRID_ROWS), cycle(sets[group] for group in sorted(sets)))
    return list(dict.fromkeys(own[int((row + 0.5) * len(own) / _GRID_ROWS)] for row, own in turns))


def draw_frames(
    scored: Mapping[str, MethodScores],
    names: Sequence[str],
    protocol: Protocol,
    truths: MaskReader,
    pred_values: str | None,
) -> Any:
    from polyp_metrics.table.grid import Row, draw_grid  # Matplotlib is slow to import.

    rows: dict[str, Row] = {}
    for method, own in scored.items():
        maps = MapReader(own.pairs, protocol, truths, pred_values)
        for pair, image in zip(own.pairs, own.images, strict=True):
            if pair.name in names:
                labels = pair.labels(truths)
                mask, levels = labels.polyp, maps.read(pair, labels).levels
                if pair.name not in rows:
                    rows[pair.name] = Row(pair.name, _backdrop(pair.truth, mask), mask, {})
                rows[pair.name].predicted[method] = (
                    binarise(levels, protocol.threshold),
                    format_cell(DICE.value(image.pixels), 2),
                )
    return draw_grid([rows[name] for name in names], list(scored))


def _backdrop(path: Path, mask: np.ndarray) -> np.ndarray:
    """The mask's frame, or the mask in grey if there is none that fits."""
    with suppress(InputError):
        if (found := frames_of_masks([path])) and (frame := read_frame(found[path])).shape[:2] == mask.shape:
            return frame
    return np.dstack([np.where(mask, 110, 0).astype(np.uint8)] * 3)
