"""The Dirichlet and the multinomial distribution.

For large counts, each is computed as independent gamma or Poisson variables, given their sum. That
keeps the large logarithms from cancelling. The derivatives are those of the plain formula.
"""

import math
from collections.abc import Callable

from xlafront._src.api.staging.composite import composite
from xlafront._src.base.naming import named
from xlafront._src.library.numpy.floats import floor, isfinite
from xlafront._src.library.numpy.joining import concatenate
from xlafront._src.library.numpy.promotion import promote_inexact
from xlafront._src.library.numpy.reduce import reductions
from xlafront._src.library.numpy.transcendental import exp, log
from xlafront._src.library.scipy.exponentials import xlogy
from xlafront._src.library.scipy.formulas import by_formula
from xlafront._src.library.scipy.stats.continuous import gamma_logpdf
from xlafront._src.library.scipy.stats.counts import poisson_logpmf
from xlafront._src.ops.pointwise.elementwise import FLOAT, elementwise, select
from xlafront._src.ops.pointwise.log_weights import STIRLING_FROM, log_gamma
from xlafront._src.ops.pointwise.special import lgamma
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.exports import checks_as

_gamma_term = by_formula(
    "gamma_term", lambda x, a, total: gamma_logpdf(total * x, a), dict.fromkeys(range(3))
)
_poisson_term = by_formula(
    "poisson_term", lambda k, n, p: poisson_logpmf(k, n * p), dict.fromkeys(range(3))
)
# For any constant `unit`, the terms less the normalizer are the Dirichlet's logarithm. With the sum
# of the shapes as `unit`, the slopes of each are small, so that nothing cancels between them.
_dirichlet_term = by_formula(
    "dirichlet_term", lambda x, a, unit: xlogy(a - 1, x) + a * log(unit) - log_gamma(a), {2: None}
)
_dirichlet_normalizer = by_formula(
    "dirichlet_normalizer", lambda total, unit: total * log(unit) - log_gamma(total), {1: None}
)
# The value of the first operand, with the derivative of the second.
_corrected = elementwise(
    "corrected", FLOAT, None, None, None, lambda t, *_: t, expand=lambda value, plain: value
).bind


def _misses_one(total: Array, count: int) -> Array:
    """Whether a sum of shares differs from one by more than their rounding."""
    rounding = (0 * total + count) ** 0.5 * (2 * float(dtypes.finfo(total.dtype).eps))
    return (abs(total - 1) > 1e-6) & ~(abs(total - 1) <= rounding)


@composite()
def _dirichlet_logpdf(x: Array, alpha: Array) -> Array:
    if alpha.ndim != 1:
        raise ValueError(f"dirichlet takes a vector as alpha, got the shape {alpha.shape}.")
    count = alpha.shape[0]
    if not x.ndim or x.shape[0] not in (count, count - 1):
        raise ValueError(
            f"dirichlet: the first axis of x must have as many entries as alpha, {count}, or one "
            f"fewer. Got the shape {x.shape}."
        )
    if x.shape[0] < count:
        x = concatenate([x, 1 - reductions.sum(x, 0, keepdims=True)])
    total, shapes = reductions.sum(alpha), alpha.reshape(count, *[1] * (x.ndim - 1))
    plain = reductions.sum(_dirichlet_term(x, shapes, total), 0) - _dirichlet_normalizer(
        total, total
    )
    large = reductions.sum(_gamma_term(x, shapes, total), 0) + (count - 1) * log(total)
    large = large - _gamma_term(1 + 0 * total, total, total)
    result = _corrected(select((total > STIRLING_FROM) & isfinite(large), large, plain), plain)
    is_outside = reductions.any(x < 0, 0) | _misses_one(reductions.sum(x, 0), count)
    return select(reductions.all(alpha > 0), select(is_outside, -math.inf, result), math.nan)


@composite()
def _multinomial_logpmf(x: Array, n: Array, p: Array) -> Array:
    if not x.ndim or not p.ndim or x.shape[-1] != p.shape[-1]:
        raise ValueError(
            f"multinomial: x and p need one entry for each category in their last axis. Got the "
            f"shapes {x.shape} and {p.shape}."
        )
    plain = lgamma(n + 1) + reductions.sum(xlogy(x, p) - lgamma(x + 1), -1)
    large = reductions.sum(_poisson_term(x, n[..., None], p), -1) - _poisson_term(n, n, 1 + 0 * n)
    total = reductions.sum(p, -1)
    large = large + select(_misses_one(total, p.shape[-1]), n * (total - 1), 0)
    result = _corrected(select((n > STIRLING_FROM) & isfinite(large), large, plain), plain)
    # A sum of counts that floats no longer hold exactly is allowed its rounding.
    slack = n * (float(dtypes.finfo(n.dtype).eps) / 2)
    is_outside = abs(reductions.sum(x, -1) - n) > select(slack < 1, 0, 4 * slack)
    is_outside = is_outside | reductions.any((x < 0) | (x > floor(x)), -1)
    valid = (n >= 0) & reductions.all((p >= 0) & (p <= 1), -1)
    return select(valid, select(is_outside, -math.inf, result), math.nan)


def dirichlet_logpdf(x: ArrayLike, alpha: ArrayLike) -> Array:
    """The logarithm of the density. The first axis of `x` has the shares, or all but the last."""
    return _dirichlet_logpdf(*promote_inexact("dirichlet.logpdf", x, alpha))


@checks_as("logpdf")
def dirichlet_pdf(x: ArrayLike, alpha: ArrayLike) -> Array:
    """The density. The first axis of `x` has the shares, or all but the last."""
    return exp(dirichlet_logpdf(x, alpha))


def multinomial_logpmf(x: ArrayLike, n: ArrayLike, p: ArrayLike) -> Array:
    """The logarithm of the probability of the counts in the last axis of `x`, after `n` trials."""
    (p,) = promote_inexact("multinomial.logpmf", p)
    return _multinomial_logpmf(*promote_inexact("multinomial", x, n, p))


@checks_as("logpmf")
def multinomial_pmf(x: ArrayLike, n: ArrayLike, p: ArrayLike) -> Array:
    """The probability of the counts in the last axis of `x`, after `n` trials."""
    return exp(multinomial_logpmf(x, n, p))


def _family(family: str, **functions: Callable[..., Array]) -> dict[str, Callable[..., Array]]:
    module = f"xlafront.scipy.stats.{family}"
    return {name: named(f, name, module=module) for name, f in functions.items()}


DIRICHLET = _family("dirichlet", logpdf=dirichlet_logpdf, pdf=dirichlet_pdf)
MULTINOMIAL = _family("multinomial", logpmf=multinomial_logpmf, pmf=multinomial_pmf)
