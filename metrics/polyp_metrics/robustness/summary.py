"""The entries of report.json: scores for each variant, over all edits, and by kind of frame."""

from collections.abc import Callable, Mapping, Sequence
from itertools import combinations
from typing import Any

from polyp_metrics.parallel import map_in_threads
from polyp_metrics.robustness.clusters import FrameClusters, Key, Values
from polyp_metrics.robustness.counts import MISSED_RATE, Pixels, untouched, values_of
from polyp_metrics.robustness.drops import SampleScores
from polyp_metrics.robustness.weaknesses import Diagnosis, Level
from polyp_metrics.segmentation.scores import ALARM_RATE, DICE, FPR, FPR_HEALTHY, IOU
from polyp_metrics.stats.limits import Span
from polyp_metrics.stats.resampling import CONFIDENCE, FEWEST_CLUSTERS, Estimate
from polyp_metrics.stats.scores import Score
from polyp_metrics.storage.manifest import Source
from polyp_metrics.storage.variants import Variant

VARIANT_SCORES = (DICE, IOU, FPR, FPR_HEALTHY, ALARM_RATE, MISSED_RATE)
"""Every variant has the mean of these."""

POLYP_SIZES = {"under 2%": 0.02, "2% to 10%": 0.10, "10% or more": float("inf")}
"""Each class of polyp, and the share of the frame at which it ends."""

Entries = dict[str, Any]


def key_of(score: Score, key: str) -> str:
    """The key in report.json: `drop` is the drop in Dice, and `drop_iou` is the drop in IoU."""
    return key if score is DICE else f"{key}_{score.name}"


def variant_entries(
    pixels: Pixels, scored: Sequence[SampleScores], variant: Variant, clusters: FrameClusters, prompted: bool
) -> Entries:
    """`groups[segmenter][variant]`."""
    frames = pixels.get(variant.name, {})
    counts = {"n": len(frames), "n_healthy": sum(not each.has_polyp for each in frames.values())}
    estimates = {}
    for score in [*VARIANT_SCORES, *(own.score for own in scored if own.score not in VARIANT_SCORES)]:
        values = {} if prompted and score is FPR else values_of(score, pixels, variant.name)
        estimates[score.name] = clusters.mean_score(score, values)
    for own in scored:
        for key in own.kinds_of_drop:
            drops = own.drops(variant.name, key)
            counts[key_of(own.score, f"n_{key}")] = len(drops)
            estimates[key_of(own.score, key)] = clusters.mean([drops], own.score.drop_range)
    if variant.region == "hole":
        for score in (FPR, ALARM_RATE):
            values = values_of(score, pixels, untouched(variant.name))
            estimates[f"untouched_{score.name}"] = clusters.mean_score(score, values)
        before, after = (values_of(ALARM_RATE, pixels, name) for name in (untouched(variant.name), variant.name))
        added = {id: after[id] - before[id] for id in after}
        estimates["net_alarm_rate"] = clusters.mean([added], ALARM_RATE.drop_range)
    return counts | estimate_entries(estimates)


def summary_entries(scored: Sequence[SampleScores], clusters: FrameClusters) -> Entries:
    """`summary[segmenter]`. `paper_average` counts the controls as edits, as Polyp-E's Table II does."""
    entries: Entries = {"n": len(scored[0].values["real"])}
    for own in scored:
        controls, edits = own.with_role("control"), own.with_role("edit")
        columns = [own.drops(variant) for variant in controls + edits] if controls and edits else []
        means = {edit: sum(drops.values()) / len(drops) for edit in edits if (drops := own.drops(edit))}
        worst = max(means, key=means.__getitem__, default=None)
        found = {"paper_average": clusters.mean(columns, own.score.drop_range).value, "worst_edit": worst}
        for key in own.kinds_of_drop[:2]:
            drops = own.drops(worst, key) if worst else {}
            found[f"worst_{key}_verdict"] = _verdict(drops, own.score.drop_range, clusters, len(means))
        entries |= _overall(own, clusters) | {key_of(own.score, key): value for key, value in found.items()}
    return entries


