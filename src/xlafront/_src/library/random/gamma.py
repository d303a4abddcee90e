"""The gamma distribution, and those that are built from it."""

import functools
import math
from typing import Any

from xlafront._src.api.derivatives.custom_jvp import custom_jvp
from xlafront._src.api.flow.while_loop import while_loop
from xlafront._src.api.vmap import vmap
from xlafront._src.library.numpy.arithmetic import maximum, minimum
from xlafront._src.library.numpy.softmax import softmax
from xlafront._src.library.random.continuous import exponential, rademacher
from xlafront._src.library.random.keys import split
from xlafront._src.library.random.normal import normal
from xlafront._src.library.random.sampler import (
    FLOAT32,
    check_option,
    sample_shape,
    sampler,
    with_own_stream,
)
from xlafront._src.library.random.uniform import unit_uniform
from xlafront._src.ops.pointwise.elementwise import select
from xlafront._src.ops.pointwise.incomplete import random_gamma_grad
from xlafront._src.ops.pointwise.special import digamma
from xlafront._src.ops.pointwise.transcendental import exp, log, log1p, logistic, sqrt
from xlafront._src.ops.shape.broadcasting import broadcast_to, filled, reduce_sum
from xlafront._src.ops.shape.shapes import reshape
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array
from xlafront._src.values.types import Shape

_LARGEST_ORDER = 1e18  # Its ball is a cube to the last digit, and its reciprocal is not zero.


