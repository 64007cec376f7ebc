"""A robustness result as tables."""

from collections.abc import Mapping, Sequence
from typing import Any

from polyp_metrics.robustness.counts import MISSED_RATE
from polyp_metrics.robustness.phrases import CAVEAT_MARK
from polyp_metrics.robustness.scoring import RobustnessResult
from polyp_metrics.robustness.summary import VARIANT_SCORES, key_of
from polyp_metrics.robustness.wording import describe_editor
from polyp_metrics.segmentation.scores import DICE
from polyp_metrics.stats.resampling import Estimate
from polyp_metrics.stats.scores import Score
from polyp_metrics.stats.tables import Cell, Table


def robustness_table(result: RobustnessResult) -> Table:
    """The table for a terminal: one row for each segmenter and variant."""
    rows: list[list[Cell]] = []
    for name, variants in result.scores.groups.items():
        for variant, s in variants.items():
            role, cells = result.manifest.definitions[variant].role, list[Cell]()
            for score in result.drop_scores:
                drop, net_drop = (key_of(score, key) for key in ("drop", "net_drop"))
                cells.append(s[score.name])
                cells.append(estimate(s, drop) if s[f"n_{drop}"] and role != "real" else "")
                cells.append(estimate(s, net_drop) if s[f"n_{net_drop}"] and role != "control" else "")
                if score is DICE:
                    cells += _or_blank(s, "adjusted_drop", bare=True), _or_blank(s, "missed_rate", bare=True)
            rows.append([name, variant, s["n"], *cells, s["fpr"], s["alarm_rate"] if s["n_healthy"] else ""])
    scores = [
        heading for score in result.drop_scores for heading in (score.label, "Drop [95%]", "Net of control [95%]")
    ]
    header = ["Segmenter", "Variant", "n", *scores[:3], "Adjusted", "Missed", *scores[3:], "FPR", "Alarm rate"]
    digits = [3] * (len(header) - 2) + [4, 3]
    return Table(header, rows, f"Edits by {describe_editor(result.manifest.settings)}", digits)


def csv_table(result: RobustnessResult) -> Table:
    """The numbers that every variant has in `groups`, under their JSON keys."""
    drops = [key_of(score, key) for score in result.drop_scores for key in ("drop", "net_drop")]
    counts = ["n", "n_healthy", *(f"n_{key}" for key in drops)]
    means = dict.fromkeys(score.name for score in (*VARIANT_SCORES, *result.drop_scores) if score is not MISSED_RATE)
    scores = [*means, *drops, "missed_rate", "adjusted_drop"]  # The first release's columns keep their places.
    rows: list[list[Cell]] = [
        [name, variant, *(s[key] for key in counts), *(estimate(s, key) for key in scores)]
        for name, variants in result.scores.groups.items()
        for variant, s in variants.items()
    ]
    return Table(["segmenter", "variant", *counts, *scores], rows)


def variant_table(result: RobustnessResult, name: str) -> Table:
    """One segmenter's Dice and drops, with a row for each variant that has a polyp."""
    keys = {"dice": "Dice", "missed_rate": "Missed", "drop": "Drop", "net_drop": "Net of control"}
    keys |= {"adjusted_drop": "Adjusted"}
    blank = {"real": ("drop", "net_drop"), "control": ("net_drop",)}
    verdicts: dict[str, str] = {}
    for step in sorted((level.step for level in result.diagnoses[name].hurting), key=lambda step: step.direction):
        verdicts.setdefault(step.variant, f"hurts when {step.direction}" if step.direction else "hurts")
    rows: list[list[Cell]] = []
    for variant in result.manifest.definitions.values():
        if (s := result.scores.groups[name][variant.name])["dice"] is not None:
            cells = ["" if key in blank.get(variant.role, ()) else _or_blank(s, key) for key in keys]
            rows.append([variant.name + CAVEAT_MARK * bool(variant.caveat), s["n"], *cells])
            rows[-1].append(verdicts.get(variant.name, "" if variant.role == "real" else "not shown to hurt"))
    return Table(["Variant", "n", *keys.values(), "Verdict"], rows, f"{name} on every variant")


def drop_table(result: RobustnessResult, score: Score = DICE) -> Table:
    """The score on `real`, and each variant's drop from it."""
    variants = result.manifest.with_role("control") + result.manifest.with_role("edit")
    drop, mean, with_control = (key_of(score, key) for key in ("drop", "mean_drop", "paper_average"))
    rows: list[list[Cell]] = [
        [name, estimate(s, score.name), *_cells(result, name, variants, drop), estimate(s, mean), s[with_control]]
        for name, s in result.scores.summary.items()
    ]
    header = ["Segmenter", f"{score.label} on real", *variants, "Mean of edits", "Mean with control"]
    return Table(header, rows, f"{_drop_in(score)} from the real frame")


