"""Roots, exponentials, logarithms, and trigonometric and hyperbolic functions."""

import functools
import math

import numpy as np

from xlafront._src.api.staging.fused import fused
from xlafront._src.core.primitive import ONE_BY_ONE, Primitive
from xlafront._src.library.numpy import arithmetic
from xlafront._src.library.numpy.promotion import (
    binary_function,
    promote,
    promote_inexact,
    real_operands,
    strong,
    unary_function,
)
from xlafront._src.ops.pointwise import complex_parts, transcendental as ops
from xlafront._src.ops.pointwise.bessel import bessel_i_p
from xlafront._src.ops.pointwise.bits import bitcast_convert_type, float_bits
from xlafront._src.ops.pointwise.elementwise import (
    FLOAT,
    INEXACT,
    convert,
    elementwise,
    select,
    widened,
)
from xlafront._src.ops.pointwise.rounding import RoundingMethod, floor, is_finite, round_p
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import scalar_like
from xlafront._src.values.dtypes import to_inexact

exp = unary_function("exp", "The exponential.", ops.exp_p)
exp2 = unary_function("exp2", "Elementwise `2 ** x`.", ops.exp2_p)
expm1 = unary_function("expm1", "Elementwise `exp(x) - 1`, accurate near zero.", ops.expm1_p)
log = unary_function("log", "The natural logarithm.", ops.log_p)
log1p = unary_function("log1p", "Elementwise `log(1 + x)`, accurate near zero.", ops.log1p_p)
sqrt = unary_function("sqrt", "The square root.", ops.sqrt_p)
cbrt = unary_function("cbrt", "The cube root.", ops.cbrt_p)
sin = unary_function("sin", "The sine.", ops.sin_p)
cos = unary_function("cos", "The cosine.", ops.cos_p)
tan = unary_function("tan", "The tangent.", ops.tan_p)
arcsin = unary_function("arcsin", "The inverse sine.", ops.asin_p)
arccos = unary_function("arccos", "The inverse cosine.", ops.acos_p)
arctan = unary_function("arctan", "The inverse tangent.", ops.atan_p)
sinh = unary_function("sinh", "The hyperbolic sine.", ops.sinh_p)
cosh = unary_function("cosh", "The hyperbolic cosine.", ops.cosh_p)
tanh = unary_function("tanh", "The hyperbolic tangent of each element of `x`.", ops.tanh_p)
arcsinh = unary_function("arcsinh", "The inverse hyperbolic sine.", ops.asinh_p)
arccosh = unary_function("arccosh", "The inverse hyperbolic cosine.", ops.acosh_p)
arctanh = unary_function("arctanh", "The inverse hyperbolic tangent.", ops.atanh_p)
arctan2 = binary_function(
    "arctan2", "The angle of a point, given ordinate first.", ops.atan2_p, "fc", to=to_inexact
)


def _near_one(x: Array) -> tuple[Array, Array]:
    """`x` as `fraction * 2**exponent`, where the fraction is within a factor `sqrt(2)` of 1.

    What is not positive and finite stays so, with an exponent of zero.
    """
    info = dtypes.finfo(x.dtype)
    is_subnormal = x < float(info.tiny)
    x = select(is_subnormal, x * 2.0**info.nmant, x)
    pattern, least = float_bits(x), float_bits(scalar_like(x, math.sqrt(0.5)))
    exponent = (pattern - least) >> info.nmant
    fraction = bitcast_convert_type(pattern - (exponent << info.nmant), x.dtype)
    exponent = convert(select(is_subnormal, exponent - info.nmant, exponent), x.dtype)
    is_regular = (x > 0) & (x < math.inf)
    return select(is_regular, fraction, x), select(is_regular, exponent, 0)


def _logarithm(name: str, ufunc: np.ufunc, base: int, of_two: tuple[float, float]) -> Primitive:
    """`of_two` is the logarithm of 2 as a sum, whose first term times an exponent is exact.

    So only a small part of the result is rounded before the last addition, and powers of the base
    give whole numbers, as `floor` and `ceil` of them need.
    """

    def expand(x: Array) -> Array:
        if x.aval.kind == "c":
            z = log(x)
            return complex_parts.complex(
                *[part(z) / math.log(base) for part in (arithmetic.real, arithmetic.imag)]
            )
        fraction, exponent = _near_one(widened(x))
        rest = exponent * of_two[1] + log(fraction) / math.log(base)
        return convert(exponent * of_two[0] + rest, x.dtype, x.weak_type)

    slope = lambda t, out, x: t * (1 / math.log(base) / x)
    # Some of NumPy's single-precision kernels miss the exact powers too.
    numpy = lambda x: ufunc(x.astype(np.complex128 if x.dtype.kind == "c" else np.float64))
    return elementwise(name, INEXACT, numpy, None, slope, expand=expand)


log2 = unary_function("log2", "The logarithm to base 2.", _logarithm("log2", np.log2, 2, (1, 0)))
_log10_p = _logarithm("log10", np.log10, 10, (1233 / 4096, 4.605038981195214e-6))


@fused("x")
def log10(x: ArrayLike, /) -> Array:
    """The logarithm to base 10."""
    return _log10_p.bind(strong(*promote_inexact("log10", x)))


def _log_add_exp(x: Array, y: Array, *, scale: float) -> Array:
    """Equal infinities have a NaN difference, and are their own answer."""
    gap = x - y
    correction = log1p(exp(abs(gap) * -scale)) / scale
    return select(gap != gap, x + y, arithmetic.maximum(x, y) + correction)


