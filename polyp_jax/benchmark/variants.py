"""Which variants a benchmark gets: a suite, those that have a name here, and the caller's own."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path

import msgspec

from polyp_jax.benchmark import ladders, paper_edits
from polyp_jax.benchmark.draws import Recipe
from polyp_jax.benchmark.own_folders import folder_recipe
from polyp_jax.benchmark.own_functions import Function, function_recipes
from polyp_jax.benchmark.own_names import plain_name, with_own_controls
from polyp_metrics.errors import InputError
from polyp_metrics.formats.datasets import Frame
from polyp_metrics.interop.plugins import import_function, names_function
from polyp_metrics.storage.manifest import REVIEW_FOLDER
from polyp_metrics.storage.variants import FULL_SUITE, LADDER_VARIANTS, Variant

Choice = str | Recipe | Function | os.PathLike
Variants = Choice | Iterable[Choice]  # a string may hold several, with commas between them

BUILT_IN = {recipe.variant.name: recipe for recipe in (*paper_edits.RECIPES, *ladders.RECIPES)}
DEFAULT_VARIANTS = ("real", "healthy", "sham", "control", "size-10", "size-20", "size-30", "position-10", "position-20")
_SUITES = {"paper": DEFAULT_VARIANTS, "full": (*DEFAULT_VARIANTS, *FULL_SUITE)}


def choose_recipes(
    variants: Variants | None, suite: str | None = None, frames: Sequence[Frame] = ()
) -> dict[str, Recipe]:
    """By name: `real` and the other built-in ones in their usual order, and then the caller's own.

    A ladder's level brings its control along. `frames` are those that a folder's files are paired with.
    """
    names, own, derived = {"real", *_suite("paper" if suite is None and variants is None else suite)}, [], []
    for each in each_choice(variants):
        if isinstance(each, Recipe):
            own.append(each)
        elif isinstance(each, str) and (known := _named(each.lower())):
            names.update(known)
        else:
            derived += _own_recipes(each, frames)
    own += with_own_controls(derived)
    with_controls = [*(BUILT_IN[name] for name in names & LADDER_VARIANTS.keys()), *derived]
    names |= {recipe.variant.compared_with for recipe in with_controls}
    recipes = {name: recipe for name, recipe in BUILT_IN.items() if name in names}
    for recipe in own:
        if recipes.setdefault(recipe.variant.name, recipe) is not recipe:
            raise InputError(f"two variants have the name {recipe.variant.name}")
    controls = [name for name, recipe in recipes.items() if recipe.variant.role in ("real", "control")]
    for recipe in own:
        _check_variant(recipe.variant, controls)
    return recipes


def controls_brought_along(choices: Sequence[Choice]) -> set[str]:
    """The built-in controls that a benchmark of these choices has only if a ladder's level needs them."""
    named = {each.lower() for each in choices if isinstance(each, str)}
    named |= {each.variant.name for each in choices if isinstance(each, Recipe)}
    return {name for name, recipe in BUILT_IN.items() if recipe.variant.role == "control"} - named


def _suite(suite: str | None) -> Sequence[str]:
    if suite is not None and suite.strip().lower() not in _SUITES:
        raise InputError(f"unknown suite {suite!r}; choose from {' and '.join(_SUITES)}")
    return () if suite is None else _SUITES[suite.strip().lower()]


def each_choice(variants: Variants | None) -> Iterator[Choice]:
    if isinstance(variants, str):
        variants = variants.split(",")
    elif not isinstance(variants, Iterable) or callable(variants):
        variants = [] if variants is None else [variants]
    stripped = (each.strip() if isinstance(each, str) else each for each in variants)
    return (each for each in stripped if each != "")


def _named(name: str) -> list[str]:
    """A ladder's kind stands for its levels in the full suite."""
    return [name] if name in BUILT_IN else [each for each in FULL_SUITE if LADDER_VARIANTS[each].kind == name]


def _own_recipes(choice: object, frames: Sequence[Frame]) -> list[Recipe]:
    if callable(choice):
        return function_recipes(plain_name(getattr(choice, "__name__", type(choice).__name__)), choice)
    if isinstance(choice, os.PathLike):
        return [folder_recipe(plain_name(Path(choice).resolve().name), Path(choice), frames)]
    if not isinstance(choice, str):
        raise InputError(f"a variant is a name, a function, a folder or a polyp_jax.Recipe, not {choice!r}")
    named = None if Path(choice).is_dir() else re.fullmatch(r"([\w.-]+)\s*=\s*(.+)", choice)
    name, source = (named[1].lower(), named[2]) if named else ("", choice)
    if names_function(source):
        return function_recipes(name or plain_name(source.rpartition(":")[2]), import_function(source))
    folder = Path(source).expanduser()
    if source.endswith(".py"):
        raise InputError(f"{source}: name the function too, as in {source}:smoke")
    if not (named or folder.is_dir() or len(folder.parts) > 1):
        raise InputError(f"unknown variant {choice.lower()!r}; choose from {_choices()}, FILE.py:function and a folder")
    return [folder_recipe(name or plain_name(folder.resolve().name), folder, frames)]


def _choices() -> str:
    kinds = [list(names) for _, names in groupby(BUILT_IN, lambda name: BUILT_IN[name].variant.kind)]
    numbered = (isinstance(BUILT_IN[names[0]].variant.level, int) for names in kinds)
    return ", ".join(
        f"{n[0]} to {n[-1]}" if ranged else ", ".join(n) for n, ranged in zip(kinds, numbered, strict=True)
    )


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
