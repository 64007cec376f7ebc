"""The arithmetic in a traced program."""

import math
from typing import Any

from jax.extend.core import jaxprs_in_params


def count_flops(jaxpr: Any) -> int:
    """Those of matrix products and convolutions. The compiler's own count takes the body of a loop only once."""
    total = 0
    for equation in jaxpr.eqns:
        name, params = equation.primitive.name, equation.params
        if name in ("dot_general", "conv_general_dilated"):
            left, right, result = (each.aval.shape for each in (*equation.invars, *equation.outvars))
            numbers = params["dimension_numbers"]
            if name == "dot_general":
                terms = math.prod(left[axis] for axis in numbers[0][0])
            else:
                terms = math.prod(right) / right[numbers.rhs_spec[0]] / math.prod(params["lhs_dilation"])
            total += round(2 * math.prod(result) * terms)
        total += params.get("length", 1) * sum(map(count_flops, jaxprs_in_params(params)))
    return total
