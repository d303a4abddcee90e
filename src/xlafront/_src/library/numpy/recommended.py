"""For `lax`, the functions that IEEE 754 recommends and NumPy lacks, such as `sin(pi * x)`."""

import math
from collections.abc import Callable
from typing import Any

from xlafront._src.core.primitive import Primitive
from xlafront._src.library.numpy import transcendental
from xlafront._src.ops.pointwise import arithmetic
from xlafront._src.ops.pointwise.elementwise import (
    FLOAT,
    INEXACT,
    NUMBER,
    binary,
    common_dtype,
    convert,
    elementwise,
    select,
    unary,
    widened,
)
from xlafront._src.ops.pointwise.rounding import copysign_p, round
from xlafront._src.ops.pointwise.transcendental import (
    acos,
    asin,
    atan,
    atan2,
    exp2,
    expm1,
    log,
    log1p,
    over_squared_length,
    rsqrt,
    sin,
)
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import as_array
from xlafront._src.values.exports import library_function

_PI, _LN2 = math.pi, math.log(2)
Formula = Callable[..., Array]


def _primitive(name: str, formula: Formula, *slopes: Formula, kinds: str = FLOAT) -> Primitive:
    """Narrow floats are rounded once, at the end. A slope takes the operands and the result."""

    def expand(*xs: Array) -> Array:
        result = formula(*map(widened, xs))
        return convert(result, xs[0].dtype, all(x.weak_type for x in xs))

    partials = [lambda t, out, *xs, slope=slope: t * slope(*xs, out) for slope in slopes]
    return elementwise(name, kinds, None, None, *partials, expand=expand)


def _within_a_turn(x: Array) -> Array:
    """`x` less the nearest even number. Nothing is rounded, so large arguments lose nothing."""
    return x - 2 * round(x / 2)


def _sinpi(x: Array) -> Array:
    rest = _within_a_turn(x)
    size = sin(_PI * arithmetic.min(abs(rest), 1 - abs(rest)))
    return copysign_p.bind(size, select(size == 0, x, rest))


def _cospi(x: Array) -> Array:
    return sin(_PI * (0.5 - abs(_within_a_turn(x))))


def _exp2m1(x: Array) -> Array:
    return select(abs(x) < 1, expm1(x * _LN2), exp2(x) - 1)


def _log2p1(x: Array) -> Array:
    return select(abs(x) < 0.5, log1p(x) / _LN2, transcendental.log2(1 + x))


def _arc_slope(x: Array) -> Array:
    return rsqrt(one_minus_square(x)) / _PI


sinpi_p: Primitive = _primitive("sinpi", _sinpi, lambda x, _: _PI * cospi_p.bind(x))
cospi_p: Primitive = _primitive("cospi", _cospi, lambda x, _: -_PI * sinpi_p.bind(x))
tanpi_p = _primitive("tanpi", lambda x: _sinpi(x) / _cospi(x), lambda _, y: _PI * (1 + y * y))
asinpi_p = _primitive("asinpi", lambda x: asin(x) / _PI, lambda x, _: _arc_slope(x))
acospi_p = _primitive("acospi", lambda x: acos(x) / _PI, lambda x, _: -_arc_slope(x))
atanpi_p = _primitive("atanpi", lambda x: atan(x) / _PI, lambda x, _: 1 / (_PI * (1 + x * x)))
atan2pi_p = _primitive(
    "atan2pi",
    lambda x, y: atan2(x, y) / _PI,
    lambda x, y, _: over_squared_length(y, x) / _PI,
    lambda x, y, _: over_squared_length(x, y) / -_PI,
)
exp2m1_p = _primitive("exp2m1", _exp2m1, lambda x, _: _LN2 * exp2(x))
log2p1_p = _primitive("log2p1", _log2p1, lambda x, _: (1 / _LN2) / (1 + x))
one_minus_square_p = _primitive(
    "one_minus_square", lambda x: (1 - x) * (1 + x), lambda x, _: -2 * x, kinds=NUMBER
)

sinpi = unary(sinpi_p, "`sin(pi * x)`, exact at multiples of a half.")
cospi = unary(cospi_p, "`cos(pi * x)`, exact at multiples of a half.")
tanpi = unary(tanpi_p, "`tan(pi * x)`, exact at multiples of a quarter.")
asinpi = unary(asinpi_p, "`asin(x) / pi`.")
acospi = unary(acospi_p, "`acos(x) / pi`.")
atanpi = unary(atanpi_p, "`atan(x) / pi`.")
atan2pi = binary(atan2pi_p, "`atan2(x, y) / pi`.")
exp2m1 = unary(exp2m1_p, "`2 ** x - 1`, accurate near zero.")
log2p1 = unary(log2p1_p, "`log2(1 + x)`, accurate near zero.")
one_minus_square = unary(one_minus_square_p, "`1 - x * x`, accurate near 1 and -1.")


@library_function
def log2(x: ArrayLike, *, accuracy: Any = None) -> Array:
    """The logarithm of `x` to base 2. An `accuracy` is that of `log`, by which it is then found."""
    x = as_array(x)
    common_dtype("log2", [x.aval], INEXACT)
    return transcendental.log2(x) if accuracy is None else log(x, accuracy=accuracy) / _LN2
