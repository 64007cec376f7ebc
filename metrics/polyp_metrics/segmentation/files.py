"""Which files a protocol scores, and their masks and maps as arrays."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from polyp_metrics.formats.labels import Labels
from polyp_metrics.formats.mask_reader import MaskReader
from polyp_metrics.formats.pairing import MaskFiles, MasksToScore, pair_files
from polyp_metrics.formats.prediction_kinds import OPTION
from polyp_metrics.formats.predictions import Reading, Scale, full_scale, read_prediction, reading_notes
from polyp_metrics.segmentation.classes import at_size, count_classes
from polyp_metrics.segmentation.clips import inner_frames
from polyp_metrics.segmentation.protocols import Protocol


@dataclass(frozen=True, eq=False)
class Predicted:
    """A map of its mask's size, ready for `score_image`. A missing prediction is empty, and has no `reading`."""

    levels: np.ndarray
    reading: Reading | None
    labels: Labels | None = None
    """The class of each pixel, if classes are scored. `class_counts` compares them with the true ones."""
    class_counts: Mapping[tuple[str, str], int] | None = None


class MapReader:
    """Reads one method's predictions. Those of a folder share a scale, as do all the clips of a video data set."""

    def __init__(
        self, pairs: Sequence[MaskFiles], protocol: Protocol, truths: MaskReader, values: str | None = None
    ) -> None:
        self._protocol, self._classes = protocol, MaskReader(values, OPTION)
        folders: dict[object, list[MaskFiles]] = {}
        for pair in pairs:
            if pair.prediction:
                folders.setdefault(pair.dataset if protocol.by_clip else pair.prediction.parent, []).append(pair)
        self._folders = {os.path.commonpath({path.parent for path in _paths(own)}): own for own in folders.values()}
        self._scales = _scales(list(folders.values()), truths, values)

    def read(self, pair: MaskFiles, truth: Labels) -> Predicted:
        shape, path = truth.ids.shape, pair.prediction
        blank = np.zeros(shape, np.uint8)
        levels, reading = read_prediction(path, truth.polyp, self._scales[pair.name]) if path else (blank, None)
        if not self._protocol.classes:
            return Predicted(levels, reading)
        labels = at_size(self._classes.read(path), shape) if path else Labels(blank, ())
        return Predicted(levels, reading, labels, count_classes(truth, labels))

    def notes(self, readings: Mapping[str, Reading | None]) -> list[str]:
        """On how the files were read, given the reading of each pair by its name."""
        notes = self._classes.notes()
        for folder, pairs in self._folders.items():
            seen = [reading for pair in pairs if (reading := readings[pair.name])]
            notes += reading_notes(folder, seen, self._protocol.threshold)
        return notes


def pair_frames(truth: Path, prediction: Path, protocol: Protocol, missing: str) -> MasksToScore:
    """The files that the protocol scores. A frame that it leaves out needs no prediction."""
    if not protocol.by_clip:
        return pair_files(Path(truth), Path(prediction), missing)
    notes: list[str] = []

    def select(pairs: Sequence[MaskFiles]) -> list[MaskFiles]:
        inner, notes[:] = inner_frames(pairs, lambda pair: pair.group, lambda pair: pair.truth.stem)
        return inner

    pairing = pair_files(Path(truth), Path(prediction), missing, select=select)
    return replace(pairing, notes=(*pairing.notes, *notes))


def place_of(pair: MaskFiles, protocol: Protocol) -> tuple[str, str]:
    """The group that a pair's scores count under, and its clip."""
    return (pair.dataset, pair.group) if protocol.by_clip else (pair.group, "")


def _scales(folders: Sequence[Sequence[MaskFiles]], truths: MaskReader, values: str | None) -> dict[str, Scale]:
    """Each pair's scale. Faint maps of a polyp-free video look like labels, so such a folder follows the others."""
    scales = [full_scale(_paths(pairs), values) for pairs in folders]
    for index, pairs in enumerate(folders):
        if scales[index] < (widest := max(scales)) and not any(pair.labels(truths).names for pair in pairs):
            scales[index] = widest
    return {pair.name: scale for pairs, scale in zip(folders, scales, strict=True) for pair in pairs}


def _paths(pairs: Sequence[MaskFiles]) -> list[Path]:
    return [pair.prediction for pair in pairs if pair.prediction]
