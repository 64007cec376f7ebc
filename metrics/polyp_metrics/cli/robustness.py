"""`polyp-metrics robustness`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from polyp_metrics.cli.output import Format, PredValuesOption, SeedOption, emit
from polyp_metrics.cli.reading import PredColumnsOption, PredFormatOption
from polyp_metrics.cli.segment import ClustersOption, ThresholdOption
from polyp_metrics.errors import InputError

if TYPE_CHECKING:
    from polyp_metrics.robustness import RobustnessResult
    from polyp_metrics.robustness.trackers.scoring import ClipsResult


ScoreThresholdOption = Annotated[
    float, typer.Option(metavar="T", help="A detector's boxes with a lower score count only in AP.")
]
SpeckOption = Annotated[
    int, typer.Option(min=1, metavar="PIXELS", help="For detectors, a smaller region of a mask is no polyp.")
]


def robustness(
    bench: Annotated[Path, typer.Argument(metavar="BENCH", help="A folder from `polyp-jax build` or `clips`.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write report.html, with JSON, CSV and LaTeX.")],
    predictions: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="NAME=DIR...",
            help="Each segmenter's name and its DIR/<variant>/<id>.png; or each tracker's DIR/<event>/<id>.txt.",
        ),
    ] = None,
    threshold: ThresholdOption = 0.5,
    clusters: ClustersOption = None,
    prompted: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A segmenter that is given a box, and so has no FPR.")
    ] = None,
    seed: SeedOption = 0,
    score: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Also give the drops in iou, precision, recall or hd95.")
    ] = None,
    pred_values: PredValuesOption = None,
    detector: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=DIR",
            help="A detector's boxes, as DIR/<variant>.json or DIR/<variant>/, in any format of `detect`.",
        ),
    ] = None,
    score_threshold: ScoreThresholdOption = 0.25,
    min_area: SpeckOption = 1,
    pred_format: PredFormatOption = None,
    pred_columns: PredColumnsOption = None,
) -> None:
    """Report where each segmenter, detector or tracker breaks on a benchmark's edits."""
    from polyp_metrics.robustness import score_clips, score_robustness, write_report
    from polyp_metrics.robustness.report import check_report_folder
    from polyp_metrics.storage.clip_records import holds_clips

    check_report_folder(out, clusters)
    folders = named_folders(predictions or [])
    if holds_clips(bench):
        if detector or prompted or score or pred_values or pred_format or pred_columns:
            raise InputError(f"{bench}: holds clips, whose report takes only tracks, --clusters and --seed")
        tracking = score_clips(bench, folders, clusters=clusters, seed=seed)
        report = write_report(tracking, out)
        _print_tracking(tracking)
        return typer.echo(f"\nReport: {report}")
    result = score_robustness(
        bench,
        folders,
        threshold=threshold,
        clusters=clusters,
        seed=seed,
        prompted=prompted or (),
        extra_scores=score or (),
        pred_values=pred_values,
        detectors=named_folders(detector or []),
        score_threshold=score_threshold,
        min_area=min_area,
        pred_format=pred_format,
        pred_columns=pred_columns,
    )
    print_report(result, write_report(result, out))


def print_report(result: "RobustnessResult", report: Path) -> None:
    """Print the table, the notes, the findings, and where the report is."""
    from polyp_metrics.robustness import findings, robustness_table
    from polyp_metrics.robustness.detectors import showing
    from polyp_metrics.robustness.wording import doubts
    from polyp_metrics.stats.tables import format_cell

    tables, found = [robustness_table(result)] if result.pixels else [], list(findings(result).items())
    if result.detection:
        tables.append(showing.terminal_table(result))
        found += [(f"{name}, as a detector", sentences) for name, sentences in showing.findings(result).items()]
    emit(result.scores, tables, Format.text, None)
    lines = ["", *(doubt for doubt in doubts(result) if doubt not in result.scores.notes)]
    for name, sentences in found:
        lines += [f"{name}:", *(f"  {sentence}" for sentence in sentences)]
    typer.echo("\n".join(map(format_cell, lines)))  # A name must not drive the terminal.
    if result.tracking:
        typer.echo()
        _print_tracking(result.tracking)
    typer.echo(f"\nReport: {report}")


def _print_tracking(tracking: "ClipsResult") -> None:
    from polyp_metrics.robustness.trackers import showing
    from polyp_metrics.stats.tables import format_cell

    emit(tracking.scores, showing.all_tables(tracking), Format.text, None)
    for name in tracking.followed:
        lines = ["", f"{name}:", *(f"  {sentence}" for sentence in showing.tracker_findings(tracking, name))]
        typer.echo("\n".join(map(format_cell, lines)))


def named_folders(arguments: list[str]) -> dict[str, Path]:
    folders = {}
    for argument in arguments:
        # Both a name and a path may hold "=", as in `lr=0.1=runs/lr=0.1`, so split where a folder begins.
        splits = [(argument[:i], argument[i + 1 :]) for i in range(1, len(argument) - 1) if argument[i] == "="]
        if not splits:
            raise InputError(f"{argument}: expected NAME=DIR, such as unet=predictions/unet")
        name, folder = next((split for split in splits if Path(split[1]).exists()), splits[0])
        if name in folders:
            raise InputError(f"{name}: two methods have this name")
        folders[name] = Path(folder)
    return folders
