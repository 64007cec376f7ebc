"""How the ladders of the full suite are made, and their controls."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import cv2
import numpy as np

from polyp_jax.benchmark.draws import Draw, Plan, Recipe
from polyp_jax.data.holes import sham_polyp
from polyp_jax.data.pixels import dilate
from polyp_jax.editing.change import Change, Edit
from polyp_jax.editing.checks import OUT_OF_VIEW, mostly_out_of_view
from polyp_jax.editing.fading import faded
from polyp_jax.editing.geometry import moved_masks, nudged, translated
from polyp_jax.editing.hiding import hidden
from polyp_jax.editing.ink import with_text, without_text
from polyp_jax.editing.pictures import PICTURE_EDITS, PictureEdit
from polyp_jax.editing.places import Places
from polyp_jax.editing.scene import CannotEdit
from polyp_metrics.storage.variants import AMOUNTS, LADDER_VARIANTS, Variant

_RING = 0.18  # of the polyp's radius: such a ring has the area of the fill at 30%, and the width of the fill at 50%


def scale(per_cent: int, draw: Draw) -> Change:
    change = draw.scale(per_cent / 100)
    if mostly_out_of_view(draw.scene, change.moves, np.logical_or.reduce(list(moved_masks(draw.scene, change.moves)))):
        raise CannotEdit(OUT_OF_VIEW)
    return change


def control_fill(draw: Draw) -> Change:
    scene = draw.scene
    ringed = dilate(scene.mask, _RING * float(np.sqrt(scene.mask.sum() / np.pi))) & scene.view
    return replace(draw.remove(ringed | scene.mask), moves=nudged(scene))


def relocate(place: str, draw: Draw) -> Change:
    if draw.faults:  # The fill is shared, so another try would fail in the same way.
        raise CannotEdit(draw.faults[-1])
    choose = {"centre": Places.centre, "periphery": Places.periphery, "dark": Places.dark, "move": Places.alike}[place]
    moves = translated(draw.scene, *choose(Places.of(draw.scene)))
    return Change(draw.scene, draw.seed, moves=moves, background=draw.background)


def fade(level: int, draw: Draw) -> Edit:
    return Edit(faded(draw.scene, AMOUNTS["fade"][level - 1] / 100), draw.scene.mask)


def hide(level: int, draw: Draw) -> Edit:
    return hidden(draw.scene, draw.scene.mask, AMOUNTS["hide"][level - 1] / 100, draw.seed)


def control_hide(draw: Draw) -> Edit:
    """The fold of the strongest level, over the polyp's shape on healthy tissue. In the dark it would not show."""
    scene = draw.scene
    scene.check_editable()
    red = cv2.medianBlur(scene.image[..., 0].copy(), 2 * round(8 * scene.unit) + 1)
    lit, rng = scene.tissue & (red > np.median(red[scene.mask]) / 2), draw.rng()
    for room in (lit, lit, scene.tissue, scene.tissue):
        with suppress(CannotEdit):
            return hidden(scene, sham_polyp(scene.mask, room, rng), AMOUNTS["hide"][-1] / 100, draw.seed)
    raise CannotEdit("the polyp leaves no room for a fold on healthy tissue")


def picture(edit: PictureEdit, level: int, draw: Draw) -> Edit:
    scene, (bare, ink) = draw.scene, without_text(draw.scene)
    return Edit(with_text(scene, edit(bare, scene.view, level, draw.seed), ink), scene.mask)


def _plan(variant: Variant) -> Plan:
    kind, level = variant.kind, variant.level
    if isinstance(level, int):
        if kind in PICTURE_EDITS:
            return partial(picture, PICTURE_EDITS[kind], level)
        return partial(scale, level) if kind == "scale" else partial(fade if kind == "fade" else hide, level)
    controls: dict[str, Plan] = {"control-fill": control_fill, "control-hide": control_hide}
    return controls.get(variant.name, partial(relocate, str(level)))


RECIPES = tuple(
    Recipe(variant, _plan(variant), seeded_as=variant.kind if variant.role == "edit" else None)
    for variant in LADDER_VARIANTS.values()
)
