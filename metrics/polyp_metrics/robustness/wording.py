"""What the numbers say, in words."""

from collections.abc import Iterator, Mapping
from typing import Any

from polyp_metrics.robustness.drops import key_of, values_of
from polyp_metrics.robustness.scoring import RobustnessResult
from polyp_metrics.segmentation.scores import DICE
from polyp_metrics.stats.resampling import FEWEST_CLUSTERS, Estimate
from polyp_metrics.stats.scores import Score
from polyp_metrics.stats.tables import format_cell
from polyp_metrics.storage.manifest import Settings
from polyp_metrics.storage.variants import Variant

_VERDICTS = {
    "beyond noise": "which is beyond noise",
    "borderline": "which is borderline, given that it was picked as the worst edit",
    "within noise": "which is within noise",
    "too few frames": "but there are too few independent frames to tell that from noise",
}


def findings(result: RobustnessResult) -> dict[str, list[str]]:
    """For each segmenter: its Dice, the edit that hurts it most, its false alarms, and then any other scores."""
    return {
        name: [
            *_on_score(result, name, DICE),
            *_on_direction(result.scores.details["directions"][name]),
            *_on_alarms(result.manifest.definitions, groups),
            *(sentence for score in result.drop_scores[1:] for sentence in _on_score(result, name, score)),
        ]
        for name, groups in result.scores.groups.items()
    }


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
    enough = result.scores.protocol["intervals"]["units"] >= FEWEST_CLUSTERS
    verdict = _VERDICTS["too few frames" if not enough else "beyond noise" if clear else "within noise"]
    return (
        f"{best} loses least to the edits{', net of control' * (key == 'mean_net_drop')}: on average "
        f"{format_cell(abs(pair[key]))} less than {runner_up}, {verdict}. "
        "Read that beside Dice on real, since a poor segmenter has little to lose."
    )


def describe_editor(settings: Settings) -> str:
    """The first release's editor shares only its name with the present `diffusion`."""
    return f"the {settings.editor} editor{' of the first release' * (settings.method == 1)}"


def _on_score(result: RobustnessResult, name: str, score: Score) -> Iterator[str]:
    summary = result.scores.summary[name]
    if summary[score.name] is not None:
        count = len(values_of(score, result.pixels[name], "real"))
        yield f"{score.label} is {summary[score.name]:.3f} on {count} real frames."
    if not (edit := summary[key_of(score, "worst_edit")]):
        return
    variant, scores = result.manifest.definitions[edit], result.scores.groups[name][edit]
    drop, net_drop = key_of(score, "drop"), key_of(score, "net_drop")
    verdict, net_verdict = (summary[key_of(score, f"worst_{key}_verdict")] for key in ("drop", "net_drop"))
    change, worsens = ("drop", "lowers") if score.higher_is_better else ("rise", "raises")
    harmless = f"No edit {worsens} {score.label}. The least favourable is"
    lead = "The edit that hurts most is" if scores[drop] > 0 else harmless
    yield f"{lead} {edit} ({variant.description}): a {change} of {_span(scores, drop)}, {_VERDICTS[verdict]}."
    if net_verdict and variant.control != "real":
        yield f"Net of control, the {change} is {_span(scores, net_drop)}, {_VERDICTS[net_verdict]}."


def _on_direction(directions: Mapping[str, Any]) -> Iterator[str]:
    if len(directions) == 2:
        net = all(side["net_drop"] is not None for side in directions.values())
        shrunk, enlarged = (_span(directions[side], "net_drop" if net else "drop") for side in ("shrunk", "enlarged"))
        yield (
            f"Over all size edits{', net of control' * net}, the drop is {shrunk} for shrunk polyps and {enlarged} "
            "for enlarged ones."
        )


def _on_alarms(variants: Mapping[str, Variant], groups: Mapping[str, Any]) -> Iterator[str]:
    for name, variant in variants.items():
        if variant.role != "alarm" or (scores := groups[name])["alarm_rate"] is None:
            continue
        n = scores["n_healthy"]
        marked = f"{round(scores['alarm_rate'] * n)} of {n}"
        if variant.region == "hole":
            untouched = round(scores["untouched_alarm_rate"] * n)
            yield f"It marks {marked} fills on healthy tissue, and {untouched} of the same places untouched."
        else:
            yield f"With {variant.description}, it marks something in {marked} frames (FPR {scores['fpr']:.4f})."


def _span(scores: Mapping[str, Any], key: str) -> str:
    interval = scores[f"{key}_ci"]
    bounds = f" (95% interval {format_cell(interval[0])} to {format_cell(interval[1])})" if interval else ""
    return format_cell(scores[key]) + bounds
