"""Logarithms of ratios of gamma functions, and of the gamma and beta densities.

Written plainly they are small differences of large terms. Here Stirling's series cancels those by
hand, as in Loader's "Fast and accurate computation of binomial probabilities" (2000).
"""

import math
from collections.abc import Sequence

from xlafront._src.ops.pointwise.elementwise import FLOAT, elementwise, select
from xlafront._src.ops.pointwise.rounding import is_finite
from xlafront._src.ops.pointwise.special import BERNOULLI, lgamma
from xlafront._src.ops.pointwise.transcendental import exp, expm1, log, log1p
from xlafront._src.values.array import Array
from xlafront._src.values.convert import scalar_like

STIRLING_FROM = 8  # From here on, the series gives double precision.
LOG_TAU = math.log(2 * math.pi)
_STIRLING = [number / (2 * k * (2 * k - 1)) for k, number in enumerate(BERNOULLI, 1)]


def polynomial(coefficients: Sequence[float], x: Array) -> Array:
    """The coefficients start with the constant one."""
    total: Array = scalar_like(x, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


def log_complement(x: Array) -> Array:
    """`log(1 - exp(x))`."""
    return select(x > -math.log(2), log(-expm1(x)), log1p(-exp(x)))


def stirling_error(x: Array) -> Array:
    """`lgamma(x) - ((x - 0.5) * log(x) - x + log(2 * pi) / 2)`, for large `x`."""
    inverse = 1 / x
    return polynomial(_STIRLING[: 3 if x.dtype.itemsize == 4 else None], inverse**2) * inverse


def _stirling_change(x: Array, step: Array) -> Array:
    """`stirling_error(x + step) - stirling_error(x)`, by Horner's rule for a divided difference."""
    u, v = 1 / x, 1 / (x + step)
    value: Array = scalar_like(x, 0)
    difference = value
    for coefficient in reversed(_STIRLING[: 3 if x.dtype.itemsize == 4 else None]):
        difference = difference * (v * v) + value
        value = value * (u * u) + coefficient
    return -step * u * v * (value + v * (u + v) * difference)


def log_rising(x: Array, step: Array) -> Array:
    """`lgamma(x + step) - lgamma(x)`, also where `x` is large or the step is short."""
    is_large = (x >= STIRLING_FROM) & (x + step >= STIRLING_FROM)
    is_short = (abs(step) < 0.25) & (abs(step) < x / 2)
    # A small `x` is shifted into the series' range. `growth + 1` is the factor which that adds.
    growth = step / x
    for k in range(1, STIRLING_FROM):
        growth = growth + (1 + growth) * (step / (x + k))
    far = select(is_large, x, x + STIRLING_FROM)
    ratio = step / far
    # A ratio this small may have underflowed.
    spread = select(abs(ratio) < 1e-20, step - ratio * (step + 1) / 2, (far - 0.5) * log1p(ratio))
    result = (spread - step) + step * log(far + step) + _stirling_change(far, step)
    result = select(is_large, result, result - log1p(growth))
    result = select(x == math.inf, step * x, result)
    return select(is_large | is_short, result, lgamma(x + step) - lgamma(x))


def log_factorial(x: Array) -> Array:
    """`lgamma(1 + x)`, accurate near zero."""
    return log_rising(scalar_like(x, 1), x)


def log_beta(a: Array, b: Array) -> Array:
    """The logarithm of the absolute value of the beta function."""
    small, large = select(a < b, a, b), select(a < b, b, a)
    return lgamma(small) - log_rising(large, small)


def _log_ratio(p: Array, q: Array) -> Array:
    """The quotient is the more accurate, unless it overflows or underflows."""
    ratio = log(p / q)
    return select(is_finite(ratio), ratio, log(p) - log(q))


# Left to the chain rule, the slopes would divide twice, and XLA would multiply the divisors.
log_ratio_p = elementwise(
    "log_ratio",
    FLOAT,
    None,
    None,
    lambda t, out, p, q: t / p,
    lambda t, out, p, q: -t / q,
    expand=_log_ratio,
)


def deviance(k: Array, mean: Array, gap: Array) -> Array:
    """`k * log(k / mean) - gap`, where `gap` is `k - mean`. Near zero it is a series."""
    s = gap / (k / 2 + mean / 2) / 2
    terms = 5 if k.dtype.itemsize == 4 else 13
    series = polynomial([2 / (2 * n + 3) for n in range(terms)], s * s)
    return select(
        abs(s) < 0.25, s * (gap + k * s * s * series), k * log_ratio_p.bind(k, mean) - gap
    )


def log_poisson(k: Array, mean: Array) -> Array:
    """`log(mean**k * exp(-mean) / gamma(k + 1))`, for large `k`."""
    return -deviance(k, mean, k - mean) - (stirling_error(k) + (log(k) + LOG_TAU) / 2)


def log_gamma_weight(a: Array, x: Array) -> Array:
    """`log(x**a * exp(-x) / gamma(a))`."""
    return select(a < STIRLING_FROM, a * log(x) - x - lgamma(a), log_poisson(a, x) + log(a))


def log_share(x: Array, y: Array) -> Array:
    """`log(x)`, where `y` is `1 - x` and the smaller of the two is the more accurate."""
    return select(x < 0.5, log(x), log1p(-y))


def log_large_beta_weight(a: Array, b: Array, x: Array, y: Array) -> Array:
    """`log_beta_weight`, for large `a` and `b`."""
    n, gap = a + b, a * y - b * x
    errors = stirling_error(n) - stirling_error(a) - stirling_error(b)
    peak = (log(a / n * b) - LOG_TAU) / 2 + errors
    return peak - deviance(a, n * x, gap) - deviance(b, n * y, -gap)


def log_beta_weight(a: Array, b: Array, x: Array, y: Array) -> Array:
    """`log(x**a * y**b / beta(a, b))`, where `y` is `1 - x`."""
    plain = a * log_share(x, y) + b * log_share(y, x) - log_beta(a, b)
    are_large = (a >= STIRLING_FROM) & (b >= STIRLING_FROM)
    return select(are_large, log_large_beta_weight(a, b, x, y), plain)
