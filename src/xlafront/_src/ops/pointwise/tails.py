"""The tails of the gamma and beta distributions, as logarithms.

The tail on the far side of the mean is computed, and the other is its complement. It comes from a
continued fraction of DiDonato and Morris (ACM TOMS 18, 1992), of which the gamma's are limits. For
a shape below one that tail may be nearly everything, so a power series gives what it lacks of one.

Fractions are summed by Steed's method, which turns them into series: with `d` the ratio of
consecutive denominators, each term is the one before times `-numerator * d * next_d`.

A state is `(d, term, sum, bound)`. A whole parameter makes the terms vanish, but not their
derivatives. So the sum goes on while `bound` matters, which is the term without that zero.
"""

import math

from xlafront._src.ops.pointwise.arithmetic import max, min
from xlafront._src.ops.pointwise.elementwise import select
from xlafront._src.ops.pointwise.log_weights import (
    LOG_TAU,
    log_beta_weight,
    log_complement,
    log_factorial,
    log_gamma_weight,
    log_rising,
    log_share,
)
from xlafront._src.ops.pointwise.series import State, matters
from xlafront._src.ops.pointwise.special import erfc
from xlafront._src.ops.pointwise.transcendental import exp, expm1, log, log1p, rsqrt
from xlafront._src.values.array import Array
from xlafront._src.values.convert import scalar_like

# Near the mean, a fraction needs the cube root of the shape in terms. From this shape on, the
# normal distribution with a correction for skewness takes over there.
_NEARLY_NORMAL = 1e10


def _start(is_series: Array, denominator: Array) -> State:
    one = scalar_like(denominator, 1)
    return 1 / denominator, one, select(is_series, 0, one), one


def _advance(
    state: State, is_series: Array, ratio: Array, carried: Array, denominator: Array, factor: Array
) -> tuple[Array, State]:
    """`factor` is yet to multiply the series' `ratio`, and `carried`, which is `numerator * d`."""
    _, term, total, bound = state
    d = 1 / (denominator + carried * factor)
    ratio = select(is_series, ratio, -carried * d)
    term, bound = term * (ratio * factor), bound * (abs(ratio) * max(abs(factor), 1))
    return matters(bound, total + term), (d, term, total + term, bound)


def _log_skewed_normal(score: Array, skewness: Array) -> Array:
    """Edgeworth's series for the mass below `score`."""
    density = exp(-(score * score + LOG_TAU) / 2)
    return log(erfc(score * -math.sqrt(0.5)) / 2 - density * skewness * (score * score - 1) / 6)


def _chosen(
    tail: Array, is_lower: Array, empty: Array, full: Array, upper: bool, logarithm: bool
) -> Array:
    """One tail, from the logarithm of either. `empty` and `full` describe the lower one."""
    nothing, everything = (-math.inf, 0) if logarithm else (0, 1)
    sides = (tail, log_complement(tail)) if logarithm else (exp(tail), -expm1(tail))
    result = select(is_lower != upper, *sides)
    result = select(full if upper else empty, nothing, result)
    return select(empty if upper else full, everything, result)


def _gamma_cases(a: Array, x: Array) -> tuple[Array, Array, Array]:
    """Whether the lower tail is computed, whether by the series, and whether `a` is too large."""
    is_lower = x < max(a, 1)
    return is_lower, is_lower & (a < 1), (a > _NEARLY_NORMAL) & (abs(x - a) * rsqrt(a) < 1)


def _gamma_denominator(a: Array, x: Array) -> Array:
    return (abs(x - a) + 1) * select(x < a, a / (a + 1), 1)


def gamma_start(a: Array, x: Array) -> State:
    return _start(_gamma_cases(a, x)[1], _gamma_denominator(a, x))


def gamma_step(n: Array, state: State, a: Array, x: Array) -> tuple[Array, State]:
    is_lower, is_series, is_normal = _gamma_cases(a, x)
    share = x / (a + (2 * n - 1))
    below = n + n * share + (a + n) / (a + (2 * n + 1)) * ((a - x) + (2 * n + 1))
    going, state = _advance(
        state,
        is_series,
        ratio=-x / n * ((a + (n - 1)) / (a + n)),
        carried=n * (state[0] * select(is_lower, (a + (n - 1)) * share * share, 1)),
        denominator=select(is_lower, below, (x - a) + (2 * n + 1)),
        factor=select(is_lower, 1, a - n),
    )
    return going & ~is_normal & (a >= 0) & (x >= 0), state


