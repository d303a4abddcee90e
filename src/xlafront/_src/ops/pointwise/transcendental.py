"""Roots, powers, exponentials, logarithms, and trigonometric and hyperbolic functions."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from xlafront._src.backend.emit import Emitter, Value
from xlafront._src.core.primitive import FEW_PASSES, ONE_BY_ONE, ONE_PASS, Primitive
from xlafront._src.ops.pointwise.accuracy import approximated as approximated
from xlafront._src.ops.pointwise.bits import power_of_two, shift_right_logical
from xlafront._src.ops.pointwise.complex_parts import complex, imag, real
from xlafront._src.ops.pointwise.elementwise import (
    FLOAT,
    INEXACT,
    NUMBER,
    binary,
    convert,
    elementwise,
    hlo,
    operands,
    select,
    unary,
    widened,
)
from xlafront._src.ops.pointwise.rounding import copysign_p
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike, Literal
from xlafront._src.values.convert import scalar_like
from xlafront._src.values.types import ShapedArray


def _smooth(name: str, numpy: Any, lower: Any, slope: Any, **rules: Any) -> Primitive:
    """A function of one real or complex number, whose derivative is `slope(x, result)`."""
    return elementwise(name, INEXACT, numpy, lower, lambda t, y, x: t * slope(x, y), **rules)


def _expm1_numpy(x: np.ndarray) -> np.ndarray:
    if x.dtype.kind != "c":
        return np.expm1(x)
    # On the real axis, NumPy multiplies an infinity by zero where XLA does not.
    result = np.asarray(np.expm1(x))
    result.imag = np.where(x.imag == 0, x.imag, result.imag)
    result.real += 0  # XLA's is never a negative zero.
    return result


def _log1p_numpy(x: np.ndarray) -> np.ndarray:
    if x.dtype.kind != "c":
        return np.log1p(x)
    # NumPy forms `1 + x`, which rounds a small `x` away.
    x = x.astype(np.complex128)
    result = np.asarray(np.log1p(x))
    near_zero = np.log1p(x.real * (2 + x.real) + x.imag * x.imag) / 2
    result.real = np.where(np.abs(x) < 0.5, near_zero, result.real)
    return result


def _reciprocal_numpy(x: np.ndarray) -> np.ndarray:
    """NumPy's reciprocal of a complex infinity is NaN, where XLA's is zero."""
    return np.where(np.isinf(x), 0, 1 / x) if x.dtype.kind == "c" else 1 / x


def _lower_wave(op: str, of_parts: Callable[[Array, Array], Array]) -> Callable[..., Value]:
    """XLA's complex sines and cosines subtract exponentials, and lose a small part."""

    def lower(ctx: Emitter, out: ShapedArray, x: Value) -> Value:
        if out.kind == "c":
            return ctx.call(lambda z: of_parts(real(z), imag(z)), x)
        return of_reals(ctx, out, x)

    of_reals = hlo(op)
    return lower


def _lower_with_cuts(op: str, turn: int, is_odd: bool = False) -> Callable[..., Value]:
    """On a cut, XLA's complex functions ignore the sign of the zero, which picks the side.

    Args:
        op: XLA's function.
        turn: the sign of the result's imaginary part in the upper half plane.
        is_odd: the real part has the sign of the operand's too.
    """

    def on_its_side(y: Array, z: Array) -> Array:
        across = copysign_p.bind(real(y), real(z)) if is_odd else real(y)
        return complex(across, copysign_p.bind(imag(y), imag(z) if turn > 0 else -imag(z)))

    def lower(ctx: Emitter, out: ShapedArray, x: Value) -> Value:
        result = by_xla(ctx, out, x)
        return ctx.call(on_its_side, result, x) if out.kind == "c" else result

    by_xla = hlo(op)
    return lower


def _times(wave: Array, growth: Array) -> Array:
    """A zero of the wave stays zero where the hyperbolic factor overflows."""
    return select(wave == 0, wave, wave * growth)


