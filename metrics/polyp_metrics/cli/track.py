"""`polyp-metrics track`."""

from typing import Annotated, Literal

import typer

from polyp_metrics.cli import output, reading
from polyp_metrics.cli.breakdown import ByColumnOption, ByOption
from polyp_metrics.storage.files import check_not_inputs

BenchmarkOption = Annotated[
    Literal["mot15", "mot17", "mot20", "mots"] | None,
    typer.Option(case_sensitive=False, help="Apply MOTChallenge's filtering of pedestrians."),
]


def track(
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
    frames: reading.FramesOption = None,
    frame_size: reading.FrameSizeOption = None,
    frame_offset: reading.FrameOffsetOption = 0,
    by: ByOption = None,
    by_column: ByColumnOption = None,
    intervals: output.IntervalsOption = False,
    compare: output.CompareOption = None,
    seed: output.SeedOption = 0,
    table_format: output.FormatOption = output.Format.text,
    json_path: output.JsonOption = None,
) -> None:
    """Score tracks of boxes or masks: HOTA, MOTA and IDF1."""
    from polyp_metrics import tracking

    second = output.second_method(compare)
    check_not_inputs([json_path], [truth, predictions, second, by])
    options = reading.read_options(context)
    result = tracking.score_tracking(
        truth,
        predictions,
        options,
        benchmark=benchmark,
        intervals=intervals,
        compare=second,
        seed=seed,
        by=by,
        by_columns=by_column or (),
    )
    reading.say_what_was_read(result)
    output.emit(result, tracking.tracking_tables(result), table_format, json_path)
