"""`polyp-jax review`."""

from typing import Annotated

import typer

import polyp_jax
from polyp_jax.cli.options import Bench
from polyp_metrics.cli.output import Format, FormatOption, JsonOption, emit
from polyp_metrics.errors import InputError
from polyp_metrics.storage.files import check_not_inputs


def review(
    bench: Bench,
    rater: Annotated[str, typer.Option(metavar="NAME", help="Whose votes these are.")] = "anonymous",
    curate: Annotated[bool, typer.Option("--curate", help="Keep or reject each edit, beside its source.")] = False,
    frames: Annotated[int | None, typer.Option(metavar="N", min=1, help="Review only N source frames.")] = None,
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="0 takes any free port.")] = 8765,
    results: Annotated[bool, typer.Option("--results", help="Serve nothing; print the blinded test's result.")] = False,
    table_format: FormatOption = Format.text,
    json_file: JsonOption = None,
) -> None:
    """Serve a local page on which a rater tells real frames from edits, or curates the edits."""
    if results and curate:
        raise InputError("--results is for the blinded test; what curators rejected is in the robustness report")
    if results:
        from polyp_jax.reviews.realism import review_table

        check_not_inputs([json_file], [bench])
        result = polyp_jax.score_review(bench)
        emit(result, [review_table(result)], table_format, json_file)
        return
    if json_file:
        raise InputError("--json goes with --results")

    def ready(address: str) -> None:
        typer.echo(f"Open {address} to review as {rater}. Votes are saved as they are cast; Ctrl-C stops.")

    polyp_jax.review(bench, rater, mode="curate" if curate else "blind", frames=frames, port=port, ready=ready)
