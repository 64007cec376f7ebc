"""`polyp-metrics verify`."""

from pathlib import Path
from typing import TYPE_CHECKING

import typer

from polyp_metrics.cli import reading
from polyp_metrics.cli.output import Format, FormatOption, JsonOption, emit
from polyp_metrics.cli.track import BenchmarkOption
from polyp_metrics.cli.verify_segment import verify_segment
from polyp_metrics.storage.files import check_not_inputs

if TYPE_CHECKING:
    from polyp_metrics.verify.verdict import Verdict

app = typer.Typer(
    name="verify",
    help="Score the same files with other tools, and compare.",
    no_args_is_help=True,
    rich_markup_mode=None,
)
app.command("segment")(verify_segment)


@app.command("detect")
def verify_detect(
    truth: reading.TruthArgument,
    predictions: reading.PredictionArgument,
    renames: reading.ClassOption = None,
    masks: reading.MasksOption = None,
    min_area: reading.MinAreaOption = 1,
    videos: reading.VideosOption = None,
    missing: reading.MissingOption = reading.Policy.error,
    unannotated: reading.UnannotatedOption = reading.Policy.error,
    frame_size: reading.FrameSizeOption = None,
    frame_offset: reading.FrameOffsetOption = 0,
    table_format: FormatOption = Format.text,
    json_path: JsonOption = None,
) -> None:
    """Check detection scores against pycocotools. Exits 1 if they disagree."""
    from polyp_metrics.verify.detection import verify_detection

    check_not_inputs([json_path], [truth, predictions])
    options = reading.read_options(
        missing,
        unannotated,
        renames,
        videos=videos,
        masks=masks,
        frame_size=frame_size,
        frame_offset=frame_offset,
        min_area=min_area,
    )
    _report(verify_detection(truth, predictions, options), table_format, json_path)


@app.command("track")
def verify_track(
    truth: reading.TruthArgument,
    predictions: reading.PredictionArgument,
    benchmark: BenchmarkOption = None,
    masks: reading.MasksOption = None,
    missing: reading.MissingOption = reading.Policy.error,
    unannotated: reading.UnannotatedOption = reading.Policy.error,
    frame_size: reading.FrameSizeOption = None,
    frame_offset: reading.FrameOffsetOption = 0,
    table_format: FormatOption = Format.text,
    json_path: JsonOption = None,
) -> None:
    """Check tracking scores against TrackEval and motmetrics. Exits 1 if they disagree."""
    from polyp_metrics.verify.tracking import verify_tracking

    check_not_inputs([json_path], [truth, predictions])
    options = reading.read_options(missing, unannotated, masks=masks, frame_size=frame_size, frame_offset=frame_offset)
    verdict = verify_tracking(truth, predictions, options, benchmark=benchmark.value if benchmark else None)
    _report(verdict, table_format, json_path)


def _report(verdict: "Verdict", table_format: Format, json_path: Path | None) -> None:
    emit(verdict.result, [verdict.table()], table_format, json_path)
    if verdict.disagreement:
        typer.echo(f"The scores disagree, first in {verdict.disagreement}.", err=True)
        raise typer.Exit(1)
    typer.echo("The scores agree, apart from any difference of convention noted above.", err=True)
