"""Bessel functions of whole order.

All four kinds come from `I` and `K` in the right half of the complex plane. There `K` is built up
from orders zero and one, and `I` follows from their Wronskian, or far out from Hankel's series.
"""

import math
from typing import NamedTuple

import numpy as np

from xlafront._src.core.trace import concrete_value
from xlafront._src.library.numpy.floats import ceil, isfinite, signbit
from xlafront._src.library.numpy.promotion import operand, promote_inexact, real_operands
from xlafront._src.library.scipy.formulas import Formula, by_formula, converged
from xlafront._src.ops.pointwise.bessel import bessel_i0e, bessel_i1e, bessel_i_p
from xlafront._src.ops.pointwise.complex_parts import complex, conj, imag, real
from xlafront._src.ops.pointwise.elementwise import convert, select
from xlafront._src.ops.pointwise.log_weights import polynomial
from xlafront._src.ops.pointwise.series import State
from xlafront._src.ops.pointwise.transcendental import exp, log, rsqrt, sqrt
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import scalar_like

_SERIES_TERMS, _HANKEL_TERMS = 13, 28
_SPACING, _NODES = (
    0.22,
    29,
)  # Of the trapezoidal rule, which then errs by 1e-16 from `abs(z) = 2` on.


def i1(x: ArrayLike) -> Array:
    """The modified Bessel function of the first kind, of order one."""
    return bessel_i_p.bind(*real_operands("i1", x), order=1)


def i0e(x: ArrayLike) -> Array:
    """Elementwise `exp(-abs(x)) * i0(x)`."""
    return bessel_i0e(*real_operands("i0e", x))


def i1e(x: ArrayLike) -> Array:
    """Elementwise `exp(-abs(x)) * i1(x)`."""
    return bessel_i1e(*real_operands("i1e", x))


def _lowest_orders(z: Array) -> tuple[Array, Array]:
    """`K0(z)` and `z * K1(z)`, both times `exp(z)`."""
    quarter, logarithm = z * z / 4, log(z) + (np.euler_gamma - math.log(2))
    weights = [1 / math.factorial(k) ** 2 for k in range(_SERIES_TERMS)]
    harmonic = [sum(1 / j for j in range(1, k + 1)) for k in range(_SERIES_TERMS)]
    weighted = [w * h for w, h in zip(weights, harmonic, strict=True)]
    # `z * K1` is minus `z` times the derivative of `K0`.
    stretched = lambda terms: polynomial([2 * k * term for k, term in enumerate(terms)], quarter)
    first_kind = polynomial(weights, quarter)
    near_zero = polynomial(weighted, quarter) - logarithm * first_kind
    near_one = first_kind + logarithm * stretched(weights) - stretched(weighted)
    inverse = 0.5 / z

    def add_node(n: Array, sums: State) -> tuple[Array, State]:
        square = (n * _SPACING) ** 2
        root, weight = sqrt(1 + square * inverse), exp(-square)
        return n < _NODES, (sums[0] + weight / root, sums[1] + 2 * square * weight * root)

    far_zero, far_one = converged((0 * inverse + 0.5, 0 * inverse), add_node)
    scale, is_near = rsqrt(z) * (math.sqrt(2) * _SPACING), abs(z) < 2
    return (
        select(is_near, near_zero * exp(z), far_zero * scale),
        select(is_near, near_one * exp(z), far_one * (scale * z)),
    )


class _Modified(NamedTuple):
    first: Array
    second: Array


def _on_right(z: Array, order: int) -> _Modified:
    """`I` and `K` in the quadrant where neither part of `z` is negative."""
    second, ratio = _lowest_orders(z)
    reciprocal, ratio = 1 / second, ratio / second  # The ratio is `z * K[n + 1] / K[n]`.

    def ascend(n: Array, state: State) -> tuple[Array, State]:
        second, reciprocal, ratio = state
        fall = z / ratio
        return n < order, (second * (ratio / z), reciprocal * fall, 2 * n + z * fall)

    if order:
        second, reciprocal, ratio = converged((second, reciprocal, ratio), ascend)
    is_near = abs(z) < max(20, order**2 / 4)
    size = select(is_near, abs(z), 0)
    depth = ceil(size + 4 * sqrt(size)) + 16

    def descend(n: Array, state: State) -> tuple[Array, State]:
        """Towards `z * I[n + 1] / I[n]`, from an order so high that its error dies out."""
        return n < depth, [z * (z / (2 * (order + 1 + depth - n) + state[0]))]

    (first_ratio,) = converged([0 * z], descend)
    terms = [1.0]
    for k in range(1, _HANKEL_TERMS):  # In units of the least `z`, so that none overflows.
        terms.append(
            terms[-1] * ((2 * k - 1) ** 2 - 4 * order**2) / (8 * k * max(20, order**2 / 4))
        )
    inverse = max(20, order**2 / 4) / z
    faint = (-1) ** order * 1j * polynomial(terms, -inverse) * exp(-2 * z)
    faint = select(real(z) > 400, 0, faint)
    far = (polynomial(terms, inverse) + faint) * rsqrt(z) / math.sqrt(2 * math.pi)
    first = select(is_near, reciprocal / (ratio + first_ratio), far)
    root = exp(z / 2)  # The whole exponential overflows before the result does.
    return _Modified(select(z == 0, int(order == 0), first * root * root), second * exp(-z))


