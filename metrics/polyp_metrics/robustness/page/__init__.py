"""The report's page. `parts.html.jinja`, the style and the script know nothing of masks."""

import base64
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jinja2

from polyp_metrics.robustness import phrases
from polyp_metrics.robustness.plots import ladder_plots
from polyp_metrics.stats.resampling import Estimate
from polyp_metrics.stats.tables import Cell, Table

_MOST_COLUMNS = 10  # that fit the width of a sheet of paper


def render(template: str, **content: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"base64": lambda data: base64.b64encode(data).decode(), "sort_value": _sort_value}
    environment.globals |= {"phrases": phrases, "ladder_plots": ladder_plots, "split_columns": split_columns}
    return environment.get_template(template).render(**content)


def split_columns(table: Table) -> list[Table]:
    """A table that is too wide for paper, as several that each begin with its first column."""
    rest = len(table.header) - 1
    parts = -(-rest // (_MOST_COLUMNS - 1))

    def part(cells: Sequence[Any], index: int) -> list[Any]:
        return [cells[0], *cells[1 + index * rest // parts : 1 + (index + 1) * rest // parts]]

    digits = [table.digits] * len(table.header) if isinstance(table.digits, int) else table.digits
    return [
        replace(table, header=part(table.header, i), rows=[part(row, i) for row in table.rows], digits=part(digits, i))
        for i in range(parts)
    ]


def _sort_value(cell: Cell) -> str:
    value = cell.value if isinstance(cell, Estimate) else cell
    return "" if value is None else f"{value:.6g}"
