"""How Polyp-E's variants are made, with `sham` and `control` beside them."""

from functools import partial

from polyp_jax.benchmark.draws import Draw, Plan, Recipe
from polyp_jax.data.holes import sham_polyp
from polyp_jax.editing.change import Change, Edit
from polyp_jax.editing.checks import OUT_OF_VIEW
from polyp_jax.editing.geometry import mirror_images, nudged
from polyp_jax.editing.scene import CannotEdit
from polyp_metrics.storage.variants import PAPER_VARIANTS, Variant


def real(draw: Draw) -> Edit:
    return Edit(draw.scene.image, draw.scene.mask)


def healthy(draw: Draw) -> Change:
    return draw.remove(draw.scene.mask)


def sham(draw: Draw) -> Change:
    draw.scene.check_editable()
    place = sham_polyp(draw.scene.mask, draw.scene.tissue, draw.rng())
    if not place.any():
        raise CannotEdit("the polyp leaves no room for a hole on healthy tissue")
    return draw.remove(place)


def control(draw: Draw) -> Change:
    draw.scene.check_editable()
    return Change(draw.scene, draw.seed, moves=nudged(draw.scene))


def size(per_cent: int, draw: Draw) -> Change:
    """A polyp that grew out of the view shrinks by as much on the next try."""
    change = draw.rng().uniform(-1, 1) * per_cent / 100
    factors = [1 + change, 1 - change]
    return draw.scale(*(reversed(factors) if draw.faults.count(OUT_OF_VIEW) % 2 else factors))


def position(per_cent: int, draw: Draw) -> Change:
    """A polyp that left the view goes as far in another direction on the next try."""
    right, down = draw.rng().uniform(-1, 1, 2) * per_cent / 100
    shifts, turns = mirror_images((right, down)), draw.faults.count(OUT_OF_VIEW)
    return draw.shift(*shifts[turns:], *shifts[:turns])


def _plan(variant: Variant) -> Plan:
    if isinstance(variant.level, int):
        return partial({"size": size, "position": position}[variant.kind], variant.level)
    plans: dict[str, Plan] = {"real": real, "healthy": healthy, "sham": sham, "control": control}
    return plans[variant.kind]


RECIPES = tuple(Recipe(variant, _plan(variant)) for variant in PAPER_VARIANTS.values())
