"""Arithmetic functions, and the parts of complex numbers."""

from collections.abc import Callable
from typing import Any

import numpy as np

from xlafront._src.api.staging.fused import fused
from xlafront._src.library.numpy.promotion import (
    binary_function,
    operand,
    promote,
    promote_together,
    strong,
    to_numeric,
    twos_complement,
    unary_function,
)
from xlafront._src.ops.pointwise import arithmetic, complex_parts, rounding
from xlafront._src.ops.pointwise.elementwise import (
    NUMBER,
    add_p,
    convert,
    mul_p,
    neg_p,
    select,
    sub_p,
)
from xlafront._src.ops.pointwise.logic import and_p, or_p
from xlafront._src.ops.pointwise.transcendental import pow_p
from xlafront._src.ops.shape.broadcasting import filled
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import typeof
from xlafront._src.values.dtypes import to_inexact
from xlafront._src.values.exports import checks_as, library_function, needs_no_guard

add = binary_function(
    "add", "Elementwise `x + y`.", add_p, NUMBER, or_p.bind, on_overflow=twos_complement
)
subtract = binary_function(
    "subtract", "Elementwise `x - y`.", sub_p, NUMBER, on_overflow=twos_complement
)
multiply = binary_function(
    "multiply", "Elementwise `x * y`.", mul_p, NUMBER, and_p.bind, on_overflow=twos_complement
)
_divide = binary_function("true_divide", "", arithmetic.div_p, "fc", to=to_inexact)


@needs_no_guard
def true_divide(x: ArrayLike, y: ArrayLike, /) -> Array:
    """Elementwise `x / y`."""
    if isinstance(x, Array) and x.aval.kind == "c" and isinstance(y, Array) and y.aval.kind == "f":
        return _divide_parts(x, y)
    return _divide(x, y)


def _by_parts(x: Array, y: Array) -> Array:
    """Two real divisions are several times quicker than one complex one."""
    x, y = promote_together("true_divide", x, y)
    divisor = complex_parts.real(y)
    return complex_parts.complex(complex_parts.real(x) / divisor, complex_parts.imag(x) / divisor)


_divide_parts = library_function(_by_parts, "true_divide")

floor_divide = binary_function(
    "floor_divide", "Elementwise `x // y`.", rounding.floor_divide_p, "iuf", to=to_numeric
)
remainder = binary_function(
    "remainder", "Elementwise `x % y`.", rounding.remainder_p, "iuf", to=to_numeric
)
fmod = binary_function(
    "fmod",
    "The remainder that has the sign of `x`.",
    arithmetic.rem_p,
    "f",
    lambda x, y: arithmetic.rem(x, select(y == 0, 1, y)),
    to=to_numeric,
)
maximum = binary_function(
    "maximum", "The greater of each pair. NaN wins.", arithmetic.max_p, "biuf", arithmetic.max
)
minimum = binary_function(
    "minimum", "The lesser of each pair. NaN wins.", arithmetic.min_p, "biuf", arithmetic.min
)
float_power = binary_function(
    "float_power", "Elementwise `x ** y`, in floating point.", pow_p, "fc", to=to_inexact
)
_general_power = binary_function("power", "Elementwise `x ** y`.", pow_p, NUMBER, to=to_numeric)


def _same(x: Array) -> Array:
    return x


def _numeric(x: Array) -> Array:
    return convert(x, dtypes.int32) if x.aval.kind == "b" else x


negative = unary_function("negative", "Elementwise `-x`.", neg_p, NUMBER, neg_p.bind)
absolute = unary_function("absolute", "Elementwise `abs(x)`.", arithmetic.abs_p, "ifc", _same)
fabs = unary_function("fabs", "The absolute value, as a float.", arithmetic.abs_p)
sign = unary_function(
    "sign", "Elementwise `x / abs(x)`, or zero.", arithmetic.sign_p, "iuf", arithmetic.sign
)
square = unary_function(
    "square",
    "Elementwise `x * x`.",
    arithmetic.square_p,
    NUMBER,
    lambda x: arithmetic.square(_numeric(x)),
)
conjugate = unary_function("conjugate", "The complex conjugate.", complex_parts.conj_p, "c", _same)
real = unary_function("real", "The real part.", complex_parts.real_p, "c", _same)
imag = unary_function(
    "imag", "The imaginary part.", complex_parts.imag_p, "c", lambda x: filled(x.aval, 0)
)


def positive(x: ArrayLike, /) -> Array:
    """Elementwise `+x`."""
    return operand("positive", x)


def reciprocal(x: ArrayLike, /) -> Array:
    """Elementwise `1 / x`. Unlike in NumPy, integers become floats."""
    return arithmetic.reciprocal(*promote("reciprocal", x, to=to_inexact))


def power(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """Elementwise `x1 ** x2`. A Python or NumPy integer exponent unrolls into products."""
    if isinstance(x2, (int, np.integer)):
        return arithmetic.integer_pow(_numeric(operand("power", x1)), int(x2))
    result = _general_power(x1, x2)
    # As in JAX, `10000.0 ** arange(n)` is not weak, so it keeps its precision beside bfloat16.
    if result.weak_type and result.aval.kind in "fc" and typeof(x1).kind in "fc":
        return result if typeof(x2).weak_type else strong(result)
    return result


@checks_as("floor_divide")
def divmod(x1: ArrayLike, x2: ArrayLike, /) -> tuple[Array, Array]:
    """The pair of `x1 // x2` and `x1 % x2`."""
    return floor_divide(x1, x2), remainder(x1, x2)


def _ignoring_nan(name: str, wins: Callable[..., Array], x1: Any, x2: Any) -> Array:
    x, y = promote_together(name, x1, x2)
    return select(wins(x, y) | (y != y), x, y)


@fused("x1", "x2")
def fmax(x1: ArrayLike, x2: ArrayLike) -> Array:
    """The greater of each pair. NaN loses."""
    return _ignoring_nan("fmax", lambda x, y: x > y, x1, x2)


@fused("x1", "x2")
def fmin(x1: ArrayLike, x2: ArrayLike) -> Array:
    """The lesser of each pair. NaN loses."""
    return _ignoring_nan("fmin", lambda x, y: x < y, x1, x2)
