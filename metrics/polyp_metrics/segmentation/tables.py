"""A segmentation result as tables."""

from polyp_metrics.segmentation import scores
from polyp_metrics.stats.breakdowns import breakdown_tables
from polyp_metrics.stats.summaries import COMPARISON_HEADINGS, comparison_cells, headings_of, score_cells
from polyp_metrics.stats.tables import Table
from polyp_metrics.storage.results import Result

# The first columns are in the order of the table that most polyp papers print.
_POLYP_COLUMNS = (
    scores.DICE,
    scores.IOU,
    *scores.STRUCTURE_SCORES,
    *scores.VIDEO_SCORES,
    scores.PRECISION,
    scores.RECALL,
)
_OPTIONAL_COLUMNS = (scores.HD95, *scores.scores_on_request().values())
_CLASS_COLUMNS = {"n": "n", "dice": "Dice", "iou": "IoU", "pooled_dice": "Pooled Dice", "pooled_iou": "Pooled IoU"}


def segmentation_table(result: Result) -> Table:
    """A row for each data set. With several, also the mean over images and the mean over data sets."""
    protocol, headings, rows = result.protocol, _headings(result), list(result.groups.items())
    if len(rows) > 1:
        rows += [
            ("All clips" if "n_clips" in result.summary else "All images", result.summary),
            ("Mean of sets", result.summary["mean_over_groups"]),
        ]
    cells = [[name, entries.get("n", ""), *score_cells(entries, headings)] for name, entries in rows]
    threshold = "" if protocol["min_max"] else f" (threshold {protocol['threshold']:g})"
    title = f"Protocol {protocol['name']}{threshold}: {protocol['dice']}"
    return Table(["Data set", "n", *headings.values()], cells, title)


def detail_tables(result: Result) -> list[Table]:
    """The scores by class, by size and by attribute, where the result has them."""
    tables = _class_tables(result) if "confusion" in result.details else []
    headings = {"n": "n", **_headings(result)}
    if "by_size" in result.details:
        tables += breakdown_tables({"polyp area": result.details["by_size"]}, headings)
    return tables + breakdown_tables(result.details.get("by", {}), headings)


def comparison_table(result: Result) -> Table:
    """The paired comparison: every score over all images, and Dice for each data set if there are several."""
    comparison, headings, dice = result.details["comparison"], _headings(result), scores.DICE
    rows = [["All images", *comparison_cells(label, comparison["summary"][key])] for key, label in headings.items()]
    if len(groups := comparison["groups"]) > 1:
        rows += [[name, *comparison_cells(dice.label, entries[dice.name])] for name, entries in groups.items()]
    title = f"Paired comparison: A is {comparison['first']}, B is {comparison['second']}"
    return Table(["Data set", *COMPARISON_HEADINGS], rows, title, digits=4)


def image_table(result: Result) -> Table:
    """A row for each image, with its pixel counts at the threshold."""
    images = result.details["images"]
    return Table(list(images[0]), [list(image.values()) for image in images])


def _class_tables(result: Result) -> list[Table]:
    names, matrix = result.details["confusion"]["classes"], result.details["confusion"]["matrix"]
    each = [[name, *score_cells(entries, _CLASS_COLUMNS)] for name, entries in result.summary["classes"].items()]
    each.append(["Mean of classes", "", result.summary["class_dice"], result.summary["class_iou"], "", ""])
    pixels = [[name, *row] for name, row in zip([*names, "Background"], matrix, strict=True)]
    return [
        Table(["Class", *_CLASS_COLUMNS.values()], each, "Each class, on the frames where either side has it"),
        Table(["Truth", *names, "Background"], pixels, "Confusion in pixels: columns are predictions"),
    ]


def _headings(result: Result) -> dict[str, str]:
    extra = {name: score["label"] for name, score in result.protocol.get("extra_scores", {}).items()}
    false_alarms = scores.FALSE_ALARM_SCORES if result.summary["n_healthy"] else [scores.FPR]
    headings = headings_of(_POLYP_COLUMNS + _OPTIONAL_COLUMNS) | extra | headings_of(false_alarms)
    return {key: label for key, label in headings.items() if key in result.summary}
