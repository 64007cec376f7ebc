"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

import typer

SEGMENTER = (
    "`unet` (bundled), `sam`, `sam2`, a model folder, FILE.onnx or module:function. Options follow it, as in "
    "net.onnx,size=352,normalise=imagenet,output=logits,name=mine."
)

DETECTOR = "FILE.onnx from Ultralytics, module:function, or a segmenter such as `unet`. See docs/detectors.md."
TRACKER = "`bytetrack` (the `track` extra), FILE.py:function or module:function. See docs/clips.md."

Bench = Annotated[Path, typer.Argument(metavar="BENCH", help="A benchmark folder, from `build`.")]
Segmenters = Annotated[
    list[str] | None, typer.Option(metavar="S", help=f"{SEGMENTER} May be repeated.  [default: unet]")
]
Data = Annotated[Path, typer.Argument(metavar="DATA", help="A folder with images/ and masks/, or a folder of those.")]
Out = Annotated[Path, typer.Option(metavar="DIR", help="Where to write.")]
Seed = Annotated[int, typer.Option(metavar="N", min=0, help="Decides every random draw.")]
WholeFrame = Annotated[
    bool, typer.Option("--whole-frame", help="Decode the whole frame, as the paper does, and so change every pixel.")
]
EditorName = Annotated[
    str,
    typer.Option(
        metavar="NAME",
        help="How to edit. `diffusion` keeps the real tissue and paints what is uncovered, `warp` only bends it, "
        "`paste` is a baseline with no network, and `paper` is the paper's plain method.",
    ),
]
Precision = Annotated[
    Literal["float32", "bfloat16"],
    typer.Option(
        case_sensitive=False,
        help="bfloat16 is meant for a GPU or TPU. It changes the pixels slightly, so one benchmark cannot mix the two.",
    ),
]
Model = Annotated[
    str | None, typer.Option(metavar="DIR", help="The editor's model folder.  [default: the bundled one]")
]
