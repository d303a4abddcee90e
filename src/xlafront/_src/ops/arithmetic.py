"""Division and extrema."""

from typing import Any

import numpy as np

from xlafront._src.core.primitive import LINEAR, Primitive, is_undefined_primal
from xlafront._src.ops.elementwise import (
    BOOL,
    FLOAT,
    INTEGER,
    NUMBER,
    binary,
    convert,
    elementwise,
    select,
)
from xlafront._src.values.array import Array


def _div_numpy(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    if x.dtype.kind not in "iu":
        return np.divide(x, y)
    # XLA rounds toward zero, and gives all ones for a zero divisor.
    return np.where(y == 0, ~x.dtype.type(0), (x - np.fmod(x, y)) // y)


def _transpose_div(ct: Array, x: Any, y: Any) -> list[Any]:
    if is_undefined_primal(y):
        raise TypeError("Cannot transpose a division by an input: the function is not linear.")
    return [div_p.bind(ct, y), None]


div_p: Primitive = elementwise(
    "div",
    NUMBER,
    _div_numpy,
    "divide",
    LINEAR,
    lambda t, out, x, y: t * -(out / y),
    transpose=_transpose_div,
)


def _share(t: Array, out: Array, mine: Array, other: Array) -> Array:
    """A tie splits the derivative evenly."""
    return t * select(mine == other, 0.5, convert(mine == out, out.dtype, True))


_SHARES = _share, lambda t, out, x, y: _share(t, out, y, x)
max_p = elementwise("max", BOOL + INTEGER + FLOAT, np.maximum, "maximum", *_SHARES)
min_p = elementwise("min", BOOL + INTEGER + FLOAT, np.minimum, "minimum", *_SHARES)

div = binary(div_p, "Elementwise quotient. Integers round toward zero.")
max = binary(max_p, "Elementwise maximum. NaN wins.")
min = binary(min_p, "Elementwise minimum. NaN wins.")
