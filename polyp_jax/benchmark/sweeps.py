"""`sweep`: one frame through several scales or shifts."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

from matplotlib.figure import Figure

from polyp_jax.adapters.segmenters import ModelUnderTest, Specs, load_segmenters
from polyp_jax.benchmark.draws import Draw, Outcome, Plan, make_edits
from polyp_jax.benchmark.paper_edits import real
from polyp_jax.data.pixels import Mask
from polyp_jax.data.view_masks import read_view_of_file
from polyp_jax.editing.change import Edit, Method
from polyp_jax.editing.editor import METHOD_VERSION, Editor, check_request, editor_for
from polyp_jax.editing.geometry import Shift
from polyp_jax.editing.scene import CannotEdit, Scene
from polyp_jax.editing.turns import side_by_side
from polyp_jax.weights.folder import Folder
from polyp_metrics.errors import InputError
from polyp_metrics.formats.datasets import read_image_and_mask
from polyp_metrics.interop.numbers import plain_numbers
from polyp_metrics.robustness.gallery import outlined
from polyp_metrics.segmentation.overlap import binarise, confusion
from polyp_metrics.segmentation.scores import DICE
from polyp_metrics.stats.tables import Table, format_cell
from polyp_metrics.storage.files import write_atomic
from polyp_metrics.storage.results import Result, refuse_foreign_files

_SCALES = (0.6, 0.8, 1.0, 1.2, 1.4)
_MOST_STEPS = 50
_THRESHOLD = 0.5
_INCHES = 3.2  # a thumbnail's long side, at 100 dots an inch


@dataclass(frozen=True)
class _Step:
    label: str
    edit: Edit | None
    problem: str | None  # why there is no edit, or the check that it failed


@plain_numbers
def sweep(
    image: Folder,
    mask: Folder,
    out: Folder,
    *,
    scales: Sequence[float] | None = None,
    shifts: Sequence[Shift] | None = None,
    segmenters: Specs = "unet",
    seed: int = 0,
    model: Folder | Editor | None = None,
    editor: str | Method | None = None,
    view: Folder | None = None,
) -> Result:
    """Write `out/sweep.png` and `out/sweep.json`. `groups[segmenter][step]` of the result holds `dice` and `drop`.

    Give `scales` (factors) or `shifts` (right and down, as shares of the box). The rest is as for `build`.
    """
    out, plans = Path(out), _plans(scales, shifts, seed)
    refuse_foreign_files(out / "sweep.json", [".png"], [Path(image), Path(mask), Path(view) if view else None])
    arrays = read_image_and_mask(Path(image), Path(mask))
    view_mask = read_view_of_file(view, Path(image), arrays[1].shape)
    try:
        scene = Scene(*arrays, view_mask)
        scene.check_editable()
    except InputError as error:
        raise InputError(f"{mask}: {error}") from error
    models, chosen = load_segmenters(segmenters), editor_for(model, editor)
    steps = side_by_side(
        lambda label: _step(label, *make_edits(chosen, plans[label], [Draw(scene, (seed,))])), [*plans]
    )
    made = {step.label: step.edit for step in steps if step.edit}
    marked = {each.name: {label: _marked(each, edit, image) for label, edit in made.items()} for each in models}
    dice = {
        name: {label: DICE.value(confusion(made[label].mask, found)) or 0.0 for label, found in masks.items()}
        for name, masks in marked.items()
    }
    made_by = {"editor": chosen.name, "model_hash": chosen.model_hash, "method": METHOD_VERSION}
    result = Result(
        {"threshold": _THRESHOLD, "seed": seed, **made_by},
        {name: {"dice": own["real"]} for name, own in dice.items()},
        {name: {at: {"dice": now, "drop": own["real"] - now} for at, now in own.items()} for name, own in dice.items()},
        tuple(f"{step.label}: {step.problem}" for step in steps if step.problem),
        {
            "transforms": {label: [asdict(move) for move in edit.moves] for label, edit in made.items()},
            "segmenters": {each.name: each.provenance for each in models},
        },
    )
    result.write_json(out / "sweep.json")
    write_atomic(out / "sweep.png", _strip(steps, marked, dice, scene))
    return result


def sweep_table(result: Result) -> Table:
    rows = [[label, *(own[label]["dice"] for own in result.groups.values())] for label in result.details["transforms"]]
    return Table(["Step", *result.groups], rows, "Dice")


def _plans(scales: Sequence[float] | None, shifts: Sequence[Shift] | None, seed: int) -> dict[str, Plan]:
    if scales is not None and shifts is not None:
        raise InputError("sweep through scales or through shifts, not both")
    plans: dict[str, Plan] = {}
    for scale in (_SCALES if scales is None else scales) if shifts is None else ():
        check_request(False, scale, None, seed)
        plans[f"scale {scale:g}"] = partial(Draw.scale, factor=scale)
    for right, down in () if shifts is None else shifts:
        check_request(False, None, (right, down), seed)
        plans[f"shift {right:g} {down:g}"] = partial(Draw.shift, shift=(right, down))
    if not 1 <= len(plans) <= _MOST_STEPS:
        raise InputError(f"a sweep has 1 to {_MOST_STEPS} steps, not {len(plans)}")
    return {"real": real} | plans


def _step(label: str, outcome: Outcome) -> _Step:
    """An amount that a cut polyp cannot take is left out: a nearby one would stand under the wrong label."""
    if isinstance(edit := outcome.edit, CannotEdit):
        return _Step(label, None, str(edit))
    return _Step(label, edit, edit.fault and f"fails a check ({edit.fault})")


def _marked(model: ModelUnderTest, edit: Edit, image: Folder) -> Mask:
    try:
        return binarise(model.segment(edit.image, edit.mask), _THRESHOLD)
    except InputError as error:
        raise InputError(f"{image}: {model.name} failed on this frame or an edit of it: {error}") from error


def _strip(
    steps: Sequence[_Step],
    marked: Mapping[str, Mapping[str, Mask]],
    dice: Mapping[str, Mapping[str, float]],
    scene: Scene,
) -> bytes:
    height, width = (_INCHES * side / max(scene.mask.shape) for side in scene.mask.shape)
    figure = Figure((max(width, 2) * len(steps) + 0.4, (height + 0.4) * len(marked) + 0.3), 100, layout="constrained")
    for row, (name, masks) in zip(figure.subplots(len(marked), len(steps), squeeze=False), marked.items(), strict=True):
        row[0].set_ylabel(name, parse_math=False)
        for axes, step in zip(row, steps, strict=True):
            axes.set(xticks=[], yticks=[], frame_on=False)
            if step.edit is None:
                axes.text(0.5, 0.5, f"{step.label}\ncannot be made", ha="center", va="center", color="grey")
                continue
            axes.imshow(outlined(step.edit.image, step.edit.mask, masks[step.label]))
            caption = f"{step.label}: Dice {format_cell(dice[name][step.label])}"
            axes.set_title(caption + (", fails a check" if step.problem else ""), fontsize=10)
    figure.supxlabel("Green is the polyp, and blue is the segmenter's outline.", fontsize=10)
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png")
    return buffer.getvalue()
