"""The `polyp-metrics` command. Each sub-command imports its work when it runs, so that `--help` is quick."""

import atexit
import gc
import io
import sys

import typer

from polyp_metrics.cli import verify
from polyp_metrics.cli.detect import detect
from polyp_metrics.cli.exits import exit_on_bad_input
from polyp_metrics.cli.quality import quality
from polyp_metrics.cli.robustness import robustness
from polyp_metrics.cli.segment import segment
from polyp_metrics.cli.table import table
from polyp_metrics.cli.track import track

app = typer.Typer(
    name="polyp-metrics",
    help="Score polyp segmentation, detection, tracking and robustness.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command()(segment)
app.command()(detect)
app.command()(track)
app.command()(table)
app.command()(robustness)
app.command()(quality)
app.add_typer(verify.app)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # Windows gives a redirected table a code page that lacks most names.
    gc.set_threshold(100_000)  # Imports and readers make many objects and no garbage, so frequent searches find none.
    atexit.register(gc.freeze)  # Nor is it worth a last search on the way out.
    with exit_on_bad_input():
        app()
