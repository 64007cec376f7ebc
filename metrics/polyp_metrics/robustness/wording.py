"""What the numbers say, in words."""

from collections.abc import Iterator, Mapping
from typing import Any

from polyp_metrics.robustness.counts import values_of
from polyp_metrics.robustness.notes import NEAR_ZERO
from polyp_metrics.robustness.phrases import describe_break, join_words, name_level, on_unproven
from polyp_metrics.robustness.scoring import RobustnessResult
from polyp_metrics.robustness.summary import key_of
from polyp_metrics.robustness.weaknesses import Diagnosis
from polyp_metrics.stats.resampling import FEWEST_CLUSTERS, Estimate
from polyp_metrics.stats.scores import Score
from polyp_metrics.stats.tables import format_cell
from polyp_metrics.stats.verdicts import beyond_noise
from polyp_metrics.storage.manifest import Settings
from polyp_metrics.storage.variants import Variant

_VERDICTS = {
    "beyond noise": "and its interval leaves out 0",
    "borderline": "and its interval only just leaves out 0, given that it was picked as the worst edit",
    "within noise": "but its interval includes 0",
    "too few frames": "but there are too few independent frames to tell that from noise",
}


def doubts(result: RobustnessResult) -> list[str]:
    """What a reader must know before believing any finding. The editor's own harm is first."""
    found = []
    for name, score, diagnosis in _diagnoses(result):
        for sure, verdict in ((True, "which is more than noise"), (False, "though that may be noise")):
            controls = [each for each in diagnosis.doubtful_controls if each.hurts == sure]
            if costs := [f"{each.loss:.3f} {score} on {each.step.variant}" for each in controls]:
                found.append(f"The editor itself costs {name} {join_words(costs)}, {verdict}.")
    if found:
        found.append(
            "A control leaves the polyp as it is, so that loss comes from the editor's artefacts. The edits that are "
            "compared with such a control may show a false weakness, or hide a real one."
        )
    found += [*_on_flattery(result), *result.scores.details["cautions"]]
    variants, present = result.manifest.definitions, {sample.variant for sample in result.manifest.kept}
    edits = [variants[name] for name in result.manifest.with_role("edit") if name in present]
    if absent := sorted({edit.compared_with for edit in edits} - present):
        found.append(f"There is no sample of {join_words(absent)}, so a loss may be the editor's doing.")
    if (units := result.scores.protocol["intervals"]["units"]) < FEWEST_CLUSTERS:
        unit = result.scores.protocol["intervals"]["unit"]
        found.append(f"With {units} independent {unit}{'s' * (units != 1)}, few losses or none can be told from noise.")
    return found


def assurance(result: RobustnessResult) -> str:
    """What to say when there are no `doubts`."""
    costs: dict[str, float] = {}
    for _, score, diagnosis in _diagnoses(result):
        for control in diagnosis.controls:
            costs[score] = max(costs.get(score, 0), control.loss)
    if not costs:
        return "No edit in this benchmark needs a control."
    return (
        "The editor itself does no harm that stands out: a control, which leaves the polyp as it is, "
        f"costs at most {join_words([f'{cost:.3f} {score}' for score, cost in costs.items()])}."
    )


def findings(result: RobustnessResult) -> dict[str, list[str]]:
    """For each segmenter: its Dice, its weaknesses in order, its false alarms, and then any other scores."""
    variants = result.manifest.definitions
    return {
        name: [
            *on_real(result, name),
            *describe_weaknesses(result.diagnoses[name], variants, "Dice", no_weakness(result, name)),
            *on_unproven(result.diagnoses[name], variants),
            *other_findings(result, name),
        ]
        for name in result.scores.groups
    }


def on_real(result: RobustnessResult, name: str) -> list[str]:
    real = result.scores.groups[name]["real"]
    if real["dice"] is None:
        return []
    count = real["n"] - real["n_healthy"]
    return [f"Dice is {real['dice']:.3f} on {count} real frames, and it misses {real['missed_rate']:.0%} of polyps."]


def no_weakness(result: RobustnessResult, name: str) -> str:
    return explain_no_weakness(result, result.diagnoses[name], result.scores.summary[name]["dice"])


