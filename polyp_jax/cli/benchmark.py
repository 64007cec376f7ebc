"""`polyp-jax demo`, `run`, `build`, `predict` and `augment`."""

import os
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

import polyp_jax
from polyp_jax.cli.options import (
    DETECTOR,
    SEGMENTER,
    TRACKER,
    Bench,
    Data,
    EditorName,
    Model,
    Out,
    Precision,
    Seed,
    Segmenters,
    WholeFrame,
)
from polyp_jax.cli.train import Coordinator, NumProcesses, ProcessId
from polyp_jax.cli.view import View
from polyp_metrics.cli.robustness import ScoreThresholdOption, SpeckOption
from polyp_metrics.cli.segment import ClustersOption
from polyp_metrics.storage.manifest import read_manifest, unlisted_notes

Variants = Annotated[
    str | None,
    typer.Option(
        metavar="A,B,...",
        help="The edits to make: names such as size-20 or defocus-3, a whole ladder such as defocus, your own "
        "FILE.py:function, or a folder of frames made elsewhere. `real` is always included.",
    ),
]
Suite = Annotated[
    str | None,
    typer.Option(
        metavar="paper|full",
        help="The paper's variants, or those and every ladder. --variants adds to it.  "
        "[default: paper, or none with --variants]",
    ),
]
Checks = Annotated[bool, typer.Option(help="Check each edit, and redraw or reject one that fails.")]
Limit = Annotated[int | None, typer.Option(metavar="N", min=1, help="Use only the first N frames.")]


def demo(out: Out = Path("polyp-demo")) -> None:
    """Run the whole path on a few synthetic frames, with no download."""
    from polyp_jax.cli.bars import Bars
    from polyp_metrics.cli.robustness import print_report

    typer.echo("Demo: the frames are synthetic drawings, not real colonoscopy.\n")
    with Bars() as bars:
        result = polyp_jax.demo(out, progress=bars)
    print_report(result, out / "report.html")


def run(
    data: Data,
    out: Out,
    segmenter: Segmenters = None,
    detector: Annotated[
        list[str] | None,
        typer.Option(metavar="D", help=f"{DETECTOR} May be repeated. Without --segmenter, only detectors are run."),
    ] = None,
    score_threshold: ScoreThresholdOption = 0.25,
    tracker: Annotated[
        list[str] | None, typer.Option(metavar="T", help=f"{TRACKER} May be repeated. Makes 7 clips of each frame.")
    ] = None,
    min_area: SpeckOption = 1,
    suite: Suite = None,
    variants: Variants = None,
    limit: Limit = None,
    seed: Seed = 0,
    model: Model = None,
    editor: EditorName = "diffusion",
    view: View = None,
    checks: Checks = True,
    whole_frame: WholeFrame = False,
    precision: Precision = "float32",
    clusters: ClustersOption = None,
) -> None:
    """Edit the frames, run the models, and report the Dice or F1 that each edit costs."""
    from polyp_jax.cli.bars import Bars
    from polyp_metrics.cli.robustness import print_report

    chosen = polyp_jax.Editor(model, method=editor, whole_frame=whole_frame, precision=precision)
    with Bars(chosen.describe()) as bars:
        result = polyp_jax.run(
            data,
            out,
            segmenters=tuple(segmenter) if segmenter else None,
            detectors=detector or (),
            score_threshold=score_threshold,
            trackers=tuple(tracker or ()),
            min_area=min_area,
            suite=suite,
            variants=variants,
            limit=limit,
            seed=seed,
            model=chosen,
            view=view,
            checks=checks,
            clusters=clusters,
            progress=bars,
        )
    print_report(result, out / "report.html")


def build(
    data: Data,
    out: Out,
    suite: Suite = None,
    variants: Variants = None,
    limit: Limit = None,
    seed: Seed = 0,
    model: Model = None,
    editor: EditorName = "diffusion",
    view: View = None,
    checks: Checks = True,
    whole_frame: WholeFrame = False,
    precision: Precision = "float32",
    coordinator: Coordinator = None,
    num_processes: NumProcesses = None,
    process_id: ProcessId = None,
) -> None:
    """Edit the frames into a benchmark folder. The same command continues an interrupted build."""
    from polyp_jax.cli.bars import Bars
    from polyp_jax.runtime.hosts import HostLost, join_hosts

    join_hosts(coordinator, num_processes, process_id)
    chosen = polyp_jax.Editor(model, method=editor, whole_frame=whole_frame, precision=precision)
    try:
        with Bars(chosen.describe()) as bars:
            manifest = polyp_jax.build(
                data,
                out,
                suite=suite,
                variants=variants,
                limit=limit,
                seed=seed,
                model=chosen,
                view=view,
                checks=checks,
                progress=bars,
            )
    except HostLost as error:
        typer.echo(f"error: {error}", err=True)
        os._exit(1)
    typer.echo(f"{len(manifest.kept)} samples from {len(manifest.sources)} frames are in {out}")
    _print_rejections(sample.reason for sample in manifest.samples)
    _print_notes([*(note for note in manifest.notes if note not in chosen.notes), *unlisted_notes(out, manifest)])


def _print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        typer.echo(f"note: {note}", err=True)


def _print_rejections(reasons: Iterable[str | None]) -> None:
    for reason, count in Counter(filter(None, reasons)).items():
        typer.echo(f"{count} rejected: {reason}")


def predict(
    bench: Bench,
    out: Out,
    segmenter: Annotated[str | None, typer.Option(metavar="S", help=f"{SEGMENTER}  [default: unet]")] = None,
    detector: Annotated[str | None, typer.Option(metavar="D", help=DETECTOR)] = None,
    tracker: Annotated[str | None, typer.Option(metavar="T", help=f"{TRACKER} BENCH is then from `clips`.")] = None,
) -> None:
    """Write a segmenter's maps or a detector's boxes for a benchmark, or a tracker's tracks for a folder of clips."""
    from polyp_jax.benchmark.leaks import leak_notes
    from polyp_jax.cli.bars import Bars

    finder = None if detector is None else polyp_jax.load_detector(detector)
    model = (
        None if finder and segmenter is None else polyp_jax.load_segmenter("unet" if segmenter is None else segmenter)
    )
    with Bars() as bars:
        polyp_jax.predict(bench, out, segmenter=model, detector=finder, tracker=tracker, progress=bars)
    typer.echo(f"The predictions are in {out}")
    if tracker is not None:
        return
    model = finder.segmenter if finder else model
    _print_notes([*leak_notes(bench, [model] if model else []), *unlisted_notes(bench, read_manifest(bench))])
    if model and model.prompted:
        typer.echo("They were prompted with boxes: score them with `polyp-metrics robustness --prompted NAME`.")


def augment(
    data: Data,
    out: Out,
    variants: Variants = "size-30,position-20",
    limit: Limit = None,
    seed: Seed = 0,
    model: Model = None,
    editor: EditorName = "diffusion",
    view: View = None,
    checks: Checks = True,
) -> None:
    """Write a training set: the frames and their edits, in images/ and masks/. Never give it test frames."""
    from polyp_jax.benchmark.augmentation import EDITS
    from polyp_jax.cli.bars import Bars

    with Bars() as bars:
        stems = polyp_jax.augment(
            data,
            out,
            variants=variants,
            limit=limit,
            seed=seed,
            model=model,
            editor=editor,
            view=view,
            checks=checks,
            progress=bars,
        )
    typer.echo(f"{len(stems)} frames and edits are in {out / 'images'} and {out / 'masks'}")
    _print_rejections(sample.reason for sample in read_manifest(out / EDITS).samples)
