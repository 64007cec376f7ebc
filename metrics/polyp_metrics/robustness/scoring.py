"""Score segmenters and detectors on a benchmark folder."""

import hashlib
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from polyp_metrics import __version__
from polyp_metrics.errors import InputError
from polyp_metrics.formats.options import ReadOptions
from polyp_metrics.formats.sequences import benchmark_video_notes
from polyp_metrics.interop.numbers import plain_numbers
from polyp_metrics.robustness.amounts import kept_counts, rejections, scale_changes
from polyp_metrics.robustness.clusters import FrameClusters, find_clusters
from polyp_metrics.robustness.counts import (
    MISSED_RATE,
    Pixels,
    PredictionFolder,
    count_pixels,
    find_predictions,
    sample_scores,
    values_of,
)
from polyp_metrics.robustness.detectors.scoring import DetectorResults, score_detectors
from polyp_metrics.robustness.ladders import find_ladders
from polyp_metrics.robustness.notes import (
    curation_notes,
    sample_notes,
    score_warnings,
    unchecked_notes,
    undefined_notes,
    wide_interval_notes,
)
from polyp_metrics.robustness.summary import (
    breakdowns,
    comparisons,
    diagnosis_entries,
    directions,
    summary_entries,
    variant_entries,
)
from polyp_metrics.robustness.trackers.scoring import ClipsResult
from polyp_metrics.robustness.weaknesses import SMALLEST_LOSS, Diagnosis, diagnose
from polyp_metrics.segmentation.protocols import Protocol
from polyp_metrics.segmentation.scores import DICE, HD95, IOU, PRECISION, RECALL
from polyp_metrics.stats.scores import Score
from polyp_metrics.stats.summaries import describe_intervals
from polyp_metrics.storage.manifest import MANIFEST_NAME, Manifest, read_manifest, unlisted_notes
from polyp_metrics.storage.results import Result
from polyp_metrics.storage.votes import curated

_BUILT_IN = {score.name: score for score in (DICE, IOU, PRECISION, RECALL, HD95)}
# A score's name becomes a key of report.json, and a part of other keys.
_TAKEN = r"n|n_healthy|dice|iou|fpr|fpr_healthy|(net_)?alarm_rate|first|second|segmenter|variant|"
_TAKEN += r"missed_rate|weaknesses|editor_harm|"
_TAKEN += r"(\w+_)?(drop|ci|p_value|worst|verdict|untouched|paper)(_\w+)?"


@dataclass(frozen=True)
class RobustnessResult:
    """`scores` is what report.json holds. The rest is what it was computed from, and what the pictures need."""

    scores: Result
    bench: Path
    manifest: Manifest
    pixels: Mapping[str, Pixels]
    folders: Mapping[str, PredictionFolder]
    units: FrameClusters
    drop_scores: Sequence[Score] = (DICE,)
    diagnoses: Mapping[str, Diagnosis] = field(default_factory=dict, kw_only=True)
    detection: DetectorResults | None = field(default=None, kw_only=True)
    tracking: ClipsResult | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if not self.diagnoses:  # The first release had no such field.
            dice = {name: sample_scores(DICE, own, self.manifest.definitions) for name, own in self.pixels.items()}
            ladders = find_ladders(self.manifest)
            object.__setattr__(self, "diagnoses", {name: diagnose(dice[name], ladders, self.units) for name in dice})


