"""Logarithms of ratios of gamma functions, and of the gamma and beta densities.

Written plainly they are small differences of large terms. Here Stirling's series cancels those by
hand, as in Loader's "Fast and accurate computation of binomial probabilities" (2000).
"""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from xlafront._src.ops.pointwise.elementwise import FLOAT, elementwise, select
from xlafront._src.ops.pointwise.transcendental import exp, expm1, log, log1p
from xlafront._src.ops.pointwise.zeta import BERNOULLI
from xlafront._src.values.array import Array
from xlafront._src.values.convert import scalar_like

STIRLING_FROM = 8  # From here on, the series gives double precision.
LOG_TAU = math.log(2 * math.pi)
_STIRLING = [number / (2 * k * (2 * k - 1)) for k, number in enumerate(BERNOULLI, 1)]
# Riemann's function at 2, 3, and so on: a sum, and the start of Euler and Maclaurin's tail.
_ZETAS = [
    math.fsum(n**-s for n in range(1, 400)) + 400.0**-s * (400 / (s - 1) + 0.5 + s / 4800)
    for s in range(2, 12)
]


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


def _shift_product(x: Array) -> Array:
    """`gamma(x + STIRLING_FROM) / gamma(x)`."""
    return functools.reduce(lambda product, k: product * (x + k), range(1, STIRLING_FROM), x)


def _log_gamma(x: Array) -> Array:
    is_small = x < STIRLING_FROM
    far = select(is_small, x + STIRLING_FROM, x)
    result = (far - 0.5) * (log(far) - 1) + ((LOG_TAU - 1) / 2 + stirling_error(far))
    result = result - log(select(is_small, _shift_product(x), 1))
    return select((x == 1) | (x == 2), 0, result)


def _digamma(x: Array) -> Array:
    is_small = x < STIRLING_FROM
    far = select(is_small, x + STIRLING_FROM, x)
    # The shift's terms, as one fraction.
    numerator: Array = scalar_like(x, 1)
    product = x + 1
    for k in range(2, STIRLING_FROM):
        numerator, product = numerator * (x + k) + product, product * (x + k)
    inverse = 1 / far
    series = polynomial([number / (2 * k) for k, number in enumerate(BERNOULLI, 1)], inverse**2)
    result = log(far) - inverse * (0.5 + inverse * series)
    return select(is_small, result - (numerator * x + product) / (product * x), result)


# XLA's `lgamma` also serves negative numbers, which makes it several times as costly to run and to
# compile. This one is for positive numbers in double precision. Near its roots it errs by 1e-14.
log_gamma: Callable[[Array], Array] = elementwise(
    "log_gamma", FLOAT, None, None, lambda t, out, x: t * _digamma(x), expand=_log_gamma
).bind


def log_rising(x: Array, step: Array) -> Array:
    """`lgamma(x + step) - lgamma(x)` for positive ends, also where they are large or close."""
    end = x + step
    # An end that is too small for the series is shifted. The ends of a short step go together.
    both = (abs(step) < 1) & ((x < STIRLING_FROM) | (end < STIRLING_FROM))
    lifts_start, lifts_end = both | (x < STIRLING_FROM), both | (end < STIRLING_FROM)
    far = select(lifts_start, x + STIRLING_FROM, x)
    far_end = select(lifts_end, end + STIRLING_FROM, end)
    stride = select(lifts_start == lifts_end, step, far_end - far)
    ratio = stride / far
    # A ratio this small may have underflowed.
    spread = select(
        abs(ratio) < 1e-20, -ratio * (stride + 1) / 2, (far - 0.5) * log1p(ratio) - stride
    )
    result = spread + stride * log(far_end) + _stirling_change(far, stride)
    product, change = x, step  # Of `_shift_product`, from the start to the end.
    for k in range(1, STIRLING_FROM):
        product, change = product * (x + k), change * (end + k) + product * step
    gained = log(select(lifts_start, product, 1)) - log(select(lifts_end, _shift_product(end), 1))
    gained = select(both & (abs(change) < product / 2), -log1p(change / product), gained)
    return select(x == math.inf, step * x, select(end == math.inf, end, result + gained))


def log_factorial(x: Array) -> Array:
    """`lgamma(1 + x)`, accurate near zero."""
    series = polynomial([-np.euler_gamma, *[(-1) ** k * z / k for k, z in enumerate(_ZETAS, 2)]], x)
    return select(abs(x) < 0.05, x * series, log_gamma(1 + x))


def log_beta(a: Array, b: Array) -> Array:
    """The logarithm of the beta function, of positive numbers."""
    small, large = select(a < b, a, b), select(a < b, b, a)
    return log_gamma(small) - log_rising(large, small)


def _log_ratio(p: Array, q: Array) -> Array:
    """The quotient is the more accurate, unless it nears an end of the range."""
    ratio = log(p / q)
    return select(abs(ratio) < 80, ratio, log(p) - log(q))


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
    return select(a < STIRLING_FROM, a * log(x) - x - log_gamma(a), log_poisson(a, x) + log(a))


def log_share(x: Array, y: Array) -> Array:
    """`log(x)`, where `y` is `1 - x` and the smaller of the two is the more accurate."""
    return select(x < 0.5, log(x), log1p(-y))


def log_large_beta_weight(
    a: Array, b: Array, x: Array, y: Array, gap: Array | None = None
) -> Array:
    """`log_beta_weight`, for large `a` and `b`. `gap` is `a * y - b * x`, if it is known better."""
    n, gap = a + b, a * y - b * x if gap is None else gap
    errors = stirling_error(n) - stirling_error(a) - stirling_error(b)
    peak = (log(a) + log(b) - log(n) - LOG_TAU) / 2 + errors
    return peak - deviance(a, n * x, gap) - deviance(b, n * y, -gap)


def log_beta_weight(a: Array, b: Array, x: Array, y: Array, gap: Array | None = None) -> Array:
    """`log(x**a * y**b / beta(a, b))`, where `y` is `1 - x`."""
    plain = a * log_share(x, y) + b * log_share(y, x) - log_beta(a, b)
    are_large = (a >= STIRLING_FROM) & (b >= STIRLING_FROM)
    return select(are_large, log_large_beta_weight(a, b, x, y, gap), plain)
