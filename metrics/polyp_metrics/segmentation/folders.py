"""Score folders of masks and predictions."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from polyp_metrics.errors import InputError
from polyp_metrics.formats.clusters import read_clusters
from polyp_metrics.formats.images import read_mask
from polyp_metrics.formats.pairing import MaskFiles, pair_files
from polyp_metrics.formats.predictions import Reading, full_scale, read_prediction, reading_notes
from polyp_metrics.parallel import map_in_threads
from polyp_metrics.segmentation.image import ImageScores, score_image
from polyp_metrics.segmentation.protocols import Protocol
from polyp_metrics.segmentation.summary import Bootstrap, compare_methods, summarise
from polyp_metrics.stats.summaries import with_comparison
from polyp_metrics.storage.results import Result


def score_segmentation(
    truth: Path,
    prediction: Path,
    protocol: Protocol | str = "default",
    *,
    missing: str = "error",
    intervals: bool = False,
    compare: Path | None = None,
    clusters: Path | None = None,
    videos: bool = False,
    seed: int = 0,
) -> Result:
    """Score the files under `prediction` against the masks under `truth`.

    `compare` names a second method's predictions, and adds `details["comparison"]`. Intervals resample images, or
    the clusters of a CSV file, or whole sub-folders if they are `videos`; either of those turns `intervals` on.
    """
    protocol = Protocol(protocol) if isinstance(protocol, str) else protocol
    if clusters and videos:
        raise InputError("give either --clusters or --videos, not both")
    pairing = pair_files(Path(truth), Path(prediction), missing)
    second = pair_files(Path(truth), Path(compare), missing) if compare else None
    labels = {pair.name: pair.group for pair in pairing.pairs} if videos else None
    if clusters:
        labels = read_clusters(Path(clusters), [pair.name for pair in pairing.pairs])
    bootstrap = Bootstrap(seed, labels)

    images, read_notes = score_pairs(pairing.pairs, protocol)
    result = summarise(images, protocol, bootstrap if intervals or second or labels else None)
    result = replace(
        result,
        protocol={**result.protocol, "missing": missing, "resize": "bilinear, to the mask's size"},
        summary={**result.summary, "n_missing": len(pairing.missing)},
        notes=(*pairing.notes, *read_notes, *result.notes),
        details={"missing": pairing.missing, **result.details},
    )
    if not (compare and second):
        return result
    second_images, second_notes = score_pairs(second.pairs, protocol)
    result = replace(result, notes=(*result.notes, *second.notes, *second_notes))
    return with_comparison(result, prediction, compare, compare_methods(images, second_images, protocol, bootstrap))


def score_pairs(pairs: Sequence[MaskFiles], protocol: Protocol) -> tuple[list[ImageScores], list[str]]:
    """Each pair's scores, and notes on how the files were read."""
    scales = folder_scales(pairs)

    def score(pair: MaskFiles) -> tuple[ImageScores, Reading | None]:
        mask, levels, reading = read_arrays(pair, scales)
        return score_image(mask, levels, protocol, pair.name, pair.group), reading

    outcomes = map_in_threads(score, pairs)
    readings: dict[Path, list[Reading]] = {folder: [] for folder in scales}
    for pair, (_, reading) in zip(pairs, outcomes, strict=True):
        if pair.prediction and reading:
            readings[pair.prediction.parent].append(reading)
    notes = [note for folder, seen in readings.items() for note in reading_notes(str(folder), seen, protocol.threshold)]
    return [image for image, _ in outcomes], notes


def read_arrays(pair: MaskFiles, scales: dict[Path, int]) -> tuple[np.ndarray, np.ndarray, Reading | None]:
    """A pair's mask and map, ready for `score_image`. A missing prediction is empty, and has no reading."""
    mask = read_mask(pair.truth)
    if pair.prediction is None:
        return mask, np.zeros(mask.shape, np.uint8), None
    return mask, *read_prediction(pair.prediction, mask, scales[pair.prediction.parent])


def folder_scales(pairs: Sequence[MaskFiles]) -> dict[Path, int]:
    """The full scale of each folder of predictions.

    Faint maps of a polyp-free video look like labels, so such a folder follows the others.
    """
    files: dict[Path, dict[Path, Path]] = {}
    for pair in pairs:
        if pair.prediction:
            files.setdefault(pair.prediction.parent, {})[pair.prediction] = pair.truth
    scales = {folder: full_scale(truths) for folder, truths in files.items()}
    widest = max(scales.values())
    for folder, truths in files.items():
        if scales[folder] < widest and not any(read_mask(path).any() for path in truths.values()):
            scales[folder] = widest
    return scales
