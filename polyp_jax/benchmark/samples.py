"""Make the samples of a benchmark: each one's pixels, and its entry in the manifest."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from polyp_jax.benchmark.draws import Draw, Recipe, make_edits
from polyp_jax.editing.change import Edit
from polyp_jax.editing.editor import Editor
from polyp_jax.editing.scene import CannotEdit, Scene
from polyp_metrics.errors import InputError
from polyp_metrics.formats.datasets import Frame
from polyp_metrics.storage.manifest import Sample, Settings

DRAWS = 3


def make_samples(
    editor: Editor, recipe: Recipe, frames: Sequence[tuple[Frame, Scene]], settings: Settings
) -> Iterator[tuple[Sample, Edit | None]]:
    """Each frame's sample of one variant, with its edit if it is kept."""
    variant = recipe.variant
    draws = [_draw(frame, scene, recipe.seeded_as or variant.name, settings) for frame, scene in frames]
    for outcome in make_edits(editor, recipe.plan, draws):
        draw, edit = outcome.draw, outcome.edit
        sample = Sample(draw.id, variant.name, draw.seed, redraws=draw.faults)
        if isinstance(edit, CannotEdit):
            yield replace(sample, verdict="rejected", reason=str(edit)), None
            continue
        _check_edit(edit, variant.name, draw.scene)
        if outcome.change and outcome.change.moves and not edit.mask.any():
            edit = replace(edit, fault="the editor removed the polyp, and did not put it back")
        if variant.role != "real":
            removed = outcome.change.remove if outcome.change else edit.hole
            area = removed if variant.region == "hole" and removed is not None else edit.mask
            sample = replace(sample, transform=edit.moves, area_ratio=float(area.sum() / draw.scene.mask.sum()))
        if edit.fault and settings.checks:
            yield replace(sample, verdict="rejected", reason=edit.fault), None
        else:
            yield sample, edit


def _draw(frame: Frame, scene: Scene, name: str, settings: Settings) -> Draw:
    seed = partial(sample_seed, settings.seed, frame.stem, scene)
    seeds = tuple(seed(name, each) for each in range(DRAWS if settings.checks else 1))
    return Draw(scene, seeds, id=frame.id, background=seed("/background"))


def sample_seed(seed: int, stem: str, scene: Scene, variant: str, draw: int = 0) -> int:
    """A seed that depends on nothing else in the data set, and on no pixel that the edit hides."""
    digest = hashlib.sha256(f"{seed}/{variant}/{draw}/{stem}/".encode() + np.packbits(scene.mask).tobytes())
    return int.from_bytes(digest.digest()[:6], "big")  # 48 bits stay exact in any reader of JSON


def _check_edit(edit: Edit, name: str, scene: Scene) -> None:
    """A recipe or an editor from outside can return anything."""
    arrays = (edit.image, edit.mask) if isinstance(edit, Edit) else ()
    found = [(each.dtype, each.shape) for each in arrays if isinstance(each, np.ndarray)]
    if found != [(np.uint8, scene.image.shape), (bool, scene.mask.shape)]:
        raise InputError(f"{name}: need an Edit with a uint8 frame and a bool mask, both of the source's size")
