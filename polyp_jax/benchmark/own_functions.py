"""Variants made by the user's own function of a frame."""

import hashlib
import inspect
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from polyp_jax.benchmark.draws import Draw, Recipe
from polyp_jax.benchmark.own_names import own_edit, own_variant
from polyp_jax.editing.change import Edit
from polyp_jax.editing.scene import CannotEdit
from polyp_metrics.errors import InputError
from polyp_metrics.interop.arrays import as_numpy
from polyp_metrics.interop.plugins import blamed_on

Function = Callable[..., Any]

_OFFERED = ("mask", "view", "level", "seed")
_LEVELS = range(1, 6)
# One call at a time, since a function may seed a global generator. A lock would stall the editor's batches if it edits.
_CALLER = ThreadPoolExecutor(1)


def function_recipes(name: str, function: Function) -> list[Recipe]:
    """The function gets the frame, and those of `mask`, `view`, `level` and `seed` that it names.

    One that takes a `level` is a ladder of five, unless its name gives the level. One that takes a `draw`
    is a recipe's plan. It may use the editor, so it is compared with `control`.
    """
    first, wanted = _parameters(name, function)
    variant = partial(own_variant, description=f"the frame as {name} edits it", digest=_digest(function))
    named = variant(name)
    if first == "draw":
        return [Recipe(replace(named, compared_with="control"), lambda draw: _guarded(name, draw, function, draw))]
    if "level" in wanted and isinstance(named.level, str):
        raise InputError(f"{name}: the function takes a level, so its name must end in a number, or have no hyphen")
    ladder = "level" in wanted and named.level is None
    variants = [variant(f"{name}-{level}") for level in _LEVELS] if ladder else [named]
    return [
        Recipe(each, partial(_call, function, wanted, each.name, each.level), seeded_as=each.kind) for each in variants
    ]


def _parameters(name: str, function: Function) -> tuple[str, list[str]]:
    """The first one's name, and those of the others that we can give."""
    try:
        first, *others = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):  # A compiled function does not say.
        return "", []
    for each in others:
        needed = each.default is each.empty and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        if needed and each.name not in _OFFERED:
            raise InputError(f"{name}: after the frame, an edit can take {', '.join(_OFFERED)}; not {each.name}")
    return first.name, [each.name for each in others if each.name in _OFFERED]


def _digest(function: Function) -> str:
    """Of the function's own lines. What it calls or loads can still change unseen."""
    try:
        return hashlib.sha256(inspect.getsource(function).encode()).hexdigest()
    except (OSError, TypeError):
        return ""


def _guarded(name: str, draw: Draw, function: Function, argument: object) -> Any:
    with blamed_on(f"{name} failed on {draw.id}"):
        try:
            return _CALLER.submit(function, argument).result()
        except CannotEdit as reason:
            rejection = reason
    raise rejection


def _call(function: Function, wanted: list[str], name: str, level: object, draw: Draw) -> Edit:
    scene = draw.scene
    # NumPy's older generators, which many libraries use, take 32 bits.
    offered = {"mask": scene.mask.copy(), "view": scene.view.copy(), "level": level, "seed": draw.seed % 2**32}
    result = _guarded(name, draw, partial(function, **{key: offered[key] for key in wanted}), scene.image.copy())
    pair = result if isinstance(result, tuple) and len(result) == 2 else (result, scene.mask)
    image, mask = (as_numpy(each, f"what {name} returned for {draw.id}") for each in pair)
    if (image.dtype, image.shape) != (np.uint8, scene.image.shape):
        raise InputError(
            f"{name} must return a uint8 frame of shape {scene.image.shape} for {draw.id}, or such a frame and its "
            f"mask; it gave {image.dtype} {image.shape}"
        )
    if mask.shape != scene.mask.shape or len(np.unique(mask[mask != 0])) > 1:
        raise InputError(
            f"{name} must return a mask of shape {scene.mask.shape} for {draw.id}, with 0 and one other value"
        )
    return own_edit(image, mask != 0)