@plain_numbers
def score_robustness(
    bench: Path | str,
    predictions: Mapping[str, Path | str],
    *,
    threshold: float = 0.5,
    clusters: Path | None = None,
    seed: int = 0,
    prompted: Collection[str] = (),
    provenance: Mapping[str, Mapping[str, Any]] | None = None,
    extra_scores: Iterable[str | Score] = (),
    pred_values: str | None = None,
    detectors: Mapping[str, Path | str] | None = None,
    score_threshold: float = 0.25,
    min_area: int = 1,
    pred_format: str | None = None,
    pred_columns: str | None = None,
) -> RobustnessResult:
    """Score each named folder of predictions, `<variant>/<id>.png`, on the samples that checks and curators kept.

    `clusters` is a CSV file that groups frames by video or patient. A segmenter in `prompted` is given a box from the
    truth, so it has no FPR and needs no predictions for polyp-free frames. `provenance` maps a segmenter's name to
    facts that the report should record, such as the hash of its weights.

    The report gives drops in Dice, and in each of `extra_scores`: iou, precision, recall, hd95, or your own `Score`.

    A folder in `detectors` has a file or a folder for each variant, which is read as `score_detection` reads it, with
    `min_area`, `pred_format` and `pred_columns`. Boxes under `score_threshold` count only in AP. With detectors,
    `predictions` may be empty.
    """
    bench, protocol, drop_scores = Path(bench), Protocol(threshold=threshold), choose_scores(extra_scores)
    if not (predictions or detectors):
        raise InputError("name at least one folder of predictions, as NAME=DIR")
    if unknown := sorted(set(prompted) - set(predictions)):
        raise InputError(f"{unknown[0]} is marked as prompted, but is not among the segmenters")
    built = read_manifest(bench)
    manifest = curated(bench, built)
    ordered = _in_order(bench, manifest)
    if prompted and not manifest.promptable:
        raise InputError(f"{bench}: has no polyp to prompt a segmenter with")
    folders = {
        name: find_predictions(
            Path(folder), ordered.promptable if name in prompted else ordered.kept, bench, pred_values
        )
        for name, folder in predictions.items()
    }
    grouped = find_clusters(bench, manifest, clusters, seed)
    reading = ReadOptions(
        min_area=min_area, pred_format=pred_format, pred_columns=pred_columns, pred_values=pred_values
    )
    detection = score_detectors(bench, ordered, detectors, grouped, score_threshold, reading) if detectors else None
    pixels, read_notes = count_pixels(bench, ordered, folders, threshold, drop_scores[1:])

    variants = manifest.definitions
    scored = {name: [sample_scores(score, own, variants) for score in drop_scores] for name, own in pixels.items()}
    groups = {
        name: {v.name: variant_entries(own, scored[name], v, grouped, name in prompted) for v in variants.values()}
        for name, own in pixels.items()
    }
    ladders = find_ladders(manifest)
    diagnoses = {name: diagnose(dice, ladders, grouped) for name, (dice, *_) in scored.items()}
    summary = {
        name: summary_entries(scored[name], grouped)
        | {"weaknesses": [each.kind for each in diagnosis.weaknesses], "editor_harm": diagnosis.editor_harm}
        for name, diagnosis in diagnoses.items()
    }
    described = protocol.describe() | {
        "drop": "Dice on real minus Dice on the variant, over the same frames",
        "net_drop": "Dice on control minus Dice on the variant, over the same frames",
        "adjusted_drop": "the Dice that the outline error on control would give on the new mask, minus the Dice there",
        "weaknesses": f"a loss of at least {SMALLEST_LOSS} in Dice, at 5% over all levels by permutation tests",
        "intervals": describe_intervals(grouped.of_frame, bool(clusters), seed),
    }
    if drop_scores[1:]:
        described["extra_scores"] = {score.name: score.describe() for score in drop_scores[1:]}
    resized = scale_changes(manifest)
    cautions = [*score_warnings(summary), *(detection.cautions if detection else ()), *unchecked_notes(manifest)]
    cautions += [] if clusters else benchmark_video_notes(bench, manifest)
    details = {
        "cautions": cautions,
        "diagnoses": {
            name: diagnosis_entries(diagnosis, "dice", partial(values_of, MISSED_RATE, pixels[name]))
            for name, diagnosis in diagnoses.items()
        },
        "breakdowns": {name: breakdowns(dice, manifest.sources, grouped) for name, (dice, *_) in scored.items()},
        "directions": {name: directions(dice, resized, grouped) for name, (dice, *_) in scored.items()},
        "comparisons": comparisons(scored, grouped),
        "kept": kept_counts(manifest),
        "rejected": rejections(manifest),
        "provenance": _provenance(bench, manifest)
        | {"segmenters": {n: {"prompted": n in prompted, **(provenance or {}).get(n, {})} for n in predictions}},
    }
    notes = [*manifest.notes, *cautions, *read_notes, *sample_notes(manifest, grouped, bool(clusters))]
    notes += [*curation_notes(bench, built, manifest), *undefined_notes(pixels, drop_scores[1:])]
    notes += [*wide_interval_notes(diagnoses, groups), *unlisted_notes(bench, manifest)]
    if detection:
        details["detection"] = detection.entries
        notes += detection.notes
    result = Result(described, summary, groups, tuple(notes), details)
    return RobustnessResult(
        result, bench, manifest, pixels, folders, grouped, drop_scores, diagnoses=diagnoses, detection=detection
    )


def with_tracking(result: RobustnessResult, tracking: ClipsResult) -> RobustnessResult:
    details = {**result.scores.details, "tracking": vars(tracking.scores)}
    return replace(result, scores=replace(result.scores, details=details), tracking=tracking)


def choose_scores(scores: Iterable[str | Score]) -> list[Score]:
    """Dice, and then the others."""
    chosen = {"dice": DICE}
    for each in [scores] if isinstance(scores, str | Score) else scores:
        if not isinstance(score := _BUILT_IN.get(each, each) if isinstance(each, str) else each, Score):
            raise InputError(f"unknown score {each!r}; choose from {', '.join(_BUILT_IN)}")
        taken = score not in _BUILT_IN.values() and re.fullmatch(_TAKEN, score.name)
        if taken or chosen.setdefault(score.name, score) is not score:
            raise InputError(f"the report already uses the name {score.name}; give the score another name")
    return list(chosen.values())


def _in_order(bench: Path, manifest: Manifest) -> Manifest:
    """The manifest with its samples sorted by variant and id, if they can be scored."""
    kept, order = manifest.kept, list(manifest.definitions)
    real = {sample.id for sample in kept if sample.variant == "real"} & {source.id for source in manifest.sources}
    if not real:
        raise InputError(f"{bench}: has no `real` samples to measure a drop from; build it with the variant real")
    if len({(sample.variant, sample.id) for sample in kept}) < len(kept):
        raise InputError(f"{bench / MANIFEST_NAME}: lists a sample twice")
    if stray := next((sample for sample in kept if sample.id not in real), None):
        raise InputError(f"{bench / MANIFEST_NAME}: {stray.variant}/{stray.id} has no real source")
    return replace(manifest, samples=tuple(sorted(kept, key=lambda sample: (order.index(sample.variant), sample.id))))


def _provenance(bench: Path, manifest: Manifest) -> dict[str, Any]:
    return {
        "scored_by": f"polyp-metrics {__version__}",
        "benchmark": {
            "made_by": manifest.made_by,
            **asdict(manifest.settings),
            "manifest_sha256": hashlib.sha256((bench / MANIFEST_NAME).read_bytes()).hexdigest(),
        },
    }
