"""The normal distribution, whole and truncated."""

import math
from typing import Any

from xlafront._src.library.numpy.arithmetic import absolute, maximum, minimum
from xlafront._src.library.random.keys import split
from xlafront._src.library.random.sampler import check_option, sampler
from xlafront._src.library.random.uniform import (
    bit_streams,
    centred_uniform,
    fraction,
    uniform,
    unsigned,
)
from xlafront._src.ops.pointwise.arithmetic import clamp
from xlafront._src.ops.pointwise.elementwise import convert, select, stop_gradient_p
from xlafront._src.ops.pointwise.rounding import nextafter
from xlafront._src.ops.pointwise.special import erf, erf_inv, erfc
from xlafront._src.ops.pointwise.transcendental import exp, log, sqrt
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.dtypes import DType
from xlafront._src.values.types import Shape

_SQRT2 = math.sqrt(2)


def _fine_uniform(key: Array, shape: Shape, dtype: DType, count: int) -> tuple[Array, Array, Array]:
    """A sample in (-1, 1) from `count` words, as (is negative, magnitude, 1 - magnitude).

    The last two are rounded separately, so both ends of the range have full relative precision.
    """
    width = 8 * dtype.itemsize
    words = bit_streams(key, shape, unsigned(width), count)
    carries: list[ArrayLike] = [*(word >> (width - 1) for word in words[1:]), 0]
    digits = [word << 1 | carry for word, carry in zip(words, carries, strict=True)]
    magnitude = fraction([*digits[:-1], digits[-1] | 1], dtype)
    return words[0] >> (width - 1) == 1, magnitude, fraction([~word for word in digits], dtype)


def _half_normal_quantile(mass: Array, tail: Array) -> Array:
    """The z for which |Z| < z has probability `mass`, given also `tail = 1 - mass`."""
    is_far = tail < 0.1
    depth = -log(clamp(16 * float(dtypes.finfo(tail.dtype).tiny), tail, 0.1))
    x = sqrt(depth - 0.5 * log(math.pi * depth))
    for _ in range(3):  # Newton's method on log(erfc(x)), from its asymptote.
        beyond = erfc(x)
        x = x + (log(beyond) + depth) * (beyond * exp(x * x)) * (math.sqrt(math.pi) / 2)
    return _SQRT2 * select(is_far, x, erf_inv(select(is_far, 0, mass)))


@sampler("fc")
def normal(
    key: Any,
    shape: Any = (),
    dtype: Any = None,
    *,
    mode: str | None = None,
    out_sharding: Any = None,
) -> Array:
    """Sample the normal distribution of mean zero and variance one.

    Args:
        key: a single key.
        shape: of the result.
        dtype: a float or complex dtype; by default float32, or float64 with x64.
        mode: "low", the default; or "high" or "highest", which spend more bits on the tails.
        out_sharding: how the result is laid out over devices.

    Returns:
        An array of `shape` and `dtype`.

    Example:
        >>> print(xf.random.normal(xf.random.key(0), (3,)).round(2))
        [ 1.62  2.03 -0.43]
    """
    check_option("mode", mode, None, "low", "high", "highest")
    if dtypes.KINDS[dtype] == "c":
        real, imaginary = (normal(k, shape, dtypes.to_real(dtype), mode=mode) for k in split(key))
        return (convert(real, dtype) + 1j * convert(imaginary, dtype)) / _SQRT2
    if mode in (None, "low"):
        return _SQRT2 * erf_inv(centred_uniform(key, shape, dtype))
    count = 1 if mode == "high" else 2
    is_negative, mass, tail = _fine_uniform(key, shape, dtypes.accumulator(dtype), count)
    z = _half_normal_quantile(mass, tail)
    return convert(select(is_negative, -z, z), dtype)


def _finely_truncated(key: Array, lower: Array, upper: Array, shape: Shape) -> Array:
    # Mirror the interval to lean left, where the CDF is small and so keeps its precision.
    mirrored = lower > -upper
    # The tails are empty long before 40, and infinite bounds would make NaN derivatives.
    low = maximum(select(mirrored, -upper, lower), -40) / _SQRT2
    high = minimum(select(mirrored, -lower, upper), 40) / _SQRT2
    width = select(high < -0.7, erfc(-high) - erfc(-low), erf(high) - erf(low))
    from_low, _, distance = _fine_uniform(key, shape, lower.dtype, 1)
    start = select(from_low, low, high)
    step = select(from_low, width, -width) * (distance / 2)
    centred = erf(start) + step
    z = _half_normal_quantile(absolute(centred), minimum(erfc(-start) + step, erfc(start) - step))
    return select((centred < 0) != mirrored, -z, z)


@sampler("f", "lower", "upper")
def truncated_normal(
    key: Any,
    lower: Any,
    upper: Any,
    shape: Any = None,
    dtype: Any = None,
    *,
    mode: str = "low",
    out_sharding: Any = None,
) -> Array:
    """Sample the standard normal distribution, restricted to an interval.

    Args:
        key: a single key.
        lower, upper: the interval's ends, which are excluded and may be infinite.
        shape: of the result. Parameters must broadcast to it; by default it is their common shape.
        dtype: a float dtype; by default float32, or float64 with x64.
        mode: "low", or "high" for an interval far out in a tail.
        out_sharding: how the result is laid out over devices.

    Returns:
        An array of `shape` and `dtype`.
    """
    check_option("mode", mode, "low", "high")
    if mode == "low":
        z = _SQRT2 * erf_inv(uniform(key, shape, dtype, erf(lower / _SQRT2), erf(upper / _SQRT2)))
    else:
        wide = dtypes.accumulator(dtype)
        z = convert(
            _finely_truncated(key, convert(lower, wide), convert(upper, wide), shape), dtype
        )
    least = nextafter(stop_gradient_p.bind(lower), math.inf)
    return minimum(maximum(z, least), nextafter(stop_gradient_p.bind(upper), -math.inf))
