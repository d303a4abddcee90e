"""Division, extrema, signs and integer powers."""

import builtins
import operator
from typing import Any

import numpy as np

from xlafront._src.backend.emit import Emitter, Value
from xlafront._src.core.primitive import (
    FEW_PASSES,
    LINEAR,
    ONE_PASS,
    Primitive,
    is_undefined_primal,
)
from xlafront._src.core.tiling_rules import by_broadcasting
from xlafront._src.ops.pointwise.complex_parts import complex, conj, imag, precedes, real
from xlafront._src.ops.pointwise.elementwise import (
    COMPLEX,
    FLOAT,
    INEXACT,
    INTEGER,
    NUMBER,
    ORDERED,
    binary,
    convert,
    elementwise,
    hlo,
    mul_p,
    operands,
    select,
    unary,
    unchanged,
)
from xlafront._src.ops.pointwise.gate import gate
from xlafront._src.values import dtypes
from xlafront._src.values.array import SMALL, Array, ArrayLike
from xlafront._src.values.convert import as_array, scalar_like
from xlafront._src.values.dtypes import DTypeLike
from xlafront._src.values.types import ShapedArray


def _complex_quotient(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """NumPy's overflows near the largest floats, and is NaN for some infinite divisors."""
    return np.where(np.isinf(y) & np.isfinite(x), 0, np.divide(x, y, dtype=np.complex128))


def _div_numpy(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    if x.dtype.kind == "c":
        return _complex_quotient(x, y)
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
    lambda t, out, x, y: out * -(t / y),  # Saves only the result and the divisor.
    transpose=_transpose_div,
    exact=True,
    numpy_limit=lambda x, y: ONE_PASS if x.kind == "f" else SMALL,
)


def _rem_numpy(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.where(y == 0, x, np.fmod(x, y)) if x.dtype.kind in "iu" else np.fmod(x, y)


rem_p = elementwise(
    "rem",
    INTEGER + FLOAT,
    _rem_numpy,
    "remainder",
    unchanged,
    lambda t, out, x, y: t * ((out - x) / y),
)
div = binary(div_p, "Elementwise quotient. Integers round toward zero.")
rem = binary(rem_p, "Elementwise remainder, with the sign of `x`.")


def mul(x: ArrayLike, y: ArrayLike, *, out_dtype: DTypeLike = None) -> Array:
    """Elementwise `x * y`.

    Args:
        x, y: arrays of one dtype, or Python numbers, which broadcast together.
        out_dtype: if given, both are cast to it before they are multiplied.

    Returns:
        The products.
    """
    if out_dtype is not None:
        dtype = dtypes.requested_dtype(out_dtype, "mul")
        x, y = (convert(factor, dtype) for factor in operands(x, y))
    if isinstance(x, Array) and isinstance(y, Array):
        return mul_p.bind(x, y)
    return mul_p.bind(*operands(x, y))


def indicator(condition: Array, like: Array) -> Array:
    """One where the condition holds and zero elsewhere, weakly typed, in the dtype of `like`."""
    return convert(condition, like.aval.dtype, True)


def _share(t: Array, out: Array, mine: Array, other: Array) -> Array:
    """A tie splits the derivative evenly. A NaN wins, as it does in the result."""
    return gate((mine == out) | (mine != mine), select(mine == other, t * 0.5, t))


def _extremum(ufunc: np.ufunc, combine_signs: np.ufunc) -> Any:
    """XLA puts minus zero below zero, where NumPy's choice depends on the processor."""

    def rule(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        bound = x if y.ndim else y
        if x.dtype.kind in "biu" or (not bound.ndim and bound):
            return ufunc(x, y)
        if ufunc is np.maximum and not bound.ndim and not np.signbit(bound):
            return ufunc(x, y) + bound  # As in `relu`. Adding zero turns minus zero into zero.
        word = _WORDS[x.itemsize]
        return np.copysign(ufunc(x, y), combine_signs(x.view(word), y.view(word)).view(x.dtype))

    return rule


def _extremum_limit(x: ShapedArray, y: ShapedArray) -> int:
    """Two arrays of floats take three passes, for the signs of zeros."""
    return FEW_PASSES if x.kind == "f" and x.ndim and y.ndim else ONE_PASS // 2


_WORDS = {2: dtypes.int16, 4: dtypes.int32, 8: dtypes.int64}
_SHARES = _share, lambda t, out, x, y: _share(t, out, y, x)
_CHEAP: dict[str, Any] = {"cheap": True, "numpy_limit": _extremum_limit}
max_p = elementwise(
    "max", ORDERED, _extremum(np.maximum, np.bitwise_and), "maximum", *_SHARES, **_CHEAP
)
min_p = elementwise(
    "min", ORDERED, _extremum(np.minimum, np.bitwise_or), "minimum", *_SHARES, **_CHEAP
)


def max(x: ArrayLike, y: ArrayLike) -> Array:
    """The elementwise maximum of `x` and `y`, which have one dtype. NaN wins."""
    x, y = operands(x, y)
    return select(precedes(x, y) | (y != y), y, x) if x.aval.kind == "c" else max_p.bind(x, y)


def min(x: ArrayLike, y: ArrayLike) -> Array:
    """The elementwise minimum of `x` and `y`, which have one dtype. NaN wins."""
    x, y = operands(x, y)
    return select(precedes(y, x) | (y != y), y, x) if x.aval.kind == "c" else min_p.bind(x, y)


def _clamped(low: Array, x: Array, high: Array) -> Array:
    return min(max(x, low), high)


clamp_p = elementwise(
    "clamp",
    ORDERED,
    None,
    None,
    lambda t, out, low, x, high: gate((x < low) & (low < high), t),
    lambda t, out, low, x, high: gate((low < x) & (x < high) | (x != x), t),
    lambda t, out, low, x, high: gate((high < x) | (high < low), t),
    expand=_clamped,
    tiling=lambda out, low, x, high: by_broadcasting(out, x),
    numpy_limit=FEW_PASSES,
)


def clamp(min: ArrayLike, x: ArrayLike, max: ArrayLike) -> Array:
    """Limit `x` to an interval. At either end the derivative is zero.

    Args:
        min, x, max: arrays of one dtype, or Python numbers, which broadcast together.

    Returns:
        `minimum(maximum(x, min), max)`.
    """
    low, x, high = operands(min, x, max)
    return _clamped(low, x, high) if x.aval.kind == "c" else clamp_p.bind(low, x, high)


def _abs_partial(t: Array, out: Array, x: Array) -> Array:
    if x.aval.kind == "c":
        return real(t * conj(sign(x)))
    return t * select(x >= 0, scalar_like(x, 1), -1)


def _lower_sign(ctx: Emitter, out: ShapedArray, x: Value) -> Value:
    if out.kind == "u":
        return ctx.call(lambda x: min(x, 1), x)
    return hlo("stablehlo.sign")(ctx, out, x)


abs_p = elementwise(
    "abs", "i" + INEXACT, np.abs, "abs", _abs_partial, result_dtype=dtypes.to_real, cheap=True
)
sign_p = elementwise(
    "sign",
    INTEGER + FLOAT,
    lambda x: np.where(x == 0, x, np.sign(x)),
    _lower_sign,
    None,
    numpy_limit=FEW_PASSES,
    cheap=True,
)
abs = unary(abs_p, "Elementwise absolute value. Its derivative at zero is one.")


def _direction(z: Array) -> Array:
    size = abs(z)
    return select(z == 0, 0, complex(real(z) / size, imag(z) / size))


def _direction_partial(t: Array, out: Array, z: Array) -> Array:
    """Only the part of `t` across the ray counts. The quotient rule would cancel the rest."""
    turn = imag(t * conj(out)) / select(z == 0, 1, abs(z))
    return complex(-imag(out) * turn, real(out) * turn)


_direction_p = elementwise("direction", COMPLEX, None, None, _direction_partial, expand=_direction)


def sign(x: ArrayLike) -> Array:
    """Elementwise `x / abs(x)`. A zero stays as it is."""
    x = as_array(x)
    return (_direction_p if x.aval.kind == "c" else sign_p).bind(x)


def _by_squaring(x: Any, exponent: int, multiply: Any) -> Any:
    """`x` to a positive power."""
    if exponent == 1:
        return x
    result = _by_squaring(multiply(x, x), exponent // 2, multiply)
    return multiply(x, result) if exponent % 2 else result


def _integer_pow_numpy(x: np.ndarray, *, y: int) -> np.ndarray:
    if y == 0:
        return np.ones_like(x)
    result = _by_squaring(x, builtins.abs(y), np.multiply)
    return result if y > 0 else _div_numpy(np.ones((), x.dtype), result)


def _lower_integer_pow(ctx: Emitter, out: ShapedArray, x: Value, *, y: int) -> Value:
    if y == 0:
        return ctx.constant(1, out)
    result = _by_squaring(x, builtins.abs(y), lambda a, b: _multiply(ctx, out, a, b))
    return result if y > 0 else hlo("stablehlo.divide")(ctx, out, ctx.constant(1, out), result)


def _integer_pow_partial(t: Array, out: Array, x: Array, *, y: int) -> Array:
    if y in (0, 1):
        return t * y
    return t * (y * (x if y == 2 else integer_pow_p.bind(x, y=y - 1)))


_multiply = hlo("stablehlo.multiply")
integer_pow_p: Primitive = elementwise(
    "integer_pow", NUMBER, _integer_pow_numpy, _lower_integer_pow, _integer_pow_partial, cheap=True
)
square_p = elementwise(
    "square",
    NUMBER,
    np.square,
    lambda ctx, out, x: _multiply(ctx, out, x, x),
    lambda t, out, x: t * (2 * x),
    cheap=True,
)
square = unary(square_p, "Elementwise `x * x`.")


def integer_pow(x: ArrayLike, y: int) -> Array:
    """`x ** y` by repeated multiplication, for an integer `y` that is known while tracing."""
    x, y = as_array(x), operator.index(y)
    if y < 0 and x.aval.kind in "iu":
        raise TypeError(f"Integers cannot be raised to negative powers, got {x.aval} ** {y}.")
    return integer_pow_p.bind(x, y=y)


def reciprocal(x: ArrayLike) -> Array:
    """Elementwise `1 / x`."""
    return integer_pow(x, -1)
