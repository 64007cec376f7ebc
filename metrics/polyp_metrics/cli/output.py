"""The options that every scoring command shares, and the printing of its result."""

from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from polyp_metrics.stats.tables import Table
    from polyp_metrics.storage.results import Result


class Format(StrEnum):
    text = "text"
    markdown = "markdown"
    csv = "csv"
    latex = "latex"


JsonOption = Annotated[Path | None, typer.Option("--json", metavar="FILE", help="Also write the result as JSON.")]
FormatOption = Annotated[Format, typer.Option("--format", help="How to print the table.")]
IntervalsOption = Annotated[bool, typer.Option("--intervals", help="Add 95% bootstrap intervals.")]
CompareOption = Annotated[
    list[Path] | None,
    typer.Option("--compare", metavar="PRED2", help="A second method's predictions, for a paired comparison."),
]
SeedOption = Annotated[int, typer.Option("--seed", min=0, help="Seed of the bootstrap.")]
GtValuesOption = Annotated[
    str | None,
    typer.Option(metavar="VALUE=MEANING,...", help="What the true masks' values mean, as in 1=polyp,255=void."),
]
PredValuesOption = Annotated[
    str | None,
    typer.Option(metavar="VALUE=MEANING,...", help="The same for predicted masks; or the word labels, or map."),
]


def second_method(paths: list[Path] | None) -> Path | None:
    """The value of `--compare`. It is a list only so that a second use is refused, and does not replace the first."""
    if paths and len(paths) > 1:
        raise typer.BadParameter("takes one method; run the command once for each", param_hint="--compare")
    return paths[0] if paths else None


def emit(result: "Result", tables: Sequence["Table"], table_format: Format, json_path: Path | None) -> None:
    """Print the tables on stdout and the notes on stderr, so that a redirected table holds nothing else."""
    if json_path is not None:
        result.write_json(json_path)
    typer.echo("\n".join(getattr(table, f"to_{table_format}")() for table in tables), nl=False)
    for note in result.notes:
        typer.echo(f"note: {note}", err=True)
