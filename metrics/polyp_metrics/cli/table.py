"""`polyp-metrics table`. It takes over the options of `segment`, `detect` and `track`, so its cells equal theirs."""

import inspect
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from polyp_metrics.cli import reading
from polyp_metrics.cli.detect import detect
from polyp_metrics.cli.robustness import named_folders
from polyp_metrics.cli.segment import read_protocol, segment
from polyp_metrics.cli.track import track
from polyp_metrics.errors import InputError

if TYPE_CHECKING:
    from polyp_metrics.table.contest import Contest

# These choose the methods, or ask for outputs that a table has no place for.
_NOT_TAKEN = {"context", "truth", "prediction", "predictions", "compare", "table_format", "json_path"}
_NOT_TAKEN |= {"per_image", "froc"}
_OPTIONS = {
    command.__name__: {
        name: each for name, each in inspect.signature(command).parameters.items() if name not in _NOT_TAKEN
    }
    for command in (segment, detect, track)
}


def table(
    context: typer.Context,
    truth: Annotated[Path, typer.Argument(metavar="GT", help="The truth, as for `segment`, `detect` or `track`.")],
    methods: Annotated[list[str], typer.Argument(metavar="NAME=DIR...", help="Each method's name and predictions.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write table.json, .tex, .md, .csv and figures.")],
    task: Annotated[
        Literal["segment", "detect", "track"], typer.Option(help="The command whose scores and options apply.")
    ] = "segment",
    scores: Annotated[
        list[str] | None,
        typer.Option(metavar="A,B,...", help="The columns: JSON keys such as dice or f1:AD, or kumc, or real-colon."),
    ] = None,
    digits: Annotated[
        int | None, typer.Option(min=0, max=12, metavar="N", help="Decimals.  [default: 3, or 1 with --percent]")
    ] = None,
    percent: Annotated[bool, typer.Option("--percent", help="Print 89.9 in place of 0.899.")] = False,
    show: Annotated[
        list[str] | None, typer.Option(metavar="FRAME", help="A frame for the grid of outlines. Can be repeated.")
    ] = None,
    figures: Annotated[bool, typer.Option(help="Draw the curves and the grid.")] = True,
    **options: Any,
) -> None:
    """Compare methods in one table, with paired tests, LaTeX and figures."""
    from polyp_metrics.table.folder import check_table_folder, write_table
    from polyp_metrics.table.layout import Layout
    from polyp_metrics.table.leads import find_leads

    _refuse_options_of_other_tasks(context, task)
    folders = named_folders(methods)
    check_table_folder(out, [truth, *folders.values(), options["clusters"], options["by"]])
    contest = _score(context, task, truth, folders, options)
    layout = Layout(contest, find_leads(contest), (1 if percent else 3) if digits is None else digits, percent)
    result = write_table(layout, out, options["seed"], figures)
    typer.echo(layout.to_text(), nl=False)
    for note in result.notes:
        typer.echo(f"note: {note}", err=True)
    typer.echo(f"\nTable and figures: {out}")


def _score(
    context: typer.Context, task: str, truth: Path, methods: dict[str, Path], given: dict[str, Any]
) -> "Contest":
    shared = {"scores": context.params["scores"] or (), "intervals": given["intervals"], "seed": given["seed"]}
    shared |= {"by": given["by"], "by_columns": given["by_column"] or ()}
    if task == "segment":
        from polyp_metrics.table.masks import segmentation_contest

        shared |= {"missing": given["missing"], "clusters": given["clusters"], "videos": bool(given["videos"])}
        shared |= {"gt_values": given["gt_values"], "pred_values": given["pred_values"]}
        protocol = read_protocol(context)
        try:
            return segmentation_contest(truth, methods, protocol, show=context.params["show"] or (), **shared)
        except InputError as error:
            hint = "; for boxes or tracks, pass --task detect or --task track" * str(error).startswith("nothing to")
            raise InputError(f"{error}{hint}") from error
    from polyp_metrics.detection import DetectionProtocol
    from polyp_metrics.table.objects import detection_contest, tracking_contest

    if task == "track":
        return tracking_contest(truth, methods, reading.read_options(context), given["benchmark"], **shared)
    matching = DetectionProtocol(given["iou"], given["score_threshold"], given["one_lesion_per_video"])
    return detection_contest(truth, methods, reading.read_options(context), matching, **shared)


def _refuse_options_of_other_tasks(context: typer.Context, task: str) -> None:
    for parameter in context.command.params:
        name = parameter.name or ""
        tasks = ["segment"] if name == "show" else [each for each, own in _OPTIONS.items() if name in own]
        source = context.get_parameter_source(name)
        if tasks and task not in tasks and source and source.name == "COMMANDLINE":
            raise InputError(f"{parameter.opts[0]} is an option of --task {' and '.join(tasks)}, not of {task}")


def _with_options_of_tasks(signature: inspect.Signature) -> inspect.Signature:
    own = [each for each in signature.parameters.values() if each.kind is not each.VAR_KEYWORD]
    return signature.replace(
        parameters=[*own, *(_OPTIONS["segment"] | _OPTIONS["track"] | _OPTIONS["detect"]).values()]
    )


table.__signature__ = _with_options_of_tasks(inspect.signature(table))  # type: ignore[attr-defined]
