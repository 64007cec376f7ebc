"""A tracking result as tables."""

from polyp_metrics.stats.groups import comparison_tables, group_table
from polyp_metrics.stats.tables import Table
from polyp_metrics.storage.results import Result

_HEADINGS = {
    "hota": "HOTA",
    "deta": "DetA",
    "assa": "AssA",
    "loca": "LocA",
    "mota": "MOTA",
    "motp": "MOTP",
    "idf1": "IDF1",
    "id_switches": "Switches",
    "fragments": "Fragments",
    "fp": "FP",
    "fn": "FN",
    "fp_per_frame": "FP/frame",
}


def tracking_tables(result: Result) -> list[Table]:
    """A row for each video and one for all, then the paired comparison if there is one."""
    shapes = "masks" if result.protocol.get("reading", {}).get("masks") else "boxes"
    title = f"Protocol {result.protocol['name']}: TrackEval's definitions, on {shapes}"
    return [group_table(result, _HEADINGS, "Video", title), *comparison_tables(result, _HEADINGS)]