def _turned(z: Array, quarters: int) -> Array:
    """`z * 1j**quarters`. A product would turn an infinite part into NaN."""
    x, y = real(z), imag(z)
    return complex(*[(x, y), (-y, x), (-x, -y), (y, -x)][quarters % 4])


def _in_upper_half(z: Array, kind: str, order: int) -> Array:
    x, y = real(z), imag(z)
    if kind in "JY":  # They are functions of `-1j * z`, which lies in the right half.
        is_below = ~signbit(x)
        parts = _on_right(complex(y, abs(x)), order)
        first, second = (select(is_below, conj(part), part) for part in parts)
        first = _turned(first, order)
        return (
            first if kind == "J" else _turned(first, 1) + _turned(second, 2 - order) * (2 / math.pi)
        )
    first, second = _on_right(complex(abs(x), y), order)
    if kind == "I":
        return select(x < 0, _turned(conj(first), 2 * order), first)
    return select(
        x < 0, _turned(conj(second), 2 * order) + _turned(conj(first), 3) * math.pi, second
    )


def _bessel_formula(z: Array, *, kind: str, order: int) -> Array:
    if z.aval.kind == "c":
        is_below = signbit(imag(z))
        result = _in_upper_half(select(is_below, conj(z), z), kind, order)
        return select(is_below, conj(result), result)
    result = real(_in_upper_half(complex(z, 0), kind, order))
    # Complex arithmetic gives NaN where the real result overflows, and at infinity.
    limit: Array = scalar_like(z, 0)
    if kind == "I":
        limit = select(z < 0, (-1) ** order * math.inf, limit + math.inf)
    elif kind != "J":
        limit = select(z <= order, math.inf if kind == "K" else -math.inf, limit)
    result = select(isfinite(result) | (z != z), result, limit)
    return select(z < 0, math.nan, result) if kind in "KY" else result


def _of_any_order(z: Array, kind: str, order: int) -> Array:
    result = _bessel(z, kind=kind, order=abs(order))
    return -result if kind in "JY" and order < 0 and order % 2 else result


def _bessel_slope(z: Array, *, kind: str, order: int) -> Array:
    above = _of_any_order(z, kind, order + 1)
    if not order:
        return above if kind == "I" else -above
    below = _of_any_order(z, kind, order - 1)
    return (below - above) / 2 if kind in "JY" else (below + above) / (2 if kind == "I" else -2)


_bessel: Formula = by_formula("bessel", _bessel_formula, {0: _bessel_slope})


def _public(name: str, kind: str, order: int, z: ArrayLike) -> Array:
    known = concrete_value(operand(name, order), f"The order of {name}")
    if known.ndim or known != np.round(known):
        raise ValueError(f"{name} takes one whole number as its order, got {known}.")
    (z,) = promote_inexact(name, z)
    return _of_any_order(convert(z, z.dtype), kind, int(known))


def jn(n: int, z: ArrayLike) -> Array:
    """The Bessel function of the first kind. The order `n` is a static whole number."""
    return _public("jn", "J", n, z)


def yn(n: int, z: ArrayLike) -> Array:
    """The Bessel function of the second kind. The order `n` is a static whole number."""
    return _public("yn", "Y", n, z)


def iv(v: int, z: ArrayLike) -> Array:
    """The modified Bessel function of the first kind. The order `v` is a static whole number."""
    return _public("iv", "I", v, z)


def kn(n: int, z: ArrayLike) -> Array:
    """The modified Bessel function of the second kind. The order `n` is a static whole number."""
    return _public("kn", "K", n, z)
