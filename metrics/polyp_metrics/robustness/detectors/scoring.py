"""Score detectors on a benchmark folder: `details["detection"]` of report.json."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from polyp_metrics.detection.protocol import DetectionProtocol
from polyp_metrics.detection.scores import ALARM_RATE, FP_PER_FRAME, PRECISION
from polyp_metrics.formats.options import ReadOptions
from polyp_metrics.robustness.clusters import FrameClusters, Values
from polyp_metrics.robustness.detectors.boxes import VariantBoxes, find_files, read_boxes
from polyp_metrics.robustness.detectors.frames import IOU, alarms_in_holes, frame_counts, frame_f1, recall_of
from polyp_metrics.robustness.detectors.pooled import DROP_SCORES, PooledScores
from polyp_metrics.robustness.drops import SampleScores
from polyp_metrics.robustness.ladders import find_ladders
from polyp_metrics.robustness.notes import NEAR_ZERO
from polyp_metrics.robustness.summary import Entries, diagnosis_entries, estimate_entries
from polyp_metrics.robustness.weaknesses import SMALLEST_LOSS, Diagnosis, diagnose
from polyp_metrics.stats.resampling import Estimate, widen_unanimous_rate
from polyp_metrics.storage.manifest import Manifest
from polyp_metrics.storage.prediction_records import check_made_for
from polyp_metrics.storage.variants import Variant

_SPECK = 16


@dataclass(frozen=True)
class DetectorResults:
    """`entries` is what report.json holds. The rest is by detector, and is what the page needs."""

    entries: Entries
    boxes: Mapping[str, Mapping[str, VariantBoxes]]
    frame_scores: Mapping[str, SampleScores]
    diagnoses: Mapping[str, Diagnosis]
    cautions: Sequence[str]
    notes: Sequence[str]


def score_detectors(
    bench: Path,
    manifest: Manifest,
    folders: Mapping[str, Path | str],
    clusters: FrameClusters,
    score_threshold: float,
    options: ReadOptions,
) -> DetectorResults:
    """`manifest` holds the samples to score, in order."""
    protocol, variants, ids = DetectionProtocol(IOU, score_threshold), manifest.definitions, manifest.kept_ids
    boxes, notes = {name: dict[str, VariantBoxes]() for name in folders}, list[str]()
    for name, folder in ((name, Path(folder)) for name, folder in folders.items()):
        check_made_for(folder, bench)
        for variant, path in find_files(folder, list(ids)).items():
            boxes[name][variant], read = read_boxes(bench, variant, ids[variant], path, options, protocol)
            notes += [f"{name}: {note}".replace(str(path), str(folder)) for note in read]

    ladders, groups, summary = find_ladders(manifest), dict[str, Entries](), dict[str, Entries]()
    scores, diagnoses, listed, left_out = dict[str, SampleScores](), dict[str, Diagnosis](), dict[str, Entries](), 0
    for name, own in boxes.items():
        pooled = PooledScores(own, clusters)
        groups[name] = {variant: _variant_entries(bench, variants[variant], pooled) for variant in own}
        scores[name], left_out = frame_f1(own, variants)
        diagnoses[name] = found = diagnose(scores[name], ladders, clusters)
        missed = {variant: {id: 1 - value for id, value in recall_of(own[variant]).items()} for variant in own}
        listed[name] = diagnosis_entries(found, "frame_f1", missed.__getitem__)
        real = groups[name]["real"]
        summary[name] = {"n": real["n"], "weaknesses": [each.kind for each in found.weaknesses]}
        summary[name] |= {"editor_harm": found.editor_harm}
        summary[name] |= {key: real[key] for score in DROP_SCORES for key in (score.name, f"{score.name}_ci")}
    if left_out:
        notes.append(
            f"In {left_out} samples, the edit changed the number of true boxes, as when a fold cuts a mask in two. "
            "They count in the detectors' scores and drops, but not in their weaknesses."
        )
    described = {
        "iou_threshold": IOU,
        "score_threshold": score_threshold,
        "min_area": options.min_area,
        "drop": "the score on real minus the score on the variant, each pooled over the frames that both kept",
        "net_drop": "the same, from the variant's control",
        "weaknesses": f"a loss of at least {SMALLEST_LOSS} in the mean F1 of a frame, by the test that Dice gets",
    }
    entries = {"protocol": described, "summary": summary, "groups": groups, "diagnoses": listed}
    cautions = [*_poor_scores(summary), *_specks(next(iter(boxes.values())))]
    return DetectorResults(entries, boxes, scores, diagnoses, cautions, list(dict.fromkeys(notes)))


def _variant_entries(bench: Path, variant: Variant, pooled: PooledScores) -> Entries:
    counts, clusters = frame_counts(pooled.boxes[variant.name]), pooled.clusters
    tp, fp, truth = map(sum, zip(*counts.values(), strict=True))
    alarms = {id: float(false > 0) for id, (_, false, true) in counts.items() if not true}
    entries: Entries = {"n": len(counts), "n_healthy": len(alarms), "tp": tp, "fp": fp, "fn": truth - tp}
    estimates = {score.name: pooled.score(score, variant.name) for score in (PRECISION, *DROP_SCORES)}
    for key, baseline in (("drop", "real"), ("net_drop", variant.control)):
        paired = variant.role in ("control", "edit") and baseline in pooled.boxes
        entries[f"n_{key}"] = len(pooled.shared(str(baseline), variant.name)) if paired else 0
        for score in DROP_SCORES:
            if key == "net_drop" and paired and baseline == "real":
                drop = estimates[f"drop_{score.name}"]
            else:
                drop = pooled.drop(score, str(baseline), variant.name) if paired else Estimate(None)
            estimates[f"{key}_{score.name}"] = drop
    rates: dict[str, Values] = {ALARM_RATE.name: alarms}
    if variant.region == "hole":
        filled, untouched = alarms_in_holes(bench, variant.name, pooled.boxes)
        rates |= {"hole_alarm_rate": filled, "untouched_alarm_rate": untouched}
        added = {id: filled[id] - untouched[id] for id in filled}
        estimates["net_alarm_rate"] = clusters.mean([added], ALARM_RATE.drop_range)
    for key, values in rates.items():
        estimates[key] = widen_unanimous_rate(clusters.mean([values], ALARM_RATE.range), clusters.count(values))
    false = {id: float(each[1]) for id, each in counts.items()}
    return entries | estimate_entries(estimates | {FP_PER_FRAME.name: clusters.mean_score(FP_PER_FRAME, false)})


def _specks(boxes: Mapping[str, VariantBoxes]) -> list[str]:
    """Published masks have stray pixels, and moving a mask can add or erase one."""
    counts = [int(np.sum(found.true_boxes[:, 2:].prod(axis=1) < _SPECK)) for found in boxes.values()]
    caution = (
        f"Up to {max(counts)} of a variant's true boxes are specks of the masks, under {_SPECK} pixels. They count as "
        f"polyps, so a detector that ignores them loses recall, and its drops shift. "
        f"--min-area {_SPECK} leaves them out."
    )
    return [caution] if any(counts) else []


def _poor_scores(summary: Mapping[str, Entries]) -> list[str]:
    return [
        f"{name}: F1 on the real frames is only {scores['f1']:.3f}, which makes its drops meaningless. Check that its "
        "boxes are x, y, width and height in the frame's pixels, and that --score-threshold suits its scores."
        for name, scores in summary.items()
        if scores["f1"] is not None and scores["f1"] < NEAR_ZERO
    ]
