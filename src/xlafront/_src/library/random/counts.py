"""Poisson, binomial and multinomial counts.

Small means count arrivals one by one. Large ones use transformed rejection, from Hörmann's "The
transformed rejection method for generating Poisson random variables" and "The generation of
binomial random variates" (both 1993). Both methods run on every element, with harmless parameters
standing in where the other one applies.
"""

import math
from collections.abc import Callable
from typing import Any

from xlafront._src.api.flow.scan import scan
from xlafront._src.api.flow.while_loop import while_loop
from xlafront._src.library.numpy.arithmetic import absolute, maximum, minimum
from xlafront._src.library.numpy.promotion import promote_inexact
from xlafront._src.library.random.keys import split
from xlafront._src.library.random.normal import normal
from xlafront._src.library.random.sampler import (
    check_option,
    sample_shape,
    sampler,
    with_own_stream,
)
from xlafront._src.library.random.uniform import unit_uniform
from xlafront._src.ops.pointwise.arithmetic import clamp
from xlafront._src.ops.pointwise.elementwise import convert, select, stop_gradient_p, widened
from xlafront._src.ops.pointwise.rounding import ceil, floor, nextafter
from xlafront._src.ops.pointwise.special import erfc, lgamma
from xlafront._src.ops.pointwise.transcendental import exp, log, log1p, sqrt
from xlafront._src.ops.reduce.cumulative import cumsum
from xlafront._src.ops.shape.broadcasting import broadcast_to, filled
from xlafront._src.ops.shape.shapes import move_axis
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array
from xlafront._src.values.dtypes import DType

_SMALL_MEAN = 10


