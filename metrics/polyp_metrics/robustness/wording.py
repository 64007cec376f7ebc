"""What the numbers say, in words."""

from collections.abc import Mapping
from typing import Any

from polyp_metrics.robustness.scoring import RobustnessResult
from polyp_metrics.stats.resampling import FEWEST_UNITS, Estimate
from polyp_metrics.stats.tables import format_cell
from polyp_metrics.storage.manifest import Settings

_VERDICTS = {
    "beyond noise": "which is beyond noise",
    "borderline": "which is borderline, given that it was picked as the worst edit",
    "within noise": "which is within noise",
    "too few frames": "but there are too few independent frames to tell that from noise",
}


def findings(result: RobustnessResult) -> dict[str, list[str]]:
    """For each segmenter: its Dice, the edit that hurts it most, and its false alarms."""
    summary, directions = result.scores.summary, result.scores.details["directions"]
    return {name: _sentences(summary[name], groups, directions[name]) for name, groups in result.scores.groups.items()}


def ranking(result: RobustnessResult) -> str | None:
    """Which segmenter loses least to the edits, and whether its lead over the next is beyond noise."""
    summary = result.scores.summary
    key = "mean_net_drop" if all(s["mean_net_drop"] is not None for s in summary.values()) else "mean_drop"
    order = sorted((name for name in summary if summary[name][key] is not None), key=lambda name: summary[name][key])
    if len(order) < 2:
        return None
    best, runner_up = order[:2]
    pair = next(c for c in result.scores.details["comparisons"] if {c["first"], c["second"]} == {best, runner_up})
    clear = Estimate(pair[key], pair[f"{key}_ci"]).excludes_zero and pair[f"{key}_p_value"] < 0.05
    enough = result.scores.protocol["intervals"]["units"] >= FEWEST_UNITS
    verdict = _VERDICTS["too few frames" if not enough else "beyond noise" if clear else "within noise"]
    return (
        f"{best} loses least to the edits{', net of control' * (key == 'mean_net_drop')}: on average "
        f"{format_cell(abs(pair[key]))} less than {runner_up}, {verdict}. "
        "Read that beside Dice on real, since a poor segmenter has little to lose."
    )


def describe_editor(settings: Settings) -> str:
    """The first release's editor shares only its name with the present `diffusion`."""
    return f"the {settings.editor} editor{' of the first release' * (settings.method == 1)}"


def describe_variant(variant: str) -> str:
    """What was done to a frame of this variant."""
    kind, _, amount = variant.partition("-")
    return {
        "real": "the frame as it was recorded",
        "healthy": "the polyp removed",
        "sham": "the same hole, filled on healthy tissue",
        "control": "the polyp put back in place through the whole editor",
        "size": f"the polyp made up to {amount}% larger or smaller",
        "position": f"the polyp moved by up to {amount}% of its box",
    }.get(kind, "an edited frame")


def _sentences(summary: Mapping[str, Any], groups: Mapping[str, Any], directions: Mapping[str, Any]) -> list[str]:
    sentences = []
    if summary["dice"] is not None:
        sentences.append(f"Dice is {summary['dice']:.3f} on {summary['n']} real frames.")
    if edit := summary["worst_edit"]:
        scores = groups[edit]
        lead = "The edit that hurts most is" if scores["drop"] > 0 else "No edit lowers Dice. The least favourable is"
        verdict = _VERDICTS[summary["worst_drop_verdict"]]
        sentences.append(f"{lead} {edit} ({describe_variant(edit)}): a drop of {_span(scores, 'drop')}, {verdict}.")
        if net_verdict := summary["worst_net_drop_verdict"]:
            sentences.append(f"Net of control, the drop is {_span(scores, 'net_drop')}, {_VERDICTS[net_verdict]}.")
    if len(directions) == 2:
        net = all(side["net_drop"] is not None for side in directions.values())
        shrunk, enlarged = (_span(directions[side], "net_drop" if net else "drop") for side in ("shrunk", "enlarged"))
        sentences.append(
            f"Over all size edits{', net of control' * net}, the drop is {shrunk} for shrunk polyps and {enlarged} "
            "for enlarged ones."
        )
    if (healthy := groups.get("healthy")) and healthy["alarm_rate"] is not None:
        alarms = round(healthy["alarm_rate"] * healthy["n_healthy"])
        sentences.append(
            f"With the polyp removed, it marks something in {alarms} of {healthy['n_healthy']} frames "
            f"(FPR {healthy['fpr']:.4f})."
        )
    if (sham := groups.get("sham")) and sham["alarm_rate"] is not None:
        filled, untouched = (round(sham[key] * sham["n"]) for key in ("alarm_rate", "untouched_alarm_rate"))
        sentences.append(
            f"It marks {filled} of {sham['n']} fills on healthy tissue, and {untouched} of the same places untouched."
        )
    return sentences


def _span(scores: Mapping[str, Any], key: str) -> str:
    interval = scores[f"{key}_ci"]
    bounds = f" (95% interval {format_cell(interval[0])} to {format_cell(interval[1])})" if interval else ""
    return format_cell(scores[key]) + bounds
