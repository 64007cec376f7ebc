"""The detectors' results as tables, sentences and pictures."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from polyp_metrics.formats.images import read_frame
from polyp_metrics.robustness.detectors.frames import frame_counts
from polyp_metrics.robustness.detectors.pooled import DROP_SCORES
from polyp_metrics.robustness.detectors.scoring import DetectorResults
from polyp_metrics.robustness.phrases import CAVEAT_MARK
from polyp_metrics.robustness.pictures import Failure, Picture, picture_of, worst_losses
from polyp_metrics.robustness.scoring import RobustnessResult
from polyp_metrics.robustness.tables import estimate
from polyp_metrics.robustness.wording import describe_editor, describe_weaknesses, explain_no_weakness
from polyp_metrics.stats.tables import Cell, Table
from polyp_metrics.storage.manifest import image_path

FRAME_SCORE = "F1 per frame"


def terminal_table(result: RobustnessResult) -> Table:
    """One row for each detector and variant."""
    rows: list[list[Cell]] = []
    for name, variant, s in _rows(result):
        role = result.manifest.definitions[variant].role
        scores = ["" if role == "alarm" else s[score.name] for score in DROP_SCORES]
        drop = estimate(s, "net_drop_f1" if role == "edit" else "drop_f1")
        alarms = s.get("hole_alarm_rate", s["alarm_rate"])
        rows.append([name, variant, s["n"], *scores, drop if s["n_drop"] else "", "" if alarms is None else alarms])
    header = ["Detector", "Variant", "n", *(score.label for score in DROP_SCORES), "Net drop in F1 [95%]", "Alarm rate"]
    return Table(header, rows, f"Detectors, on edits by {describe_editor(result.manifest.settings)}")


def csv_table(result: RobustnessResult) -> Table:
    """The numbers that every variant has, under their JSON keys."""
    counts = ["n", "n_healthy", "n_drop", "n_net_drop", "tp", "fp", "fn"]
    scores = ["precision", *(f"{kind}{s.name}" for kind in ("", "drop_", "net_drop_") for s in DROP_SCORES)]
    scores += ["alarm_rate", "fp_per_frame"]
    rows: list[list[Cell]] = [
        [name, variant, *(s[key] for key in counts), *(estimate(s, key) for key in scores)]
        for name, variant, s in _rows(result)
    ]
    return Table(["detector", "variant", *counts, *scores], rows)


def variant_table(result: RobustnessResult, name: str, kind: str = "") -> Table:
    """One detector's scores on each variant with a polyp, or their drops of one `kind`."""
    roles = {"": ("real", "control", "edit"), "drop": ("control", "edit"), "net_drop": ("edit",)}[kind]
    count, keys = f"n_{kind}".strip("_"), [f"{kind}_{score.name}".strip("_") for score in DROP_SCORES]
    variants = result.manifest.definitions
    rows: list[list[Cell]] = [
        [variant + CAVEAT_MARK * bool(variants[variant].caveat), s[count], *(estimate(s, key) for key in keys)]
        for variant, s in _detection(result).entries["groups"][name].items()
        if variants[variant].role in roles and s[count]
    ]
    title = {"": "scores on every variant", "drop": "drops from the real frame", "net_drop": "drops, net of control"}
    return Table(["Variant", "n", *(score.label for score in DROP_SCORES)], rows, f"Boxes of {name}: {title[kind]}")


def alarm_table(result: RobustnessResult) -> Table:
    rows: list[list[Cell]] = []
    for name, variant, s in _rows(result):
        if "hole_alarm_rate" in s:
            rows.append([name, f"{variant}, in the hole", s["n"], estimate(s, "hole_alarm_rate"), ""])
            rows.append([name, "real, in the same hole", s["n"], estimate(s, "untouched_alarm_rate"), ""])
        elif s["n_healthy"] == s["n"]:
            rows.append([name, variant, s["n"], estimate(s, "alarm_rate"), estimate(s, "fp_per_frame")])
        elif s["n_healthy"]:
            rows.append([name, f"{variant}, no polyp", s["n_healthy"], estimate(s, "alarm_rate"), ""])
    return Table(["Detector", "Frames", "n", "Alarm rate", "False boxes a frame"], rows, "False alarms of detectors")


