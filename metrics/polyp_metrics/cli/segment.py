"""`polyp-metrics segment`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from polyp_metrics.cli import output
from polyp_metrics.cli.breakdown import ByColumnOption, ByOption
from polyp_metrics.cli.reading import Policy
from polyp_metrics.storage.files import check_not_inputs, write_atomic

if TYPE_CHECKING:
    from polyp_metrics.segmentation import Protocol

_SIZES = (0.05, 0.15)

TruthArgument = Annotated[
    Path, typer.Argument(metavar="GT", help="A mask, a folder of masks, or a folder of data sets.")
]
PredictionArgument = Annotated[
    Path, typer.Argument(metavar="PRED", help="Predicted masks or maps, in the same layout.")
]
ProtocolOption = Annotated[str, typer.Option(metavar="NAME", help="default, pranet, soft, max, pooled or vps.")]
ThresholdOption = Annotated[float, typer.Option(help="A pixel at or above this is predicted polyp.")]
MissingOption = Annotated[Policy, typer.Option(help="Refuse a missing prediction, score it as empty, or skip it.")]
ClustersOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A CSV file of frame,cluster: resample by video or patient.")
]
Hd95Option = Annotated[bool, typer.Option("--hd95", help="Add the 95th-percentile Hausdorff distance.")]
AlsoOption = Annotated[
    list[str] | None,
    typer.Option(metavar="SCORE,...", help="Add f2, nsd, boundary_iou, lesion_recall, ece, brier, or all."),
]
ToleranceOption = Annotated[float, typer.Option(metavar="PIXELS", help="How far apart outlines may be, for NSD.")]
LesionIouOption = Annotated[float, typer.Option(help="The lowest IoU at which a lesion is found. 0 is any overlap.")]
EmptyOption = Annotated[
    float | None,
    typer.Option(metavar="0|1", help="Count polyp-free frames in the means, and give an empty prediction this score."),
]
ClassesOption = Annotated[bool, typer.Option("--classes", help="Add Dice and IoU for each class, and their confusion.")]
BySizeOption = Annotated[bool, typer.Option("--by-size", help="Also score small, medium and large polyps apart.")]
SizeEdgeOption = Annotated[
    list[float] | None,
    typer.Option(
        metavar="SHARE", help="Divide the sizes at this share of the frame, not at 0.05 and 0.15. Can be repeated."
    ),
]


def read_protocol(context: typer.Context) -> "Protocol":
    """The protocol that a command's options give. An option that the command lacks keeps its default."""
    from polyp_metrics.segmentation import Protocol

    given = context.params
    names = ("threshold", "hd95", "also", "tolerance", "lesion_iou", "empty", "classes")
    sizes = sorted(given.get("size_edge") or _SIZES * given.get("by_size", False))
    return Protocol(
        given["protocol"], sizes=sizes, **{name: given[name] for name in names if given.get(name) is not None}
    )


def segment(
    context: typer.Context,
    truth: TruthArgument,
    prediction: PredictionArgument,
    protocol: ProtocolOption = "default",
    threshold: ThresholdOption = 0.5,
    hd95: Hd95Option = False,
    also: AlsoOption = None,
    tolerance: ToleranceOption = 2,
    lesion_iou: LesionIouOption = 0.5,
    empty: EmptyOption = None,
    classes: ClassesOption = False,
    by_size: BySizeOption = False,
    size_edge: SizeEdgeOption = None,
    by: ByOption = None,
    by_column: ByColumnOption = None,
    gt_values: output.GtValuesOption = None,
    pred_values: output.PredValuesOption = None,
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
    from polyp_metrics.segmentation.tables import detail_tables

    second = output.second_method(compare)
    check_not_inputs([per_image, json_path], [truth, prediction, second, clusters, by])
    result = segmentation.score_segmentation(
        truth,
        prediction,
        read_protocol(context),
        missing=missing,
        intervals=intervals,
        compare=second,
        clusters=clusters,
        videos=videos,
        seed=seed,
        by=by,
        by_columns=by_column or (),
        gt_values=gt_values,
        pred_values=pred_values,
    )
    if per_image:
        write_atomic(per_image, segmentation.image_table(result).to_csv())
    tables = [segmentation.segmentation_table(result), *detail_tables(result)]
    tables += [segmentation.comparison_table(result)] if compare else []
    output.emit(result, tables, table_format, json_path)
