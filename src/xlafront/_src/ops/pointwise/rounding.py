"""Rounding, division that rounds down, and the anatomy of floats."""

import enum
import operator
from typing import Any

import numpy as np

from xlafront._src.backend.emit import Emitter, Value
from xlafront._src.core.primitive import FEW_PASSES, LINEAR, ONE_PASS, Primitive
from xlafront._src.ops.pointwise import arithmetic
from xlafront._src.ops.pointwise.bits import float_bits
from xlafront._src.ops.pointwise.elementwise import (
    FLOAT,
    INTEGER,
    convert,
    elementwise,
    hlo,
    operands,
    select,
    unary,
    unchanged,
)
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import as_array, scalar_like
from xlafront._src.values.types import ShapedArray


class RoundingMethod(enum.IntEnum):
    """Where `round` sends a value that is halfway between two integers."""

    AWAY_FROM_ZERO = 0
    TO_NEAREST_EVEN = 1


def _round_numpy(x: np.ndarray, *, rounding_method: RoundingMethod) -> np.ndarray:
    if rounding_method == RoundingMethod.TO_NEAREST_EVEN:
        return np.rint(x)
    whole = np.trunc(x)
    return np.where(np.abs(x - whole) >= 0.5, whole + np.sign(x), whole)


def _lower_round(ctx: Emitter, out: ShapedArray, x: Value, *, rounding_method: Any) -> Value:
    ties = "even" if rounding_method == RoundingMethod.TO_NEAREST_EVEN else "afz"
    return hlo(f"stablehlo.round_nearest_{ties}")(ctx, out, x)


floor_p = elementwise("floor", FLOAT, np.floor, "floor", None, numpy_limit=ONE_PASS)
ceil_p = elementwise("ceil", FLOAT, np.ceil, "ceil", None, numpy_limit=ONE_PASS)
round_p = elementwise("round", FLOAT, _round_numpy, _lower_round, None, numpy_limit=FEW_PASSES)
is_finite_p = elementwise(
    "is_finite",
    FLOAT,
    np.isfinite,
    "is_finite",
    result_dtype=lambda _: dtypes.bool_,
    numpy_limit=ONE_PASS,
)
nextafter_p = elementwise("nextafter", FLOAT, np.nextafter, "chlo.next_after", unchanged, None)

floor = unary(floor_p, "Round down.")
ceil = unary(ceil_p, "Round up.")
is_finite = unary(is_finite_p, "Whether each element is neither infinite nor NaN.")


def round(x: ArrayLike, rounding_method: RoundingMethod = RoundingMethod.AWAY_FROM_ZERO) -> Array:
    """Round to the nearest integer.

    Args:
        x: an array of floats.
        rounding_method: where halves go. The default, away from zero, is not NumPy's.

    Returns:
        An array like `x`.
    """
    return round_p.bind(as_array(x), rounding_method=RoundingMethod(rounding_method))


def nextafter(x1: ArrayLike, x2: ArrayLike) -> Array:
    """The float next to `x1`, in the direction of `x2`."""
    return nextafter_p.bind(*operands(x1, x2))


def sign_bit(x: Array) -> Array:
    """Whether the sign bit of a float is set."""
    return float_bits(x if x.dtype.itemsize > 1 else convert(x, dtypes.float32)) < 0


def _unit(x: Array) -> Array:
    return select(sign_bit(x), scalar_like(x, -1), 1)


copysign_p = elementwise(
    "copysign",
    FLOAT,
    np.copysign,
    None,
    lambda t, out, x, y: t * select(x >= 0, _unit(y), -_unit(y)),
    None,
    expand=lambda x, y: select(sign_bit(y), -arithmetic.abs(x), arithmetic.abs(x)),
)


def _overshoots(remainder: Array, y: Array) -> Array:
    """Whether the division that left this remainder rounded up, toward zero."""
    return (remainder != 0) & ((remainder < 0) != (y < 0))


def _floor_divide(x: Array, y: Array) -> Array:
    rest = arithmetic.rem(x, y)
    too_high = arithmetic.indicator(_overshoots(rest, y), x)
    if x.aval.kind != "f":
        return select(y == 0, 0, arithmetic.div(x, y) - too_high)
    # `floor(x / y)` is one too high where the quotient rounds up to an integer.
    quotient = round((x - rest) / y - too_high)
    return select(y == 0, x / y, copysign_p.bind(quotient, x / y))


def _floor_remainder(x: Array, y: Array) -> Array:
    rest = arithmetic.rem(x, y)
    rest = select(_overshoots(rest, y), rest + y, rest)
    return copysign_p.bind(rest, y) if x.aval.kind == "f" else select(y == 0, 0, rest)


# Python's `//` and `%`. As in NumPy, both give zero for an integer divided by zero.
floor_divide_p = elementwise(
    "floor_divide", INTEGER + FLOAT, np.floor_divide, None, None, None, expand=_floor_divide
)
remainder_p = elementwise(
    "remainder",
    INTEGER + FLOAT,
    np.remainder,
    None,
    unchanged,
    lambda t, out, x, y: t * -floor_divide_p.bind(x, y),
    expand=_floor_remainder,
)


def _reduce_precision_numpy(x: np.ndarray, *, exponent_bits: int, mantissa_bits: int) -> Any:
    info, result = dtypes.finfo(x.dtype), x
    if (dropped := info.nmant - mantissa_bits) > 0:
        bits = x.view(f"u{x.itemsize}")
        to_even = (bits >> dropped & 1) + ((1 << dropped - 1) - 1)
        result = ((bits + to_even) >> dropped << dropped).view(x.dtype)
    if exponent_bits < info.nexp:
        bias, size = (1 << exponent_bits - 1) - 1, np.abs(result).astype(np.float64)
        size = np.where(size >= 2.0 ** (bias + 1), np.inf, size * (size >= 2.0 ** (1 - bias)))
        result = np.copysign(size.astype(x.dtype), x)
    return np.where(np.isnan(x), x, result)


def _lower_reduce_precision(ctx: Emitter, out: ShapedArray, x: Value, **widths: int) -> Value:
    # No dtype is wider than 64 bits, and a larger number need not fit the attribute.
    attributes = ", ".join(f"{name} = {min(width, 64)} : i32" for name, width in widths.items())
    return ctx.op("stablehlo.reduce_precision", [x], out, attributes)


reduce_precision_p: Primitive = elementwise(
    "reduce_precision",
    FLOAT,
    _reduce_precision_numpy,
    _lower_reduce_precision,
    LINEAR,
    transpose=lambda ct, x, **widths: [reduce_precision_p.bind(ct, **widths)],
)


def reduce_precision(operand: ArrayLike, exponent_bits: int, mantissa_bits: int) -> Array:
    """Round to a narrower float format without subnormals, and keep the dtype.

    Args:
        operand: an array of floats.
        exponent_bits: the format's exponent width, at least one. Numbers beyond its range become
            infinite or zero.
        mantissa_bits: the format's mantissa width, without the implicit leading bit.

    Returns:
        An array like `operand`.
    """
    exponent_bits, mantissa_bits = operator.index(exponent_bits), operator.index(mantissa_bits)
    if exponent_bits < 1 or mantissa_bits < 0:
        raise ValueError(
            "reduce_precision needs exponent_bits >= 1 and mantissa_bits >= 0, got "
            f"{exponent_bits} and {mantissa_bits}."
        )
    return reduce_precision_p.bind(
        as_array(operand), exponent_bits=exponent_bits, mantissa_bits=mantissa_bits
    )
