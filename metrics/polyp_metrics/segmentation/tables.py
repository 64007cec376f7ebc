"""A segmentation result as tables."""

from collections.abc import Mapping
from typing import Any

from polyp_metrics.stats.resampling import Estimate
from polyp_metrics.stats.tables import Cell, Table
from polyp_metrics.storage.results import Result

HEADINGS = {
    "dice": "Dice",
    "iou": "IoU",
    "weighted_f": "Weighted F",
    "s_measure": "S",
    "e_measure_mean": "Mean E",
    "e_measure_max": "Max E",
    "mae": "MAE",
    "precision": "Precision",
    "recall": "Recall",
    "hd95": "HD95",
    "fpr": "FPR",
    "fpr_healthy": "FPR (healthy)",
    "alarm_rate": "Alarm rate",
}


def segmentation_table(result: Result) -> Table:
    """One row a data set; with several, the mean over images and the mean over data sets too."""
    keys = _keys(result)

    def row(name: str, scores: Mapping[str, Any]) -> list[Cell]:
        return [
            name,
            scores.get("n", ""),
            *(Estimate(scores[k], scores[f"{k}_ci"]) if f"{k}_ci" in scores else scores[k] for k in keys),
        ]

    rows = [row(name, scores) for name, scores in result.groups.items()]
    if len(rows) > 1:
        rows += [row("All images", result.summary), row("Mean of sets", result.summary["mean_over_groups"])]
    title = (
        f"Protocol {result.protocol['name']} (threshold {result.protocol['threshold']:g}): {result.protocol['dice']}"
    )
    if result.protocol["min_max"]:
        title = f"Protocol {result.protocol['name']}: {result.protocol['dice']}"
    return Table(["Data set", "n", *(HEADINGS[key] for key in keys)], rows, title)


def comparison_table(result: Result) -> Table:
    """The paired comparison: every score over all images, and Dice for each data set if there are several."""
    comparison = result.details["comparison"]
    entries = [("All images", key, comparison["summary"][key]) for key in _keys(result)]
    if len(comparison["groups"]) > 1:
        entries += [(name, "dice", scores["dice"]) for name, scores in comparison["groups"].items()]
    rows: list[list[Cell]] = [
        [
            name,
            HEADINGS[key],
            e["n"],
            e["first"],
            e["second"],
            Estimate(e["difference"], e["difference_ci"]),
            e["p_value"],
        ]
        for name, key, e in entries
    ]
    title = f"Paired comparison: A is {comparison['first']}, B is {comparison['second']}"
    return Table(["Data set", "Score", "n", "A", "B", "A - B", "p"], rows, title, digits=4)


def image_table(result: Result) -> Table:
    """One row an image, with its pixel counts at the threshold."""
    images = result.details["images"]
    return Table(list(images[0]), [list(image.values()) for image in images])


def _keys(result: Result) -> list[str]:
    hidden = () if result.summary["n_healthy"] else ("fpr_healthy", "alarm_rate")
    return [key for key in HEADINGS if key in result.summary and key not in hidden]