def explain_no_weakness(result: RobustnessResult, diagnosis: Diagnosis, on_real: float) -> str:
    """What an empty list of weaknesses means for a model with this score on the real frames."""
    if not diagnosis.ladders:
        return "No edit was scored."
    if on_real < NEAR_ZERO:
        return "Cannot be judged: it fails on the real frames."
    if diagnosis.editor_harm:
        return "None found, but the editor's own harm may hide one."
    if result.scores.protocol["intervals"]["units"] < FEWEST_CLUSTERS:
        return "None found, but there are too few frames to tell."
    return "None beyond noise."


def other_findings(result: RobustnessResult, name: str) -> list[str]:
    alarms = _on_alarms(result.manifest.definitions, result.scores.groups[name])
    return [*alarms, *(sentence for score in result.drop_scores[1:] for sentence in _on_score(result, name, score))]


def ranking(result: RobustnessResult) -> str | None:
    """Which segmenter loses least to the edits, and whether its lead over the next is beyond noise."""
    summary, key = result.scores.summary, "mean_adjusted_drop"
    working = [name for name, s in summary.items() if s[key] is not None and s["dice"] >= NEAR_ZERO]
    if len(working) < 2:
        return None
    if harmed := [name for name in working if result.diagnoses[name].doubtful_controls]:
        return f"The segmenters are not ranked, because a control costs {join_words(harmed)} too much."
    best, runner_up, *_ = sorted(working, key=lambda name: summary[name][key])
    pair = next(c for c in result.scores.details["comparisons"] if {c["first"], c["second"]} == {best, runner_up})
    units = result.scores.protocol["intervals"]["units"]
    if not beyond_noise(Estimate(pair[key], pair[f"{key}_ci"]), pair[f"{key}_p_value"], units):
        return f"These frames are not enough to say whether {best} or {runner_up} is the most robust over all edits."
    return (
        f"{best} loses least to the edits: on average {format_cell(abs(pair[key]))} less than {runner_up}, which is "
        "beyond noise. Read that beside Dice on real, since a poor segmenter has little to lose."
    )


def describe_editor(settings: Settings) -> str:
    """The first release's editor shares only its name with the present `diffusion`."""
    return f"the {settings.editor} editor{' of the first release' * (settings.method == 1)}"


def describe_weaknesses(diagnosis: Diagnosis, variants: Mapping[str, Variant], score: str, none: str) -> Iterator[str]:
    """`none` says what it means that there is no weakness."""
    if not (weaknesses := diagnosis.weaknesses):
        yield f"Weaknesses: {none.lower()}"
    for place, each in enumerate(weaknesses, start=1):
        breaks = join_words([describe_break(level.step, variants) for level in each.breaks])
        worst = name_level(each.worst.step, variants)
        yield (
            f"Weakness {place}, {each.kind}: it breaks at {breaks}. At {worst}, "
            f"{score} is {each.worst.value:.3f} where {each.worst.expected:.3f} was expected."
        )


def _diagnoses(result: RobustnessResult) -> Iterator[tuple[str, str, Diagnosis]]:
    """Each model's name, the score that it was judged by, and the outcome."""
    yield from ((name, "Dice", each) for name, each in result.diagnoses.items())
    yield from ((name, "F1", each) for name, each in (result.detection.diagnoses if result.detection else {}).items())


def _on_flattery(result: RobustnessResult) -> Iterator[str]:
    gains = [
        f"{name} gains {-each.loss:.3f} {score} on {each.step.variant}"
        for name, score, diagnosis in _diagnoses(result)
        for each in diagnosis.flattering_controls
    ]
    if gains:
        yield (
            f"The editor may make the polyp easier to see: {join_words(gains)}. The edits that are compared with such "
            "a control start from that higher score, so read their drop from the real frame too."
        )


def _on_score(result: RobustnessResult, name: str, score: Score) -> Iterator[str]:
    summary = result.scores.summary[name]
    if summary[score.name] is not None:
        count = len(values_of(score, result.pixels[name], "real"))
        yield f"{score.label} is {summary[score.name]:.3f} on {count} real frames."
    if not (edit := summary[key_of(score, "worst_edit")]):
        return
    variant, drop = result.manifest.definitions[edit], result.scores.groups[name][edit][key_of(score, "drop")]
    change, worsens = ("drop", "lowers") if score.higher_is_better else ("rise", "raises")
    if drop <= 0:
        yield f"No edit {worsens} {score.label}."
    else:
        verdict = _VERDICTS[summary[key_of(score, "worst_drop_verdict")]]
        yield f"It changes most at {edit} ({variant.description}): a {change} of {format_cell(drop)}, {verdict}."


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
