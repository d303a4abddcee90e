"""The normal distribution.

The names that it only re-exports are those that released pickles look for here.
"""

import math
import operator

from xlafront._src.library.numpy.promotion import real_operands, strong
from xlafront._src.library.numpy.transcendental import exp, expm1, log, log1p, sqrt
from xlafront._src.library.scipy.error_functions import (
    erf as erf,
    erfc,
    erfcx as erfcx,
    erfcx_on_right,
    erfinv,
)
from xlafront._src.library.scipy.formulas import Formula, by_formula
from xlafront._src.ops.pointwise.elementwise import select
from xlafront._src.ops.pointwise.log_weights import log_complement
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.exports import checks_as

_ROOT_TWO, _ROOT_TAU = math.sqrt(2), math.sqrt(2 * math.pi)
_TAIL = 0.05  # Below this probability, `erfinv` loses digits.


def mills_ratio(x: Array) -> Array:
    """The mass above `x` over the density there, for `x` of zero or more."""
    return erfcx_on_right(x / _ROOT_TWO) * (_ROOT_TAU / 2)


def _hazard(x: Array) -> Array:
    """The density over the distribution function."""
    ratio, density = mills_ratio(select(x < 0, -x, x)), exp(-x / 2 * x) / _ROOT_TAU
    return select(x < 0, select(x < -1e15, -x, 1 / ratio), density / (1 - density * ratio))


def _log_left_tail(x: Array) -> Array:
    return log(mills_ratio(-x) / _ROOT_TAU) - x / 2 * x


def _left_quantile(target: Array) -> Array:
    """The inverse of `_log_left_tail`. Newton's method refines the asymptotic one."""
    first = -_ROOT_TWO * sqrt(-target - (log(-target) + math.log(4 * math.pi)) / 2)
    x = first
    for _ in range(4 if target.dtype.itemsize == 8 else 3):
        x = x - (_log_left_tail(x) - target) * mills_ratio(-x)
    return select(target == -math.inf, target, select(target < -1e17, first, x))


def _ndtri_formula(p: Array) -> Array:
    tail = select(p < 0.5, p, 1 - p)
    x = _left_quantile(log(tail))
    return select(tail > _TAIL, _ROOT_TWO * erfinv(2 * p - 1), select(p < 0.5, x, -x))


def _erfcinv_formula(y: Array) -> Array:
    tail = select(y < 1, y, 2 - y)
    x = _left_quantile(log(tail) - math.log(2)) / _ROOT_TWO
    return select(tail > 2 * _TAIL, -erfinv(y - 1), select(y < 1, -x, x))


def _ndtri_exp_formula(y: Array) -> Array:
    is_left = y < -math.log(2)
    tail = select(is_left, y, log_complement(y))
    x, middle = _left_quantile(tail), _ROOT_TWO * erfinv(expm1(y + math.log(2)))
    return select(tail > math.log(_TAIL), middle, select(is_left, x, -x))


# `log_ndtr` and `ndtri` are the inner loops of probit models and copulas, and stay in float32.
_log_ndtr = by_formula(
    "log_ndtr",
    lambda x: select(x < 0, _log_left_tail(x), log1p(-ndtr(-x))),
    {0: _hazard},
    scipy=True,
    double=False,
)


def _ndtri_slope(p: Array) -> Array:
    """`exp(x**2 / 2)` would magnify the rounding of the quantile `x`."""
    x = _ndtri(p)
    return mills_ratio(select(p < 0.5, -x, x)) / select(p < 0.5, p, 1 - p)


_ndtri = by_formula(
    "ndtri",
    _ndtri_formula,
    {0: lambda p: select((p == 0) | (p == 1), math.inf, _ndtri_slope(p))},
    scipy=True,
    double=False,
)
_erfcinv: Formula = by_formula(
    "erfcinv",
    _erfcinv_formula,
    {0: lambda y: exp(_erfcinv(y) ** 2) * (-math.sqrt(math.pi) / 2)},
    scipy=True,
)
_ndtri_exp: Formula = by_formula(
    "ndtri_exp", _ndtri_exp_formula, {0: lambda y: 1 / _hazard(_ndtri_exp(y))}, scipy=True
)


def ndtr(x: ArrayLike) -> Array:
    """The distribution function of the standard normal distribution."""
    return erfc(strong(*real_operands("ndtr", x)) / -_ROOT_TWO) / 2


def log_ndtr(x: ArrayLike, series_order: int = 3) -> Array:
    """The logarithm of `ndtr`. It has full precision, so it meets any `series_order`."""
    if not 0 <= operator.index(series_order) <= 30:
        raise ValueError(f"series_order must be between 0 and 30, got {series_order}.")
    return _log_ndtr(strong(*real_operands("log_ndtr", x)))


def ndtri(p: ArrayLike) -> Array:
    """The inverse of `ndtr`."""
    return _ndtri(strong(*real_operands("ndtri", p)))


def ndtri_exp(y: ArrayLike) -> Array:
    """The inverse of `log_ndtr`."""
    return _ndtri_exp(strong(*real_operands("ndtri_exp", y)))


def erfcinv(y: ArrayLike) -> Array:
    """The inverse of `erfc`."""
    return _erfcinv(*real_operands("erfcinv", y))


def _standardized(name: str, x: ArrayLike, loc: ArrayLike, scale: ArrayLike) -> tuple[Array, Array]:
    x, loc, scale = real_operands(name, x, loc, scale)
    return (x - loc) / scale, scale


def logpdf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
    """The logarithm of the normal density."""
    z, scale = _standardized("norm.logpdf", x, loc, scale)
    return -0.5 * z**2 - (log(abs(scale)) + math.log(_ROOT_TAU))


@checks_as("logpdf")
def pdf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
    """The normal density."""
    return exp(logpdf(x, loc, scale))


def cdf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
    """The normal distribution function."""
    return ndtr(_standardized("norm.cdf", x, loc, scale)[0])


def logcdf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
    """The logarithm of `cdf`."""
    return log_ndtr(_standardized("norm.logcdf", x, loc, scale)[0])


def sf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
    """The survival function, `1 - cdf`."""
    return ndtr(-_standardized("norm.sf", x, loc, scale)[0])


def logsf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
    """The logarithm of `sf`."""
    return log_ndtr(-_standardized("norm.logsf", x, loc, scale)[0])


def ppf(q: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
    """The inverse of `cdf`."""
    q, loc, scale = real_operands("norm.ppf", q, loc, scale)
    return loc + scale * ndtri(q)


def isf(q: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
    """The inverse of `sf`."""
    q, loc, scale = real_operands("norm.isf", q, loc, scale)
    return loc - scale * ndtri(q)
