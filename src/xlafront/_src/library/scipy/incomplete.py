"""The incomplete gamma and beta functions, their logarithms and their inverses.

The logarithm of a gamma variable and the logit of a beta variable have log-concave densities, and
so log-concave tails. Newton's method on the logarithm of a tail therefore overshoots at most once.
"""

import functools
import math

from xlafront._src.library.numpy.arithmetic import maximum, minimum
from xlafront._src.library.numpy.promotion import real_operands
from xlafront._src.library.numpy.transcendental import logaddexp
from xlafront._src.library.scipy.formulas import Formula, by_formula, converged, derivative
from xlafront._src.ops.pointwise import tails
from xlafront._src.ops.pointwise.accuracy import AccuracyMode
from xlafront._src.ops.pointwise.elementwise import select
from xlafront._src.ops.pointwise.incomplete import beta_density, gamma_density
from xlafront._src.ops.pointwise.log_weights import (
    log_beta,
    log_beta_weight,
    log_complement,
    log_factorial,
    log_gamma,
    log_gamma_weight,
)
from xlafront._src.ops.pointwise.series import State
from xlafront._src.ops.pointwise.transcendental import exp, log, log1p, logistic, rsqrt, sqrt
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike

_MOST_NEWTON_STEPS = 60


def _gamma_tail(a: Array, x: Array, *, upper: bool, logarithm: bool = False) -> Array:
    state = converged(tails.gamma_start(a, x), tails.gamma_step, a, x)
    return tails.gamma_finish(state, a, x, upper=upper, logarithm=logarithm)


def _beta_tail(*args: Array, upper: bool, logarithm: bool = False) -> Array:
    """The arguments are `a`, `b`, `x` and `1 - x`."""
    state = converged(tails.beta_start(*args), tails.beta_step, *args)
    return tails.beta_finish(state, *args, upper=upper, logarithm=logarithm)


def _beta_tail_at(a: Array, b: Array, x: Array, *, upper: bool, logarithm: bool = False) -> Array:
    return _beta_tail(a, b, x, 1 - x, upper=upper, logarithm=logarithm)


def _tail(name: str, formula: Formula, density: Formula, position: int, upper: bool) -> Formula:
    slope = lambda *args: -density(*args) if upper else density(*args)
    return by_formula(name, functools.partial(formula, upper=upper), {position: slope}, scipy=True)


gamma_below = _tail("gammainc", _gamma_tail, gamma_density, 1, upper=False)
gamma_above = _tail("gammaincc", _gamma_tail, gamma_density, 1, upper=True)
beta_below = _tail("betainc", _beta_tail_at, beta_density, 2, upper=False)
beta_above = _tail("betaincc", _beta_tail_at, beta_density, 2, upper=True)
# Both take `upper`.
log_gamma_tail = by_formula("log_gamma_tail", functools.partial(_gamma_tail, logarithm=True))
log_beta_tail = by_formula("log_beta_tail", functools.partial(_beta_tail_at, logarithm=True))


def gammainc(a: ArrayLike, x: ArrayLike) -> Array:
    """The regularized lower incomplete gamma function."""
    return gamma_below(*real_operands("gammainc", a, x))


def gammaincc(a: ArrayLike, x: ArrayLike) -> Array:
    """The regularized upper incomplete gamma function."""
    return gamma_above(*real_operands("gammaincc", a, x))


def betainc(a: ArrayLike, b: ArrayLike, x: ArrayLike) -> Array:
    """The regularized incomplete beta function."""
    return beta_below(*real_operands("betainc", a, b, x))


def _is_moving(n: Array, step: Array) -> Array:
    """Convergence is quadratic, so a step this short leaves no error."""
    return (abs(step) > float(dtypes.finfo(step.dtype).eps) ** 0.7) & (n < _MOST_NEWTON_STEPS)


def _log_gamma_guess(a: Array, tail: Array, upper: Array) -> Array:
    """Roughly the logarithm of the point that has the mass `tail` above or below it."""
    bound = (select(upper, log1p(-tail), log(tail)) + log_factorial(a)) / a
    # A rough normal quantile (Abramowitz and Stegun, 26.2.22).
    root = sqrt(-2 * log(tail))
    score = root - (2.30753 + 0.27061 * root) / (1 + root * (0.99229 + 0.04481 * root))
    score = select(upper, score, -score)
    cube_root = 1 - 1 / (9 * a) + score * rsqrt(a) / 3  # Wilson and Hilferty's approximation.
    depth = -log(tail) - log_gamma(a)
    far_right = select(upper & (depth > 1), log(depth + (a - 1) * log(depth)), -math.inf)
    return maximum(bound, select(a < 1, far_right, log(a) + 3 * log(maximum(cube_root, 0))))