def _count_arrivals(
    key: Array, limit: Array, wait: Callable[[Array], tuple[Array, Array]]
) -> Array:
    """How many arrivals come strictly before `limit`. `wait(key)` gives (key, time to the next)."""

    def step(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        key, count, time = state
        key, gap = wait(key)
        return key, count + convert(time < limit, count.dtype), time + gap

    start = key, filled(limit.aval, -1), filled(limit.aval, 0)
    is_pending = lambda state: (state[2] < limit).any()
    return with_own_stream(key, lambda: while_loop(is_pending, step, start)[1])


def _transformed_rejection(
    key: Array,
    a: Array,
    b: Array,
    judge: Callable[[Array, Array, Array], tuple[Array, Array]],
    keep_first: bool,
) -> Array:
    """Propose under Hörmann's hat until every element has been accepted.

    `judge(offset, v, edge)` turns an offset from the mean into (count, whether it is accepted).
    Keeping the first or the last accepted count is equally right; each sampler keeps JAX's.
    """

    def step(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        key, result, pending = state
        key, *subkeys = split(key, 3)
        u, v = (unit_uniform(subkey, a.shape, a.dtype) for subkey in subkeys)
        edge = 0.5 - absolute(u - 0.5)
        k, accepted = judge((2 * a / edge + b) * (u - 0.5), v, edge)
        keep = accepted & pending if keep_first else accepted
        return key, select(keep, k, result), pending & ~accepted

    start = key, a, filled(a.aval.update(dtype=dtypes.bool_), True)
    return with_own_stream(key, lambda: while_loop(lambda state: state[2].any(), step, start)[1])


def _stirling_error(k: Array) -> Array:
    """log(k!) less Stirling's formula for gamma(k + 1)."""
    r = 1 / (k + 1)
    series = r * (1 / 12 - r * r * (1 / 360 - r * r / 1260))
    return select(k == 0, 1 - math.log(2 * math.pi) / 2, series)


def _poisson_log_mass(k: Array, above: Array, lam: Array) -> Array:
    """`above` is `k - lam`, with the digits that `k` has lost."""
    # The plain form cancels catastrophically for large rates.
    t = (above + 1) / lam
    series = log1p(t) - (above + 1) * t * (1 / 2 - t * (1 / 6 - t / 12))
    leading = select(absolute(t) < 0.01, series, above + 1 - k * log1p(t))
    stirling = leading - log(2 * math.pi * (k + 1)) / 2 - _stirling_error(k)
    return select(lam > 1e4, stirling, k * log(lam) - lam - lgamma(k + 1))


def _exact_poisson(key: Array, lam: Array, base: Array) -> Array:
    """The counts less `base`."""

    def wait(key: Array) -> tuple[Array, Array]:
        key, subkey = split(key)
        return key, -log(unit_uniform(subkey, lam.shape, lam.dtype))

    is_large = lam >= _SMALL_MEAN
    rate = select(is_large, lam, 1e5)
    b = 0.931 + 2.53 * sqrt(rate)
    a = 0.02483 * b - 0.059

    def judge(offset: Array, v: Array, edge: Array) -> tuple[Array, Array]:
        rest = floor(offset + (rate - base) + 0.43)
        k = base + rest
        squeezed = (edge >= 0.07) & (v <= 0.9277 - 3.6224 / (b - 2))
        possible = (k >= 0) & ((edge >= 0.013) | (v <= edge))
        height = v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (edge * edge) + b)
        log_mass = _poisson_log_mass(k, rest - (rate - base), rate)
        return rest, squeezed | (possible & (log(height) <= log_mass))

    large = _transformed_rejection(key, a, b, judge, keep_first=True)
    return select(is_large, large, _count_arrivals(key, select(is_large, 0, lam), wait))


def _approximate_poisson(key: Array, lam: Array, base: Array) -> Array:
    """Invert the CDF: by summation for small rates, else by Giles's expansion (Algorithm 955)."""
    z = normal(key, lam.shape, lam.dtype)
    u, mass = erfc(-z / math.sqrt(2)) / 2, exp(-lam)
    small, total = filled(lam.aval, 0), mass
    for k in range(1, 3 * _SMALL_MEAN):
        # Once terms no longer change the sum, rounding may have left it short of `u` for good.
        small = small + convert((total < u) & (total - mass < total), lam.dtype)
        mass = mass * lam / k
        total = total + mass
    root, square = sqrt(lam), z * z
    correction = 1 / 3 + square / 6 - z * (2 + square) / (72 * root)
    correction = correction + (square * (7 + 3 * square) - 16) / (810 * lam)
    large = maximum(floor(lam - base + (root * z + correction)), -base)
    return select(lam < _SMALL_MEAN, small, large)


def _whole_sum(large: Array, small: Array, dtype: DType) -> Array:
    """The sum of two whole floats as an integer, without rounding. It saturates."""
    total = large + small
    fits = total < float(dtypes.iinfo(dtype).max)
    lost = select(fits, small - (total - large), 0)
    return convert(total, dtype) + convert(convert(lost, dtypes.default_int()), dtype)


@sampler("iu", "lam")
def poisson(
    key: Any,
    lam: Any,
    shape: Any = None,
    dtype: Any = None,
    *,
    method: str = "exact",
    out_sharding: Any = None,
) -> Array:
    """Sample the Poisson distribution.

    Args:
        key: a single key.
        lam: the rate. It gets no derivative, and a small one is rounded to float32.
        shape: of the result. Parameters must broadcast to it; by default it is their common shape.
        dtype: an integer dtype; by default int32, or int64 with x64.
        method: "exact", or "approximate", which has no rejection loop.
        out_sharding: how the result is laid out over devices.

    Returns:
        Counts of `shape` and `dtype`; -1 where the rate is negative or NaN.
    """
    check_option("method", method, "exact", "approximate")
    given = stop_gradient_p.bind(lam)
    lam = broadcast_to(convert(given, dtypes.float32), shape)
    # A float32 cannot hold the last digits of a huge count, so it holds the distance from the rate.
    is_huge = (lam >= 2**23) & (lam < math.inf)
    base = select(is_huge, lam, 0)
    rest = (_exact_poisson if method == "exact" else _approximate_poisson)(key, lam, base)
    if given.itemsize > 4:
        rounded_off = convert(given - convert(lam, given.dtype), lam.dtype)
        rest = rest + select(is_huge, floor(rounded_off), 0)
    rest = select(lam == math.inf, lam, rest)
    rest = select(lam > 0, rest, select(lam == 0, filled(lam.aval, 0), -1))
    return _whole_sum(base, rest, dtype)


def _binomial_by_rejection(key: Array, n: Array, p: Array) -> Array:
    deviation, odds, mode = sqrt(n * p * (1 - p)), p / (1 - p), floor((n + 1) * p)
    b = 1.15 + 2.53 * deviation
    a = 0.0248 * b - 0.0873 + 0.01 * p

    def judge(offset: Array, v: Array, edge: Array) -> tuple[Array, Array]:
        k = floor(offset + (n * p + 0.5))
        squeezed = (edge >= 0.07) & (v <= 0.92 - 4.2 / b)
        height = v * ((2.83 + 5.1 / b) * deviation) / (a / (edge * edge) + b)
        # log(mass(k) / mass(mode)), in terms that stay small however large n is.
        log_ratio = (
            (mode + 0.5) * log1p((mode - k) / (k + 1))
            + (n - mode + 0.5) * log1p((k - mode) / (n - k + 1))
            + (k - mode) * log(odds * (n - k + 1) / (k + 1))
            + (_stirling_error(mode) + _stirling_error(n - mode))
            - (_stirling_error(k) + _stirling_error(n - k))
        )
        return k, squeezed | ((k >= 0) & (k <= n) & (log(height) <= log_ratio))

    return _transformed_rejection(key, a, b, judge, keep_first=False)


@sampler("f", "n", "p", align=False)
def binomial(key: Any, n: Any, p: Any, shape: Any = None, dtype: Any = None) -> Array:
    """Sample the number of successes in `n` trials.

    Args:
        key: a single key.
        n, p: the number of trials, and the probability of each success. They get no derivative.
        shape: of the result. Parameters must broadcast to it; by default it is their common shape.
        dtype: a float dtype; by default float32, or float64 with x64.

    Returns:
        Counts as floats, of `shape` and `dtype`; NaN where a parameter is invalid.
    """
    shape = sample_shape("binomial", shape, n.shape, p.shape)
    working = dtypes.float64 if dtypes.result_type(n, p, 1.0) == dtypes.float64 else dtypes.float32
    n, p = (broadcast_to(convert(stop_gradient_p.bind(x), working), shape) for x in (n, p))
    # Count whichever outcome is the rarer.
    trials, rare = floor(n), minimum(p, 1 - p)
    is_valid = (n >= 0) & (rare >= 0)
    is_regular = is_valid & (n < math.inf)
    is_large = is_regular & (n * rare > _SMALL_MEAN)

    def wait(key: Array) -> tuple[Array, Array]:
        subkey, key = split(key)
        return key, ceil(absolute(log(unit_uniform(subkey, shape, working)) / log1p(-rare)))

    # Gaps are whole numbers, so this limit admits arrivals up to and including the last trial.
    limit = select(is_regular & ~is_large, nextafter(maximum(trials, 0.5), math.inf), 0)
    large = _binomial_by_rejection(key, select(is_large, trials, 1e4), select(is_large, rare, 0.5))
    count = select(is_large, large, _count_arrivals(key, limit, wait))
    count = select(p < 0.5, count, trials - count)
    count = select(n == math.inf, select(p > 0, n, 0), count)
    return convert(select(is_valid, count, math.nan), dtype)


@sampler("f", "n", "p", align=False)
def multinomial(
    key: Any, n: Any, p: Any, *, shape: Any = None, dtype: Any = None, unroll: int | bool = 1
) -> Array:
    """Sample how often each outcome occurs in `n` trials.

    Args:
        key: a single key.
        n: the number of trials.
        p: the outcomes' probabilities, along the last axis.
        shape: the result's leading axes, to which `n` and those of `p` must broadcast. By default
            it is their common shape.
        dtype: a float dtype; by default float32, or float64 with x64.
        unroll: passed to the `scan` over the outcomes.

    Returns:
        Counts as floats, of shape `(*shape, p.shape[-1])`.
    """
    if not p.ndim:
        raise ValueError("multinomial needs a p with at least one axis, got a scalar.")
    shape = sample_shape("multinomial", shape, n.shape, p.shape[:-1]) + p.shape[-1:]
    n, p = promote_inexact("multinomial", widened(n), widened(p))
    p = move_axis(broadcast_to(p, shape), len(shape) - 1, 0)
    rest = cumsum(p, 0, reverse=True)
    shares = clamp(0, p / select(rest == 0, 1, rest), 1)

    def draw(remaining: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
        count = binomial(step[0], remaining, step[1], dtype=remaining.dtype)
        return remaining - count, count

    trials = broadcast_to(convert(n, p.dtype), shape[:-1])
    _, counts = scan(draw, trials, (split(key, shape[-1]), shares), unroll=unroll)
    return convert(move_axis(counts, 0, len(shape) - 1), dtype)
