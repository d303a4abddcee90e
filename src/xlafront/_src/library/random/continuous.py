"""Continuous distributions that are closed-form functions of uniform and normal samples."""

import math
from typing import Any

import numpy as np

from xlafront._src.library.numpy.arithmetic import absolute, minimum
from xlafront._src.library.random.keys import random_bits, split
from xlafront._src.library.random.normal import normal
from xlafront._src.library.random.sampler import FLOAT16, check_option, sampler
from xlafront._src.library.random.uniform import (
    centred_uniform,
    fraction,
    positive_uniform,
    uniform,
    unit_uniform,
    unsigned,
)
from xlafront._src.ops.pointwise.arithmetic import sign
from xlafront._src.ops.pointwise.elementwise import FLOAT, convert, elementwise, select, widened
from xlafront._src.ops.pointwise.transcendental import exp, log, log1p, sqrt, tan
from xlafront._src.ops.shape.broadcasting import broadcast_shapes, reduce_sum
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array
from xlafront._src.values.dtypes import DType
from xlafront._src.values.types import Shape

# `-log1p(-u)` for a multiple of epsilon. Then `1 - u` is exact, and NumPy vectorizes only `log`.
_waiting_time_p = elementwise(
    "waiting_time", FLOAT, lambda u: 0 - np.log(1 - u), None, expand=lambda u: -log1p(-u)
)


@sampler("f", digits=FLOAT16)
def exponential(key: Any, shape: Any = (), dtype: Any = None, *, out_sharding: Any = None) -> Array:
    """Sample the exponential distribution of rate one.

    Args:
        key: a single key.
        shape: of the result.
        dtype: a float dtype; by default float32, or float64 with x64.
        out_sharding: how the result is laid out over devices.

    Returns:
        An array of `shape` and `dtype`.
    """
    return _waiting_time_p.bind(unit_uniform(key, shape, dtype))


@sampler("f")
def laplace(key: Any, shape: Any = (), dtype: Any = None, *, out_sharding: Any = None) -> Array:
    """Sample the Laplace distribution, whose density is `exp(-abs(x)) / 2`.

    Args:
        key: a single key.
        shape: of the result.
        dtype: a float dtype; by default float32, or float64 with x64.
        out_sharding: how the result is laid out over devices.

    Returns:
        An array of `shape` and `dtype`.
    """
    u = centred_uniform(key, shape, dtype)
    return sign(u) * log1p(-absolute(u))


@sampler("f", digits=FLOAT16)
def logistic(key: Any, shape: Any = (), dtype: Any = None, *, out_sharding: Any = None) -> Array:
    """Sample the logistic distribution, whose CDF is `1 / (1 + exp(-x))`.

    Args:
        key: a single key.
        shape: of the result.
        dtype: a float dtype; by default float32, or float64 with x64.
        out_sharding: how the result is laid out over devices.

    Returns:
        An array of `shape` and `dtype`.
    """
    u = positive_uniform(key, shape, dtype)
    return log(u) - log1p(-u)


@sampler("f", digits=FLOAT16)
def cauchy(key: Any, shape: Any = (), dtype: Any = None, *, out_sharding: Any = None) -> Array:
    """Sample the Cauchy distribution, whose density is `1 / (pi * (1 + x**2))`.

    Args:
        key: a single key.
        shape: of the result.
        dtype: a float dtype; by default float32, or float64 with x64.
        out_sharding: how the result is laid out over devices.

    Returns:
        An array of `shape` and `dtype`.
    """
    return tan(math.pi * (uniform(key, shape, dtype, float(dtypes.finfo(dtype).eps)) - 0.5))


@sampler("f", digits=FLOAT16)
def gumbel(
    key: Any,
    shape: Any = (),
    dtype: Any = None,
    mode: str | None = None,
    *,
    out_sharding: Any = None,
) -> Array:
    """Sample the Gumbel distribution, whose CDF is `exp(-exp(-x))`.

    Args:
        key: a single key.
        shape: of the result.
        dtype: a float dtype; by default float32, or float64 with x64.
        mode: "low", the default; or "high" or "highest", which spend more bits on the tails.
        out_sharding: how the result is laid out over devices.

    Returns:
        An array of `shape` and `dtype`.
    """
    return gumbel_noise(key, shape, dtype, mode)


