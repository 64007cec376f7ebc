"""How well the editor makes each level of the polyp ladders, and which levels must carry a caveat.

    python tools/quality/bench_ladders.py DATA/polyps/train --held-out --frames 40 --sheets runs/ladders

It looks at pixels alone, and at no segmenter. It also tries levels beyond the suite's. See docs/ladders.md.
"""

from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from frame_choice import chosen_frames, parser_with_frames

from polyp_jax import CannotEdit, Draw, Edit, Editor
from polyp_jax.benchmark import ladders
from polyp_jax.benchmark.draws import Plan, make_edits
from polyp_jax.benchmark.variants import BUILT_IN
from polyp_jax.data.pixels import Image, Mask, blur_within, dilate, erode, resize
from polyp_jax.data.sheets import sheet
from polyp_jax.editing.checks import FLAT, LEAST_DETAIL, Inspection
from polyp_jax.editing.scene import Scene
from polyp_metrics.formats.datasets import Frame, read_pair
from polyp_metrics.formats.images import write_png
from polyp_metrics.stats.tables import Table
from polyp_metrics.storage.variants import FULL_SUITE, LADDER_VARIANTS

KINDS = ("control", "scale", "relocate", "hide")
PLANS: dict[str, Plan] = {name: BUILT_IN[name].plan for name in FULL_SUITE if LADDER_VARIANTS[name].kind in KINDS}
PLANS |= {f"scale-{size}": partial(ladders.scale, size) for size in (20, 300)}
MADE, FAILED, PAINTED, SHARPNESS = "Made, %", "Fail a check, %", "Painted / polyp", "Polyp's sharpness"
# A level is marked when one of these holds.
LIMITS = {FAILED: lambda x: x > 20, PAINTED: lambda x: x > 2, SHARPNESS: lambda x: x < 0.6}
SHEET_FRAMES = 4


def sharpness(image: Image, mask: Mask, unit: float) -> float:
    """The finest detail inside the polyp, as a share of its brightness."""
    grey, inside = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32), erode(mask, 2 * unit)
    smooth = blur_within(grey, mask, 1.5 * unit)
    return float(np.median((np.abs(grey - smooth) / (smooth + 10))[inside])) if inside.any() else np.nan


def measures(scene: Scene, edit: Edit | CannotEdit) -> Iterator[tuple[str, float]]:
    yield MADE, 100 * isinstance(edit, Edit)
    if isinstance(edit, CannotEdit):
        return
    painted = np.zeros_like(edit.mask) if edit.hole is None else edit.hole & ~dilate(edit.mask, 4 * scene.unit)
    fault = edit.fault
    if not edit.moves and Inspection.of(scene, edit.image, edit.hole, edit.mask).detail < LEAST_DETAIL:
        fault = FLAT  # A fold has an edge, so the check for seams does not apply to it.
    yield FAILED, 100 * bool(fault)
    yield PAINTED, painted.sum() / edit.mask.sum()
    yield SHARPNESS, sharpness(edit.image, edit.mask, scene.unit) / sharpness(scene.image, scene.mask, scene.unit)


def measure_frame(
    editor: Editor, names: list[str], index: int, frame: Frame
) -> dict[str, tuple[dict[str, float], Image | None]]:
    """Each level's first try, whatever the checks say of it."""
    scene, found = Scene(*read_pair(frame)), {}
    for name in names:
        [outcome] = make_edits(editor, PLANS[name], [Draw(scene, (index,), background=index)])
        shown = isinstance(outcome.edit, Edit) and index < 4 * SHEET_FRAMES
        found[name] = dict(measures(scene, outcome.edit)), outcome.edit.image if shown else None
    return {"real": ({}, scene.image if index < 4 * SHEET_FRAMES else None), **found}


def main() -> None:
    parser = parser_with_frames(__doc__)
    parser.add_argument("--sheets", type=Path, help="write a sheet of each level here, each edit below its source")
    parser.add_argument("--only", default="", help="only the levels whose name starts with this")
    options = parser.parse_args()
    names = [name for name in PLANS if name.startswith(options.only)]
    frames = chosen_frames(options)
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(partial(measure_frame, Editor(options.model), names), range(len(frames)), frames))
    rows = []
    for name in names:
        values = defaultdict(list)
        for key, value in (item for result in results for item in result[name][0].items()):
            values[key].append(value)
        row = {key: float((np.mean if "%" in key else np.nanmedian)(each)) for key, each in values.items()}
        beyond = [key for key, exceeds in LIMITS.items() if key in row and exceeds(row[key])]
        has_caveat = "left out" if name not in BUILT_IN else "yes" if LADDER_VARIANTS[name].caveat else "no"
        rows.append([name, *(row.get(key) for key in (MADE, *LIMITS)), "; ".join(beyond), has_caveat])
        pairs = [(each["real"][1], each[name][1]) for each in results if each[name][1] is not None][:SHEET_FRAMES]
        if options.sheets and pairs:
            pictures = [[resize(picture, 620, 520) for picture in line] for line in zip(*pairs, strict=True)]
            write_png(options.sheets / f"{name}.png", sheet(pictures))
    header = ["Level", MADE, *LIMITS, "Beyond the limit", "Has a caveat"]
    print(Table(header, rows, f"{len(frames)} frames; ratios are medians", digits=2).to_markdown())


if __name__ == "__main__":
    main()
