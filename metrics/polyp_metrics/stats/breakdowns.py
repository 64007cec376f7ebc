"""A result broken down by attributes of its frames or videos. It is kept in `details["by"][column][value]`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from polyp_metrics.stats.summaries import score_cells
from polyp_metrics.stats.tables import Table
from polyp_metrics.storage.results import Result


def with_breakdown(
    result: Result,
    members: Mapping[str, Mapping[str, Sequence[int]]],
    entries_of: Callable[[Sequence[int]], Mapping[str, Any]],
    notes: Sequence[str],
) -> Result:
    """`entries_of` scores the frames or videos at some positions, as if there were no others."""
    by = {column: {value: entries_of(own) for value, own in values.items()} for column, values in members.items()}
    return replace(result, notes=(*result.notes, *notes), details={**result.details, "by": by})


def breakdown_tables(
    by: Mapping[str, Mapping[str, Any]], headings: Mapping[str, str], digits: int | Sequence[int] = 3
) -> list[Table]:
    """A table for each column, with a row for each of its values."""
    return [
        Table(
            [column, *headings.values()],
            [[value, *score_cells(entries, headings)] for value, entries in values.items()],
            f"By {column}",
            digits,
        )
        for column, values in by.items()
    ]
