"""`polyp-metrics verify`."""

from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from polyp_metrics.cli import output, reading, segment
from polyp_metrics.cli.track import BenchmarkOption
from polyp_metrics.errors import InputError
from polyp_metrics.storage.files import check_not_inputs

if TYPE_CHECKING:
    from polyp_metrics.verify.verdict import Verdict

_INSTALL = "pip install --no-deps trackeval motmetrics && pip install pandas tabulate xmltodict"
_AGREE = "The scores agree, apart from any difference of convention noted above."

app = typer.Typer(name="verify", help="Score the same files with other tools, and compare.", no_args_is_help=True)


@app.command("segment")
def verify_segment(
    context: typer.Context,
    truth: segment.TruthArgument,
    prediction: segment.PredictionArgument,
    protocol: segment.ProtocolOption = "default",
    threshold: segment.ThresholdOption = 0.5,
    hd95: segment.Hd95Option = False,
    also: segment.AlsoOption = None,
    tolerance: segment.ToleranceOption = 2,
    lesion_iou: segment.LesionIouOption = 0.5,
    empty: segment.EmptyOption = None,
    classes: segment.ClassesOption = False,
    by_size: segment.BySizeOption = False,
    size_edge: segment.SizeEdgeOption = None,
    gt_values: output.GtValuesOption = None,
    pred_values: output.PredValuesOption = None,
    missing: segment.MissingOption = "error",
    table_format: output.FormatOption = output.Format.text,
    json_path: output.JsonOption = None,
) -> None:
    """Check mask scores against a plain implementation and other libraries. Exits 1 if they disagree."""
    from polyp_metrics.verify.segmentation import verify_segmentation

    check_not_inputs([json_path], [truth, prediction])
    verdict = verify_segmentation(truth, prediction, segment.read_protocol(context), missing, gt_values, pred_values)
    _report(verdict, table_format, json_path, f"The scores agree on every image ({verdict.result.summary['n']}).")


@app.command("detect")
def verify_detect(
    context: typer.Context,
    truth: reading.TruthArgument,
    predictions: reading.PredictionArgument,
    gt_format: reading.GtFormatOption = None,
    pred_format: reading.PredFormatOption = None,
    gt_columns: reading.GtColumnsOption = None,
    pred_columns: reading.PredColumnsOption = None,
    gt_values: output.GtValuesOption = None,
    pred_values: output.PredValuesOption = None,
    crowds: reading.CrowdsOption = None,
    renames: reading.ClassOption = None,
    gt_class: reading.GtClassOption = None,
    pred_class: reading.PredClassOption = None,
    masks: reading.MasksOption = None,
    min_area: reading.MinAreaOption = 1,
    videos: reading.VideosOption = None,
    missing: reading.MissingOption = "error",
    unannotated: reading.UnannotatedOption = "error",
    frame_size: reading.FrameSizeOption = None,
    frame_offset: reading.FrameOffsetOption = 0,
    table_format: output.FormatOption = output.Format.text,
    json_path: output.JsonOption = None,
) -> None:
    """Check detection scores against pycocotools. Exits 1 if they disagree."""
    from polyp_metrics.verify.detection import verify_detection

    check_not_inputs([json_path], [truth, predictions])
    _report(verify_detection(truth, predictions, reading.read_options(context)), table_format, json_path)


@app.command("track")
def verify_track(
    context: typer.Context,
    truth: reading.TruthArgument,
    predictions: reading.PredictionArgument,
    gt_format: reading.GtFormatOption = None,
    pred_format: reading.PredFormatOption = None,
    gt_columns: reading.GtColumnsOption = None,
    pred_columns: reading.PredColumnsOption = None,
    gt_values: output.GtValuesOption = None,
    pred_values: output.PredValuesOption = None,
    crowds: reading.CrowdsOption = None,
    benchmark: BenchmarkOption = None,
    untracked: reading.UntrackedOption = "error",
    masks: reading.MasksOption = None,
    missing: reading.MissingOption = "error",
    unannotated: reading.UnannotatedOption = "error",
    frame_size: reading.FrameSizeOption = None,
    frame_offset: reading.FrameOffsetOption = 0,
    table_format: output.FormatOption = output.Format.text,
    json_path: output.JsonOption = None,
) -> None:
    """Check tracking scores against TrackEval and motmetrics. Exits 1 if they disagree."""
    check_not_inputs([json_path], [truth, predictions])
    if absent := [name for name in ("trackeval", "motmetrics") if find_spec(name) is None]:
        raise InputError(f"{' and '.join(absent)} must be installed: add the extra `verify`, or run `{_INSTALL}`")
    from polyp_metrics.verify.tracking import verify_tracking

    _report(verify_tracking(truth, predictions, reading.read_options(context), benchmark), table_format, json_path)


def _report(verdict: "Verdict", table_format: output.Format, json_path: Path | None, agreement: str = _AGREE) -> None:
    reading.say_what_was_read(verdict.result)
    output.emit(verdict.result, [verdict.table()], table_format, json_path)
    if verdict.disagreement:
        typer.echo(f"The scores disagree, first in {verdict.disagreement}.", err=True)
        raise typer.Exit(1)
    typer.echo(agreement, err=True)
