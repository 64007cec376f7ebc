"""One segmenter's scores: for each variant, over all edits, and by kind of frame."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

from polyp_metrics.robustness.clusters import FrameClusters, Values
from polyp_metrics.robustness.counts import UNTOUCHED, Key, Pixels, drops_of_samples, edit_variants, paired_drops
from polyp_metrics.segmentation.overlap import Confusion
from polyp_metrics.stats.resampling import CONFIDENCE, FEWEST_UNITS, Estimate, widen_unanimous_rate
from polyp_metrics.storage.manifest import PolypMove, Source

POLYP_SIZES = {"under 2%": 0.02, "2% to 10%": 0.10, "10% or more": float("inf")}
"""Each class of polyp, and the share of the frame at which it ends."""


def variant_scores(pixels: Pixels, variant: str, units: FrameClusters, prompted: bool) -> dict[str, Any]:
    """The entry `groups[segmenter][variant]` of report.json."""
    frames = pixels.get(variant, {})
    healthy = {name: counts for name, counts in frames.items() if not counts.has_polyp}
    drops = paired_drops(pixels, variant, "real")
    net_drops = paired_drops(pixels, variant, "control") if variant != "real" else {}
    columns = {
        "dice": _column(frames, "dice"),
        "iou": _column(frames, "iou"),
        "fpr": {} if prompted else _column(frames, "fpr"),
        "fpr_healthy": _column(healthy, "fpr"),
        "alarm_rate": _alarms(healthy),
        "drop": drops,
        "net_drop": net_drops,
    }
    if variant == "sham":
        untouched = pixels.get(UNTOUCHED, {})
        before = _alarms(untouched)
        columns["untouched_fpr"], columns["untouched_alarm_rate"] = _column(untouched, "fpr"), before
        columns["net_alarm_rate"] = {name: alarm - before[name] for name, alarm in columns["alarm_rate"].items()}
    counts = {"n": len(frames), "n_healthy": len(healthy), "n_drop": len(drops), "n_net_drop": len(net_drops)}
    estimates = {key: units.mean(column, key=key) for key, column in columns.items()}
    for key in columns.keys() & {"alarm_rate", "untouched_alarm_rate"}:
        estimates[key] = widen_unanimous_rate(estimates[key], units.count(columns[key]))
    return counts | _entries(estimates)


def overall_scores(pixels: Pixels, units: FrameClusters) -> dict[str, Any]:
    """Dice on `real`, and the mean over the edits of each edit's drop."""
    edits, dice = edit_variants(pixels), _column(pixels["real"], "dice")
    estimates = {
        "dice": units.mean(dice, key="dice"),
        "mean_drop": units.mean(*_drops(pixels, edits, "real")),
        "mean_net_drop": units.mean(*_drops(pixels, edits, "control")),
    }
    return {"n": len(dice)} | _entries(estimates)


def summary_scores(pixels: Pixels, units: FrameClusters) -> dict[str, Any]:
    """The entry `summary[segmenter]`. `paper_average` counts `control` as an edit, as Polyp-E's Table II does."""
    edits = edit_variants(pixels)
    average = units.mean(*_drops(pixels, ["control", *edits], "real")).value if edits and "control" in pixels else None
    means = {edit: _mean(drops) for edit in edits if (drops := paired_drops(pixels, edit, "real"))}
    worst = max(means, key=means.__getitem__, default=None)
    verdicts = {
        key: _verdict(paired_drops(pixels, worst, baseline), units, len(means)) if worst else None
        for key, baseline in (("worst_drop_verdict", "real"), ("worst_net_drop_verdict", "control"))
    }
    return overall_scores(pixels, units) | {"paper_average": average, "worst_edit": worst} | verdicts


def breakdowns(pixels: Pixels, sources: Sequence[Source], units: FrameClusters) -> dict[str, dict[str, dict[str, Any]]]:
    """`overall_scores` for each data set, and for each class of polyp size."""
    polyps = [source for source in sources if source.polyps]
    sizes = {s.id: next(label for label, end in POLYP_SIZES.items() if s.polyp_share < end) for s in polyps}
    datasets = {source.id: source.dataset for source in polyps}

    def split(labels: Mapping[str, str], order: Sequence[str]) -> dict[str, dict[str, Any]]:
        return {
            label: overall_scores(
                {v: {k: c for k, c in frames.items() if labels.get(k) == label} for v, frames in pixels.items()}, units
            )
            for label in order
            if label in labels.values()
        }

    return {"dataset": split(datasets, sorted(set(datasets.values()))), "polyp_size": split(sizes, list(POLYP_SIZES))}


def directions(pixels: Pixels, resized: Mapping[Key, PolypMove], units: FrameClusters) -> dict[str, dict[str, Any]]:
    """The size edits of all variants, split by their sign. Within a variant, a loss and a gain can cancel."""
    split = {}
    for label, sign in (("shrunk", -1), ("enlarged", 1)):
        keys = [key for key, move in resized.items() if sign * (move.scale - 1) > 0]
        if drops := drops_of_samples(pixels, keys, "real"):
            net_drops = drops_of_samples(pixels, keys, "control")
            estimates = {"drop": units.mean_of_edits(drops), "net_drop": units.mean_of_edits(net_drops)}
            split[label] = {"n": len(drops)} | _entries(estimates)
    return split


def comparisons(pixels: Mapping[str, Pixels], units: FrameClusters) -> list[dict[str, Any]]:
    """Each pair of segmenters, first minus second: Dice on `real`, and the mean drop, raw and net of control."""
    columns = {
        name: {
            "dice": [_column(own["real"], "dice")],
            "mean_drop": _drops(own, edit_variants(own), "real"),
            "mean_net_drop": _drops(own, edit_variants(own), "control"),
        }
        for name, own in pixels.items()
    }
    rows = []
    for first, second in combinations(pixels, 2):
        row: dict[str, Any] = {"first": first, "second": second}
        for key in columns[first]:
            outcome = units.compare(columns[first][key], columns[second][key])
            row |= _entries({key: outcome.difference}) | {f"{key}_p_value": outcome.p_value}
        rows.append(row)
    return rows


def _verdict(drops: Values, units: FrameClusters, candidates: int) -> str | None:
    """The worst of several edits looks bad by chance alone, so it must pass a stricter (Bonferroni) interval."""
    if not drops:
        return None
    if units.count(drops) < FEWEST_UNITS:
        return "too few frames"
    if units.mean(drops, confidence=1 - (1 - CONFIDENCE) / candidates).excludes_zero:
        return "beyond noise"
    return "borderline" if units.mean(drops).excludes_zero else "within noise"


def _drops(pixels: Pixels, variants: Sequence[str], baseline: str) -> list[Values]:
    return [paired_drops(pixels, variant, baseline) for variant in variants]


def _column(frames: Mapping[str, Confusion], key: str) -> Values:
    return {name: score for name, counts in frames.items() if (score := getattr(counts, key)) is not None}


def _alarms(frames: Mapping[str, Confusion]) -> Values:
    return {name: float(counts.fp > 0) for name, counts in frames.items()}


def _entries(estimates: Mapping[str, Estimate]) -> dict[str, Any]:
    entries: dict[str, Any] = {}
    for key, estimate in estimates.items():
        entries |= {key: estimate.value, f"{key}_ci": estimate.interval}
    return entries


def _mean(values: Values) -> float:
    return sum(values.values()) / len(values)
