"""Formulas for the Hurwitz zeta function, and for the polygamma functions that are its cases."""

import math

import numpy as np

from xlafront._src.ops.pointwise.elementwise import convert, select, widened
from xlafront._src.ops.pointwise.rounding import floor
from xlafront._src.ops.pointwise.series import State
from xlafront._src.ops.pointwise.transcendental import pow, tan
from xlafront._src.values.array import Array
from xlafront._src.values.convert import scalar_like

# The Bernoulli numbers B2, B4, and so on.
BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)
_TERMS = 12  # Beyond this many, the tail has double precision.


def _power(base: Array, exponent: Array | int) -> Array:
    return base**exponent if isinstance(exponent, int) else pow(base, exponent)


def _tail(s: Array | int, edge: Array) -> Array:
    """Euler and Maclaurin's series for the sum of the terms from `edge` on."""
    inverse = 1 / edge
    series: Array | float = 0.0
    for k, number in reversed(list(enumerate(BERNOULLI, 1))):
        growth = (s + (2 * k - 1)) * inverse * ((s + 2 * k) * inverse)
        series = series * growth + number / math.factorial(2 * k)
    scale = _power(edge, 1 - s)
    return select(scale == 0, 0, scale * (1 / (s - 1) + inverse * (0.5 + series * s * inverse)))


def zeta_series(s: Array | int, q: Array) -> Array:
    """The Hurwitz zeta function for `s >= 0`: a few terms, and the tail."""
    total = _tail(s, q + _TERMS)
    for k in reversed(range(_TERMS)):
        total = total + _power(q + k, -s)
    return total


def hurwitz(x: Array, q: Array) -> Array:
    s, shift = widened(x), widened(q)
    # For negative q the terms up to zero are split off, and counted from the other side.
    negative, fraction = shift < 0, shift - floor(shift)
    mirror = zeta_series(s, (floor(shift) + 1) - shift) - zeta_series(s, 1 - shift)
    result = zeta_series(s, select(negative, fraction, shift))
    result = result + select(negative, pow(-1, s) * mirror, 0)
    result = select((s == 1) | ((shift <= 0) & (fraction == 0)), math.inf, result)
    result = select((s >= 1) & (shift == shift), result, math.nan)
    return convert(result, x.dtype, x.weak_type and q.weak_type)


def polygamma_start(m: Array, x: Array) -> State:
    """`(base, sum)`. The loop adds the terms whose bases are near zero, and tails give the rest."""
    return select(x < -2 * _TERMS, x - floor(x) - _TERMS, x), scalar_like(x, 0)


def polygamma_step(n: Array, state: State, m: Array, x: Array) -> tuple[Array, State]:
    base, total = state
    return (n < _TERMS) | (base + 1 < _TERMS), (base + 1, total + pow(base, -1 - m))


def polygamma_sum(state: State, m: Array, x: Array) -> Array:
    """The Hurwitz zeta function of `m + 1` and `x`, for a whole `m`."""
    base, total = state
    left = _tail(m + 1, (floor(x) + 1 - x) + _TERMS) - _tail(m + 1, 1 - x)
    total = total + _tail(m + 1, base) + select(x < -2 * _TERMS, pow(-1, m + 1) * left, 0)
    return select((x <= 0) & (x == floor(x)), math.inf, total)


def _cotangent_derivative(angle: Array, order: int) -> Array:
    """It is a polynomial in the cotangent, whose own derivative is `-(1 + cotangent**2)`."""
    coefficients = np.polynomial.Polynomial([0, 1])
    for _ in range(order):
        coefficients = coefficients.deriv() * np.polynomial.Polynomial([-1, 0, -1])
    cotangent = 1 / tan(angle)
    highest, *rest = coefficients.coef[::-2].tolist()
    total = highest
    for coefficient in rest:
        total = total * (cotangent * cotangent) + coefficient
    return total if order % 2 else total * cotangent


def polygamma_of_order(x: Array, *, order: int) -> Array:
    """A known, positive order needs no powers but whole ones. A negative `x` is reflected."""
    sign, is_left = (-1) ** (order + 1), x < 0
    right = zeta_series(order + 1, select(is_left, 1 - x, x)) * float(math.factorial(order))
    turn = x - floor(x + 0.5)
    left = -right - _cotangent_derivative(math.pi * turn, order) * math.pi ** (order + 1)
    return select((x <= 0) & (x == floor(x)), sign * math.inf, select(is_left, left, sign * right))
