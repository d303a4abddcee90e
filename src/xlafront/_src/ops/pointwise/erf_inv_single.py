"""The inverse error function in single precision, with the same bits on NumPy and on XLA.

Normal samples come from it. It uses only arithmetic that IEEE 754 defines to the last bit, and so
has a logarithm of its own.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from xlafront._src.ops.pointwise.bits import bitcast_convert_type_p, float_bits
from xlafront._src.ops.pointwise.elementwise import convert, select
from xlafront._src.ops.pointwise.transcendental import sqrt
from xlafront._src.values.array import Array
from xlafront._src.values.dtypes import float32

# Giles's polynomials ("Approximating the erfinv function", 2011), which XLA evaluates too.
_CENTRE = (
    *(2.81022636e-08, 3.43273939e-07, -3.5233877e-06, -4.39150654e-06, 2.1858087e-04),
    *(-1.25372503e-03, -4.17768164e-03, 0.246640727, 1.50140941),
)
_TAILS = (
    *(-2.00214257e-04, 1.00950558e-04, 1.34934322e-03, -3.67342844e-03, 5.73950773e-03),
    *(-7.6224613e-03, 9.43887047e-03, 1.00167406, 2.83297682),
)
_TAILS_BELOW = math.exp(-5)
_TWICE_ATANH = (2 / 7, 2 / 5, 2 / 3, 2.0)
_MIDDLE = math.sqrt(0.5)  # The geometric middle of the mantissas, which lie from 0.5 to 1.


def _horner(coefficients: Sequence[float], w: Any) -> Any:
    return functools.reduce(lambda total, c: total * w + c, coefficients)


def _depth(mantissa: Any, exponent: Any) -> Any:
    """`-log(mantissa * 2**exponent)`."""
    s = (mantissa - _MIDDLE) / (mantissa + _MIDDLE)
    return (0.5 - exponent) * math.log(2) - s * _horner(_TWICE_ATANH, s * s)


def on_numpy(x: np.ndarray) -> np.ndarray:
    gap = 1 - x * x
    mantissa, exponent = np.frexp(gap)
    depth = _depth(mantissa, exponent.astype(float32))
    factor = np.asarray(_horner(_CENTRE, depth - 2.5))
    if (is_far := gap < _TAILS_BELOW).any():
        gap, tails = gap[is_far], _horner(_TAILS, np.sqrt(depth[is_far]) - 3)
        factor[is_far] = np.where(gap > 0, tails, np.where(gap == 0, np.inf, np.nan))
    return x * factor


def in_exact_steps(x: Array) -> Array:
    gap = 1 - x * x
    bits = float_bits(gap)
    mantissa = bitcast_convert_type_p.bind(bits & 0x7FFFFF | 126 << 23, new_dtype=float32)
    depth = _depth(mantissa, convert((bits >> 23) - 126, float32))
    tails = select(gap > 0, _horner(_TAILS, sqrt(depth) - 3), math.inf)
    tails = select(gap < 0, math.nan, tails)
    return x * select(gap < _TAILS_BELOW, tails, _horner(_CENTRE, depth - 2.5))