def gumbel_noise(key: Array, shape: Shape, dtype: DType, mode: str | None) -> Array:
    """`gumbel`, from as many bits as `dtype` has, however few those are."""
    check_option("mode", mode, None, "low", "high", "highest")
    if mode in (None, "low"):
        return -log(-log(positive_uniform(key, shape, dtype)))
    if mode == "high":
        coarse, fine = unit_uniform(key, (2, *shape), dtype)
        eps = float(dtypes.finfo(dtype).eps)
        return -log(-log1p(-select(coarse < 0.5, coarse + eps * fine + eps * eps / 2, coarse)))
    wide = dtypes.accumulator(dtype)
    high, low = random_bits(key, (2, *shape), unsigned(8 * wide.itemsize))
    u, complement = fraction([high, low | 1], wide), fraction([~high, ~low | 1], wide)
    return convert(-log(-select(u < 0.5, log1p(-u), log(complement))), dtype)


@sampler("f", "sigma")
def lognormal(
    key: Any,
    sigma: Any = np.float32(1),
    shape: Any = None,
    dtype: Any = None,
    *,
    out_sharding: Any = None,
) -> Array:
    """Sample numbers whose logarithm is normal, with mean zero.

    Args:
        key: a single key.
        sigma: the standard deviation of the logarithm.
        shape: of the result. Parameters must broadcast to it; by default it is their common shape.
        dtype: a float dtype; by default float32, or float64 with x64.
        out_sharding: how the result is laid out over devices.

    Returns:
        An array of `shape` and `dtype`.
    """
    return exp(normal(key, shape, dtype) * sigma)


@sampler("f", "b", digits=FLOAT16)
def pareto(
    key: Any, b: Any, shape: Any = None, dtype: Any = None, *, out_sharding: Any = None
) -> Array:
    """Sample the Pareto distribution, whose density is `b / x**(b + 1)` from one upward.

    Args:
        key: a single key.
        b: the positive tail index.
        shape: of the result. Parameters must broadcast to it; by default it is their common shape.
        dtype: a float dtype; by default float32, or float64 with x64.
        out_sharding: how the result is laid out over devices.

    Returns:
        An array of `shape` and `dtype`.
    """
    return exp(exponential(key, shape, dtype) / b)


@sampler("f", "scale", digits=FLOAT16)
def rayleigh(
    key: Any, scale: Any, shape: Any = None, dtype: Any = None, *, out_sharding: Any = None
) -> Array:
    """Sample the Rayleigh distribution: the lengths of normal vectors in two dimensions.

    Args:
        key: a single key.
        scale: the standard deviation of each coordinate.
        shape: of the result. Parameters must broadcast to it; by default it is their common shape.
        dtype: a float dtype; by default float32, or float64 with x64.
        out_sharding: how the result is laid out over devices.

    Returns:
        An array of `shape` and `dtype`.
    """
    return scale * sqrt(-2 * log(positive_uniform(key, shape, dtype)))


@sampler("f", "scale", "concentration", align=False, digits=FLOAT16)
def weibull_min(
    key: Any, scale: Any, concentration: Any, shape: Any = (), dtype: Any = None
) -> Array:
    """Sample the Weibull distribution, whose CDF is `1 - exp(-(x / scale) ** concentration)`.

    Args:
        key: a single key.
        scale, concentration: positive parameters.
        shape: broadcast with the parameters' shapes.
        dtype: a float dtype; by default float32, or float64 with x64.

    Returns:
        An array of that broadcast shape, and of `dtype`.
    """
    shape = broadcast_shapes(shape, scale.shape, concentration.shape)
    power = 1 / convert(concentration, dtype)
    return exponential(key, shape, dtype) ** power * convert(scale, dtype)


