"""Count each segmenter's right and wrong pixels on every sample of a benchmark."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from polyp_metrics.errors import InputError, abridge
from polyp_metrics.formats.listings import maps_by_stem
from polyp_metrics.formats.predictions import Reading, Scale, full_scale, read_prediction, reading_notes
from polyp_metrics.parallel import map_in_threads
from polyp_metrics.robustness.clusters import Key, Values
from polyp_metrics.robustness.drops import SampleScores, baseline_of
from polyp_metrics.robustness.outlines import outline_error
from polyp_metrics.robustness.truths import Truth, read_truths
from polyp_metrics.segmentation.overlap import Confusion
from polyp_metrics.segmentation.scores import DICE, FPR, IOU, segmented_image
from polyp_metrics.stats.scores import Score
from polyp_metrics.storage.files import list_folder
from polyp_metrics.storage.manifest import Manifest, Sample, Source
from polyp_metrics.storage.prediction_records import check_made_for
from polyp_metrics.storage.variants import Variant

MISSED_RATE = Score("missed_rate", lambda counts: counts.missed, label="Missed", higher_is_better=False, binary=True)


@dataclass(frozen=True)
class PredictionFolder:
    """One segmenter's files, and the stored level that means "certainly polyp" in them."""

    files: Mapping[Key, Path]
    scale: Scale


@dataclass(frozen=True)
class SampleCounts(Confusion):
    """The pixel counts, and whatever else needs the masks, which are too large to keep.

    `extra` holds the values of the caller's scores. `missed` is the share of the frame's polyps that were not found.
    If an edit changed the mask, `carried_dice` is what the outline error on its baseline would score on the new one.
    """

    extra: Mapping[str, float | None]
    missed: float | None = None
    carried_dice: float | None = None

    def value(self, score: Score) -> float | None:
        """`score` is one of the caller's, which were checked as they were computed, or one of the report's own."""
        return self.extra[score.name] if score.name in self.extra else score.compute(self)

    # The first release offered these three, through `RobustnessResult.pixels`.
    dice, iou, fpr = property(DICE.value), property(IOU.value), property(FPR.value)


Pixels = Mapping[str, Mapping[str, SampleCounts]]
"""One segmenter's counts, by variant and then by id."""


def values_of(score: Score, pixels: Pixels, variant: str) -> Values:
    return {id: value for id, counts in pixels.get(variant, {}).items() if (value := counts.value(score)) is not None}


def sample_scores(score: Score, pixels: Pixels, variants: Mapping[str, Variant]) -> SampleScores:
    values = {name: values_of(score, pixels, name) for name in variants if name in pixels}
    if score is not DICE:
        return SampleScores(score, values, variants)
    carried = {v: {id: c.carried_dice for id, c in pixels[v].items() if c.carried_dice is not None} for v in values}
    return SampleScores(score, values, variants, carried)


def untouched(variant: str) -> str:
    """The key in `Pixels` for this variant's holes on the real frames. No variant can have such a name."""
    return f"{variant}/untouched"


def find_predictions(
    folder: Path, samples: Sequence[Sample], bench: Path, values: str | None = None
) -> PredictionFolder:
    """The file of each of `samples`. All must be there, since segmenters are compared on the same frames."""
    present = {path.name for path in list_folder(folder)}
    check_made_for(folder, bench)
    stems = {variant: maps_by_stem(folder / variant) for variant in present & {s.variant for s in samples}}
    found = {(s.variant, s.id): stems.get(s.variant, {}).get(unicodedata.normalize("NFC", s.id)) for s in samples}
    files = {key: path for key, path in found.items() if path}
    if not files:
        raise InputError(f"no file in {folder} pairs with a sample of {bench}; expected {folder}/<variant>/<id>.png")
    if absent := [f"{variant}/{name}.png" for variant, name in found if (variant, name) not in files]:
        raise InputError(f"{folder}: {len(absent)} of {len(samples)} predictions are missing: {abridge(absent)}")
    return PredictionFolder(files, full_scale(files.values(), values))


def count_pixels(
    bench: Path, manifest: Manifest, folders: Mapping[str, PredictionFolder], threshold: float, extra: Sequence[Score]
) -> tuple[dict[str, Pixels], list[str]]:
    """Every segmenter's counts, and notes on how its files were read. Each mask is decoded once for all of them."""
    if not folders:
        return {}, []
    kept: dict[str, list[Variant]] = {}
    for sample in manifest.kept:
        kept.setdefault(sample.id, []).append(manifest.definitions[sample.variant])
    present = {sample.variant for sample in manifest.kept}
    baselines = {name: baseline_of(variant, present) for name, variant in manifest.definitions.items()}

    def count(source: Source) -> list[tuple[dict[str, SampleCounts], list[Reading]]]:
        truths = read_truths(bench, source, kept[source.id], baselines)
        return [_count_frame(source.id, truths, folder, threshold, extra) for folder in folders.values()]

    sources = sorted((source for source in manifest.sources if source.id in kept), key=lambda source: source.id)
    pixels: dict[str, dict[str, dict[str, SampleCounts]]] = {name: {} for name in folders}
    readings: dict[str, list[Reading]] = {name: [] for name in folders}
    for source, outcomes in zip(sources, map_in_threads(count, sources), strict=True):
        for name, (counts, read) in zip(folders, outcomes, strict=True):
            readings[name] += read
            for key, each in counts.items():
                pixels[name].setdefault(key, {})[source.id] = each
    return dict(pixels), [note for name in folders for note in reading_notes(name, readings[name], threshold)]


def _count_frame(
    frame: str, truths: Mapping[str, Truth], folder: PredictionFolder, threshold: float, extra: Sequence[Score]
) -> tuple[dict[str, SampleCounts], list[Reading]]:
    """One segmenter on every variant of a frame."""
    counts, readings, errors = {}, [], {}
    baselines = {truth.reshaped_from for truth in truths.values()}
    for variant, truth in truths.items():
        if (variant, frame) not in folder.files:
            continue
        levels, reading = read_prediction(folder.files[variant, frame], truth.mask, folder.scale)
        readings.append(reading)
        if truth.hole is not None:
            on_real, _ = read_prediction(folder.files["real", frame], truth.mask, folder.scale)
            for key, shown in ((variant, levels), (untouched(variant), on_real)):
                image = segmented_image(truth.mask[truth.hole], shown[truth.hole], threshold)
                counts[key] = SampleCounts(image.tp, image.fp, image.fn, image.tn, {s.name: None for s in extra})
            continue
        image = segmented_image(truth.mask, levels, threshold)
        values = {score.name: score.value(image) for score in extra}
        counts[variant] = SampleCounts(image.tp, image.fp, image.fn, image.tn, values, truth.missed(image))
        if truth.rings and variant in baselines:
            errors[variant] = outline_error(truth.rings, image.predicted)
    for variant, truth in truths.items():
        if truth.rings and truth.reshaped_from in errors and variant in counts:
            counts[variant] = replace(counts[variant], carried_dice=errors[truth.reshaped_from].dice_on(truth.rings))
    return counts, readings
