"""Score segmenters on a benchmark folder."""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from polyp_metrics import __version__
from polyp_metrics.errors import InputError
from polyp_metrics.robustness import drops
from polyp_metrics.robustness.amounts import empty_variants, kept_counts, kept_moves, rejections
from polyp_metrics.robustness.clusters import FrameClusters, find_clusters
from polyp_metrics.robustness.counts import ALARM_VARIANTS, Pixels, PredictionFolder, count_pixels, find_predictions
from polyp_metrics.segmentation.protocols import Protocol
from polyp_metrics.stats import resampling
from polyp_metrics.storage.manifest import MANIFEST_NAME, Manifest, Sample, read_manifest
from polyp_metrics.storage.results import Result
from polyp_metrics.storage.votes import REJECTED_IN_REVIEW, curated, read_ballots

_NEAR_ZERO = 0.1
_ENOUGH_UNITS = 60  # Below this, intervals on skewed drops covered the truth less than 93% of the time in simulation.


@dataclass(frozen=True)
class RobustnessResult:
    """`scores` is what report.json holds. The rest is what it was computed from, and what the pictures need."""

    scores: Result
    bench: Path
    manifest: Manifest
    pixels: Mapping[str, Pixels]
    folders: Mapping[str, PredictionFolder]
    units: FrameClusters


def score_robustness(
    bench: Path | str,
    predictions: Mapping[str, Path | str],
    *,
    threshold: float = 0.5,
    clusters: Path | None = None,
    seed: int = 0,
    prompted: Collection[str] = (),
    provenance: Mapping[str, Mapping[str, Any]] | None = None,
) -> RobustnessResult:
    """Score each named folder of predictions, `<variant>/<id>.png`, on the samples that checks and curators kept.

    `clusters` is a CSV file that groups frames by video or patient. A segmenter in `prompted` is given a box from the
    truth, so it has no FPR and needs no predictions for polyp-free frames. `provenance` maps a segmenter's name to
    facts that the report should record, such as the hash of its weights.
    """
    bench, protocol = Path(bench), Protocol(threshold=threshold)
    if not predictions:
        raise InputError("name at least one folder of predictions, as NAME=DIR")
    if unknown := sorted(set(prompted) - set(predictions)):
        raise InputError(f"{unknown[0]} is marked as prompted, but is not among the segmenters")
    built = read_manifest(bench)
    manifest = curated(bench, built)
    samples = _kept_samples(bench, manifest)
    with_polyp = {source.id for source in manifest.sources if source.polyps}
    promptable = [sample for sample in samples if sample.id in with_polyp and sample.variant not in ALARM_VARIANTS]
    if prompted and not promptable:
        raise InputError(f"{bench}: has no polyp to prompt a segmenter with")
    folders = {
        name: find_predictions(Path(folder), promptable if name in prompted else samples, bench)
        for name, folder in predictions.items()
    }
    units = find_clusters(bench, sorted({sample.id for sample in samples}), clusters, seed)
    pixels, read_notes = count_pixels(bench, samples, folders, threshold)

    variants = list(dict.fromkeys(["real", *manifest.variants]))
    groups = {
        name: {variant: drops.variant_scores(own, variant, units, name in prompted) for variant in variants}
        for name, own in pixels.items()
    }
    summary = {name: drops.summary_scores(own, units) for name, own in pixels.items()}
    described = protocol.describe() | {
        "drop": "Dice on real minus Dice on the variant, over the same frames",
        "net_drop": "Dice on control minus Dice on the variant, over the same frames",
        "intervals": {
            "method": resampling.METHOD,
            "resamples": resampling.RESAMPLES,
            "seed": seed,
            "unit": "cluster" if clusters else "frame",
            "units": len(set(units.of_frame.values())),
        },
    }
    resized = kept_moves(manifest, "size-")
    details = {
        "breakdowns": {name: drops.breakdowns(own, manifest.sources, units) for name, own in pixels.items()},
        "directions": {name: drops.directions(own, resized, units) for name, own in pixels.items()},
        "comparisons": drops.comparisons(pixels, units),
        "kept": kept_counts(manifest),
        "rejected": rejections(manifest),
        "provenance": _provenance(bench, manifest)
        | {"segmenters": {n: {"prompted": n in prompted, **(provenance or {}).get(n, {})} for n in predictions}},
    }
    notes = [*manifest.notes, *_score_warnings(summary), *read_notes, *_sample_notes(manifest, units, bool(clusters))]
    notes += _curation_notes(bench, built, manifest)
    scores = Result(described, summary, groups, tuple(notes), details)
    return RobustnessResult(scores, bench, manifest, pixels, folders, units)


