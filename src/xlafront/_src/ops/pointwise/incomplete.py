"""The incomplete gamma and beta functions.

Continued fractions are summed by Steed's method, which turns them into series: with `d` the ratio
of consecutive denominators, each term is the one before times `-numerator * d * next_d`.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

from xlafront._src.core.primitive import Primitive
from xlafront._src.ops.pointwise.elementwise import FLOAT, elementwise, operands, select
from xlafront._src.ops.pointwise.series import lower_series, matters
from xlafront._src.ops.pointwise.special import (
    STIRLING_FROM,
    digamma,
    from_scipy,
    lgamma,
    log_beta,
    no_derivative,
    stirling_error,
)
from xlafront._src.ops.pointwise.transcendental import exp, log, log1p, pow
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import scalar_like

State = Sequence[Array]


def _gamma_weight(a: Array, x: Array) -> Array:
    """`x**a * exp(-x) / gamma(a)`. For large `a`, the big logarithms are cancelled by hand."""
    excess = (x - a) / a
    shortfall = select(excess < -0.5, log(x / a), log1p(excess)) - excess
    large = a * shortfall + 0.5 * log(a / (2 * math.pi)) - stirling_error(a)
    return exp(select(a < STIRLING_FROM, a * log(x) - x - lgamma(a), large))


def _is_lower(a: Array, x: Array) -> Array:
    """Where the power series of the lower function is used, and not the upper one's fraction."""
    return x < a + 1


def _gamma_start(a: Array, x: Array) -> State:
    """(d, term, sum), followed by their derivatives in `a`."""
    d = 1 / (x + 1 - a)
    term, term_slope = select(_is_lower(a, x), 1, d), select(_is_lower(a, x), 0, d * d)
    return d, term, term, d * d, term_slope, term_slope


def _gamma_step(n: Array, state: State, a: Array, x: Array) -> tuple[Array, State]:
    d, term, total, d_slope, term_slope, total_slope = state
    carried = n * (n - a) * d
    carried_slope = n * ((n - a) * d_slope - d)
    d = 1 / (x + 2 * n + 1 - a - carried)
    d_slope = d * d * (1 + carried_slope)
    lower = _is_lower(a, x)
    ratio = select(lower, x / (a + n), carried * d)
    ratio_slope = select(lower, -ratio / (a + n), carried_slope * d + carried * d_slope)
    term, term_slope = term * ratio, term_slope * ratio + term * ratio_slope
    total, total_slope = total + term, total_slope + term_slope
    going = (matters(term, total) | matters(term_slope, total_slope)) & (a >= 0) & (x >= 0)
    return going, (d, term, total, d_slope, term_slope, total_slope)


def _gamma_tail(upper: bool) -> Callable[..., Array]:
    def finish(state: State, a: Array, x: Array) -> Array:
        lower = _is_lower(a, x)
        tail = _gamma_weight(a, x) * state[2] / select(lower, a, 1)
        result = select(lower != upper, tail, 1 - tail)
        empty, full = (x == 0) | (a == math.inf), (a == 0) | (x == math.inf)
        result = select(empty, int(upper), select(full, int(not upper), result))
        return select((a >= 0) & (x >= 0) & ~(empty & full), result, math.nan)

    return finish


def _slope_per_weight(state: State, a: Array, x: Array) -> Array:
    lower = _is_lower(a, x)
    slope = (log(x) - digamma(select(lower, a + 1, a))) * state[2] + state[5]
    return select(lower, slope / a, -slope)


def _gamma_slope(state: State, a: Array, x: Array) -> Array:
    slope = _gamma_weight(a, x) * _slope_per_weight(state, a, x)
    return select((a > 0) & (x >= 0), select((x == 0) | (x == math.inf), 0, slope), math.nan)


def _sample_slope(state: State, a: Array, x: Array) -> Array:
    slope = select(x == 0, 0, -x * _slope_per_weight(state, a, x))
    return select((a > 0) & (x >= 0), slope, math.nan)


def _gamma_density(a: Array, x: Array) -> Array:
    at_zero = pow(x, a - 1) * exp(-lgamma(a) - x)
    return select(x == 0, at_zero, select(x == math.inf, 0, _gamma_weight(a, x) / x))


def _incomplete_gamma(name: str, numpy: Any, finish: Any, *partials: Any) -> Primitive:
    lower = lower_series(_gamma_start, _gamma_step, finish)
    return elementwise(name, FLOAT, numpy, lower, *partials)


