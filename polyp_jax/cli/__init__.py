"""The `polyp-jax` command. Each sub-command imports its work when it runs, so that `--help` does not wait for JAX."""

import typer

from polyp_jax.cli.benchmark import augment, build, demo, predict, run
from polyp_jax.cli.cache import choose_cache
from polyp_jax.cli.clips import clips
from polyp_jax.cli.convert import convert
from polyp_jax.cli.edit import edit, sweep
from polyp_jax.cli.plan import plan
from polyp_jax.cli.review import review
from polyp_jax.cli.train import train
from polyp_jax.cli.view import view
from polyp_jax.runtime.memory import reuse_freed_memory
from polyp_metrics.cli.exits import exit_on_bad_input

app = typer.Typer(
    name="polyp-jax",
    help="Test polyp segmenters on edited frames: the same polyp bigger, smaller, elsewhere or gone.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (demo, run, build, clips, predict, edit, sweep, view, review, augment, train, plan):
    app.command()(command)
app.add_typer(convert)


@app.callback()
def _prepare(context: typer.Context) -> None:
    if context.invoked_subcommand != "train":  # which makes its own choices, for several hosts and large ones
        choose_cache()
        reuse_freed_memory()


def main() -> None:
    with exit_on_bad_input():
        app()