def diagnosis_entries(diagnosis: Diagnosis, score: str, missed_on: Callable[[str], Values]) -> Entries:
    """`details["diagnoses"][model]`. `score` is the key of a level's value, and `missed_on` takes a variant."""

    def level_entries(level: Level) -> Entries:
        missed = level.means(missed_on(level.baseline), missed_on(level.step.variant))
        return {
            "variant": level.step.variant,
            "direction": level.step.direction or None,
            "baseline": level.baseline,
            "n": len(level.frames),
            score: level.value,
            f"expected_{score}": level.expected,
            "loss": level.loss,
            "p_value": level.p_value,
            "hurts": level.hurts,
            **dict(zip(("baseline_missed_rate", "missed_rate"), missed, strict=True)),
        }

    return {
        "weaknesses": [
            {"kind": each.kind, "breaks_at": [*map(level_entries, each.breaks)], "worst": level_entries(each.worst)}
            for each in diagnosis.weaknesses
        ],
        "controls": [*map(level_entries, diagnosis.controls)],
        "ladders": {
            kind: [level_entries(level) for arm in arms for level in arm] for kind, arms in diagnosis.ladders.items()
        },
    }


def polyp_size(share: float) -> str:
    """The class of a polyp that covers this share of the frame."""
    return next(label for label, end in POLYP_SIZES.items() if share < end)


def breakdowns(own: SampleScores, sources: Sequence[Source], clusters: FrameClusters) -> dict[str, dict[str, Entries]]:
    """The score on `real` and the mean drops, for each data set and for each class of polyp size."""
    polyps = [source for source in sources if source.polyps]
    sizes = {source.id: polyp_size(source.polyp_share) for source in polyps}
    datasets = {source.id: source.dataset for source in polyps}

    def split(labels: Mapping[str, str], order: Sequence[str]) -> dict[str, Entries]:
        members = {label: {id for id in labels if labels[id] == label} for label in order}
        parts = {label: own.only(ids) for label, ids in members.items() if ids}
        return {label: {"n": len(part.values["real"])} | _overall(part, clusters) for label, part in parts.items()}

    return {"dataset": split(datasets, sorted(set(datasets.values()))), "polyp_size": split(sizes, list(POLYP_SIZES))}


def directions(own: SampleScores, scale_changes: Mapping[Key, float], clusters: FrameClusters) -> dict[str, Entries]:
    """All edits that resize the polyp, split by their sign. Within a variant, a loss and a gain can cancel."""
    split = {}
    for label, sign in (("shrunk", -1), ("enlarged", 1)):
        keys = [key for key, change in scale_changes.items() if sign * change > 0]
        drops = {key: own.sample_drops(keys, key) for key in own.kinds_of_drop}
        if drops["drop"]:
            estimates = {str(key): clusters.mean_of_edits(each, own.score.drop_range) for key, each in drops.items()}
            split[label] = {"n": len(drops["drop"])} | estimate_entries(estimates)
    return split


def comparisons(scored: Mapping[str, Sequence[SampleScores]], clusters: FrameClusters) -> list[Entries]:
    """Each pair of segmenters, first minus second: each score on `real`, and its mean drops."""
    columns = {
        name: [{own.score.name: [own.values["real"]]} | _mean_drop_columns(own) for own in scored[name]]
        for name in scored
    }

    def compare(pair: tuple[str, str]) -> Entries:
        first, second = pair
        row: Entries = {"first": first, "second": second}
        for own, one, other in zip(scored[first], columns[first], columns[second], strict=True):
            for key in one:
                outcome = clusters.compare(one[key], other[key], own.score, drops=key != own.score.name)
                row |= estimate_entries({key: outcome.difference}) | {f"{key}_p_value": outcome.p_value}
        return row

    return map_in_threads(compare, list(combinations(scored, 2)))


def _overall(own: SampleScores, clusters: FrameClusters) -> Entries:
    """The score on `real`, and the mean over the edits of each edit's drop."""
    drops = {key: clusters.mean(columns, own.score.drop_range) for key, columns in _mean_drop_columns(own).items()}
    return estimate_entries({own.score.name: clusters.mean_score(own.score, own.values["real"])} | drops)


def _mean_drop_columns(own: SampleScores) -> dict[str, list[Values]]:
    return {key_of(own.score, f"mean_{key}"): own.edit_drops(key) for key in own.kinds_of_drop}


def _verdict(drops: Values, span: Span, clusters: FrameClusters, candidates: int) -> str | None:
    """The worst of several edits looks bad by chance alone, so it must pass a stricter (Bonferroni) interval."""
    if not drops:
        return None
    if clusters.count(drops) < FEWEST_CLUSTERS:
        return "too few frames"
    if clusters.mean([drops], span, confidence=1 - (1 - CONFIDENCE) / candidates).excludes_zero:
        return "beyond noise"
    return "borderline" if clusters.mean([drops], span).excludes_zero else "within noise"


def estimate_entries(estimates: Mapping[str, Estimate]) -> Entries:
    entries: Entries = {}
    for key, estimate in estimates.items():
        entries |= {key: estimate.value, f"{key}_ci": estimate.interval}
    return entries
