"""A tracking result as tables."""

from polyp_metrics.stats.breakdowns import breakdown_tables
from polyp_metrics.stats.summaries import comparison_tables, group_table, headings_of
from polyp_metrics.stats.tables import Table
from polyp_metrics.storage.results import Result
from polyp_metrics.tracking.scores import FP_PER_FRAME, MAIN_SCORES, SCORES

_COUNTS = {"id_switches": "Switches", "fragments": "Fragments", "fp": "FP", "fn": "FN"}


def tracking_tables(result: Result) -> list[Table]:
    """A row for each video and one for all, then the paired comparison if there is one."""
    shapes = "masks" if result.protocol.get("reading", {}).get("masks") else "boxes"
    title = f"Protocol {result.protocol['name']}: TrackEval's definitions, on {shapes}"
    headings = headings_of(MAIN_SCORES) | _COUNTS | headings_of([FP_PER_FRAME])
    videos = group_table(result, headings, "Video", title, FP_PER_FRAME)
    return [
        videos,
        *breakdown_tables(result.details.get("by", {}), headings, videos.digits),
        *comparison_tables(result, SCORES),
    ]
