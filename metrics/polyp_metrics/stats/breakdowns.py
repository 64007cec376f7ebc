"""A result broken down by attributes of its frames or videos. It is kept in `details["by"][column][value]`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from polyp_metrics.stats.summaries import score_cells
from polyp_metrics.stats.tables import Table
from polyp_metrics.storage.results import Result

Part = TypeVar("Part")
Parts = Mapping[str, Mapping[str, Part]]
"""For each column and each of its values, the scored frames or videos that have this value."""


def with_breakdown(
    result: Result, parts: Parts[Part], entries_of: Callable[[Part], Mapping[str, Any]], notes: Sequence[str]
) -> Result:
    """`entries_of` scores some frames or videos, as if there were no others."""
    by = {column: {value: entries_of(own) for value, own in values.items()} for column, values in parts.items()}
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