def gamma_finish(
    state: State, a: Array, x: Array, *, upper: bool, logarithm: bool = False
) -> Array:
    is_lower, is_series, is_normal = _gamma_cases(a, x)
    fraction = log_gamma_weight(a, x) + (log(state[2]) - log(_gamma_denominator(a, x)))
    tail = select(is_series, a * log(x) - log_factorial(a) + log1p(state[2]), fraction)
    spread = select(is_lower, 1, scalar_like(a, -1)) * rsqrt(a)
    tail = select(is_normal, _log_skewed_normal((x - a) * spread, 2 * spread), tail)
    empty, full = (x == 0) | (a == math.inf), (a == 0) | (x == math.inf)
    result = _chosen(tail, is_lower, empty, full, upper, logarithm)
    return select((a >= 0) & (x >= 0) & ~(empty & full), result, math.nan)


def _is_left(a: Array, b: Array, x: Array, y: Array) -> Array:
    return max(a, 1) * y > max(b, 1) * x


def _mirrored(a: Array, b: Array, x: Array, y: Array) -> list[Array]:
    """The arguments of which the tail to compute is the lower one. `y` is `1 - x`."""
    is_left = _is_left(a, b, x, y)
    return [select(is_left, *pair) for pair in ((a, b), (b, a), (x, y), (y, x))]


def _beta_score(a: Array, b: Array, x: Array, y: Array) -> tuple[Array, Array]:
    """The standard deviations by which `x` exceeds the mean, and whether the shapes are huge."""
    score = (b * x - a * y) * rsqrt(a / (a + b) * b)
    return score, (min(a, b) > _NEARLY_NORMAL) & (abs(score) < 1)


def _beta_denominator(a: Array, b: Array, x: Array, y: Array) -> Array:
    return a / (a + 1) * (a * y - b * x + 1)


def beta_start(*args: Array) -> State:
    a, b, x, y = _mirrored(*args)
    return _start(a < 1, _beta_denominator(a, b, x, y))


def beta_step(n: Array, state: State, *args: Array) -> tuple[Array, State]:
    a, b, x, y = _mirrored(*args)
    share = x / (a + (2 * n - 1))
    rest = (a + n) / (a + (2 * n + 1)) * (a * y - b * x + 1 + n * (1 + y))
    going, state = _advance(
        state,
        a < 1,
        ratio=-x / n * ((a + (n - 1)) / (a + n)),
        carried=n * (state[0] * ((a + (n - 1)) * share) * ((a + b + (n - 1)) * share)),
        denominator=n + n * ((b - n) * share) + rest,
        factor=b - n,
    )
    return going & ~_beta_score(a, b, x, y)[1] & (a > 0) & (b > 0) & (x > 0), state


def beta_finish(state: State, *args: Array, upper: bool, logarithm: bool = False) -> Array:
    a, b, x, y = _mirrored(*args)
    fraction = log_beta_weight(a, b, x, y) + (log(state[2]) - log(_beta_denominator(a, b, x, y)))
    series = a * log_share(x, y) + (log_rising(b, a) - log_factorial(a)) + log1p(state[2])
    score, is_normal = _beta_score(a, b, x, y)
    skewness = 2 * (b - a) / (a + b) * rsqrt(a / (a + b) * b)
    tail = select(is_normal, _log_skewed_normal(score, skewness), select(a < 1, series, fraction))
    a, b, x, y = args
    at_zero, at_one = (a == 0) | (b == math.inf), (b == 0) | (a == math.inf)
    empty, full = (x == 0) | (at_one & (y != 0)), (y == 0) | (at_zero & (x != 0))
    result = _chosen(tail, _is_left(*args), empty, full, upper, logarithm)
    valid = (a >= 0) & (b >= 0) & (x >= 0) & (y >= 0) & ~(at_zero & at_one)
    return select(valid, result, math.nan)