def _sin_of_parts(a: Array, b: Array) -> Array:
    return complex(_times(sin(a), cosh(b)), cos(a) * sinh(b))


def _cos_of_parts(a: Array, b: Array) -> Array:
    return complex(cos(a) * cosh(b), -_times(sin(a), sinh(b)))


def _sinh_of_parts(a: Array, b: Array) -> Array:
    return complex(sinh(a) * cos(b), _times(sin(b), cosh(a)))


def _cosh_of_parts(a: Array, b: Array) -> Array:
    return complex(cosh(a) * cos(b), _times(sin(b), sinh(a)))


def _safe_scale(size: Array, like: Array) -> Array:
    """A power of two, by which a number of this size can be multiplied and then squared."""
    limit = 2.0 ** (dtypes.finfo(size.dtype).maxexp // 3)
    scale = select(size < 1 / limit, limit**2, scalar_like(size, 1))
    return convert(select(size > limit, limit**-2, scale), like.dtype, True)


def _shifted(x: Array, step: int) -> Array:
    """`x + step`. A complex sum would lose the sign of a zero, which picks the side of a cut."""
    return complex(real(x) + step, imag(x)) if x.aval.kind == "c" else x + step


def _asin_slope(x: Array) -> Array:
    if x.aval.kind == "c":
        return rsqrt(_shifted(-x, 1)) * rsqrt(_shifted(x, 1))
    return rsqrt((1 - x) * (1 + x))


def _asinh_slope(x: Array, _: Array) -> Array:
    if x.aval.kind == "c":
        return _asin_slope(complex(-imag(x), real(x)))
    scale = _safe_scale(abs(x) + 1, x)
    x = x * scale
    return scale * rsqrt(scale * scale + x * x)


def _exp2(x: Array) -> Array:
    """The whole part of `x` goes into the exponent's bits, so integers give exact results."""
    if x.aval.kind == "c":
        return exp(x * math.log(2))
    wide = widened(x)
    limit = dtypes.finfo(wide.dtype).maxexp - 2  # `exp` takes what lies beyond the normal numbers.
    whole = convert(select(wide > limit, limit, select(wide > -limit, wide, -limit)), dtypes.int32)
    rest = exp((wide - convert(whole, wide.dtype)) * math.log(2))
    return convert(rest * power_of_two(whole, wide.dtype), x.dtype, x.weak_type)


def logistic_slope(x: Array) -> Array:
    """Accurate in both tails. The cheaper `y * (1 - y)` is zero once `y` has rounded to one."""
    faint = exp(select((real(x) if x.aval.kind == "c" else x) < 0, x, -x))
    return faint / (1 + faint) ** 2


def _sech_squared(x: Array) -> Array:
    return 4 * logistic_slope(2 * x)


exp_p = _smooth("exp", np.exp, "exponential", lambda x, y: y, numpy_limit=FEW_PASSES)
exp2_p = _smooth("exp2", np.exp2, None, lambda x, y: math.log(2) * y, expand=_exp2)
expm1_p = _smooth("expm1", _expm1_numpy, "exponential_minus_one", lambda x, y: exp(x))
log_p = elementwise("log", INEXACT, np.log, "log", lambda t, out, x: t / x, numpy_limit=FEW_PASSES)
log1p_p = elementwise(
    "log1p",
    INEXACT,
    _log1p_numpy,
    "log_plus_one",
    lambda t, out, x: t / (1 + x),
    numpy_limit=ONE_BY_ONE,
)
logistic_p = _smooth(
    "logistic",
    lambda x: _reciprocal_numpy(1 + np.exp(-x)),
    None,
    lambda x, y: y * (1 - y),
    expand=lambda x: 1 / (1 + exp(-x)),
    numpy_limit=FEW_PASSES,
)
sqrt_p = _smooth(
    "sqrt",
    np.sqrt,
    _lower_with_cuts("stablehlo.sqrt", 1),
    lambda x, y: 0.5 / y,
    numpy_limit=ONE_PASS,
    exact=True,
)
rsqrt_p = _smooth(
    "rsqrt",
    lambda x: _reciprocal_numpy(np.sqrt(x)),
    _lower_with_cuts("stablehlo.rsqrt", -1),
    lambda x, y: -0.5 * (y / x),
    numpy_limit=ONE_PASS,
)
cbrt_p = elementwise("cbrt", FLOAT, np.cbrt, "cbrt", lambda t, y, x: t * ((1 / 3) / (y * y)))
sin_p = _smooth(
    "sin",
    np.sin,
    _lower_wave("stablehlo.sine", _sin_of_parts),
    lambda x, y: cos(x),
    numpy_limit=FEW_PASSES,
)
cos_p = _smooth(
    "cos",
    np.cos,
    _lower_wave("stablehlo.cosine", _cos_of_parts),
    lambda x, y: -sin(x),
    numpy_limit=FEW_PASSES,
)
tan_p = _smooth(
    "tan",
    np.tan,
    "tan",
    lambda x, y: _sech_squared(complex(-imag(x), real(x))) if x.aval.kind == "c" else 1 + y * y,
)
asin_p = _smooth(
    "asin", np.arcsin, _lower_with_cuts("chlo.asin", 1, is_odd=True), lambda x, y: _asin_slope(x)
)
acos_p = _smooth("acos", np.arccos, _lower_with_cuts("chlo.acos", -1), lambda x, y: -_asin_slope(x))
atan_p = _smooth(
    "atan", np.arctan, _lower_with_cuts("chlo.atan", 1, is_odd=True), lambda x, y: 1 / (1 + x * x)
)
sinh_p = _smooth("sinh", np.sinh, _lower_wave("chlo.sinh", _sinh_of_parts), lambda x, y: cosh(x))
cosh_p = _smooth("cosh", np.cosh, _lower_wave("chlo.cosh", _cosh_of_parts), lambda x, y: sinh(x))
tanh_p = _smooth(
    "tanh",
    np.tanh,
    "tanh",
    lambda x, y: _sech_squared(x) if x.aval.kind == "c" else (1 + y) * (1 - y),
    numpy_limit=FEW_PASSES,
)
asinh_p = _smooth("asinh", np.arcsinh, _lower_with_cuts("chlo.asinh", 1, is_odd=True), _asinh_slope)
acosh_p = _smooth(
    "acosh",
    np.arccosh,
    _lower_with_cuts("chlo.acosh", 1),
    lambda x, y: rsqrt(_shifted(x, -1)) * rsqrt(_shifted(x, 1)),
)
atanh_p = _smooth(
    "atanh",
    np.arctanh,
    _lower_with_cuts("chlo.atanh", 1, is_odd=True),
    lambda x, y: 1 / ((1 - x) * (1 + x)),
)


def _atan2_numpy(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    if x.dtype.kind == "c":
        return -1j * np.log((y + 1j * x) / np.sqrt(x * x + y * y))
    return np.arctan2(x, y)


def over_squared_length(x: Array, y: Array) -> Array:
    """`x / (x * x + y * y)`, even where the squares overflow or underflow."""
    scale = _safe_scale(abs(x) + abs(y), x)
    x, y = x * scale, y * scale
    square = x * x + y * y
    return select(abs(square) == math.inf, 0, x / square * scale)


atan2_p = elementwise(
    "atan2",
    INEXACT,
    _atan2_numpy,
    "atan2",
    lambda t, out, x, y: t * over_squared_length(y, x),
    lambda t, out, x, y: t * -over_squared_length(x, y),
)


def _pow_numpy(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    if x.dtype.kind == "i":
        return np.where(y < 0, np.power(x, y & 1) * (np.abs(x) == 1), np.power(x, np.maximum(y, 0)))
    if x.dtype.kind == "f" and not y.ndim and y == 0.5:
        # NumPy would take a square root, which differs at minus infinity and minus zero.
        return np.where(x == -np.inf, np.inf, np.sqrt(x + 0))
    return np.power(x, y)


def _pow_of_integers(x: Array, y: Array) -> Array:
    """XLA's own looks at only six bits of the exponent. Negative powers round toward zero."""
    result: Array = select((y < 0) & (x != 1) & (x + 1 != 0), 0, scalar_like(x, 1))
    for _ in range(dtypes.bit_width(x.dtype)):
        result = select(y & 1 != 0, result * x, result)
        x, y = x * x, shift_right_logical(y, 1)
    return result


def _lower_pow(ctx: Emitter, out: ShapedArray, x: Value, y: Value) -> Value:
    if out.kind in "iu":
        return ctx.call(_pow_of_integers, x, y)
    return hlo("stablehlo.power")(ctx, out, x, y)


def _pow_base_partial(t: Array, out: Array, x: Array, y: Array) -> Array:
    """`x ** 0` is flat even at zero, where `x ** -1` is infinite."""
    if type(y) is Literal and y.val != 0:
        return t * (y * pow(x, y.val.item() - 1))
    return t * (y * pow(x, select((x == 0) & (y == 0), 0, y - 1)))


pow_p = elementwise(
    "pow",
    NUMBER,
    _pow_numpy,
    _lower_pow,
    _pow_base_partial,
    lambda t, out, x, y: t * (out * log(select(x == 0, 1, x))),
)


def pow(x: ArrayLike, y: ArrayLike) -> Array:
    """Elementwise `x ** y`. The exponent of a float may be an integer."""
    x, y = operands(x, y)
    if x.aval.kind in "fc" and y.aval.kind in "iu":
        y = convert(y, x.dtype, True)
    return pow_p.bind(x, y)


exp: Callable[..., Array] = approximated(exp_p, "Elementwise exponential.", "exponential")
exp2 = approximated(exp2_p, "Elementwise `2 ** x`.")
expm1 = approximated(
    expm1_p, "Elementwise `exp(x) - 1`, accurate near zero.", "exponential_minus_one"
)
log: Callable[..., Array] = approximated(log_p, "Elementwise natural logarithm.", "log")
log1p = approximated(log1p_p, "Elementwise `log(1 + x)`, accurate near zero.", "log_plus_one")
logistic = approximated(logistic_p, "Elementwise `1 / (1 + exp(-x))`.", "logistic", logistic_slope)
sqrt = approximated(sqrt_p, "Elementwise square root.", "sqrt")
rsqrt: Callable[..., Array] = approximated(rsqrt_p, "Elementwise `1 / sqrt(x)`.", "rsqrt")
cbrt = approximated(cbrt_p, "Elementwise cube root.", "cbrt")
sin: Callable[..., Array] = approximated(sin_p, "Elementwise sine.", "sine")
cos: Callable[..., Array] = approximated(cos_p, "Elementwise cosine.", "cosine")
tan = approximated(tan_p, "Elementwise tangent.", "tan")
tanh = approximated(tanh_p, "Elementwise hyperbolic tangent.", "tanh", _sech_squared)
sinh: Callable[..., Array] = unary(sinh_p, "Elementwise hyperbolic sine.")
cosh: Callable[..., Array] = unary(cosh_p, "Elementwise hyperbolic cosine.")
asin = unary(asin_p, "Elementwise inverse sine.")
acos = unary(acos_p, "Elementwise inverse cosine.")
atan = unary(atan_p, "Elementwise inverse tangent.")
asinh = unary(asinh_p, "Elementwise inverse hyperbolic sine.")
acosh = unary(acosh_p, "Elementwise inverse hyperbolic cosine.")
atanh = unary(atanh_p, "Elementwise inverse hyperbolic tangent.")
atan2 = binary(atan2_p, "The angle of the point whose ordinate is `x` and abscissa is `y`.")
