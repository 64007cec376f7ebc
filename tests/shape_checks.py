"""The type checker that jaxtyping's pytest hook puts on every function of polyp_jax. pyproject.toml turns it on."""

from typing import get_args

from beartype import BeartypeConf, beartype
from jaxtyping import AbstractArray

# Of a list, beartype checks one item. It must be the same one in every run.
_check = beartype(conf=BeartypeConf(is_random=False))


def has_shape(hint):
    return (isinstance(hint, type) and issubclass(hint, AbstractArray)) or any(map(has_shape, get_args(hint)))


def typechecker(function):
    """Check only the annotations that hold a shape. mypy checks the others, and tests may pass stand-ins for them."""
    function.__annotations__ = {name: hint for name, hint in function.__annotations__.items() if has_shape(hint)}
    return _check(function) if function.__annotations__ else function