igamma_p = _incomplete_gamma(
    "igamma",
    from_scipy("gammainc"),
    _gamma_tail(upper=False),
    lambda t, out, a, x: t * igamma_grad_a(a, x),
    lambda t, out, a, x: t * _gamma_density(a, x),
)
igammac_p = _incomplete_gamma(
    "igammac",
    from_scipy("gammaincc"),
    _gamma_tail(upper=True),
    lambda t, out, a, x: t * -igamma_grad_a(a, x),
    lambda t, out, a, x: t * -_gamma_density(a, x),
)
igamma_grad_a_p = _incomplete_gamma(
    "igamma_grad_a",
    None,
    _gamma_slope,
    no_derivative("igamma_grad_a", "a"),
    lambda t, out, a, x: t * (_gamma_density(a, x) * (log(x) - digamma(a))),
)
random_gamma_grad_p = _incomplete_gamma("random_gamma_grad", None, _sample_slope)


def igamma(a: ArrayLike, x: ArrayLike) -> Array:
    """The regularized lower incomplete gamma function: the CDF at `x` of a gamma of shape `a`."""
    return igamma_p.bind(*operands(a, x))


def igammac(a: ArrayLike, x: ArrayLike) -> Array:
    """The regularized upper incomplete gamma function, `1 - igamma(a, x)`."""
    return igammac_p.bind(*operands(a, x))


def igamma_grad_a(a: ArrayLike, x: ArrayLike) -> Array:
    """The derivative of `igamma(a, x)` in `a`."""
    return igamma_grad_a_p.bind(*operands(a, x))


def random_gamma_grad(a: ArrayLike, x: ArrayLike) -> Array:
    """The derivative in `a` of a sample `x` of the gamma distribution, at a fixed quantile."""
    return random_gamma_grad_p.bind(*operands(a, x))


def _mirrored(a: Array, b: Array, x: Array) -> tuple[Array, Array, Array, Array]:
    """The fraction converges quickly left of the mode; the right side follows by symmetry."""
    right = x > (a + 1) / (a + b + 2)
    return right, select(right, b, a), select(right, a, b), select(right, 1 - x, x)


def _beta_step(n: Array, state: State, a: Array, b: Array, x: Array) -> tuple[Array, State]:
    d, term, total = state
    _, a, b, x = _mirrored(a, b, x)
    m = n // 2
    even, odd = m / (a + n) * (b - m), -(a + m) / (a + n) * (a + b + m)
    carried = select(n == 2 * m, even, odd) * x / (a + (n - 1)) * d
    d = 1 / (1 + carried)
    term = term * -carried * d
    return matters(term, total) & (a > 0) & (b > 0) & (x > 0), (d, term, total + term)


def _beta_finish(state: State, a: Array, b: Array, x: Array) -> Array:
    right, first, _, _ = _mirrored(a, b, x)
    tail = exp(a * log(x) + b * log1p(-x) - log_beta(a, b)) * state[2] / first
    at_zero, at_one = (a == 0) | (b == math.inf), (b == 0) | (a == math.inf)
    result = select(at_zero, 1, select(at_one, 0, select(right, 1 - tail, tail)))
    result = select(x == 0, 0, select(x == 1, 1, result))
    valid = (a >= 0) & (b >= 0) & (x >= 0) & (x <= 1) & ~(at_zero & at_one)
    return select(valid, result, math.nan)


def _beta_density(a: Array, b: Array, x: Array) -> Array:
    inside = exp((a - 1) * log(x) + (b - 1) * log1p(-x) - log_beta(a, b))
    at_ends = pow(x, a - 1) * pow(1 - x, b - 1)
    at_ends = select(at_ends == 0, at_ends, at_ends * exp(-log_beta(a, b)))
    return select((x == 0) | (x == 1), at_ends, inside)


betainc_p = elementwise(
    "regularized_incomplete_beta",
    FLOAT,
    from_scipy("betainc"),
    lower_series(lambda a, b, x: [scalar_like(x, 1)] * 3, _beta_step, _beta_finish),
    no_derivative("betainc", "a"),
    no_derivative("betainc", "b"),
    lambda t, out, a, b, x: t * _beta_density(a, b, x),
)


def betainc(a: ArrayLike, b: ArrayLike, x: ArrayLike) -> Array:
    """The regularized incomplete beta function.

    Args:
        a, b: positive floats.
        x: floats in [0, 1], of the same dtype. All three broadcast together.

    Returns:
        The CDF at `x` of the beta distribution with the parameters `a` and `b`.
    """
    return betainc_p.bind(*operands(a, b, x))
