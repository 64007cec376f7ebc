"""The arguments that `track`, `detect` and their `verify` commands share: which files, and how to read them."""

from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from polyp_metrics.errors import InputError

if TYPE_CHECKING:
    from polyp_metrics.formats import ReadOptions
    from polyp_metrics.storage.results import Result

Policy = Literal["error", "empty", "skip"]

TruthArgument = Annotated[Path, typer.Argument(metavar="GT", help="The truth: a file or a folder.")]
PredictionArgument = Annotated[Path, typer.Argument(metavar="PRED", help="The predictions, in any format.")]
MissingOption = Annotated[Policy, typer.Option(help="For a video or frame that has no prediction file.")]
UnannotatedOption = Annotated[Policy, typer.Option(help="For predictions on a video or frame that the truth lacks.")]
MasksOption = Annotated[
    bool | None, typer.Option("--masks/--boxes", help="What to match. MOTS text defaults to masks.")
]
VideosOption = Annotated[
    bool | None,
    typer.Option("--videos/--images", help="Whether each sub-folder is a video. The format sets the default."),
]
FramesOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="[VIDEO=]N", help="The length of each video, or of one, if no file gives it. Can be repeated."
    ),
]
FrameSizeOption = Annotated[
    tuple[int, int] | None, typer.Option(metavar="WIDTH HEIGHT", help="The truth's frame size, if no file gives it.")
]
FrameOffsetOption = Annotated[int, typer.Option(metavar="N", help="Add this to the predictions' frame numbers.")]
ClassOption = Annotated[
    list[str] | None, typer.Option("--class", metavar="OLD=NEW", help="Rename a class on both sides, as in 0=AD.")
]
MinAreaOption = Annotated[int, typer.Option(min=1, metavar="PIXELS", help="Drop smaller regions of mask images.")]
GtFormatOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="The truth's format, such as yolo, coco or mot. Usually not needed.")
]
PredFormatOption = Annotated[str | None, typer.Option(metavar="NAME", help="The predictions' format.")]
GtColumnsOption = Annotated[
    str | None,
    typer.Option(metavar="NAMES", help="The truth's columns, as in class,x1,y1,x2,y2 or, by header, video=centre."),
]
PredColumnsOption = Annotated[
    str | None, typer.Option(metavar="NAMES", help="The predictions' columns, as in class,score,cx,cy,w,h.")
]
GtClassOption = Annotated[
    list[str] | None, typer.Option(metavar="OLD=NEW", help="Rename a class in the truth alone. Can be repeated.")
]
PredClassOption = Annotated[
    list[str] | None, typer.Option(metavar="OLD=NEW", help="Rename a class in the predictions alone.")
]
CrowdsOption = Annotated[
    Literal["ignore", "objects"] | None, typer.Option(help="Whether COCO's iscrowd marks regions to ignore or objects.")
]
UntrackedOption = Annotated[
    Literal["error", "skip"], typer.Option(help="For predictions with no track id among others that have one.")
]


def read_options(context: typer.Context) -> "ReadOptions":
    """The command's reading options. A parameter that is named like a field of `ReadOptions` sets that field."""
    from polyp_metrics.formats import ReadOptions

    lengths = {}
    for length in context.params.get("frames") or ():
        video, _, count = length.rpartition("=")
        try:
            lengths[video] = int(count)
        except ValueError:
            raise InputError(f"--frames takes N or VIDEO=N, as in patient-1=45000, not {length!r}") from None
    given = {field.name: context.params[field.name] for field in fields(ReadOptions) if field.name in context.params}
    return ReadOptions(
        **given,
        class_names=_renames("--class", context.params.get("renames")),
        gt_classes=_renames("--gt-class", context.params.get("gt_class")),
        pred_classes=_renames("--pred-class", context.params.get("pred_class")),
        n_frames=lengths.pop("", None),
        lengths=lengths,
    )


def say_what_was_read(result: "Result") -> None:
    """One line on stderr, in which a wrong guess or a lost file shows at a glance."""
    from polyp_metrics.formats.census import describe

    if "read" in result.protocol:
        typer.echo(f"read: {describe(result.protocol['read'])}", err=True)


def _renames(flag: str, values: list[str] | None) -> dict[str, str]:
    names = {}
    for value in values or ():
        for rename in value.split(",") if value.count("=") > 1 else [value]:
            old, _, new = rename.partition("=")
            if not (old and new):
                raise InputError(f"{flag} takes OLD=NEW, as in 0=AD, not {rename!r}")
            names[old] = new
    return names
