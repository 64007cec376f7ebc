"""A detection result as tables."""

from polyp_metrics.detection import scores
from polyp_metrics.stats.breakdowns import breakdown_tables
from polyp_metrics.stats.summaries import comparison_tables, group_table, headings_of, score_cells
from polyp_metrics.stats.tables import Table
from polyp_metrics.storage.results import Result

_BOXES = headings_of(scores.BOX_SCORES)
_COUNTS = {"tp": "TP", "fp": "FP", "fn": "FN"}
_VIDEOS = {
    **headings_of([scores.FP_PER_MINUTE, scores.EVENTS_PER_MINUTE]),
    "lesions": "Lesions",
    **headings_of([scores.LESION_RECALL, scores.DELAY_FRAMES, scores.DELAY_SECONDS]),
}


def detection_tables(result: Result) -> list[Table]:
    """A row for each group and one for all; then classes, their confusion, and the comparison, where there are any."""
    protocol, classes, rate = result.protocol, result.summary["classes"], scores.FP_PER_FRAME
    title = describe_matching(result)
    headings = _BOXES | headings_of([scores.CLASS_F1] if len(classes) > 1 else []) | _COUNTS | headings_of([rate])
    if protocol["videos"]:
        headings |= {key: heading for key, heading in _VIDEOS.items() if result.summary[key] is not None}
    tables = [group_table(result, headings, "Video" if protocol["videos"] else "Data set", title, rate)]
    if len(classes) > 1:
        columns = _BOXES | _COUNTS
        rows = [[name, *score_cells(entries, columns)] for name, entries in classes.items()]
        tables.append(Table(["Class", *columns.values()], rows, "Each class, matched on its own"))
        names, matrix = result.details["confusion"]["classes"], result.details["confusion"]["matrix"]
        rows = [[name, *row] for name, row in zip([*names, "No polyp"], matrix, strict=True)]
        tables.append(Table(["Truth", *names, "Missed"], rows, "Confusion: columns are predictions"))
    tables += breakdown_tables(result.details.get("by", {}), headings, tables[0].digits)
    return tables + comparison_tables(result, scores.SCORES)


def describe_matching(result: Result) -> str:
    protocol = result.protocol
    shapes = "masks" if protocol.get("reading", {}).get("masks") else "boxes"
    kept = "every prediction" if protocol["score_threshold"] is None else f"scores from {protocol['score_threshold']:g}"
    return f"Protocol {protocol['name']}: {shapes} matched greedily at IoU {protocol['iou_threshold']:g}, {kept}"


def froc_table(result: Result) -> Table:
    """The corners of the FROC curve, by falling score threshold."""
    curve = result.details["froc"]
    return Table(list(curve), list(zip(*curve.values(), strict=True)))
