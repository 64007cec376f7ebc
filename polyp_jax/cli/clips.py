"""`polyp-jax clips`."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Literal

import typer

import polyp_jax
from polyp_jax.cli.options import EditorName, Model, Out, Seed
from polyp_jax.cli.view import View


def clips(
    data: Annotated[
        Path, typer.Argument(metavar="DATA", help="A folder with images/ and masks/; or, with --boxes, video files.")
    ],
    out: Out,
    variants: Annotated[
        str | None,
        typer.Option(
            metavar="A,B,...",
            help="For stills: approach, recede, hide, leave, blur, glare. For a video: a ladder such as defocus, or a "
            "level such as defocus-3.  [default: every event, or level 3 of every ladder]",
        ),
    ] = None,
    limit: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Use only the first N stills or videos.")
    ] = None,
    frames: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="The length of a clip.  [default: 60, or the whole video]")
    ] = None,
    seed: Seed = 0,
    model: Model = None,
    editor: EditorName = "diffusion",
    view: View = None,
    boxes: Annotated[
        Path | None, typer.Option(metavar="GT", help="The videos' true boxes, in any format that `track` reads.")
    ] = None,
    gt_format: Annotated[str | None, typer.Option(metavar="NAME", help="The format of the boxes.")] = None,
    gt_columns: Annotated[str | None, typer.Option(metavar="A,B,...", help="The columns of the boxes.")] = None,
    frame_offset: Annotated[
        int, typer.Option(metavar="N", help="Added to the boxes' frame numbers. A video's first frame is 1.")
    ] = 0,
    unannotated: Annotated[
        Literal["error", "empty"], typer.Option(help="For frames of a video that the boxes' files do not list.")
    ] = "error",
) -> None:
    """Make clips for trackers: animate stills with exact truth, or put the picture ladders on a real video."""
    from polyp_jax.cli.bars import Bars
    from polyp_metrics.formats.options import ReadOptions

    reading = ReadOptions(
        unannotated=unannotated, frame_offset=frame_offset, gt_format=gt_format, gt_columns=gt_columns
    )
    with Bars() as bars:
        record = polyp_jax.clips(
            data,
            out,
            boxes=boxes,
            reading=reading,
            variants=variants,
            limit=limit,
            frames=frames,
            seed=seed,
            model=model,
            editor=editor,
            view=view,
            progress=bars,
        )
    typer.echo(f"{len(record.kept)} clips from {len(record.sources)} {record.made_from} are in {out}")
    for (event, reason), count in Counter((clip.event, clip.reason) for clip in record.clips if clip.reason).items():
        typer.echo(f"{count} of {event} rejected: {reason}")
    for note in record.notes:
        typer.echo(f"note: {note}", err=True)
