"""The arguments that `track`, `detect` and their `verify` commands share: which files, and how to read them."""

from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from polyp_metrics.errors import InputError

if TYPE_CHECKING:
    from polyp_metrics.formats import ReadOptions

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


def read_options(context: typer.Context) -> "ReadOptions":
    """The command's reading options. A parameter that is named like a field of `ReadOptions` sets that field."""
    from polyp_metrics.formats import ReadOptions

    class_names = {}
    for rename in context.params.get("renames") or ():
        old, _, new = rename.partition("=")
        if not (old and new):
            raise InputError(f"--class takes OLD=NEW, as in 0=AD, not {rename!r}")
        class_names[old] = new
    lengths = {}
    for length in context.params.get("frames") or ():
        video, _, count = length.rpartition("=")
        try:
            lengths[video] = int(count)
        except ValueError:
            raise InputError(f"--frames takes N or VIDEO=N, as in patient-1=45000, not {length!r}") from None
    given = {field.name: context.params[field.name] for field in fields(ReadOptions) if field.name in context.params}
    return ReadOptions(**given, class_names=class_names, n_frames=lengths.pop("", None), lengths=lengths)
