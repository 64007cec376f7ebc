"""`polyp-jax review`."""

from typing import Annotated

import typer

import polyp_jax
from polyp_jax.cli.options import Bench
from polyp_metrics.cli.output import Format, FormatOption, JsonOption, emit
from polyp_metrics.errors import InputError
from polyp_metrics.storage.files import check_not_inputs
from polyp_metrics.storage.votes import Mode


def review(
    bench: Bench,
    rater: Annotated[
        str | None, typer.Option(metavar="NAME", help="Whose votes these are. Without it, the page asks each rater.")
    ] = None,
    curate: Annotated[bool, typer.Option("--curate", help="Keep or reject each edit, beside its source.")] = False,
    frames: Annotated[int | None, typer.Option(metavar="N", min=1, help="Review only N source frames.")] = None,
    variants: Annotated[
        str | None, typer.Option(metavar="NAME,...", help="Review only these variants or ladders, as in scale,fade-5.")
    ] = None,
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="0 takes any free port.")] = 8765,
    results: Annotated[bool, typer.Option("--results", help="Serve nothing; print what the votes say.")] = False,
    table_format: FormatOption = Format.text,
    json_file: JsonOption = None,
) -> None:
    """Serve a local page on which a rater tells real frames from edits, or curates the edits."""
    mode: Mode = "curate" if curate else "blind"
    if results:
        from polyp_jax.reviews.curation import rejection_table
        from polyp_jax.reviews.realism import review_table

        if variants is not None:
            raise InputError("--results counts every vote, so it takes no --variants")
        check_not_inputs([json_file], [bench])
        result = polyp_jax.score_review(bench, mode=mode)
        emit(result, [rejection_table(result) if curate else review_table(result)], table_format, json_file)
        return
    if json_file:
        raise InputError("--json goes with --results")

    def ready(address: str) -> None:
        who = f"to review as {rater}" if rater else "and give your name"
        typer.echo(f"Open {address} {who}. Votes are saved as they are cast; Ctrl-C stops.")

    polyp_jax.review(bench, rater, mode=mode, frames=frames, variants=variants, port=port, ready=ready)
