"""`polyp-metrics track`."""

from enum import StrEnum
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


class Benchmark(StrEnum):
    mot15 = "mot15"
    mot17 = "mot17"
    mot20 = "mot20"
    mots = "mots"


BenchmarkOption = Annotated[
    Benchmark | None, typer.Option(case_sensitive=False, help="Apply MOTChallenge's filtering of pedestrians.")
]


def track(
    truth: reading.TruthArgument,
    predictions: reading.PredictionArgument,
    benchmark: BenchmarkOption = None,
    masks: reading.MasksOption = None,
    missing: reading.MissingOption = reading.Policy.error,
    unannotated: reading.UnannotatedOption = reading.Policy.error,
    frames: reading.FramesOption = None,
    frame_size: reading.FrameSizeOption = None,
    frame_offset: reading.FrameOffsetOption = 0,
    intervals: IntervalsOption = False,
    compare: CompareOption = None,
    seed: SeedOption = 0,
    table_format: FormatOption = Format.text,
    json_path: JsonOption = None,
) -> None:
    """Score tracks of boxes or masks: HOTA, MOTA and IDF1."""
    from polyp_metrics import tracking
    from polyp_metrics.storage.files import check_not_inputs

    rival = one_rival(compare)
    check_not_inputs([json_path], [truth, predictions, rival])
    options = reading.read_options(
        missing, unannotated, frames=frames, masks=masks, frame_size=frame_size, frame_offset=frame_offset
    )
    result = tracking.score_tracking(
        truth,
        predictions,
        options,
        benchmark=benchmark.value if benchmark else None,
        intervals=intervals,
        compare=rival,
        seed=seed,
    )
    emit(result, tracking.tracking_tables(result), table_format, json_path)
