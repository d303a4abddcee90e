"""Rounding floats, classifying them, and taking them apart."""

import math
import operator
from typing import Any

import numpy as np

from xlafront._src.api.staging.composite import composite
from xlafront._src.api.staging.fused import fused
from xlafront._src.library.numpy.promotion import (
    binary_function,
    check_rank_promotion,
    operand,
    real_operands,
    refuse_out,
    strong,
    unary_function,
)
from xlafront._src.ops.pointwise import arithmetic, bits, complex_parts, rounding
from xlafront._src.ops.pointwise.bits import float_bits
from xlafront._src.ops.pointwise.complex_parts import imag, real
from xlafront._src.ops.pointwise.elementwise import convert, select, widened
from xlafront._src.ops.reduce.reductions import highest
from xlafront._src.ops.shape.broadcasting import filled
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import scalar_like
from xlafront._src.values.dtypes import to_inexact

floor = unary_function("floor", "Round down.", rounding.floor_p, "fc", lambda x: x)
ceil = unary_function("ceil", "Round up.", rounding.ceil_p, "fc", lambda x: x)
copysign = binary_function(
    "copysign", "The size of `x` with the sign of `y`.", rounding.copysign_p, "f", to=to_inexact
)
nextafter = binary_function(
    "nextafter", "The float next to `x`, toward `y`.", rounding.nextafter_p, "f", to=to_inexact
)


@fused("x")
def trunc(x: ArrayLike) -> Array:
    """Round toward zero."""
    x = operand("trunc", x)
    return x if x.aval.kind in "biu" else select(x < 0, ceil(x), floor(x))


def rint(x: ArrayLike, /) -> Array:
    """Round to the nearest integer, with ties to even. The result is a float."""
    x = operand("rint", x)
    return convert(x, dtypes.default_float()) if x.aval.kind in "biu" else round(x)


