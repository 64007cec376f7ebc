"""The options that break a result down by attributes. `segment`, `detect` and `track` share them."""

from pathlib import Path
from typing import Annotated

import typer

ByOption = Annotated[
    Path | None,
    typer.Option("--by", metavar="FILE", help="A CSV file of frames or videos: also score by each other column."),
]
ByColumnOption = Annotated[
    list[str] | None, typer.Option("--by-column", metavar="NAME", help="Use only this column of --by. Can be repeated.")
]
