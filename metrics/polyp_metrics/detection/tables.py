"""A detection result as tables."""

from polyp_metrics.stats.groups import comparison_tables, group_table
from polyp_metrics.stats.tables import Table
from polyp_metrics.storage.results import Result

_BOXES = {"precision": "Precision", "recall": "Recall", "f1": "F1", "ap50": "AP50", "ap": "AP"}
_COUNTS = {"tp": "TP", "fp": "FP", "fn": "FN"}
_CLASSES = {"classification_f1": "Class F1"}
_FRAMES = {"fp_per_frame": "FP/frame"}
_VIDEOS = {
    "fp_per_minute": "FP/minute",
    "events_per_minute": "Events/minute",
    "lesions": "Lesions",
    "lesion_recall": "Lesion recall",
    "delay_frames": "Delay (frames)",
    "delay_seconds": "Delay (s)",
}


def detection_tables(result: Result) -> list[Table]:
    """A row for each group and one for all; then classes, their confusion, and the comparison, where there are any."""
    protocol, classes = result.protocol, result.summary["classes"]
    shapes = "masks" if protocol.get("reading", {}).get("masks") else "boxes"
    kept = "every prediction" if protocol["score_threshold"] is None else f"scores from {protocol['score_threshold']:g}"
    title = f"Protocol {protocol['name']}: {shapes} matched greedily at IoU {protocol['iou_threshold']:g}, {kept}"
    headings = _BOXES | (_CLASSES if len(classes) > 1 else {}) | _COUNTS | _FRAMES
    if protocol["videos"]:
        headings |= {key: heading for key, heading in _VIDEOS.items() if result.summary[key] is not None}
    tables = [group_table(result, headings, "Video" if protocol["videos"] else "Data set", title)]
    if len(classes) > 1:
        columns = _BOXES | _COUNTS
        rows = [[name, *(scores[key] for key in columns)] for name, scores in classes.items()]
        tables.append(Table(["Class", *columns.values()], rows, "Each class, matched on its own"))
        confusion = result.details["confusion"]
        rows = [
            [name, *row] for name, row in zip([*confusion["classes"], "No polyp"], confusion["matrix"], strict=True)
        ]
        tables.append(Table(["Truth", *confusion["classes"], "Missed"], rows, "Confusion: columns are predictions"))
    return tables + comparison_tables(result, _BOXES | _CLASSES | _FRAMES | _VIDEOS)


def froc_table(result: Result) -> Table:
    """The corners of the FROC curve, by falling score threshold."""
    curve = result.details["froc"]
    return Table(list(curve), list(zip(*curve.values(), strict=True)))
