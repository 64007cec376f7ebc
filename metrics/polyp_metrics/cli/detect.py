"""`polyp-metrics detect`."""

from pathlib import Path
from typing import Annotated

import typer

from polyp_metrics.cli import reading
from polyp_metrics.cli.output import (
    CompareOption,
    Format,
    FormatOption,
    IntervalsOption,
    JsonOption,
    SeedOption,
    emit,
    one_rival,
)

OneLesionOption = Annotated[
    bool, typer.Option("--one-lesion-per-video", help="Count each video's truth as one lesion, for data without ids.")
]


def detect(
    truth: reading.TruthArgument,
    predictions: reading.PredictionArgument,
    iou: Annotated[float, typer.Option(help="The least IoU of a match. AP keeps COCO's own.")] = 0.5,
    score_threshold: Annotated[
        float | None, typer.Option(help="Leave out lower scores, except in AP and FROC.")
    ] = None,
    renames: reading.ClassOption = None,
    masks: reading.MasksOption = None,
    min_area: reading.MinAreaOption = 1,
    videos: reading.VideosOption = None,
    fps: Annotated[float | None, typer.Option(help="Frames per second. It implies --videos.")] = None,
    one_lesion_per_video: OneLesionOption = False,
    missing: reading.MissingOption = reading.Policy.error,
    unannotated: reading.UnannotatedOption = reading.Policy.error,
    frames: reading.FramesOption = None,
    frame_size: reading.FrameSizeOption = None,
    frame_offset: reading.FrameOffsetOption = 0,
    intervals: IntervalsOption = False,
    compare: CompareOption = None,
    seed: SeedOption = 0,
    table_format: FormatOption = Format.text,
    froc: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the FROC curve as CSV.")] = None,
    json_path: JsonOption = None,
) -> None:
    """Score detections: precision, recall, AP, classes, false alarms and lesions."""
    from polyp_metrics import detection
    from polyp_metrics.storage.files import check_not_inputs, write_atomic

    rival = one_rival(compare)
    check_not_inputs([froc, json_path], [truth, predictions, rival])
    options = reading.read_options(
        missing,
        unannotated,
        renames,
        frames,
        videos=videos,
        masks=masks,
        fps=fps,
        frame_size=frame_size,
        frame_offset=frame_offset,
        min_area=min_area,
    )
    protocol = detection.DetectionProtocol(iou, score_threshold, one_lesion_per_video)
    result = detection.score_detection(
        truth, predictions, options, protocol, intervals=intervals, compare=rival, seed=seed
    )
    if froc:
        write_atomic(froc, detection.froc_table(result).to_csv())
    emit(result, detection.detection_tables(result), table_format, json_path)
