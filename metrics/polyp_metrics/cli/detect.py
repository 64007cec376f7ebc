"""`polyp-metrics detect`."""

from pathlib import Path
from typing import Annotated

import typer

from polyp_metrics.cli import output, reading
from polyp_metrics.cli.breakdown import ByColumnOption, ByOption
from polyp_metrics.storage.files import check_not_inputs, write_atomic

OneLesionOption = Annotated[
    bool, typer.Option("--one-lesion-per-video", help="Count each video's truth as one lesion, for data without ids.")
]


def detect(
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
    iou: Annotated[float, typer.Option(help="The lowest IoU of a match. AP always uses COCO's thresholds.")] = 0.5,
    score_threshold: Annotated[
        float | None, typer.Option(help="Leave out lower scores, except in AP and FROC.")
    ] = None,
    renames: reading.ClassOption = None,
    gt_class: reading.GtClassOption = None,
    pred_class: reading.PredClassOption = None,
    masks: reading.MasksOption = None,
    min_area: reading.MinAreaOption = 1,
    videos: reading.VideosOption = None,
    fps: Annotated[float | None, typer.Option(help="Frames per second. It implies --videos.")] = None,
    one_lesion_per_video: OneLesionOption = False,
    missing: reading.MissingOption = "error",
    unannotated: reading.UnannotatedOption = "error",
    frames: reading.FramesOption = None,
    frame_size: reading.FrameSizeOption = None,
    frame_offset: reading.FrameOffsetOption = 0,
    by: ByOption = None,
    by_column: ByColumnOption = None,
    intervals: output.IntervalsOption = False,
    compare: output.CompareOption = None,
    seed: output.SeedOption = 0,
    table_format: output.FormatOption = output.Format.text,
    froc: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the FROC curve as CSV.")] = None,
    json_path: output.JsonOption = None,
) -> None:
    """Score detections: precision, recall, AP, classes, false alarms and lesions."""
    from polyp_metrics import detection

    second = output.second_method(compare)
    check_not_inputs([froc, json_path], [truth, predictions, second, by])
    options = reading.read_options(context)
    protocol = detection.DetectionProtocol(iou, score_threshold, one_lesion_per_video)
    result = detection.score_detection(
        truth,
        predictions,
        options,
        protocol,
        intervals=intervals,
        compare=second,
        seed=seed,
        by=by,
        by_columns=by_column or (),
    )
    if froc:
        write_atomic(froc, detection.froc_table(result).to_csv())
    reading.say_what_was_read(result)
    output.emit(result, detection.detection_tables(result), table_format, json_path)
