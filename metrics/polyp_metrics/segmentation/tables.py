"""A segmentation result as tables."""

from polyp_metrics.segmentation import scores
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


def segmentation_table(result: Result) -> Table:
    """A row for each data set. With several, also the mean over images and the mean over data sets."""
    protocol, headings, rows = result.protocol, _headings(result), list(result.groups.items())
    if len(rows) > 1:
        rows += [("All images", result.summary), ("Mean of sets", result.summary["mean_over_groups"])]
    cells = [[name, entries.get("n", ""), *score_cells(entries, headings)] for name, entries in rows]
    threshold = "" if protocol["min_max"] else f" (threshold {protocol['threshold']:g})"
    title = f"Protocol {protocol['name']}{threshold}: {protocol['dice']}"
    return Table(["Data set", "n", *headings.values()], cells, title)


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


def _headings(result: Result) -> dict[str, str]:
    extra = {name: score["label"] for name, score in result.protocol.get("extra_scores", {}).items()}
    false_alarms = scores.FALSE_ALARM_SCORES if result.summary["n_healthy"] else [scores.FPR]
    headings = headings_of(_POLYP_COLUMNS + _OPTIONAL_COLUMNS) | extra | headings_of(false_alarms)
    return {key: label for key, label in headings.items() if key in result.summary}
