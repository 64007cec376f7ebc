"""`polyp-jax edit` and `sweep`, which work on one frame."""

from pathlib import Path
from typing import Annotated

import typer

import polyp_jax
from polyp_jax.cli.options import EditorName, Model, Out, Seed, Segmenters
from polyp_jax.cli.view import View
from polyp_metrics.errors import InputError

ImageFile = Annotated[Path, typer.Argument(metavar="IMAGE", help="A colonoscopy frame.")]
MaskFile = Annotated[Path, typer.Argument(metavar="MASK", help="Its polyp mask.")]


def edit(
    image: ImageFile,
    mask: MaskFile,
    out: Out,
    remove: Annotated[bool, typer.Option("--remove", help="Paint healthy tissue over the polyp.")] = False,
    scale: Annotated[float | None, typer.Option(metavar="FACTOR", help="Resize the polyp, such as by 1.2.")] = None,
    shift: Annotated[
        tuple[float, float] | None, typer.Option(metavar="X Y", help="Move it right and down, by shares of its box.")
    ] = None,
    seed: Seed = 0,
    model: Model = None,
    editor: EditorName = "diffusion",
    view: View = None,
) -> None:
    """Remove, scale or shift the polyps of one frame."""
    result = polyp_jax.edit(
        image, mask, out, remove=remove, scale=scale, shift=shift, seed=seed, model=model, editor=editor, view=view
    )
    for move in result.moves:
        where = f"note: the view's edge cuts the polyp at x={move.box[0]}, y={move.box[1]}, so it was"
        if move.cut and scale:
            typer.echo(f"{where} scaled about its cut side", err=True)
        elif shift and move.shift != shift:
            typer.echo(f"{where} shifted by {move.shift[0]:.3f} {move.shift[1]:.3f}, along that edge", err=True)
    if result.fault:
        typer.echo(f"warning: the edit fails a check ({result.fault}); another --seed or amount may pass", err=True)
    typer.echo(f"Wrote {out / 'image.png'} and {out / 'mask.png'}")


def sweep(
    image: ImageFile,
    mask: MaskFile,
    out: Out,
    scales: Annotated[
        str | None, typer.Option(metavar="A,B,...", help="Factors.  [default: 0.6,0.8,1,1.2,1.4]")
    ] = None,
    shifts: Annotated[
        str | None, typer.Option(metavar="A,B,...", help="Shares of the polyp's box, such as -0.4,0,0.4.")
    ] = None,
    vertical: Annotated[bool, typer.Option("--vertical", help="Shift downwards, and not to the right.")] = False,
    segmenter: Segmenters = None,
    seed: Seed = 0,
    model: Model = None,
    editor: EditorName = "diffusion",
    view: View = None,
) -> None:
    """Take one frame through several scales or shifts, and draw a strip with each segmenter's outline and Dice."""
    from polyp_jax.benchmark.sweeps import sweep_table
    from polyp_metrics.cli.output import Format, emit

    if vertical and shifts is None:
        raise InputError("--vertical goes with --shifts")
    moves = None if shifts is None else [(0.0, each) if vertical else (each, 0.0) for each in _numbers(shifts)]
    factors = None if scales is None else _numbers(scales)
    names = tuple(segmenter or ["unet"])
    result = polyp_jax.sweep(
        image,
        mask,
        out,
        scales=factors,
        shifts=moves,
        segmenters=names,
        seed=seed,
        model=model,
        editor=editor,
        view=view,
    )
    emit(result, [sweep_table(result)], Format.text, None)
    typer.echo(f"\nWrote {out / 'sweep.png'} and {out / 'sweep.json'}")


def _numbers(text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",") if part.strip()]
    except ValueError:
        raise InputError(f"{text!r} is not a list of numbers, such as 0.8,1,1.2") from None
