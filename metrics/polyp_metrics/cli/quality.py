"""`polyp-metrics quality`."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from polyp_metrics.cli.output import Format, FormatOption, JsonOption, SeedOption, emit
from polyp_metrics.cli.segment import ClustersOption
from polyp_metrics.errors import InputError
from polyp_metrics.storage.files import check_not_inputs

_FEATURES = "dinov2, inception, module:function or none.  [default: dinov2, if the `quality` extra is installed]"
_WEIGHTS = "For inception, a file or hf://OWNER/REPO/FILE. For dinov2, a hub name or a folder."


def quality(
    real: Annotated[Path, typer.Argument(metavar="REAL", help="A folder of frames, or one with images/ and masks/.")],
    edited: Annotated[Path, typer.Argument(metavar="EDITED", help="Their edits, under the same stems.")],
    features: Annotated[str | None, typer.Option(metavar="NAME", help=_FEATURES)] = None,
    weights: Annotated[str | None, typer.Option(metavar="SOURCE", help=_WEIGHTS)] = None,
    clusters: ClustersOption = None,
    seed: SeedOption = 0,
    table_format: FormatOption = Format.text,
    json_path: JsonOption = None,
) -> None:
    """Score edits by MS-SSIM, PSNR, Fréchet distance and KID, on whole frames and on crops around the edit."""
    from rich.console import Console
    from rich.progress import Progress

    from polyp_metrics.interop.plugins import MissingExtra
    from polyp_metrics.quality import quality_table, score_quality

    if weights and features in (None, "none"):
        raise InputError("--weights goes with --features dinov2 or --features inception")
    check_not_inputs([json_path], [real, edited, clusters, Path(weights) if weights else None])
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("scoring", total=None)

        def show(done: int, total: int) -> None:
            bar.update(task, completed=done, total=total)

        score = partial(score_quality, real, edited, weights=weights, clusters=clusters, seed=seed, progress=show)
        try:
            result = score(features=None if features == "none" else features or "dinov2")
        except MissingExtra as missing:
            if features:
                raise
            result = score(features=None)
            result = replace(result, notes=(f"No Fréchet distance or KID: {missing}.", *result.notes))
    emit(result, [quality_table(result)], table_format, json_path)
