"""`polyp-metrics segment`."""

from pathlib import Path
from typing import Annotated

import typer

from polyp_metrics.cli import output
from polyp_metrics.cli.reading import Policy
from polyp_metrics.storage.files import check_not_inputs, write_atomic

TruthArgument = Annotated[
    Path, typer.Argument(metavar="GT", help="A mask, a folder of masks, or a folder of data sets.")
]
PredictionArgument = Annotated[
    Path, typer.Argument(metavar="PRED", help="Predicted masks or maps, in the same layout.")
]
ProtocolOption = Annotated[str, typer.Option(metavar="NAME", help="default, pranet, soft, max or pooled.")]
ThresholdOption = Annotated[float, typer.Option(help="A pixel at or above this is predicted polyp.")]
MissingOption = Annotated[Policy, typer.Option(help="Refuse a missing prediction, score it as empty, or skip it.")]
ClustersOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A CSV file of frame,cluster: resample by video or patient.")
]


def segment(
    truth: TruthArgument,
    prediction: PredictionArgument,
    protocol: ProtocolOption = "default",
    threshold: ThresholdOption = 0.5,
    hd95: Annotated[bool, typer.Option("--hd95", help="Add the 95th-percentile Hausdorff distance.")] = False,
    missing: MissingOption = "error",
    intervals: output.IntervalsOption = False,
    compare: output.CompareOption = None,
    clusters: ClustersOption = None,
    videos: Annotated[bool, typer.Option("--videos", help="Sub-folders are videos: resample them whole.")] = False,
    seed: output.SeedOption = 0,
    table_format: output.FormatOption = output.Format.text,
    per_image: Annotated[Path | None, typer.Option(metavar="FILE", help="Write each image's scores as CSV.")] = None,
    json_path: output.JsonOption = None,
) -> None:
    """Score masks: Dice, IoU, FPR, weighted F, S, E and MAE."""
    from polyp_metrics import segmentation

    second = output.second_method(compare)
    check_not_inputs([per_image, json_path], [truth, prediction, second, clusters])
    result = segmentation.score_segmentation(
        truth,
        prediction,
        segmentation.Protocol(protocol, threshold, hd95=hd95),
        missing=missing,
        intervals=intervals,
        compare=second,
        clusters=clusters,
        videos=videos,
        seed=seed,
    )
    if per_image:
        write_atomic(per_image, segmentation.image_table(result).to_csv())
    tables = [segmentation.segmentation_table(result), *([segmentation.comparison_table(result)] if compare else [])]
    output.emit(result, tables, table_format, json_path)