def _log_add_exp_complex(x: Array, y: Array, *, scale: float) -> Array:
    high = arithmetic.maximum(x, y)
    result = high + log1p(exp((arithmetic.minimum(x, y) - high) * scale)) / scale
    angle, half_turn = complex_parts.imag(result), math.pi / scale
    principal = (angle + half_turn) % (2 * half_turn) - half_turn
    return complex_parts.complex(complex_parts.real(result), principal)


def _log_sum(name: str, ufunc: np.ufunc, scale: float) -> Primitive:
    def share(t: Array, out: Array, mine: Array, other: Array) -> Array:
        gap = select((mine == other) & ~is_finite(mine), 0, mine - other)
        return t * ops.logistic(gap if scale == 1 else gap * scale)

    shares = share, lambda t, out, x, y: share(t, out, y, x)
    expand = functools.partial(_log_add_exp, scale=scale)
    return elementwise(name, FLOAT, ufunc, None, *shares, expand=expand, numpy_limit=ONE_BY_ONE)


logaddexp = binary_function(
    "logaddexp",
    "Elementwise `log(exp(x) + exp(y))`, without overflow.",
    _log_sum("logaddexp", np.logaddexp, 1),
    "f",
    functools.partial(_log_add_exp_complex, scale=1),
    to=to_inexact,
)
logaddexp2 = binary_function(
    "logaddexp2",
    "Elementwise `log2(2 ** x + 2 ** y)`, without overflow.",
    _log_sum("logaddexp2", np.logaddexp2, math.log(2)),
    "f",
    functools.partial(_log_add_exp_complex, scale=math.log(2)),
    to=to_inexact,
)


def _hypot(x: Array, y: Array) -> Array:
    x, y = abs(x), abs(y)
    long, short = arithmetic.maximum(x, y), arithmetic.minimum(x, y)
    length = select(long == 0, long, long * sqrt(1 + (short / long) ** 2))
    return select((x == math.inf) | (y == math.inf), math.inf, length)


def _hypot_slope(side: Array, length: Array) -> Array:
    return select(
        abs(side) == math.inf, arithmetic.sign(side), side / select(length == 0, 1, length)
    )


_hypot_p = elementwise(
    "hypot",
    FLOAT,
    np.hypot,
    None,
    lambda t, out, x, y: t * _hypot_slope(x, out),
    lambda t, out, x, y: t * _hypot_slope(y, out),
    expand=_hypot,
)
hypot = binary_function(
    "hypot", "Elementwise `sqrt(x**2 + y**2)`, without overflow.", _hypot_p, "f", to=to_inexact
)


def _sine_near_zero(angle: Array) -> Array:
    """Within a quarter turn, by a series, which XLA vectorizes as it does not its own sine."""
    if angle.aval.kind == "c":
        return sin(angle)
    wide = widened(angle)
    square, series = wide * wide, scalar_like(wide, 0)
    for power in range(13 if wide.dtype == dtypes.float32 else 23, 1, -2):
        series = (series + (-1) ** (power // 2) / math.factorial(power)) * square
    return convert(wide + wide * series, angle.dtype, angle.weak_type)


def _sinc_derivative(x: Array, *, order: int) -> Array:
    """A derivative of `sin(a) / a` in `a = pi * x`. Near zero, where it cancels, by a series."""
    # Whole half turns are taken off before the product with pi can round them.
    whole = round_p.bind(arithmetic.real(x), rounding_method=RoundingMethod.TO_NEAREST_EVEN)
    phase = math.pi * select(abs(whole) == math.inf, 0, x - convert(whole, x.dtype, x.weak_type))
    is_odd = floor(whole / 2) != whole / 2
    sine, cosine = (select(is_odd, -wave, wave) for wave in (_sine_near_zero(phase), cos(phase)))
    waves, x = (sine, cosine, -sine, -cosine), math.pi * x
    closed = waves[0] / x
    if order == 0:
        return select(x == 0, 1, select(phase == 0, 0, closed))  # No zero gets a minus sign.
    for n in range(1, order + 1):
        closed = (waves[n % 4] - n * closed) / x
    series: Array | float = 0.0
    for power in reversed(range(order % 2, 26, 2)):
        sign = (-1) ** ((power + order) // 2)
        series = series * (x * x) + sign / (math.factorial(power) * (power + order + 1))
    return select(abs(x) < 2, series * x if order % 2 else series, closed)


_sinc_p: Primitive = elementwise(
    "sinc",
    INEXACT,
    None,
    None,
    lambda t, out, x, order: t * (math.pi * _sinc_p.bind(x, order=order + 1)),
    expand=_sinc_derivative,
)


@fused("x")
def sinc(x: ArrayLike, /) -> Array:
    """Elementwise `sin(pi * x) / (pi * x)`, which is smooth at zero."""
    return _sinc_p.bind(*promote_inexact("sinc", x), order=0)


def i0(x: ArrayLike) -> Array:
    """The modified Bessel function of the first kind, of order zero."""
    return bessel_i_p.bind(*real_operands("i0", x), order=0)


def deg2rad(x: ArrayLike, /) -> Array:
    """Degrees as radians."""
    return promote_inexact("deg2rad", x)[0] * (math.pi / 180)


def rad2deg(x: ArrayLike, /) -> Array:
    """Radians as degrees."""
    return promote_inexact("rad2deg", x)[0] * (180 / math.pi)


@fused("z")
def angle(z: ArrayLike, deg: bool = False) -> Array:
    """The argument of complex numbers."""
    (z,) = promote_inexact("angle", z)
    z = strong(z)
    radians = arctan2(arithmetic.imag(z), arithmetic.real(z))
    return rad2deg(radians) if deg else radians


@fused("x1", "x2")
def heaviside(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The step function of `x1`, whose value at zero is `x2`."""
    x, at_zero = promote("heaviside", x1, x2, to=to_inexact)
    return select(x < 0, 0, select(x > 0, 1, select(x == 0, at_zero, x)))
