"""What a report says about its frames and files."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from polyp_metrics.errors import abridge
from polyp_metrics.robustness.amounts import empty_variants
from polyp_metrics.robustness.clusters import FrameClusters
from polyp_metrics.robustness.counts import Pixels
from polyp_metrics.robustness.weaknesses import Diagnosis
from polyp_metrics.stats.scores import Score
from polyp_metrics.stats.summaries import few_clusters_notes
from polyp_metrics.storage.manifest import Manifest
from polyp_metrics.storage.votes import REJECTED_IN_REVIEW, read_ballots

NEAR_ZERO = 0.1
"""A segmenter whose Dice on the real frames is lower has nothing to lose."""


def score_warnings(summary: Mapping[str, Mapping[str, Any]]) -> list[str]:
    return [
        f"{name}: Dice on the real frames is only {scores['dice']:.3f}. That is nearly always wrong preprocessing "
        "(input size, normalisation, channel order or logits), and it makes the drops meaningless."
        for name, scores in summary.items()
        if scores["dice"] is not None and scores["dice"] < NEAR_ZERO
    ]


def wide_interval_notes(diagnoses: Mapping[str, Diagnosis], groups: Mapping[str, Any]) -> list[str]:
    """Without this, a loss that is called beyond noise and its interval would seem to contradict each other."""
    hurting = [groups[name][level.step.variant] for name, each in diagnoses.items() for level in each.hurting]
    intervals = (scores["adjusted_drop_ci"] or scores["drop_ci"] for scores in hurting)
    note = (
        "Some losses are beyond noise although their interval includes 0. Chance does not explain them on these "
        "frames, but more frames are needed to say how large they are in general."
    )
    return [note] if any(interval and interval[0] <= 0 for interval in intervals) else []


def unchecked_notes(manifest: Manifest) -> list[str]:
    return [] if manifest.settings.checks else ["The edits were not checked, so a drop may be a faulty edit's doing."]


def undefined_notes(pixels: Mapping[str, Pixels], scores: Sequence[Score]) -> Iterator[str]:
    """HD95 has no value when a polyp is missed, so its drops alone would hide the worst failures."""
    for name, own in pixels.items():
        polyps = [counts for frames in own.values() for counts in frames.values() if counts.has_polyp]
        for score in scores:
            if n := sum(counts.value(score) is None for counts in polyps):
                yield f"{name}: {score.label} leaves out {n} of {len(polyps)} polyp samples, {score.undefined_note}."


def curation_notes(bench: Path, built: Manifest, manifest: Manifest) -> list[str]:
    ballots = [ballot for ballot in read_ballots(bench, built, "curate").values() if ballot.votes]
    seen = {(vote.id, vote.variant) for ballot in ballots for vote in ballot.votes}
    edits = sum(sample.variant != "real" for sample in built.kept)
    rejected = [f"{sample.variant}/{sample.id}" for sample in manifest.samples if sample.reason == REJECTED_IN_REVIEW]
    named = f": {abridge(rejected, 10)}" if rejected else ""
    raters = ", ".join(sorted(ballot.rater for ballot in ballots))
    note = f"Curated by {raters}: {len(seen)} of {edits} edits seen, and {len(rejected)} left out{named}."
    return [note] if ballots else []


def sample_notes(manifest: Manifest, grouped: FrameClusters, clustered: bool) -> Sequence[str]:
    notes = []
    if rejected := sum(sample.verdict != "kept" for sample in manifest.samples):
        notes.append(f"Rejected edits: {rejected}. Each drop is taken over the frames that its variant kept.")
    for variant, reasons in empty_variants(manifest).items():
        alarm = manifest.definitions[variant].role == "alarm"
        missing = "its false alarms were not measured" if alarm else "it is in no score or mean"
        notes.append(f"No {variant} sample was kept, so {missing}. Rejected because: {'; '.join(reasons)}.")
    if healthy := sum(not source.polyps for source in manifest.sources):
        notes.append(f"Source frames with no polyp: {healthy}. They are left out of Dice, and scored under FPR.")
    if grouped.duplicates:
        notes.append(f"Source frames that repeat another: {grouped.duplicates}. Copies are resampled as one.")
    if not clustered:
        notes.append(
            "Frames were taken as independent. If several come from one video or patient, the intervals are too "
            "narrow: group them with --clusters."
        )
    return notes + few_clusters_notes(grouped.of_frame, clustered)
