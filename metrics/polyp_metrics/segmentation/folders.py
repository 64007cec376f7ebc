"""Score folders of masks and predictions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from polyp_metrics.errors import InputError
from polyp_metrics.formats.attributes import Attributes, Place, read_attributes
from polyp_metrics.formats.clusters import read_clusters
from polyp_metrics.formats.mask_reader import MaskReader
from polyp_metrics.formats.pairing import MaskFiles, MasksToScore
from polyp_metrics.formats.predictions import Reading
from polyp_metrics.interop.numbers import plain_numbers
from polyp_metrics.parallel import map_in_threads
from polyp_metrics.segmentation.classes import merged_notes
from polyp_metrics.segmentation.comparison import compare_methods
from polyp_metrics.segmentation.files import MapReader, pair_frames, place_of
from polyp_metrics.segmentation.image import ImageScores, score_image
from polyp_metrics.segmentation.neighbours import neighbour_notes
from polyp_metrics.segmentation.protocols import Protocol
from polyp_metrics.segmentation.summary import Bootstrap, entries_of, summarise
from polyp_metrics.segmentation.truth import prepare_truth
from polyp_metrics.stats.breakdowns import Parts, with_breakdown
from polyp_metrics.stats.summaries import with_comparison
from polyp_metrics.storage.results import Result


@dataclass(frozen=True, eq=False)
class MethodScores:
    """One folder of predictions, scored. `images` and `pairs` are in the same order."""

    result: Result
    images: list[ImageScores]
    pairs: tuple[MaskFiles, ...]
    parts: Parts[list[ImageScores]]


@plain_numbers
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
    by: Path | None = None,
    by_columns: Sequence[str] = (),
    gt_values: str | None = None,
    pred_values: str | None = None,
) -> Result:
    """Score the files under `prediction` against the masks under `truth`.

    `compare` names a second method's predictions, and adds `details["comparison"]`. Intervals resample images, or
    the clusters of a CSV file, or whole sub-folders if they are `videos`; either of those turns `intervals` on.
    `by` is a table of attributes, and adds `details["by"]`.
    """
    protocol = Protocol(protocol) if isinstance(protocol, str) else protocol
    pairings = [pair_frames(truth, folder, protocol, missing) for folder in (prediction, compare) if folder]
    bootstrap = read_bootstrap(pairings[0].pairs, clusters, videos, seed)
    attributes = _attributes(pairings[0], by, by_columns)
    (images, notes), *others = _score_pairings(pairings, protocol, False, gt_values, pred_values)
    resampled = bootstrap if intervals or compare or clusters or videos else None
    hints = neighbour_notes(pairings[0].pairs, images, resampled)
    result = _method(pairings[0], images, [*notes, *hints], protocol, missing, resampled, attributes).result
    if not compare:
        return result
    second, second_notes = others[0]
    result = replace(result, notes=(*result.notes, *(note for note in second_notes if note not in notes)))
    return with_comparison(result, prediction, compare, compare_methods(images, second, protocol, bootstrap))


def score_methods(
    pairings: Mapping[str, MasksToScore],
    protocol: Protocol,
    *,
    missing: str,
    bootstrap: Bootstrap | None,
    by: Path | None,
    by_columns: Sequence[str],
    gt_values: str | None,
    pred_values: str | None,
) -> dict[str, MethodScores]:
    """Score each method as `score_segmentation` does, and keep its curves. Each mask is read and prepared once."""
    attributes = {name: _attributes(pairing, by, by_columns) for name, pairing in pairings.items()}
    scored = _score_pairings(list(pairings.values()), protocol, True, gt_values, pred_values)
    return {
        name: _method(pairing, images, notes, protocol, missing, bootstrap, attributes[name])
        for (name, pairing), (images, notes) in zip(pairings.items(), scored, strict=True)
    }


def read_bootstrap(pairs: Sequence[MaskFiles], clusters: Path | None, videos: bool, seed: int) -> Bootstrap:
    """How to resample: by the clusters of a CSV file, by sub-folders if they are `videos`, or else image by image."""
    if clusters and videos:
        raise InputError("give either --clusters or --videos, not both")
    groups = {pair.name: pair.group for pair in pairs}
    return Bootstrap(seed, read_clusters(clusters, list(groups), groups) if clusters else groups if videos else None)


def _score_pairings(
    pairings: Sequence[MasksToScore], protocol: Protocol, curves: bool, gt_values: str | None, pred_values: str | None
) -> list[tuple[list[ImageScores], list[str]]]:
    """For each method: the scores of its pairs, and notes on how their files were paired and read."""
    truths, classes = MaskReader(gt_values), set[str]()
    readers = [MapReader(pairing.pairs, protocol, truths, pred_values) for pairing in pairings]
    frames: dict[str, dict[int, MaskFiles]] = {}
    for method, pairing in enumerate(pairings):
        for pair in pairing.pairs:
            frames.setdefault(pair.name, {})[method] = pair

    def score(pairs: Mapping[int, MaskFiles]) -> dict[int, tuple[ImageScores, Reading | None]]:
        pair = next(iter(pairs.values()))
        labels, (group, clip) = pair.labels(truths), place_of(pair, protocol)
        classes.update(labels.names)
        maps = {method: readers[method].read(own, labels) for method, own in pairs.items()}
        truth = prepare_truth(labels.polyp, [each.levels for each in maps.values()], protocol.structure, labels.void)
        score_map = partial(
            score_image, truth, protocol=protocol, name=pair.name, group=group, clip=clip, curves=curves
        )
        return {
            method: (score_map(each.levels, classes=each.class_counts), each.reading) for method, each in maps.items()
        }

    scored = dict(zip(frames, map_in_threads(score, list(frames.values())), strict=True))
    of_truth = truths.notes() + ([] if protocol.classes else merged_notes(classes, "--classes"))
    methods = []
    for method, pairing in enumerate(pairings):
        own = {pair.name: scored[pair.name][method] for pair in pairing.pairs}
        notes = readers[method].notes({name: reading for name, (_, reading) in own.items()})
        methods.append(([image for image, _ in own.values()], [*pairing.notes, *of_truth, *notes]))
    return methods


def _attributes(pairing: MasksToScore, by: Path | None, columns: Sequence[str]) -> Attributes | None:
    return read_attributes(by, [Place(pair.group, pair.truth.stem) for pair in pairing.pairs], columns)


def _method(
    pairing: MasksToScore,
    images: list[ImageScores],
    notes: Sequence[str],
    protocol: Protocol,
    missing: str,
    bootstrap: Bootstrap | None,
    attributes: Attributes | None,
) -> MethodScores:
    result, parts = summarise(images, protocol, bootstrap), {}
    result = replace(
        result,
        protocol={**result.protocol, "missing": missing, "resize": "bilinear, to the mask's size"},
        summary={**result.summary, "n_missing": len(pairing.missing)},
        notes=(*notes, *result.notes),
        details={"missing": pairing.missing, **result.details},
    )
    if attributes:
        parts = attributes.parts(lambda own: [images[k] for k in own])
        result = with_breakdown(result, parts, lambda own: entries_of(own, protocol, bootstrap), attributes.notes)
    return MethodScores(result, images, pairing.pairs, parts)
