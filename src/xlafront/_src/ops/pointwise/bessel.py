"""Modified Bessel functions of the first kind.

The primitives take any whole order, so that derivatives need no division by `x`.
"""

import math
from typing import Any

import numpy as np

from xlafront._src.base.scipy_kernels import scipy_function
from xlafront._src.core.primitive import Primitive
from xlafront._src.ops.pointwise.arithmetic import sign
from xlafront._src.ops.pointwise.elementwise import FLOAT, convert, elementwise, select, widened
from xlafront._src.ops.pointwise.log_weights import polynomial
from xlafront._src.ops.pointwise.special import from_scipy
from xlafront._src.ops.pointwise.transcendental import exp, rsqrt
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import as_array


def _hankel_terms(order: int, count: int) -> list[float]:
    """The coefficients of the asymptotic series in `1 / x`."""
    terms = [1 / math.sqrt(2 * math.pi)]
    for k in range(1, count + 1):
        terms.append(terms[-1] * ((2 * k - 1) ** 2 - 4 * order**2) / (8 * k))
    return terms


def _switch(x: Array) -> tuple[int, int, int]:
    """Where the asymptotic series takes over, and the terms before and after."""
    return (20, 38, 26) if x.dtype.itemsize == 8 else (10, 18, 10)


def _scaled(operand: Array, *, order: int) -> Array:
    """The power series near zero, and Hankel's asymptotic series beyond."""
    x = widened(operand)
    size, quarter_square = abs(x), x * x / 4
    switch, near_terms, far_terms = _switch(x)
    near: Any = 1.0
    for k in range(near_terms, 0, -1):
        near = 1 + near * quarter_square * (1 / (k * (k + order)))
    near = near * exp(-size) * (x / 2) ** order / math.factorial(order)
    far = polynomial(_hankel_terms(order, far_terms), 1 / size) * rsqrt(size) * sign(x) ** order
    return convert(select(size < switch, near, far), operand.dtype, operand.weak_type)


def _scaled_slope(operand: Array, *, order: int) -> Array:
    """Far out the recurrence cancels, so there the series is differentiated term by term."""
    x = widened(operand)
    switch, _, count = _switch(x)
    terms = [-(k + 0.5) * term for k, term in enumerate(_hankel_terms(order, count + 4))]
    size = select(abs(x) < switch, switch, abs(x))  # Its own slope stays finite at zero.
    inverse = 1 / size
    far = polynomial(terms, inverse) * inverse * rsqrt(size) * sign(x) ** (order + 1)
    near = _neighbours(bessel_ie_p, x, order) - sign(x) * bessel_ie_p.bind(x, order=order)
    return convert(select(abs(x) < switch, near, far), operand.dtype, operand.weak_type)


def _scaled_numpy(x: np.ndarray, *, order: int) -> np.ndarray:
    x = x.astype(np.float64)
    # The general function gives up on huge arguments, where the order no longer matters.
    limit = np.copysign(from_scipy("i1e")(x), x) if order % 2 else from_scipy("i0e")(x)
    if order < 2:
        return limit
    return np.where(np.abs(x) < 1e9, scipy_function("scipy.special", "ive")(order, x), limit)


def _neighbours(primitive: Primitive, x: Array, order: int) -> Array:
    above = primitive.bind(x, order=order + 1)
    return (primitive.bind(x, order=order - 1) + above) / 2 if order else above


def _unscaled(x: Array, *, order: int) -> Array:
    root = exp(abs(x) / 2)  # The whole exponential overflows before the result does.
    return select(
        abs(x) == math.inf, x**order * abs(x), bessel_ie_p.bind(x, order=order) * root * root
    )


_scaled_slope_p = elementwise("bessel_ie_slope", FLOAT, None, None, expand=_scaled_slope)
bessel_ie_p: Primitive = elementwise(
    "bessel_ie",
    FLOAT,
    _scaled_numpy,
    None,
    lambda t, out, x, order: t * _scaled_slope_p.bind(x, order=order),
    expand=_scaled,
)
bessel_i_p: Primitive = elementwise(
    "bessel_i",
    FLOAT,
    None,
    None,
    lambda t, out, x, order: t * _neighbours(bessel_i_p, x, order),
    expand=_unscaled,
)


def bessel_i0e(x: ArrayLike) -> Array:
    """The modified Bessel function of order zero at `x`, times `exp(-abs(x))`."""
    return bessel_ie_p.bind(as_array(x), order=0)


def bessel_i1e(x: ArrayLike) -> Array:
    """The modified Bessel function of order one at `x`, times `exp(-abs(x))`."""
    return bessel_ie_p.bind(as_array(x), order=1)
