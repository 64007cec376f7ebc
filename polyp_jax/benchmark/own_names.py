"""What a user's own variant is, judged by the name that it is given."""

import re
from collections.abc import Sequence
from dataclasses import replace

from polyp_jax.benchmark.draws import Recipe
from polyp_jax.data.pixels import Image, Mask
from polyp_jax.editing.change import Edit
from polyp_jax.editing.scene import CannotEdit
from polyp_metrics.storage.variants import Role, Variant


def plain_name(text: str) -> str:
    """A function's or a folder's name, as that of a variant."""
    return re.sub(r"[^\w.-]+", "_", text.lower()).strip("_.-")


def own_variant(name: str, description: str, digest: str) -> Variant:
    """`smoke-2` is level 2 of the kind `smoke`, and `control-smoke` is a control."""
    kind, _, level = name.rpartition("-") if re.fullmatch(r".+-\d+", name) else name.partition("-")
    role: Role = "control" if kind == "control" else "edit"
    return Variant(kind, int(level) if level.isdecimal() else level or None, description, role=role, digest=digest)


def with_own_controls(recipes: Sequence[Recipe]) -> list[Recipe]:
    """Each edit of the kind `smoke` is compared with `control-smoke`, if that is among them."""
    names = {recipe.variant.name for recipe in recipes}
    return [
        replace(recipe, variant=replace(recipe.variant, compared_with=control))
        if (control := f"control-{recipe.variant.kind}") in names
        else recipe
        for recipe in recipes
    ]


def own_edit(image: Image, mask: Mask) -> Edit:
    if not mask.any():
        raise CannotEdit("the new mask is empty, so there is no polyp to score")
    return Edit(image, mask)
