"""`polyp-jax view`, and the `--view` option of the commands that edit."""

from pathlib import Path
from typing import Annotated

import typer

from polyp_jax.cli.options import Data, Out
from polyp_metrics.errors import abridge

View = Annotated[
    Path | None,
    typer.Option(
        metavar="MASKS",
        help="Your own field of view, white on the tissue: one mask for every frame, or a folder of <id>.png, as "
        "`view` writes.  [default: found in each frame]",
    ),
]


def view(
    data: Data,
    out: Out,
    view: View = None,
    limit: Annotated[int | None, typer.Option(metavar="N", min=1, help="Only the first N frames.")] = None,
) -> None:
    """Show where edits may paint in each frame, and write masks that you can correct."""
    from polyp_jax.data.view_masks import write_views

    written = write_views(data, out, view, limit)
    if written.kept:
        typer.echo(f"note: kept your own masks for {abridge(written.kept)}", err=True)
    if written.empty:
        typer.echo(f"warning: found no view, and wrote no mask, for {abridge(written.empty)}", err=True)
    typer.echo(f"Wrote {written.frames} {'picture' if written.frames == 1 else 'pictures'} to {out / 'pictures'}.")
    typer.echo(f"If a view is wrong, correct its mask and pass --view {out / 'masks'}")