def latex_tables(result: RobustnessResult) -> list[Table]:
    drops = [
        variant_table(result, name, kind) for name in _detection(result).boxes for kind in ("", "drop", "net_drop")
    ]
    return [*drops, alarm_table(result)]


def findings(result: RobustnessResult) -> dict[str, list[str]]:
    variants = result.manifest.definitions
    return {
        name: [*overview(result, name), *describe_weaknesses(found, variants, FRAME_SCORE, no_weakness(result, name))]
        for name, found in _detection(result).diagnoses.items()
    }


def overview(result: RobustnessResult, name: str) -> Iterator[str]:
    """Its scores on the real frames, and its false alarms."""
    for variant, s in _detection(result).entries["groups"][name].items():
        defined, n = result.manifest.definitions[variant], s["n"]
        if variant == "real" and s["recall"] is not None:
            yield (
                f"F1 is {s['f1']:.3f} and AP50 is {s['ap50']:.3f} on {n} real frames. It finds {s['tp']} of "
                f"{s['tp'] + s['fn']} true boxes, and draws {s['fp']} false {'one' if s['fp'] == 1 else 'ones'}."
            )
        elif defined.region == "hole":
            filled, untouched = (round(s[f"{key}_alarm_rate"] * n) for key in ("hole", "untouched"))
            yield f"It marks {filled} of {n} fills on healthy tissue, and {untouched} of the same places untouched."
        elif defined.removes_polyp and s["n_healthy"]:
            alarms = round(s["alarm_rate"] * s["n_healthy"])
            yield f"With {defined.description}, it draws a box in {alarms} of {s['n_healthy']} frames."


def no_weakness(result: RobustnessResult, name: str) -> str:
    detection = _detection(result)
    return explain_no_weakness(result, detection.diagnoses[name], detection.entries["summary"][name]["f1"])


def worst_failures(result: RobustnessResult, name: str) -> list[Failure]:
    """A detector's worst samples and one false alarm, beside their source and their control."""
    detection, variants = _detection(result), result.manifest.definitions
    boxes = detection.boxes[name]
    keys = list(worst_losses(detection.frame_scores[name], detection.diagnoses[name]))
    # Predictions are by falling score, so the first is the surest alarm.
    removals = [(variant, own) for variant, own in boxes.items() if variants[variant].removes_polyp and own.kept.any()]
    keys += [(variant, own.ids[own.frames[0]]) for variant, own in removals[:1]]

    def picture(variant: str, frame: str) -> Picture:
        found, (tp, fp, truth) = boxes[variant], frame_counts(boxes[variant])[frame]
        true_rows, rows = found.on(frame)
        caption = f"{variant}: {f'{tp} of {truth} found, ' * bool(truth)}{fp} false"
        outlines = {"truth": _trace(found.true_boxes[true_rows]), "prediction": _trace(found.boxes[rows])}
        return replace(picture_of(read_frame(image_path(result.bench, variant, frame)), caption), outlines=outlines)

    def beside(variant: str, frame: str) -> list[str]:
        names = dict.fromkeys(("real", variants[variant].compared_with, variant))
        return [each for each in names if each in boxes and frame in boxes[each].ids]

    return [Failure(frame, v, [picture(each, frame) for each in beside(v, frame)]) for v, frame in keys]


def _trace(boxes: np.ndarray) -> str:
    """An SVG path. The page's coordinates are those of pixel centres."""
    return "".join(f"M{x - 0.5:.1f} {y - 0.5:.1f}h{w:.1f}v{h:.1f}h{-w:.1f}z" for x, y, w, h in boxes.tolist())


def _detection(result: RobustnessResult) -> DetectorResults:
    assert result.detection
    return result.detection


def _rows(result: RobustnessResult) -> Iterator[tuple[str, str, Mapping[str, Any]]]:
    for name, variants in _detection(result).entries["groups"].items():
        yield from ((name, variant, scores) for variant, scores in variants.items())