def _marsaglia_tsang(key: Array, a: Array) -> Array:
    """One sample for a scalar `a` of at least one ("A simple method...", 2000)."""
    d = a - 1 / 3
    c = (1 / 3) / sqrt(d)

    def draw_normal(state: tuple[Array, Array]) -> tuple[Array, Array]:
        key, subkey = split(state[0])
        return key, normal(subkey, (), a.dtype)

    def attempt(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        key, normal_key, uniform_key = split(state[0], 3)
        start = normal_key, filled(c.aval, -math.inf)
        _, x = while_loop(lambda state: 1 + state[1] * c <= 0, draw_normal, start)
        u, square, v = unit_uniform(uniform_key, (), a.dtype), x * x, (1 + x * c) ** 3
        outside_squeeze = u >= 1 - 0.0331 * square * square
        return key, v, outside_squeeze & (log(u) >= square / 2 + d * (1 - v + log(v)))

    return (
        d * while_loop(lambda state: state[2], attempt, (key, filled(c.aval, 1), d < math.inf))[1]
    )


def _one_sample(key: Array, a: Array, in_logs: bool) -> Array:
    # Below one, Gamma(a) = Gamma(a + 1) * U ** (1 / a).
    key, boost_key = split(key)
    sample = _marsaglia_tsang(key, select(a < 1, a + 1, a))
    u = unit_uniform(boost_key, (), a.dtype)
    if in_logs:
        sample = log(sample) + select((a < 1) & (u > 0), log1p(-u) / a, 0)
    else:
        sample = sample * select(a < 1, (1 - u) ** (1 / a), 1)
    return select(a < 0, math.nan, sample)


@functools.partial(custom_jvp, nondiff_argnums=(0,))
def _exact(in_logs: bool, key: Array, a: Array) -> Array:
    draw = vmap(lambda key, a: with_own_stream(key, lambda: _one_sample(key, a, in_logs)))
    return reshape(draw(split(key, a.size), reshape(a, a.size)), a.shape)


@_exact.defjvp
def _exact_jvp(in_logs: bool, primals: Any, tangents: Any) -> tuple[Array, Array]:
    """Implicit reparameterization: the sample moves so that its CDF value stays the same."""
    key, a = primals
    sample = _exact(in_logs, key, a)
    if not in_logs:
        return sample, tangents[1] * random_gamma_grad(a, sample)
    # Near zero the CDF is x**a / gamma(a + 1), which needs no exp(sample) that could underflow.
    threshold = math.log(float(dtypes.finfo(a.dtype).eps))
    x = exp(maximum(sample, threshold))
    slope = select(sample < threshold, (digamma(a + 1) - sample) / a, random_gamma_grad(a, x) / x)
    # For a tiny `a` the slope overflows, and the sample's weight in a softmax is zero.
    return sample, tangents[1] * minimum(slope, float(dtypes.finfo(a.dtype).max))


def _approximate_log(key: Array, a: Array) -> Array:
    """A quantile expansion at `a + 4`, where it is accurate, and four exact steps back down."""
    normal_key, boost_key = split(key)
    z, inverse = normal(normal_key, a.shape, a.dtype), 1 / (a + 4)
    # The Cornish-Fisher series of the cube root, whose first terms are Wilson and Hilferty's.
    spread = sqrt(inverse)
    root = 1 + spread * z / 3 - inverse / 9
    root = root + inverse * spread * (
        z * (3 - z * z) / 324 + spread * (z**4 + 4 * z * z - 7) / 1215
    )
    result = log(a + 4) + 3 * log(maximum(root, float(dtypes.finfo(a.dtype).tiny)))
    for step, e in enumerate(exponential(boost_key, (4, *a.shape), a.dtype)):
        result = result - e / (a + step)
    return result


def _gamma(key: Array, a: Array, shape: Shape, method: str, in_logs: bool) -> Array:
    check_option("method", method, "exact", "approximate")
    a = broadcast_to(a, shape)
    if method == "exact":
        return _exact(in_logs, key, a)
    logs = _approximate_log(key, a)
    return logs if in_logs else exp(logs)


@sampler("f", "a", digits=FLOAT32)
def gamma(
    key: Any,
    a: Any,
    shape: Any = None,
    dtype: Any = None,
    *,
    method: str = "exact",
    out_sharding: Any = None,
) -> Array:
    """Sample the gamma distribution of scale one.

    Args:
        key: a single key.
        a: the positive shape parameter, in which the samples are differentiable.
        shape: of the result. Parameters must broadcast to it; by default it is their common shape.
        dtype: a float dtype; by default float32, or float64 with x64.
        method: "exact", or "approximate", which has no rejection loop.
        out_sharding: how the result is laid out over devices.

    Returns:
        An array of `shape` and `dtype`.
    """
    return _gamma(key, a, shape, method, in_logs=False)


@sampler("f", "a", digits=FLOAT32)
def loggamma(
    key: Any,
    a: Any,
    shape: Any = None,
    dtype: Any = None,
    *,
    method: str = "exact",
    out_sharding: Any = None,
) -> Array:
    """Sample the logarithms of `gamma`'s samples, which do not underflow for a small `a`.

    Args:
        key: a single key.
        a: the positive shape parameter, in which the samples are differentiable.
        shape: of the result. Parameters must broadcast to it; by default it is their common shape.
        dtype: a float dtype; by default float32, or float64 with x64.
        method: "exact", or "approximate", which has no rejection loop.
        out_sharding: how the result is laid out over devices.

    Returns:
        An array of `shape` and `dtype`.
    """
    return _gamma(key, a, shape, method, in_logs=True)


@sampler("f", "a", "b", digits=FLOAT32)
def beta(
    key: Any,
    a: Any,
    b: Any,
    shape: Any = None,
    dtype: Any = None,
    *,
    method: str = "exact",
    out_sharding: Any = None,
) -> Array:
    """Sample the beta distribution, whose density is proportional to `x**(a-1) * (1-x)**(b-1)`.

    Args:
        key: a single key.
        a, b: positive parameters.
        shape: of the result. Parameters must broadcast to it; by default it is their common shape.
        dtype: a float dtype; by default float32, or float64 with x64.
        method: "exact", or "approximate", which has no rejection loop.
        out_sharding: how the result is laid out over devices.

    Returns:
        An array of `shape` and `dtype`, within [0, 1].
    """
    a_key, b_key = split(key)
    log_a = loggamma(a_key, a, shape, dtype, method=method)
    return logistic(log_a - loggamma(b_key, b, shape, dtype, method=method))


@sampler("f", "alpha", align=False, digits=FLOAT32)
def dirichlet(
    key: Any, alpha: Any, shape: Any = None, dtype: Any = None, *, out_sharding: Any = None
) -> Array:
    """Sample the Dirichlet distribution: vectors of probabilities.

    Args:
        key: a single key.
        alpha: positive concentrations, along the last axis.
        shape: the result's leading axes. Those of `alpha` must broadcast to it, and are the
            default.
        dtype: a float dtype; by default float32, or float64 with x64.
        out_sharding: how the result is laid out over devices.

    Returns:
        An array of shape `(*shape, alpha.shape[-1])`, whose last axis sums to one.
    """
    if not alpha.ndim:
        raise ValueError("dirichlet needs an alpha with at least one axis, got a scalar.")
    shape = sample_shape("dirichlet", shape, alpha.shape[:-1])
    return softmax(loggamma(key, alpha, shape + alpha.shape[-1:], dtype), -1)


@sampler("f", "df", digits=FLOAT32)
def chisquare(
    key: Any,
    df: Any,
    shape: Any = None,
    dtype: Any = None,
    *,
    method: str = "exact",
    out_sharding: Any = None,
) -> Array:
    """Sample the chi-square distribution.

    Args:
        key: a single key.
        df: the degrees of freedom.
        shape: of the result. Parameters must broadcast to it; by default it is their common shape.
        dtype: a float dtype; by default float32, or float64 with x64.
        method: "exact", or "approximate", which has no rejection loop.
        out_sharding: how the result is laid out over devices.

    Returns:
        An array of `shape` and `dtype`.
    """
    return 2 * gamma(key, df / 2, shape, dtype, method=method)


@sampler("f", "dfnum", "dfden", digits=FLOAT32)
def f(
    key: Any,
    dfnum: Any,
    dfden: Any,
    shape: Any = None,
    dtype: Any = None,
    *,
    out_sharding: Any = None,
) -> Array:
    """Sample Snedecor's F distribution.

    Args:
        key: a single key.
        dfnum, dfden: the degrees of freedom of the numerator and of the denominator.
        shape: of the result. Parameters must broadcast to it; by default it is their common shape.
        dtype: a float dtype; by default float32, or float64 with x64.
        out_sharding: how the result is laid out over devices.

    Returns:
        An array of `shape` and `dtype`.
    """
    below_key, above_key = split(key)
    above = loggamma(above_key, dfnum / 2, shape, dtype)
    return exp(above - loggamma(below_key, dfden / 2, shape, dtype)) * (dfden / dfnum)


@sampler("f", "df", digits=FLOAT32)
def t(
    key: Any, df: Any, shape: Any = None, dtype: Any = None, *, out_sharding: Any = None
) -> Array:
    """Sample Student's t distribution.

    Args:
        key: a single key.
        df: the degrees of freedom.
        shape: of the result. Parameters must broadcast to it; by default it is their common shape.
        dtype: a float dtype; by default float32, or float64 with x64.
        out_sharding: how the result is laid out over devices.

    Returns:
        An array of `shape` and `dtype`.
    """
    normal_key, gamma_key = split(key)
    # With more degrees of freedom, no digit of a sample would differ from the normal one.
    half = minimum(df / 2, float(dtypes.finfo(dtype).eps) ** -2)
    # For few degrees of freedom, the gamma sample underflows long before the result overflows.
    spread = exp((log(half) - loggamma(gamma_key, half, shape, dtype)) / 2)
    return normal(normal_key, shape, dtype) * spread


@sampler("f", "p", digits=FLOAT32)
def generalized_normal(
    key: Any, p: Any, shape: Any = (), dtype: Any = None, *, out_sharding: Any = None
) -> Array:
    """Sample a density that is proportional to `exp(-abs(x) ** p)`.

    Args:
        key: a single key.
        p: the positive exponent, which must broadcast to `shape`.
        shape: of the result.
        dtype: a float dtype; by default float32, or float64 with x64.
        out_sharding: how the result is laid out over devices.

    Returns:
        An array of `shape` and `dtype`.
    """
    p = minimum(p, _LARGEST_ORDER)
    signs, log_powers = _signs_and_log_powers(key, p, shape)
    return signs * exp(log_powers / p)


def _signs_and_log_powers(key: Array, p: Array, shape: Shape) -> tuple[Array, Array]:
    """`sign(x)` and `log(abs(x) ** p)` for a generalized normal `x`, which may itself overflow."""
    gamma_key, sign_key = split(key)
    return rademacher(sign_key, shape, p.dtype), loggamma(gamma_key, 1 / p, shape, p.dtype)


@sampler("f", "p", digits=FLOAT32)
def ball(
    key: Any, d: int, p: Any = 2, shape: Any = (), dtype: Any = None, *, out_sharding: Any = None
) -> Array:
    """Sample points of a unit ball uniformly (Barthe et al., 2005).

    Args:
        key: a single key.
        d: the number of dimensions.
        p: the order of the norm that defines the ball.
        shape: the result's leading axes.
        dtype: a float dtype; by default float32, or float64 with x64.
        out_sharding: how the result is laid out over devices.

    Returns:
        An array of shape `(*shape, d)`.
    """
    direction_key, slack_key = split(key)
    p = minimum(p, _LARGEST_ORDER)[..., None]
    signs, log_powers = _signs_and_log_powers(direction_key, p, (*shape, d))
    total = reduce_sum(exp(log_powers), (-1,)) + exponential(slack_key, shape, dtype)
    return signs * exp((log_powers - log(total)[..., None]) / p)
