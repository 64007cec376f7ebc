"""Count each segmenter's right and wrong pixels on every sample of a benchmark."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from polyp_metrics.errors import InputError, abridge
from polyp_metrics.formats.images import read_mask
from polyp_metrics.formats.pairing import images_by_stem
from polyp_metrics.formats.predictions import Reading, full_scale, read_prediction, reading_notes
from polyp_metrics.parallel import map_in_threads
from polyp_metrics.segmentation.overlap import Confusion
from polyp_metrics.segmentation.scores import DICE, FPR, IOU, segmented_image
from polyp_metrics.stats.scores import Score
from polyp_metrics.storage.files import list_folder
from polyp_metrics.storage.manifest import Manifest, Sample, hole_path, mask_path

Key = tuple[str, str]
"""A sample's variant and id."""


@dataclass(frozen=True)
class PredictionFolder:
    """One segmenter's files, and the stored level that means "certainly polyp" in them."""

    files: Mapping[Key, Path]
    scale: int


@dataclass(frozen=True)
class SampleCounts(Confusion):
    """`extra` holds the values of the caller's scores. They may need the masks, which are too large to keep."""

    extra: Mapping[str, float | None]

    def value(self, score: Score) -> float | None:
        return self.extra[score.name] if score.name in self.extra else score.value(self)

    # The first release offered these three, through `RobustnessResult.pixels`.
    dice, iou, fpr = property(DICE.value), property(IOU.value), property(FPR.value)


Pixels = Mapping[str, Mapping[str, SampleCounts]]
"""One segmenter's counts, by variant and then by id."""


def untouched(variant: str) -> str:
    """The key in `Pixels` for this variant's holes on the real frames. No variant can have such a name."""
    return f"{variant}/untouched"


def find_predictions(folder: Path, samples: Sequence[Sample], bench: Path) -> PredictionFolder:
    """The file of each of `samples`. All must be there, since segmenters are compared on the same frames."""
    present = {path.name for path in list_folder(folder)}
    stems = {variant: images_by_stem(folder / variant) for variant in present & {s.variant for s in samples}}
    found = {(s.variant, s.id): stems.get(s.variant, {}).get(unicodedata.normalize("NFC", s.id)) for s in samples}
    files = {key: path for key, path in found.items() if path}
    if not files:
        raise InputError(f"no file in {folder} pairs with a sample of {bench}; expected {folder}/<variant>/<id>.png")
    if absent := [f"{variant}/{name}.png" for variant, name in found if (variant, name) not in files]:
        raise InputError(f"{folder}: {len(absent)} of {len(samples)} predictions are missing: {abridge(absent)}")
    return PredictionFolder(files, full_scale(files.values()))


def count_pixels(
    bench: Path, manifest: Manifest, folders: Mapping[str, PredictionFolder], threshold: float, extra: Sequence[Score]
) -> tuple[dict[str, Pixels], list[str]]:
    """Every segmenter's counts, and notes on how its files were read. Each mask is decoded once for all of them."""

    def count(sample: Sample) -> list[tuple[str, str, SampleCounts, Reading | None]]:
        truth = read_mask(mask_path(bench, sample.variant, sample.id))
        in_hole = manifest.definitions[sample.variant].region == "hole"
        region = _read_hole(bench, sample, truth) if in_hole else ...
        shown = {sample.variant: sample.variant} | ({untouched(sample.variant): "real"} if in_hole else {})
        outcomes = []
        for name, folder in folders.items():
            for key, variant in shown.items() if (sample.variant, sample.id) in folder.files else ():
                levels, reading = read_prediction(folder.files[variant, sample.id], truth, folder.scale)
                image = segmented_image(truth[region], levels[region], threshold)
                values = {score.name: None if in_hole else score.value(image) for score in extra}
                counts = SampleCounts(image.tp, image.fp, image.fn, image.tn, values)
                outcomes.append((name, key, counts, reading if key == variant else None))
        return outcomes

    pixels: dict[str, dict[str, dict[str, SampleCounts]]] = {name: {} for name in folders}
    readings: dict[str, list[Reading]] = {name: [] for name in folders}
    for sample, outcomes in zip(manifest.kept, map_in_threads(count, manifest.kept), strict=True):
        for name, key, counts, reading in outcomes:
            pixels[name].setdefault(key, {})[sample.id] = counts
            readings[name] += [] if reading is None else [reading]
    return dict(pixels), [note for name in folders for note in reading_notes(name, readings[name], threshold)]


def _read_hole(bench: Path, sample: Sample, truth: np.ndarray) -> np.ndarray:
    hole = read_mask(path := hole_path(bench, sample.variant, sample.id))
    if hole.shape != truth.shape or not (hole & ~truth).any():
        raise InputError(f"{path}: is not a hole in this frame's healthy tissue")
    return hole & ~truth