def net_drop_table(result: RobustnessResult, score: Score = DICE) -> Table:
    """Each edit's drop from its control. It has no rows if the benchmark has no edit or no control."""
    edits, drop = result.manifest.with_role("edit"), key_of(score, "net_drop")
    rows: list[list[Cell]] = [
        [name, *_cells(result, name, edits, drop), estimate(s, f"mean_{drop}")]
        for name, s in result.scores.summary.items()
        if s[f"mean_{drop}"] is not None and result.manifest.with_role("control")
    ]
    return Table(["Segmenter", *edits, "Mean of edits"], rows, f"{_drop_in(score)}, net of control")


def adjusted_drop_table(result: RobustnessResult) -> Table:
    """Each edit's drop, without what its control and the mask's new size and shape account for."""
    edits = result.manifest.with_role("edit")
    rows: list[list[Cell]] = [
        [name, *_cells(result, name, edits, "adjusted_drop"), estimate(s, "mean_adjusted_drop")]
        for name, s in result.scores.summary.items()
        if s["mean_adjusted_drop"] is not None
    ]
    return Table(["Segmenter", *edits, "Mean of edits"], rows, "Drop in Dice, adjusted for the mask's size and shape")


def alarm_table(result: RobustnessResult) -> Table:
    """False alarms on the variants that test them, and on real frames with no polyp."""
    kinds = []  # each row's label, its variant, and the start of its keys
    for variant in result.manifest.with_role("alarm"):
        if result.manifest.definitions[variant].region == "hole":
            kinds += [(f"{variant}, in the hole", variant, ""), ("real, in the same hole", variant, "untouched_")]
        else:
            kinds.append((variant, variant, ""))
    rows: list[list[Cell]] = []
    for name, variants in result.scores.groups.items():
        for label, variant, prefix in kinds:
            if (s := variants[variant])["n"]:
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


def comparison_table(result: RobustnessResult, score: Score = DICE) -> Table:
    """Each pair of segmenters on the same frames."""
    keys = {score.name: f"{score.label} on real", key_of(score, "mean_drop"): "Mean drop"}
    keys |= {key_of(score, "mean_net_drop"): "Net of control"}
    keys |= {"mean_adjusted_drop": "Adjusted"} if score is DICE else {}
    rows: list[list[Cell]] = [
        [c["first"], c["second"], *(cell for key in keys for cell in (estimate(c, key), c[f"{key}_p_value"]))]
        for c in result.scores.details["comparisons"]
    ]
    header = ["A", "B", *(heading for label in keys.values() for heading in (f"{label}, A - B", "p"))]
    return Table(header, rows, "Segmenters compared", [3, 3, *(3, 4) * len(keys)])


def breakdown_table(result: RobustnessResult, kind: str) -> Table:
    """Scores by "dataset" or by "polyp_size"."""
    rows: list[list[Cell]] = [
        [
            name,
            label,
            s["n"],
            *(estimate(s, key) for key in ("dice", "mean_drop", "mean_net_drop", "mean_adjusted_drop")),
        ]
        for name, kinds in result.scores.details["breakdowns"].items()
        for label, s in kinds[kind].items()
    ]
    column, title = ("Data set", "By data set") if kind == "dataset" else ("Share of frame", "By polyp size")
    return Table(["Segmenter", column, "n", "Dice on real", "Mean drop", "Net of control", "Adjusted"], rows, title)


def direction_table(result: RobustnessResult) -> Table:
    """The size edits, shrunk beside enlarged."""
    rows: list[list[Cell]] = [
        [name, label, s["n"], *(estimate(s, key) for key in ("drop", "net_drop", "adjusted_drop"))]
        for name, split in result.scores.details["directions"].items()
        for label, s in split.items()
    ]
    header = ["Segmenter", "Polyps", "Edits", "Drop", "Net of control", "Adjusted"]
    return Table(header, rows, "By direction of the size edit")


def estimate(scores: Mapping[str, Any], key: str) -> Estimate:
    """A score of a result together with its interval."""
    return Estimate(scores[key], scores[f"{key}_ci"])


def _or_blank(scores: Mapping[str, Any], key: str, bare: bool = False) -> Cell:
    return "" if scores[key] is None else scores[key] if bare else estimate(scores, key)


def _drop_in(score: Score) -> str:
    """A score for which lower is better gets worse by rising."""
    return f"{'Drop' if score.higher_is_better else 'Rise'} in {score.label}"


def _cells(result: RobustnessResult, name: str, variants: Sequence[str], key: str) -> list[Estimate]:
    return [estimate(result.scores.groups[name][variant], key) for variant in variants]
