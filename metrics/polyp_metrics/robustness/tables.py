"""A robustness result as tables."""

from collections.abc import Mapping, Sequence
from typing import Any

from polyp_metrics.robustness.counts import edit_variants
from polyp_metrics.robustness.scoring import RobustnessResult
from polyp_metrics.robustness.wording import describe_editor
from polyp_metrics.stats.resampling import Estimate
from polyp_metrics.stats.tables import Cell, Table

_CSV_COUNTS = ("n", "n_healthy", "n_drop", "n_net_drop")
_CSV_SCORES = ("dice", "iou", "fpr", "fpr_healthy", "alarm_rate", "drop", "net_drop")
_ALARM_ROWS = (
    ("healthy", "healthy", ""),
    ("sham, in the hole", "sham", ""),
    ("real, in the same hole", "sham", "untouched_"),
)


def robustness_table(result: RobustnessResult) -> Table:
    """The table for a terminal: one row for each segmenter and variant."""
    rows: list[list[Cell]] = []
    for name, variants in result.scores.groups.items():
        for variant, s in variants.items():
            drop = estimate(s, "drop") if s["n_drop"] and variant != "real" else ""
            net_drop = estimate(s, "net_drop") if s["n_net_drop"] and variant != "control" else ""
            alarm_rate = s["alarm_rate"] if s["n_healthy"] else ""
            rows.append([name, variant, s["n"], s["dice"], drop, net_drop, s["fpr"], alarm_rate])
    header = ["Segmenter", "Variant", "n", "Dice", "Drop [95%]", "Net of control [95%]", "FPR", "Alarm rate"]
    return Table(header, rows, f"Edits by {describe_editor(result.manifest.settings)}", [3, 3, 3, 3, 3, 3, 4, 3])


def csv_table(result: RobustnessResult) -> Table:
    """The numbers that every variant has in `groups`, under their JSON keys."""
    rows: list[list[Cell]] = [
        [name, variant, *(s[key] for key in _CSV_COUNTS), *(estimate(s, key) for key in _CSV_SCORES)]
        for name, variants in result.scores.groups.items()
        for variant, s in variants.items()
    ]
    return Table(["segmenter", "variant", *_CSV_COUNTS, *_CSV_SCORES], rows)


def drop_table(result: RobustnessResult) -> Table:
    """Dice on `real`, and each variant's drop from it."""
    variants = [v for v in ("control", *edit_variants(result.manifest.variants)) if v in result.manifest.variants]
    rows: list[list[Cell]] = [
        [
            name,
            estimate(s, "dice"),
            *_cells(result, name, variants, "drop"),
            estimate(s, "mean_drop"),
            s["paper_average"],
        ]
        for name, s in result.scores.summary.items()
    ]
    header = ["Segmenter", "Dice on real", *variants, "Mean of edits", "Mean with control"]
    return Table(header, rows, "Drop in Dice from the real frame")


def net_drop_table(result: RobustnessResult) -> Table:
    """Each edit's drop from `control`. It has no rows if the benchmark lacks either."""
    edits = edit_variants(result.manifest.variants)
    rows: list[list[Cell]] = [
        [name, *_cells(result, name, edits, "net_drop"), estimate(s, "mean_net_drop")]
        for name, s in result.scores.summary.items()
        if s["mean_net_drop"] is not None
    ]
    return Table(["Segmenter", *edits, "Mean of edits"], rows, "Drop in Dice, net of control")


def alarm_table(result: RobustnessResult) -> Table:
    """False alarms on `healthy` and `sham`, and on real frames with no polyp."""
    rows: list[list[Cell]] = []
    for name, variants in result.scores.groups.items():
        for label, variant, prefix in _ALARM_ROWS:
            if (s := variants.get(variant)) and s["n"]:
                rows.append([name, label, s["n"], estimate(s, f"{prefix}fpr"), estimate(s, f"{prefix}alarm_rate")])
        if (s := variants["real"])["n_healthy"]:
            rows.append([name, "real, no polyp", s["n_healthy"], estimate(s, "fpr_healthy"), estimate(s, "alarm_rate")])
    return Table(["Segmenter", "Frames", "n", "FPR", "Alarm rate"], rows, "False alarms", [3, 3, 3, 4, 3])


def kept_table(result: RobustnessResult) -> Table:
    """How many samples passed the checks, and the amounts of edit among them."""
    columns = {
        "variant": "Variant",
        "polyps": "Polyps",
        "n": "Frames",
        "kept": "Kept",
        "redrawn": "Of those, redrawn",
        "scale_change": "Change of scale",
        "enlarged": "Share enlarged",
        "shift": "Shift",
        "area_ratio": "Area ratio",
    }
    rows = [[entry[key] for key in columns] for entry in result.scores.details["kept"]]
    return Table(list(columns.values()), rows, "Edits kept, and their amounts")


def comparison_table(result: RobustnessResult) -> Table:
    """Each pair of segmenters on the same frames."""
    keys = ("dice", "mean_drop", "mean_net_drop")
    rows: list[list[Cell]] = [
        [c["first"], c["second"], *(cell for key in keys for cell in (estimate(c, key), c[f"{key}_p_value"]))]
        for c in result.scores.details["comparisons"]
    ]
    header = ["A", "B", "Dice on real, A - B", "p", "Mean drop, A - B", "p", "Net of control, A - B", "p"]
    return Table(header, rows, "Segmenters compared", [3, 3, 3, 4, 3, 4, 3, 4])


def breakdown_table(result: RobustnessResult, kind: str) -> Table:
    """Scores by "dataset" or by "polyp_size"."""
    rows: list[list[Cell]] = [
        [name, label, s["n"], *(estimate(s, key) for key in ("dice", "mean_drop", "mean_net_drop"))]
        for name, kinds in result.scores.details["breakdowns"].items()
        for label, s in kinds[kind].items()
    ]
    column, title = ("Data set", "By data set") if kind == "dataset" else ("Share of frame", "By polyp size")
    return Table(["Segmenter", column, "n", "Dice on real", "Mean drop", "Net of control"], rows, title)


def direction_table(result: RobustnessResult) -> Table:
    """The size edits, shrunk beside enlarged."""
    rows: list[list[Cell]] = [
        [name, label, s["n"], estimate(s, "drop"), estimate(s, "net_drop")]
        for name, split in result.scores.details["directions"].items()
        for label, s in split.items()
    ]
    return Table(["Segmenter", "Polyps", "Edits", "Drop", "Net of control"], rows, "By direction of the size edit")


def estimate(scores: Mapping[str, Any], key: str) -> Estimate:
    """A score of a result together with its interval."""
    return Estimate(scores[key], scores[f"{key}_ci"])


def _cells(result: RobustnessResult, name: str, variants: Sequence[str], key: str) -> list[Estimate]:
    return [estimate(result.scores.groups[name][variant], key) for variant in variants]
