"""Count each segmenter's right and wrong pixels on every sample of a benchmark."""

import unicodedata
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from polyp_metrics.errors import InputError, abridge
from polyp_metrics.formats.images import read_mask
from polyp_metrics.formats.pairing import images_by_stem
from polyp_metrics.formats.predictions import Reading, full_scale, read_prediction, reading_notes
from polyp_metrics.parallel import map_in_threads
from polyp_metrics.segmentation.overlap import Confusion, binarise, confusion
from polyp_metrics.storage.files import list_folder
from polyp_metrics.storage.manifest import Sample, hole_path, mask_path

ALARM_VARIANTS = ("healthy", "sham")
"""The variants that test false alarms rather than Dice."""

UNTOUCHED = "sham/untouched"
"""Stands beside the variants in `Pixels`, and can be no variant's name: each sham's hole, on the real frame."""

Key = tuple[str, str]
"""A sample's variant and id."""


@dataclass(frozen=True)
class PredictionFolder:
    """One segmenter's files, and the stored level that means "certainly polyp" in them."""

    files: Mapping[Key, Path]
    scale: int


Pixels = Mapping[str, Mapping[str, Confusion]]
"""One segmenter's counts, by variant and then by id."""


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
    bench: Path, samples: Sequence[Sample], folders: Mapping[str, PredictionFolder], threshold: float
) -> tuple[dict[str, Pixels], list[str]]:
    """Every segmenter's counts, and notes on how its files were read. Each mask is decoded once for all of them."""

    def count(sample: Sample) -> list[tuple[str, str, Confusion, Reading | None]]:
        truth = read_mask(mask_path(bench, sample.variant, sample.id))
        # A sham still holds its polyp, so only its hole is scored.
        region = _read_hole(bench, sample.id, truth) if sample.variant == "sham" else ...
        shown = {sample.variant: sample.variant} | ({UNTOUCHED: "real"} if sample.variant == "sham" else {})
        outcomes = []
        for name, folder in folders.items():
            for key, variant in shown.items() if (sample.variant, sample.id) in folder.files else ():
                levels, reading = read_prediction(folder.files[variant, sample.id], truth, folder.scale)
                counts = confusion(truth[region], binarise(levels, threshold)[region])
                outcomes.append((name, key, counts, reading if key == variant else None))
        return outcomes

    pixels: dict[str, dict[str, dict[str, Confusion]]] = {name: {} for name in folders}
    readings: dict[str, list[Reading]] = {name: [] for name in folders}
    for sample, outcomes in zip(samples, map_in_threads(count, samples), strict=True):
        for name, key, counts, reading in outcomes:
            pixels[name].setdefault(key, {})[sample.id] = counts
            readings[name] += [] if reading is None else [reading]
    return dict(pixels), [note for name in folders for note in reading_notes(name, readings[name], threshold)]


def _read_hole(bench: Path, sample_id: str, truth: np.ndarray) -> np.ndarray:
    hole = read_mask(path := hole_path(bench, sample_id))
    if hole.shape != truth.shape or not (hole & ~truth).any():
        raise InputError(f"{path}: is not a hole in this frame's healthy tissue")
    return hole & ~truth


def edit_variants(variants: Collection[str]) -> list[str]:
    """The variants that resize or move the polyp."""
    return [variant for variant in variants if variant not in ("real", "control", UNTOUCHED, *ALARM_VARIANTS)]


def drops_of_samples(pixels: Pixels, keys: Collection[Key], baseline: str) -> dict[Key, float]:
    """`paired_drops` for chosen samples of any variants."""
    by_variant = {variant: paired_drops(pixels, variant, baseline) for variant in {variant for variant, _ in keys}}
    return {(variant, name): by_variant[variant][name] for variant, name in keys if name in by_variant[variant]}


def paired_drops(pixels: Pixels, variant: str, baseline: str) -> dict[str, float]:
    """Dice on `baseline` minus Dice on `variant`, for each id that has a polyp in both."""
    before, drops = pixels.get(baseline, {}), {}
    for name, counts in pixels.get(variant, {}).items():
        if (after := counts.dice) is not None and name in before and (start := before[name].dice) is not None:
            drops[name] = start - after
    return drops
