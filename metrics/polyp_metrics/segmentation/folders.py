"""Score folders of masks and predictions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from polyp_metrics.errors import InputError
from polyp_metrics.formats.clusters import read_clusters
from polyp_metrics.formats.images import read_mask
from polyp_metrics.formats.pairing import MaskFiles, MasksToScore, pair_files
from polyp_metrics.formats.predictions import Reading, full_scale, read_prediction, reading_notes
from polyp_metrics.parallel import map_in_threads
from polyp_metrics.segmentation.clips import inner_frames
from polyp_metrics.segmentation.image import ImageScores, score_image
from polyp_metrics.segmentation.means import mean_curves
from polyp_metrics.segmentation.protocols import Protocol
from polyp_metrics.segmentation.summary import Bootstrap, by_group, compare_methods, summarise
from polyp_metrics.segmentation.truth import prepare_truth
from polyp_metrics.stats.summaries import with_comparison
from polyp_metrics.storage.results import Result

_Outcome = tuple[ImageScores, Reading | None]


@dataclass(frozen=True, eq=False)
class MethodScores:
    """One folder of predictions, scored. `images` and `pairs` are in the same order."""

    result: Result
    images: list[ImageScores]
    pairs: tuple[MaskFiles, ...]
    reading_notes: tuple[str, ...]
    """Those of the result's notes that are about this method's files."""
    curves: Mapping[str, Mapping[str, np.ndarray]]
    """For each data set with a polyp: "precision", "recall" and "f" at the thresholds k/255, if they were asked for."""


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
    pairings = [pair_frames(truth, folder, protocol, missing) for folder in (prediction, compare) if folder]
    bootstrap = read_bootstrap(pairings[0].pairs, clusters, videos, seed)
    outcomes = _score_pairings(pairings, protocol, curves=False)
    resampled = bootstrap if intervals or compare or clusters or videos else None
    first = _method_scores(pairings[0], outcomes[0], protocol, missing, resampled)
    if not compare:
        return first.result
    second = _method_scores(pairings[1], outcomes[1], protocol, missing, None)
    result = replace(first.result, notes=tuple(dict.fromkeys((*first.result.notes, *second.reading_notes))))
    return with_comparison(
        result, prediction, compare, compare_methods(first.images, second.images, protocol, bootstrap)
    )


def score_methods(
    truth: Path,
    predictions: Mapping[str, Path],
    protocol: Protocol,
    *,
    missing: str = "error",
    bootstrap: Bootstrap | None = None,
    curves: bool = False,
) -> dict[str, MethodScores]:
    """Score several folders of predictions, each as `score_segmentation` does. Each mask is read and prepared once."""
    pairings = [pair_frames(truth, folder, protocol, missing) for folder in predictions.values()]
    each = zip(predictions, pairings, _score_pairings(pairings, protocol, curves), strict=True)
    return {name: _method_scores(pairing, outcomes, protocol, missing, bootstrap) for name, pairing, outcomes in each}


def pair_frames(truth: Path, prediction: Path, protocol: Protocol, missing: str) -> MasksToScore:
    """The files that the protocol scores."""
    pairing = pair_files(Path(truth), Path(prediction), missing)
    if not protocol.by_clip:
        return pairing
    pairs, notes = inner_frames(pairing.pairs, lambda pair: pair.group, lambda pair: pair.name)
    return replace(pairing, pairs=tuple(pairs), notes=(*pairing.notes, *notes))


def read_bootstrap(pairs: Sequence[MaskFiles], clusters: Path | None, videos: bool, seed: int) -> Bootstrap:
    """How to resample: by the clusters of a CSV file, by sub-folders if they are `videos`, or else image by image."""
    if clusters and videos:
        raise InputError("give either --clusters or --videos, not both")
    if clusters:
        sets = {pair.name: pair.group for pair in pairs}
        return Bootstrap(seed, read_clusters(clusters, list(sets), sets))
    return Bootstrap(seed, {pair.name: pair.group for pair in pairs} if videos else None)


def place_of(pair: MaskFiles, protocol: Protocol) -> dict[str, str]:
    """The name, group and clip of a pair's scores."""
    return (
        {"name": pair.name, "group": "all", "clip": pair.group}
        if protocol.by_clip
        else {"name": pair.name, "group": pair.group}
    )


def _score_pairings(pairings: Sequence[MasksToScore], protocol: Protocol, curves: bool) -> list[list[_Outcome]]:
    """For each method, the outcome of each of its pairs."""
    scales = [folder_scales(pairing.pairs) for pairing in pairings]
    frames: dict[str, dict[int, MaskFiles]] = {}
    for method, pairing in enumerate(pairings):
        for pair in pairing.pairs:
            frames.setdefault(pair.name, {})[method] = pair

    def score(pairs: Mapping[int, MaskFiles]) -> dict[int, _Outcome]:
        truth, outcomes = prepare_truth(read_mask(next(iter(pairs.values())).truth), protocol.structure), {}
        for method, pair in pairs.items():
            levels, reading = _read_map(pair, truth.mask, scales[method])
            outcomes[method] = score_image(truth, levels, protocol, curves=curves, **place_of(pair, protocol)), reading
        return outcomes

    scored = dict(zip(frames, map_in_threads(score, list(frames.values())), strict=True))
    return [[scored[pair.name][method] for pair in pairing.pairs] for method, pairing in enumerate(pairings)]


def _method_scores(
    pairing: MasksToScore, outcomes: Sequence[_Outcome], protocol: Protocol, missing: str, bootstrap: Bootstrap | None
) -> MethodScores:
    readings: dict[Path, list[Reading]] = {}
    for pair, (_, reading) in zip(pairing.pairs, outcomes, strict=True):
        if pair.prediction and reading:
            readings.setdefault(pair.prediction.parent, []).append(reading)
    notes = [note for folder, seen in readings.items() for note in reading_notes(str(folder), seen, protocol.threshold)]
    images = [image for image, _ in outcomes]
    result = summarise(images, protocol, bootstrap)
    result = replace(
        result,
        protocol={**result.protocol, "missing": missing, "resize": "bilinear, to the mask's size"},
        summary={**result.summary, "n_missing": len(pairing.missing)},
        notes=(*pairing.notes, *notes, *result.notes),
        details={"missing": pairing.missing, **result.details},
    )
    curves = {name: found for name, group in by_group(images).items() if (found := mean_curves(group, protocol))}
    return MethodScores(result, images, pairing.pairs, (*pairing.notes, *notes), curves)


def read_arrays(pair: MaskFiles, scales: dict[Path, int]) -> tuple[np.ndarray, np.ndarray, Reading | None]:
    """A pair's mask and map, ready for `score_image`. A missing prediction is empty, and has no reading."""
    mask = read_mask(pair.truth)
    return mask, *_read_map(pair, mask, scales)


def _read_map(pair: MaskFiles, mask: np.ndarray, scales: dict[Path, int]) -> tuple[np.ndarray, Reading | None]:
    if pair.prediction is None:
        return np.zeros(mask.shape, np.uint8), None
    return read_prediction(pair.prediction, mask, scales[pair.prediction.parent])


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