def _gamma_quantile(a: Array, y: Array, *, upper: bool) -> Array:
    tail, above = minimum(y, 1 - y), (y > 0.5) != upper

    def newton(n: Array, state: State) -> tuple[Array, State]:
        (x,) = state
        sums = converged(tails.gamma_start(a, x), tails.gamma_step, a, x)
        sides = [tails.gamma_finish(sums, a, x, upper=u, logarithm=True) for u in (True, False)]
        found = select(above, *sides)
        step = (log(tail) - found) * exp(found - log_gamma_weight(a, x))
        step = minimum(maximum(select(above, -step, step), -2), 2)
        return _is_moving(n, step), [select(step == step, x * exp(step), x)]

    # With a huge shape, the rounding of its logarithm would be many standard deviations.
    (x,) = converged([select(a > 1e12, a, exp(_log_gamma_guess(a, tail, above)))], newton)
    x = select(tail == 0, select(above, math.inf, 0 * tail), select(a > 0, x, math.nan))
    return select((a >= 0) & (tail >= 0), x, math.nan)


def _beta_logit_formula(a: Array, b: Array, y: Array) -> Array:
    """The logit of the quantile, which unlike the quantile keeps its digits near one."""
    valid, above, tail = (a > 0) & (b > 0), y > 0.5, minimum(y, 1 - y)
    a, b = select(above, b, a), select(above, a, b)
    target = log(tail)
    # The density of the logit `t` lies below both `exp(a * t)` and `exp(-b * t)`, over beta(a, b).
    low = (target + log(a) + log_beta(a, b)) / a
    high = -(log_complement(target) + log(b) + log_beta(a, b)) / b

    def newton(n: Array, state: State) -> tuple[Array, State]:
        (t,) = state
        args = a, b, logistic(t), logistic(-t)
        found = _beta_tail(*args, upper=False, logarithm=True)
        moved = t + (target - found) * exp(found - log_beta_weight(*args))
        moved = select(moved == moved, minimum(maximum(moved, low), high), t)
        return _is_moving(n, moved - t), [moved]

    # The odds are a ratio of two gamma variables.
    never = tail < 0
    guess = _log_gamma_guess(a, tail, never) - _log_gamma_guess(b, tail, ~never)
    (t,) = converged([minimum(maximum(guess, low), high)], newton)
    t = select(tail == 0, -math.inf, t)
    return select(valid & (tail >= 0), select(above, -t, t), math.nan)


def _gamma_inverse(name: str, upper: bool) -> Formula:
    """Its slopes are those of an implicit function."""

    def in_y(a: Array, y: Array) -> Array:
        return (-1 if upper else 1) / gamma_density(a, inverse(a, y))

    def in_a(a: Array, y: Array) -> Array:
        x = inverse(a, y)
        slope = -derivative(log_gamma_tail, 0)(a, x, upper=upper) * y * in_y(a, y)
        return select((x == 0) | (y == 0) | (y == 1), 0, slope)

    formula = functools.partial(_gamma_quantile, upper=upper)
    inverse = by_formula(name, formula, {0: in_a, 1: in_y}, scipy=True)
    return inverse


def _beta_inverse_slope(a: Array, b: Array, y: Array, *, position: int, of_logit: bool) -> Array:
    t = _beta_logit(a, b, y)
    args = a, b, *[logistic(side, accuracy=AccuracyMode.HIGHEST) for side in (t, -t)]
    growth = -log_beta_weight(*args)
    if not of_logit:
        growth = growth - logaddexp(t, 0) - logaddexp(-t, 0)
    is_at_end = (args[2] == 0) | (args[3] == 0)
    if position == 2:
        return select(is_at_end, 1 / beta_density(a, b, args[2]), exp(growth))
    rise = derivative(_beta_tail, position)(*args, upper=False, logarithm=True)
    return select(is_at_end, 0, -rise * exp(growth + log(y)))


def _beta_inverse_slopes(of_logit: bool) -> dict[int, Formula]:
    return {
        i: functools.partial(_beta_inverse_slope, position=i, of_logit=of_logit) for i in range(3)
    }


_gammaincinv = _gamma_inverse("gammaincinv", upper=False)
_gammainccinv = _gamma_inverse("gammainccinv", upper=True)
_beta_logit = by_formula("beta_logit", _beta_logit_formula, _beta_inverse_slopes(of_logit=True))
_betaincinv = by_formula(
    "betaincinv",
    lambda a, b, y: logistic(_beta_logit(a, b, y)),
    _beta_inverse_slopes(of_logit=False),
    scipy=True,
)


def gammaincinv(a: ArrayLike, y: ArrayLike) -> Array:
    """The `x` at which `gammainc(a, x)` is `y`."""
    return _gammaincinv(*real_operands("gammaincinv", a, y))


def gammainccinv(a: ArrayLike, y: ArrayLike) -> Array:
    """The `x` at which `gammaincc(a, x)` is `y`."""
    return _gammainccinv(*real_operands("gammainccinv", a, y))


def betaincinv(a: ArrayLike, b: ArrayLike, y: ArrayLike) -> Array:
    """The `x` at which `betainc(a, b, x)` is `y`."""
    return _betaincinv(*real_operands("betaincinv", a, b, y))