@sampler("f")
def maxwell(key: Any, shape: Any = (), dtype: Any = None, *, out_sharding: Any = None) -> Array:
    """Sample the lengths of standard normal vectors in three dimensions.

    Args:
        key: a single key.
        shape: of the result.
        dtype: a float dtype; by default float32, or float64 with x64.
        out_sharding: how the result is laid out over devices.

    Returns:
        An array of `shape` and `dtype`.
    """
    vectors = normal(key, (*shape, 3), dtype)
    return sqrt(reduce_sum(vectors * vectors, (-1,)))


@sampler("iuf")
def rademacher(key: Any, shape: Any = (), dtype: Any = None, *, out_sharding: Any = None) -> Array:
    """Sample minus one or one, with equal probability.

    Args:
        key: a single key.
        shape: of the result.
        dtype: an integer or float dtype; by default int32, or int64 with x64.
        out_sharding: how the result is laid out over devices.

    Returns:
        An array of `shape` and `dtype`.
    """
    return convert(unit_uniform(key, shape, dtypes.default_float()) < 0.5, dtype) * 2 - 1


@sampler("f", "loc", "scale", align=False)
def double_sided_maxwell(
    key: Any, loc: Any, scale: Any, shape: Any = (), dtype: Any = None
) -> Array:
    """Sample `loc + scale * x`, where `x` is a `maxwell` sample of random sign.

    Args:
        key: a single key.
        loc, scale: the centre and the spread, which broadcast against each other.
        shape: the result's leading axes.
        dtype: a float dtype; by default float32, or float64 with x64.

    Returns:
        An array of `dtype`, with the axes of `shape` followed by those of the parameters.
    """
    shape = shape + broadcast_shapes(loc.shape, scale.shape)
    length_key, sign_key = split(key)
    signed = rademacher(sign_key, shape, dtype) * maxwell(length_key, shape, dtype)
    return signed * convert(scale, dtype) + convert(loc, dtype)


@sampler("f", "left", "mode", "right")
def triangular(
    key: Any,
    left: Any,
    mode: Any,
    right: Any,
    shape: Any = None,
    dtype: Any = None,
    *,
    out_sharding: Any = None,
) -> Array:
    """Sample a density that rises linearly from `left` to `mode`, and falls to `right`.

    Args:
        key: a single key.
        left, mode, right: the lower end, the peak and the upper end.
        shape: of the result. Parameters must broadcast to it; by default it is their common shape.
        dtype: a float dtype; by default float32, or float64 with x64.
        out_sharding: how the result is laid out over devices.

    Returns:
        An array of `shape` and `dtype`.
    """
    u, width = unit_uniform(key, shape, dtype), right - left
    rising = u < (mode - left) / width
    share, side = select(rising, u, 1 - u), select(rising, mode - left, right - mode)
    square = width * (share * side)
    in_range = (square >= float(dtypes.finfo(dtype).tiny)) & (square < math.inf)
    offset = select(in_range, sqrt(square), sqrt(width) * sqrt(side) * sqrt(share))
    return select(rising, left + offset, right - offset)


@sampler("f", "mean", digits=FLOAT16)
def wald(
    key: Any, mean: Any, shape: Any = None, dtype: Any = None, *, out_sharding: Any = None
) -> Array:
    """Sample the inverse Gaussian distribution of shape parameter one.

    The method is that of Michael, Schucany and Haas (1976).

    Args:
        key: a single key.
        mean: the positive mean.
        shape: of the result. Parameters must broadcast to it; by default it is their common shape.
        dtype: a float dtype; by default float32, or float64 with x64.
        out_sharding: how the result is laid out over devices.

    Returns:
        An array of `shape` and `dtype`.
    """
    normal_key, choice_key = split(key)
    # Beyond this mean the distribution no longer changes, and `ratio` would overflow.
    mean = minimum(widened(mean), 1e30)
    root = absolute(widened(normal(normal_key, shape, dtype))) * sqrt(mean / 2)
    # The candidates are mean / ratio and mean * ratio; written so, neither suffers cancellation.
    ratio = 1 + root * (root + sqrt(root * root + 2))
    takes_smaller = unit_uniform(choice_key, shape, dtype) <= ratio / (ratio + 1)
    return convert(select(takes_smaller, mean / ratio, mean * ratio), dtype)
