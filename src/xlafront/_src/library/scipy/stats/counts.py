"""Distributions of counts."""

import math

from xlafront._src.library.numpy.transcendental import exp, log
from xlafront._src.library.scipy.exponentials import xlog1py, xlogy
from xlafront._src.library.scipy.formulas import converged, derivative
from xlafront._src.library.scipy.gamma_functions import log_choose
from xlafront._src.library.scipy.incomplete import gamma_above
from xlafront._src.library.scipy.stats.families import discrete, public
from xlafront._src.ops.pointwise.elementwise import select
from xlafront._src.ops.pointwise.log_weights import (
    LOG_TAU,
    STIRLING_FROM,
    log_beta_weight,
    log_factorial,
    log_gamma,
    log_large_beta_weight,
    log_poisson,
    log_rising,
    polynomial,
)
from xlafront._src.ops.pointwise.series import State
from xlafront._src.ops.pointwise.special import lgamma
from xlafront._src.values.array import Array
from xlafront._src.values.convert import scalar_like


def _is_probability(p: Array) -> Array:
    return (p >= 0) & (p <= 1)


def _bernoulli_ppf(q: Array, p: Array, loc: Array) -> Array:
    """As in SciPy, the quantile of zero lies just below the support."""
    count = select(q == 0, -1, select((q <= 1 - p) & (q < 1), 0, scalar_like(q, 1)))
    return select(_is_probability(p) & _is_probability(q), count + loc, math.nan)


BERNOULLI = discrete(
    "bernoulli",
    "p",
    _is_probability,
    lambda k, p: xlogy(k, p) + xlog1py(1 - k, -p),
    most=lambda p: scalar_like(p, 1),
    cdf=lambda k, p: 1 - p,
)
BERNOULLI["ppf"] = public("bernoulli", "ppf", "q p loc", _bernoulli_ppf)


def _are_large(a: Array, b: Array, p: Array) -> Array:
    return (a >= STIRLING_FROM) & (b >= STIRLING_FROM) & (p > 0) & (p < 1)


def _binom_logpmf(k: Array, n: Array, p: Array) -> Array:
    large = log_large_beta_weight(k, n - k, p, 1 - p) - log(k / n * (n - k))
    plain = xlogy(k, p) + xlog1py(n - k, -p) + log_choose(n, k)
    return select(_are_large(k, n - k, p), large, plain)


BINOM = discrete(
    "binom",
    "n p",
    lambda n, p: (n >= 0) & _is_probability(p),
    _binom_logpmf,
    most=lambda n, p: n,
    is_common=False,
)


def _betabinom_logpmf(k: Array, n: Array, a: Array, b: Array) -> Array:
    """By Bayes's rule it is likelihood times prior over posterior, at any `p`.

    At the posterior's mean, none of the three is a difference of large terms.
    """
    hits, misses = a + k, b + (n - k)
    p, q = hits / (hits + misses), misses / (hits + misses)
    gap = k * (b / (hits + misses)) - (n - k) * (a / (hits + misses))
    likelihood = log_large_beta_weight(k, n - k, p, q, gap) - log(k / n * (n - k))
    posterior = log_large_beta_weight(hits, misses, p, q, scalar_like(p, 0))
    by_bayes = likelihood + log_beta_weight(a, b, p, q, -gap) - posterior
    # Where one count is small, the rising factorials pair up so that their large parts cancel.
    few, mine, other = (select(k > n / 2, *pair) for pair in ((n - k, k), (b, a), (a, b)))
    many = n - few
    step, offset = select(many < mine, many, mine), select(many < mine, mine, many)
    paired = log_rising(other, step) - log_rising(other + offset, step)
    # With two short steps, that is a second difference of `lgamma`.
    curvature = derivative(derivative(log_gamma, 0), 0)(other + (step + offset) / 2)
    paired = select(offset < 2e-5 * other, -step * (offset * curvature), paired)
    paired = paired + (log_rising(mine, few) - log_rising(a + b + many, few) + log_choose(n, k))
    return select(few < STIRLING_FROM, paired, by_bayes)


BETABINOM = discrete(
    "betabinom",
    "n a b",
    lambda n, a, b: (n >= 0) & (a > 0) & (b > 0),
    _betabinom_logpmf,
    most=lambda n, a, b: n,
    is_common=False,
)
GEOM = discrete(
    "geom", "p", lambda p: (p > 0) & (p <= 1), lambda k, p: xlog1py(k - 1, -p) + log(p), least=1
)


def _nbinom_logpmf(k: Array, n: Array, p: Array) -> Array:
    fewer, more = select(k < n + 1, k, n - 1), select(k < n + 1, n, k + 1)
    ways = log_rising(more, fewer) - select(k < n + 1, log_factorial(k), log_gamma(n))
    large = log_large_beta_weight(n, k, p, 1 - p) - log(k)
    return select(_are_large(n, k, p), large, ways + n * log(p) + xlog1py(k, -p))


NBINOM = discrete(
    "nbinom", "n p", lambda n, p: (n > 0) & (p > 0) & (p <= 1), _nbinom_logpmf, is_common=False
)


def poisson_logpmf(k: Array, mu: Array) -> Array:
    is_large = (k >= STIRLING_FROM) & (mu > 0)
    return select(is_large, log_poisson(k, mu), xlogy(k, mu) - mu - lgamma(k + 1))


def _poisson_entropy(mu: Array, loc: Array) -> Array:
    """A sum over the counts, and for a large mean an asymptotic series. `loc` only shifts them."""

    def add(k: Array, state: State) -> tuple[Array, State]:
        log_mass = state[0] + log(mu) - log(k)
        total = state[1] - exp(log_mass) * log_mass
        return (mu <= 100) & ((k < mu) | (exp(log_mass) > 1e-19 * total)), (log_mass, total)

    near = converged((-mu, mu * exp(-mu)), add)[1]
    series = [0, 1 / 12, 1 / 24, 19 / 360, 9 / 80, 863 / 2520, 1375 / 1008, 33953 / 5040]
    far = (log(mu) + LOG_TAU + 1) / 2 - polynomial(series, 1 / mu)
    return select(mu == 0, 0, select(mu > 100, far, near))


POISSON = discrete(
    "poisson", "mu", lambda mu: mu >= 0, poisson_logpmf, cdf=lambda k, mu: gamma_above(k + 1, mu)
)
POISSON["entropy"] = public("poisson", "entropy", "mu loc", _poisson_entropy)
