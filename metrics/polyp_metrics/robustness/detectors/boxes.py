"""One detector's boxes on one variant, read and matched by the code of `polyp-metrics detect`."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from polyp_metrics.detection.matches import FALSE, HIT, match_pair, scored_rows
from polyp_metrics.detection.protocol import DetectionProtocol
from polyp_metrics.errors import InputError, abridge
from polyp_metrics.formats.annotations import Pair
from polyp_metrics.formats.inputs import Inputs
from polyp_metrics.formats.names import group_and_frame
from polyp_metrics.formats.notes import Notes
from polyp_metrics.formats.options import ReadOptions
from polyp_metrics.storage.files import list_folder
from polyp_metrics.storage.manifest import boxes_path, mask_path
from polyp_metrics.storage.prediction_records import RECORD_NAME

_SUFFIXES = (".json", ".csv", ".tsv", ".txt", ".xml")
# These say nothing in a benchmark, where a variant may rightly have no polyp or no box.
_EXPECTED = ("there are no predictions", "the truth has no objects", "were skipped", "and skipped", "scored as empty")


@dataclass(frozen=True, eq=False)
class VariantBoxes:
    """Boxes are x, y, width, height. A frame is a position in `ids`. Predictions are by falling score, as AP ranks."""

    ids: Sequence[str]
    true_frames: np.ndarray
    true_boxes: np.ndarray
    frames: np.ndarray
    boxes: np.ndarray
    kept: np.ndarray
    """Whether the score reaches the threshold."""
    outcomes: np.ndarray
    """(predictions, thresholds): at an IoU of 0.5, and then at COCO's ten."""
    partners: np.ndarray
    """The true box that the prediction hit, or -1."""

    def counts(self) -> np.ndarray:
        """Of shape (frames, 3): the hits, the false boxes and the true boxes."""
        hits, false = (self.frames[self.kept & (self.outcomes[:, 0] == outcome)] for outcome in (HIT, FALSE))
        return np.column_stack([np.bincount(each, minlength=len(self.ids)) for each in (hits, false, self.true_frames)])

    def on(self, frame: str) -> tuple[np.ndarray, np.ndarray]:
        """The rows of a frame's true boxes, and of its predictions that reach the threshold."""
        place = self.ids.index(frame)
        return np.flatnonzero(self.true_frames == place), np.flatnonzero((self.frames == place) & self.kept)


def find_files(folder: Path, variants: Sequence[str]) -> dict[str, Path]:
    """Each variant's file or folder. All must be there, or a lost file would look like a blind detector."""
    listed = [path for path in list_folder(folder) if path.name != RECORD_NAME]
    found = {
        variant: [p for p in listed if p.name == variant or (p.stem == variant and p.suffix.lower() in _SUFFIXES)]
        for variant in variants
    }
    if absent := [variant for variant, paths in found.items() if not paths]:
        raise InputError(
            f"{folder}: has no predictions for {abridge(absent)}; expected a file or a folder for each variant, "
            f"such as {folder / absent[0]}.json. If nothing was found in a variant, make an empty folder of its name"
        )
    for first, second, *_ in (paths for paths in found.values() if len(paths) > 1):
        raise InputError(f"{first} and {second}: both hold one variant's predictions; keep one")
    return {variant: paths[0] for variant, paths in found.items()}


def read_boxes(
    bench: Path, variant: str, ids: Sequence[str], path: Path, options: ReadOptions, protocol: DetectionProtocol
) -> tuple[VariantBoxes, list[str]]:
    """The frames of `ids`, and notes on how the files were read. The files may also hold frames that were rejected."""
    truth = boxes_path(bench, variant)
    truth = truth if truth.is_file() else mask_path(bench, variant, ids[0]).parent
    if path.is_dir() and not list_folder(path):
        options = replace(options, pred_format="yolo", pred_columns=None)  # which writes no file for an empty frame
    inputs = Inputs(truth, path, replace(options, masks=False, videos=False, missing="skip"))
    places = {group_and_frame(unicodedata.normalize("NFC", f"{id}.png"))[1]: place for place, id in enumerate(ids)}
    parts, read, first = [], set[str](), 0
    for pair in inputs:
        parts.append(_matched(pair, places, protocol, options.min_area, first))
        read |= set(pair.truth.timeline.names or ())
        first += len(parts[-1]["true_frames"])
    if absent := [ids[place] for name, place in places.items() if name not in read]:
        raise InputError(f"{path}: has no prediction for {len(absent)} frames of {variant}: {abridge(absent)}")
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    scores = columns.pop("scores")
    order = np.lexsort((columns.pop("ranks"), -scores))
    ranked = {name: column if name.startswith("true_") else column[order] for name, column in columns.items()}
    notes = [note for note in inputs.notes.sentences() if not any(words in note for words in _EXPECTED)]
    if len(scores) > 1 and not np.ptp(scores):
        notes.append("its boxes all have one score, or none, so AP depends on the order of the frames.")
    return VariantBoxes(ids, **ranked), notes


def _matched(
    pair: Pair, places: dict[str, int], protocol: DetectionProtocol, min_area: int, first: int
) -> dict[str, Any]:
    """The columns of `VariantBoxes` for one group of frames, whose true boxes are numbered from `first`."""
    timeline = pair.truth.timeline
    place = np.array([places.get(name, -1) for name in timeline.names or ()], int)
    truth, predicted = (side.take(place[timeline.positions(side.frames)] >= 0) for side in scored_rows(pair))
    if truth.areas is not None:  # boxes.json, where the reader of masks has not left out the specks
        truth = truth.take(~(truth.areas < min_area))
    if predicted.scores is not None:  # in the order of the matches
        predicted = predicted.take(np.lexsort((-predicted.scores, predicted.frames)))
    found = match_pair(Pair(pair.name, truth, predicted), protocol, Notes()).predicted
    frames = [place[timeline.positions(side.frames)] for side in (truth, predicted)]
    sizes = [np.tile(timeline.sizes_at(side.frames), 2) if timeline.relative else 1 for side in (truth, predicted)]
    return {
        "true_frames": frames[0],
        "true_boxes": truth.boxes * sizes[0],
        "frames": frames[1],
        "boxes": predicted.boxes * sizes[1],
        "kept": found.kept,
        "outcomes": found.outcomes[:, 0],
        "partners": np.where(found.partners < 0, -1, found.partners + first),
        "scores": found.scores,
        "ranks": found.ranks,
    }
