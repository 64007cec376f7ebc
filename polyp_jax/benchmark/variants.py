"""Which variants a benchmark gets: those that have a name here, and the caller's own recipes."""

import re
from collections.abc import Iterable
from itertools import groupby

import msgspec

from polyp_jax.benchmark import paper_edits
from polyp_jax.benchmark.draws import Recipe
from polyp_metrics.errors import InputError
from polyp_metrics.storage.variants import Variant
from polyp_metrics.storage.votes import REVIEW_FOLDER

Variants = str | Recipe | Iterable[str | Recipe]  # a string may hold several names, with commas between them

BUILT_IN = {recipe.variant.name: recipe for recipe in paper_edits.RECIPES}
DEFAULT_VARIANTS = ("real", "healthy", "sham", "control", "size-10", "size-20", "size-30", "position-10", "position-20")


def choose_recipes(variants: Variants) -> dict[str, Recipe]:
    """By name: `real` and the other built-in ones in their usual order, and then the caller's own."""
    given = (
        variants.split(",") if isinstance(variants, str) else [variants] if isinstance(variants, Recipe) else variants
    )
    names, own = {"real"}, []
    for each in given:
        if isinstance(each, Recipe):
            own.append(each)
        elif not isinstance(each, str):
            raise InputError(f"a variant is a name or a polyp_jax.Recipe, not {each!r}")
        elif each.strip():
            names.add(each.strip().lower())
    if unknown := sorted(names - BUILT_IN.keys()):
        raise InputError(f"unknown variant {unknown[0]!r}; choose from {_choices()}")
    recipes = {name: recipe for name, recipe in BUILT_IN.items() if name in names}
    for recipe in own:
        if recipes.setdefault(recipe.variant.name, recipe) is not recipe:
            raise InputError(f"two variants have the name {recipe.variant.name}")
    controls = [name for name, recipe in recipes.items() if recipe.variant.role in ("real", "control")]
    for recipe in own:
        _check_variant(recipe.variant, controls)
    return recipes


def _choices() -> str:
    kinds = [list(names) for _, names in groupby(BUILT_IN, lambda name: BUILT_IN[name].variant.kind)]
    return ", ".join(f"{names[0]} to {names[-1]}" if len(names) > 1 else names[0] for names in kinds)


def _check_variant(variant: Variant, controls: list[str]) -> None:
    name = variant.name
    try:
        msgspec.convert(vars(variant), Variant)
    except msgspec.ValidationError as error:
        raise InputError(f"variant {name}: {error}") from error
    if not re.fullmatch(r"[a-z]\w*(-[\w.-]*\w)?", name, re.ASCII) or name != name.lower() or name == REVIEW_FOLDER:
        raise InputError(f"{name!r} cannot name a variant's folder; use small letters and digits, as in blur-3")
    if variant.role == "real":
        raise InputError(f"{name} cannot have the role real; choose from edit, control and alarm")
    if variant.compared_with not in controls:
        raise InputError(f"{name} is compared with {variant.compared_with}; add that control to the variants")
    if variant.region == "hole" and (variant.role, variant.compared_with) != ("alarm", "real"):
        raise InputError(f"{name} is scored in a hole with no polyp, so it must be an alarm that is compared with real")