def _kept_samples(bench: Path, manifest: Manifest) -> list[Sample]:
    order = {variant: place for place, variant in enumerate(dict.fromkeys(["real", *manifest.variants]))}
    kept = [sample for sample in manifest.samples if sample.verdict == "kept"]
    real = {sample.id for sample in kept if sample.variant == "real"} & {source.id for source in manifest.sources}
    if not real:
        raise InputError(f"{bench}: has no `real` samples to measure a drop from; build it with the variant real")
    if len({(sample.variant, sample.id) for sample in kept}) < len(kept):
        raise InputError(f"{bench / MANIFEST_NAME}: lists a sample twice")
    if stray := next((sample for sample in kept if sample.id not in real or sample.variant not in order), None):
        raise InputError(f"{bench / MANIFEST_NAME}: {stray.variant}/{stray.id} has no real source or no listed variant")
    return sorted(kept, key=lambda sample: (order[sample.variant], sample.id))


def _provenance(bench: Path, manifest: Manifest) -> dict[str, Any]:
    return {
        "scored_by": f"polyp-metrics {__version__}",
        "benchmark": {
            "made_by": manifest.made_by,
            **asdict(manifest.settings),
            "manifest_sha256": hashlib.sha256((bench / MANIFEST_NAME).read_bytes()).hexdigest(),
        },
    }


def _score_warnings(summary: Mapping[str, Mapping[str, Any]]) -> list[str]:
    return [
        f"{name}: Dice on the real frames is only {scores['dice']:.3f}. That is nearly always wrong preprocessing "
        "(input size, normalisation, channel order or logits), and it makes the drops meaningless."
        for name, scores in summary.items()
        if scores["dice"] is not None and scores["dice"] < _NEAR_ZERO
    ]


def _curation_notes(bench: Path, built: Manifest, manifest: Manifest) -> list[str]:
    ballots = [ballot for ballot in read_ballots(bench, built, "curate").values() if ballot.votes]
    seen = {(vote.id, vote.variant) for ballot in ballots for vote in ballot.votes}
    edits = sum(sample.verdict == "kept" and sample.variant != "real" for sample in built.samples)
    rejected = sum(sample.reason == REJECTED_IN_REVIEW for sample in manifest.samples)
    raters = ", ".join(sorted(ballot.rater for ballot in ballots))
    return [f"Curated by {raters}: {len(seen)} of {edits} edits seen, and {rejected} left out."] if ballots else []


def _sample_notes(manifest: Manifest, units: FrameClusters, clustered: bool) -> Sequence[str]:
    notes = [] if manifest.settings.checks else ["The edits were not checked, so a drop may be a faulty edit's doing."]
    if rejected := sum(sample.verdict != "kept" for sample in manifest.samples):
        notes.append(f"Rejected edits: {rejected}. Each drop is taken over the frames that its variant kept.")
    for variant, reasons in empty_variants(manifest).items():
        missing = "its false alarms were not measured" if variant in ALARM_VARIANTS else "it is in no score or mean"
        notes.append(f"No {variant} sample was kept, so {missing}. Rejected because: {'; '.join(reasons)}.")
    if healthy := sum(not source.polyps for source in manifest.sources):
        notes.append(f"Source frames with no polyp: {healthy}. They are left out of Dice, and scored under FPR.")
    if units.duplicates:
        notes.append(f"Source frames that repeat another: {units.duplicates}. Copies are resampled as one.")
    if not clustered:
        notes.append(
            "Frames were taken as independent. If several come from one video or patient, the intervals are too "
            "narrow: group them with --clusters."
        )
    if (count := len(set(units.of_frame.values()))) < _ENOUGH_UNITS:
        notes.append(f"Independent {'clusters' if clustered else 'frames'}: only {count}, so the intervals are rough.")
    return notes