def _round_integers(x: Array, unit: int) -> Array:
    if unit > dtypes.iinfo(x.dtype).max:
        return filled(x.aval, 0)
    count, rest = x // unit, x % unit
    up = (rest > unit // 2) | ((rest == unit // 2) & (count & 1 == 1))
    return (count + arithmetic.indicator(up, x)) * unit


@fused("a")
def round(a: ArrayLike, decimals: int = 0, out: None = None) -> Array:
    """Round to a number of decimal places, with ties to even."""
    refuse_out("round", out)
    x, decimals = operand("round", a), operator.index(decimals)
    if x.aval.kind in "biu":
        return x if decimals >= 0 else _round_integers(x, 10**-decimals)
    if x.aval.kind == "c":
        return complex_parts.complex(round(real(x), decimals), round(imag(x), decimals))
    if decimals == 0:
        return rounding.round(x, rounding.RoundingMethod.TO_NEAREST_EVEN)
    wide = widened(x)
    scale = 10.0 ** min(abs(decimals), int(math.log10(dtypes.finfo(wide.dtype).max)))
    # Each element has its own divisor: XLA would divide by a scalar inexactly, by its reciprocal.
    scaled = wide if decimals < 0 else wide * scale
    fits = isfinite(scaled)
    divisor = select(fits, scalar_like(wide, scale), 1)
    if decimals < 0:
        result = round(wide / divisor) * scale
    else:
        result = select(fits, round(scaled), wide) / divisor
    return convert(result, x.dtype, x.weak_type)


@fused("x")
def modf(x: ArrayLike, /, out: None = None) -> tuple[Array, Array]:
    """The fractional and the whole part, each with the sign of `x`."""
    refuse_out("modf", out)
    (x,) = real_operands("modf", x)
    whole = trunc(x)
    return select(x == whole, copysign(0, x), x - whole), whole


def _constant_answer(x: Array, answer: bool) -> Array:
    return filled(x.aval.update(dtype=dtypes.bool_), answer)


def isfinite(x: ArrayLike, /) -> Array:
    """Whether each element is neither infinite nor NaN."""
    x = operand("isfinite", x)
    if x.aval.kind == "c":
        return isfinite(real(x)) & isfinite(imag(x))
    return rounding.is_finite(x) if x.aval.kind == "f" else _constant_answer(x, True)


def isnan(x: ArrayLike, /) -> Array:
    """Whether each element is NaN."""
    x = operand("isnan", x)
    return x != x


@fused("x")
def isinf(x: ArrayLike, /) -> Array:
    """Whether each element is infinite."""
    x = operand("isinf", x)
    if x.aval.kind == "c":
        return isinf(real(x)) | isinf(imag(x))
    return ~isfinite(x) & (x == x) if x.aval.kind == "f" else _constant_answer(x, False)


def _is_signed_infinity(name: str, x: Any, out: Any, positive: bool) -> Array:
    refuse_out(name, out)
    x = operand(name, x)
    if x.aval.kind == "c":
        raise ValueError(f"{name} is not defined for complex numbers.")
    if x.aval.kind != "f":
        return _constant_answer(x, False)
    return ~isfinite(x) & (x > 0 if positive else x < 0)


@fused("x")
def isposinf(x: ArrayLike, /, out: None = None) -> Array:
    """Whether each element is plus infinity."""
    return _is_signed_infinity("isposinf", x, out, True)


@fused("x")
def isneginf(x: ArrayLike, /, out: None = None) -> Array:
    """Whether each element is minus infinity."""
    return _is_signed_infinity("isneginf", x, out, False)


def iscomplex(x: ArrayLike) -> Array:
    """Whether each element has a nonzero imaginary part."""
    x = operand("iscomplex", x)
    return imag(x) != 0 if x.aval.kind == "c" else _constant_answer(x, False)


def isreal(x: ArrayLike) -> Array:
    """Whether the imaginary part of each element is zero."""
    return ~iscomplex(operand("isreal", x))


def iscomplexobj(x: Any) -> bool:
    """Whether the dtype is complex."""
    if isinstance(x, (list, tuple)):
        return any(map(iscomplexobj, x))
    return x.aval.kind == "c" if isinstance(x, Array) else np.iscomplexobj(x)


def isrealobj(x: Any) -> bool:
    """Whether the dtype is not complex."""
    return not iscomplexobj(x)


@fused("x")
def signbit(x: ArrayLike, /) -> Array:
    """Whether each element is negative, counting minus zero."""
    x = operand("signbit", x)
    if x.aval.kind == "c":
        raise ValueError("signbit is not defined for complex numbers.")
    if x.aval.kind == "f":
        return rounding.sign_bit(x)
    return x < 0 if x.aval.kind == "i" else _constant_answer(x, False)


@fused("x", "nan", "posinf", "neginf")
def nan_to_num(
    x: ArrayLike,
    copy: bool = True,
    nan: ArrayLike = 0.0,
    posinf: ArrayLike | None = None,
    neginf: ArrayLike | None = None,
) -> Array:
    """Replace NaN and the infinities. The result is a new array, whatever `copy` says."""
    x = operand("nan_to_num", x)
    if x.aval.kind == "c":
        parts = [nan_to_num(part, copy, nan, posinf, neginf) for part in (real(x), imag(x))]
        return complex_parts.complex(*parts)
    if x.aval.kind != "f":
        return x
    largest = float(dtypes.finfo(x.dtype).max)
    cast = lambda value: convert(operand("nan_to_num", value), x.dtype, True)
    high = scalar_like(x, largest) if posinf is None else cast(posinf)
    low = scalar_like(x, -largest) if neginf is None else cast(neginf)
    return strong(select(isfinite(x), x, select(x != x, cast(nan), select(x > 0, high, low))))


def spacing(x: ArrayLike, /) -> Array:
    """The step to the next float away from zero."""
    (x,) = real_operands("spacing", x)
    smallest = scalar_like(x, float(dtypes.finfo(x.dtype).smallest_subnormal))
    last = highest(x.aval)  # Infinity, unless the dtype has none.
    step = select(abs(x) == last, math.nan, nextafter(x, copysign(last, x)) - x)
    # XLA's arithmetic flushes subnormal numbers to zero, so only their bits tell them from -0.
    # LLVM would turn a test of the magnitude's bits for zero back into one of the float.
    pattern = float_bits(x)
    is_negative = signbit(x) & (pattern & (pattern - 1) != 0)  # More bits than the sign are set.
    return strong(select((x == 0) | (step == 0), select(is_negative, -smallest, smallest), step))


@composite()
def ldexp(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """Elementwise `x1 * 2 ** x2`."""
    (x,), exponent = real_operands("ldexp", x1), operand("ldexp", x2)
    if exponent.aval.kind not in "biu":
        raise ValueError(f"ldexp takes an integer exponent, got {exponent.dtype}.")
    check_rank_promotion("ldexp", [x, exponent])
    result = widened(x)
    # The power itself may overflow where the result does not, so it is applied in three steps.
    limit = dtypes.finfo(result.dtype).maxexp - 2
    bounded = arithmetic.clamp(-3 * limit, convert(exponent, dtypes.float32), 3 * limit)
    rest = convert(bounded, dtypes.int32)
    for _ in range(3):
        step = arithmetic.clamp(-limit, rest, limit)
        # The select also keeps XLA from merging constant steps into one that overflows.
        result = select(isfinite(result), result * bits.power_of_two(step, result.dtype), result)
        rest = rest - step
    return convert(result, x.dtype)


@composite()
def frexp(x: ArrayLike, /) -> tuple[Array, Array]:
    """A fraction of size between 0.5 and 1, and the power of two that scales it to `x`."""
    (x,) = real_operands("frexp", x)
    wide = widened(x)
    info, pattern = dtypes.finfo(wide.dtype), bits.float_bits(arithmetic.abs(wide))
    # A subnormal's exponent depends on its number of leading zeros.
    deficit = arithmetic.max(bits.clz(pattern) - (info.nexp + 1), 0)
    exponent = convert((pattern >> info.nmant) - deficit - (info.maxexp - 2), dtypes.int32)
    exponent = select(isfinite(x) & (x != 0), exponent, 0)
    return ldexp(x, -exponent), exponent
