"""The normal distribution, whole and truncated."""

import math
from typing import Any

from xlafront._src.api.flow.cond import cond
from xlafront._src.library.numpy.arithmetic import absolute, maximum, minimum
from xlafront._src.library.random.keys import split
from xlafront._src.library.random.sampler import BFLOAT16, check_option, sample_dtype, sampler
from xlafront._src.library.random.uniform import (
    bit_streams,
    centred_uniform,
    fraction,
    unit_uniform,
    unsigned,
)
from xlafront._src.ops.pointwise.arithmetic import clamp, sign
from xlafront._src.ops.pointwise.elementwise import convert, select, stop_gradient_p, widened
from xlafront._src.ops.pointwise.rounding import nextafter
from xlafront._src.ops.pointwise.special import erf, erf_inv, erfc
from xlafront._src.ops.pointwise.transcendental import exp, expm1, log, log1p, sqrt
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.dtypes import DType
from xlafront._src.values.types import Shape

_SQRT2 = math.sqrt(2)
# By dtype, how far out the normal tail leaves too little room above underflow to draw within it.
_FAR = {dtypes.float32: 10.0, dtypes.float64: 30.0}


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


def _tail_factor(z: Array) -> Array:
    """The mass beyond a large `z`, divided by `density(z) / z`."""
    r = (1 / z) ** 2
    return 1 - r * (1 - 3 * r * (1 - 5 * r * (1 - 7 * r * (1 - 9 * r * (1 - 11 * r)))))


def _far_in_tail(start: Array, stop: Array, from_stop: Array, share: Array) -> Array:
    """The point between two large bounds that has this `share` of their mass on one side."""

    def decay(excess: Array) -> Array:
        """The logarithm of the factor by which the tail thins from `start` to `start + excess`."""
        factors = _tail_factor(start) / _tail_factor(start + excess)
        return excess * (start + excess / 2) + log1p(excess / start) + log(factors)

    whole = decay(minimum(stop - start, 80 / start))  # No draw is rare enough to go further.
    step = -expm1(-whole) * share
    target = -select(from_stop, log(exp(-whole) + step), log1p(-step))
    excess = target / start
    for _ in range(4):  # Newton's method.
        excess = excess + (target - decay(excess)) * _tail_factor(start + excess) / (start + excess)
    return start + excess


def _finely_truncated(key: Array, lower: Array, upper: Array, shape: Shape) -> Array:
    dtype, lower, upper = lower.dtype, widened(lower), widened(upper)
    # Mirror the interval to lean left, where the CDF is small and so keeps its precision.
    mirrored, far = lower > -upper, _FAR[lower.dtype]
    lower, upper = select(mirrored, -upper, lower), select(mirrored, -lower, upper)
    from_low, _, distance = _fine_uniform(key, shape, lower.dtype, 1)
    # Each way gets harmless bounds where the other applies. The tails are empty long before 40,
    # and infinite bounds would make NaN derivatives.
    is_far = upper < -far
    low, high = maximum(lower, -40) / _SQRT2, clamp(-far, upper, 40) / _SQRT2
    low = select(is_far, -40, low)
    width = select(high < -0.7, erfc(-high) - erfc(-low), erf(high) - erf(low))
    start = select(from_low, low, high)
    step = select(from_low, width, -width) * (distance / 2)
    centred = erf(start) + step
    z = _half_normal_quantile(absolute(centred), minimum(erfc(-start) + step, erfc(start) - step))
    bounds = select(is_far, -upper, far), select(is_far, -lower, math.inf)
    z = select(is_far, _far_in_tail(*bounds, from_low, distance / 2), z)
    return convert(select((is_far | (centred < 0)) != mirrored, -z, z), dtype)


def _lacks_steps(low: Any, high: Any, dtype: DType) -> Any:
    """Whether so few floats lie between two values of `erf` that draws would be 1% off.

    The values are Python numbers or arrays. In 32 bits, `erf` itself errs by several steps.
    """
    span = (200 if dtype.itemsize < 4 else 512) * float(dtypes.finfo(dtype).epsneg)
    return (high - low < span * high) | (high - low < span * -low)


def _is_surely_roomy(lower: Any, upper: Any, dtype: Any) -> bool:
    """Plain numbers, as initializers pass, spare a program the test and the finer way."""
    if not (isinstance(lower, (int, float)) and isinstance(upper, (int, float))):
        return False
    low, high = math.erf(lower / _SQRT2), math.erf(upper / _SQRT2)
    return not _lacks_steps(low, high, sample_dtype("truncated_normal", dtype, "f"))


@sampler("f", "lower", "upper", digits=0)
def _truncated_normal(
    key: Array,
    lower: Array,
    upper: Array,
    is_roomy: bool,
    mode: str,
    shape: Any = None,
    dtype: Any = None,
    out_sharding: Any = None,
) -> Array:
    check_option("mode", mode, "low", "high")
    if mode == "high" or dtypes.finfo(dtype).nmant < BFLOAT16:
        z = _finely_truncated(key, lower, upper, shape)
    else:
        low, high = erf(lower / _SQRT2), erf(upper / _SQRT2)
        u = unit_uniform(key, shape, dtype) * (high - low) + low
        edge = 1 - float(dtypes.finfo(dtype).epsneg)  # The quantile at one is infinite.
        z = coarse = _SQRT2 * erf_inv(select(absolute(u) > edge, edge * sign(u), u))
        if not is_roomy:
            lacks = _lacks_steps(low, high, dtype)
            refined = lambda: select(lacks, _finely_truncated(key, lower, upper, shape), coarse)
            z = cond(lacks.any(), refined, lambda: coarse)
    least = nextafter(stop_gradient_p.bind(lower), math.inf)
    return minimum(maximum(z, least), nextafter(stop_gradient_p.bind(upper), -math.inf))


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
        mode: "low", or "high", which spends more bits on the tails. An interval that is too narrow
            or too far out for "low" gets "high" anyway.
        out_sharding: how the result is laid out over devices.

    Returns:
        An array of `shape` and `dtype`.
    """
    is_roomy = _is_surely_roomy(lower, upper, dtype)
    return _truncated_normal(key, lower, upper, is_roomy, mode, shape, dtype, out_sharding)
