"""The incomplete gamma and beta functions of `lax`.

Their values come from `tails.py`. The derivative in the gamma function's shape has a sum of its
own, which carries the derivative of each term. It is cheap enough for a sampler.
"""

import functools
import math
from collections.abc import Callable

from xlafront._src.core.primitive import Primitive
from xlafront._src.ops.pointwise import tails
from xlafront._src.ops.pointwise.double import lower_in_double
from xlafront._src.ops.pointwise.elementwise import FLOAT, elementwise, operands, select
from xlafront._src.ops.pointwise.log_weights import log_beta, log_beta_weight, log_gamma_weight
from xlafront._src.ops.pointwise.series import State, lower_series, matters
from xlafront._src.ops.pointwise.special import digamma, from_scipy, lgamma, no_derivative
from xlafront._src.ops.pointwise.transcendental import exp, log, log1p, pow
from xlafront._src.values.array import Array, ArrayLike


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


def _slope_per_weight(state: State, a: Array, x: Array) -> Array:
    lower = _is_lower(a, x)
    slope = (log(x) - digamma(select(lower, a + 1, a))) * state[2] + state[5]
    return select(lower, slope / a, -slope)


def _gamma_slope(state: State, a: Array, x: Array) -> Array:
    slope = exp(log_gamma_weight(a, x)) * _slope_per_weight(state, a, x)
    return select((a > 0) & (x >= 0), select((x == 0) | (x == math.inf), 0, slope), math.nan)


def _sample_slope(state: State, a: Array, x: Array) -> Array:
    slope = select(x == 0, 0, -x * _slope_per_weight(state, a, x))
    return select((a > 0) & (x >= 0), slope, math.nan)


def gamma_density(a: Array, x: Array) -> Array:
    at_zero = pow(x, a - 1) * exp(-lgamma(a) - x)
    return select(x == 0, at_zero, select(x == math.inf, 0, exp(log_gamma_weight(a, x) - log(x))))


def beta_density(a: Array, b: Array, x: Array) -> Array:
    inside = exp(log_beta_weight(a, b, x, 1 - x) - log(x) - log1p(-x))
    at_ends = pow(x, a - 1) * pow(1 - x, b - 1)
    at_ends = select(at_ends == 0, at_ends, at_ends * exp(-log_beta(a, b)))
    return select((x == 0) | (x == 1), at_ends, inside)


def _density(formula: Callable[..., Array]) -> Primitive:
    """Its own derivatives, the tails' second ones, have the precision of the operands."""
    return elementwise(formula.__name__, FLOAT, None, lower_in_double(formula), expand=formula)


_gamma_density, _beta_density = _density(gamma_density).bind, _density(beta_density).bind


def _lower_gamma_tail(upper: bool) -> Callable[..., object]:
    finish = functools.partial(tails.gamma_finish, upper=upper)
    return lower_series(tails.gamma_start, tails.gamma_step, finish)


igamma_p = elementwise(
    "igamma",
    FLOAT,
    from_scipy("gammainc"),
    _lower_gamma_tail(upper=False),
    lambda t, out, a, x: t * igamma_grad_a(a, x),
    lambda t, out, a, x: t * _gamma_density(a, x),
)
igammac_p = elementwise(
    "igammac",
    FLOAT,
    from_scipy("gammaincc"),
    _lower_gamma_tail(upper=True),
    lambda t, out, a, x: t * -igamma_grad_a(a, x),
    lambda t, out, a, x: t * -_gamma_density(a, x),
)
igamma_grad_a_p = elementwise(
    "igamma_grad_a",
    FLOAT,
    None,
    lower_series(_gamma_start, _gamma_step, _gamma_slope),
    no_derivative("igamma_grad_a", "a"),
    lambda t, out, a, x: t * (_gamma_density(a, x) * (log(x) - digamma(a))),
)
random_gamma_grad_p = elementwise(
    "random_gamma_grad",
    FLOAT,
    None,
    lower_series(_gamma_start, _gamma_step, _sample_slope, double=False),
)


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


betainc_p = elementwise(
    "regularized_incomplete_beta",
    FLOAT,
    from_scipy("betainc"),
    lower_series(
        lambda a, b, x: tails.beta_start(a, b, x, 1 - x),
        lambda n, state, a, b, x: tails.beta_step(n, state, a, b, x, 1 - x),
        lambda state, a, b, x: tails.beta_finish(state, a, b, x, 1 - x, upper=False),
    ),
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
