"""The type checker that jaxtyping's import hook puts on every function of polyp_jax. conftest.py turns it on."""

import sys
from typing import get_args

from beartype import BeartypeConf, beartype
from jaxtyping import AbstractArray

# The hook of jaxtyping 0.3.11 calls functions of importlib whose arguments changed in Python 3.15.
HOOK_WORKS = sys.version_info < (3, 15)

# Of a list, beartype checks one item. It must be the same one in every run.
_check = beartype(conf=BeartypeConf(is_random=False))


def has_shape(hint):
    return (isinstance(hint, type) and issubclass(hint, AbstractArray)) or any(map(has_shape, get_args(hint)))


def typechecker(function):
    """Check only the annotations that hold a shape. mypy checks the others, and tests may pass stand-ins for them."""
    function.__annotations__ = {name: hint for name, hint in function.__annotations__.items() if has_shape(hint)}
    return _check(function) if function.__annotations__ else function
