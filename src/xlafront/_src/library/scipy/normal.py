"""The error function, and the normal distribution."""

import functools
import math
import operator
from typing import Any

import numpy as np

from xlafront._src.api.staging.composite import composite
from xlafront._src.library.numpy.promotion import promote_inexact, real_operands, strong
from xlafront._src.library.numpy.transcendental import exp, log, log1p, sqrt
from xlafront._src.ops.pointwise import special
from xlafront._src.ops.pointwise.complex_parts import real
from xlafront._src.ops.pointwise.elementwise import FLOAT, convert, elementwise, select, widened
from xlafront._src.ops.pointwise.special import from_scipy
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.exports import checks_as

_ROOT_TWO, _ROOT_TAU = math.sqrt(2), math.sqrt(2 * math.pi)


def erf(x: ArrayLike) -> Array:
    """The error function."""
    return special.erf(*real_operands("erf", x))


def erfc(x: ArrayLike) -> Array:
    """Elementwise `1 - erf(x)`, accurate for large `x`."""
    return special.erfc(*real_operands("erfc", x))


def erfinv(x: ArrayLike) -> Array:
    """The inverse of the error function."""
    return special.erf_inv(*real_operands("erfinv", x))


def _erfcx(operand: Array) -> Array:
    x = widened(operand)
    series: Any = 1.0
    step = 0.5 / x / x
    for k in range(12, 0, -1):
        series = 1 - series * step * (2 * k - 1)
    is_far = x > (12 if x.dtype.itemsize == 8 else 5)
    result = select(is_far, series / math.sqrt(math.pi) / x, exp(x * x) * erfc(x))
    return convert(result, operand.dtype, operand.weak_type)


@functools.cache
def _rational_fit(terms: int = 40) -> tuple[float, list[float]]:
    """The pole and the coefficients of Weideman's approximation (SIAM J. Numer. Anal. 31, 1994)."""
    pole = math.sqrt(terms / _ROOT_TWO)
    angles = np.arange(1 - 2 * terms, 2 * terms) * (math.pi / (2 * terms))
    t = pole * np.tan(angles / 2)
    cosines = np.cos(np.outer(np.arange(terms, 0, -1), angles))
    return pole, (cosines @ (np.exp(-t * t) * (pole**2 + t * t)) / (4 * terms)).tolist()


@composite()
def _complex_erfcx(z: Array) -> Array:
    pole, coefficients = _rational_fit()
    left = real(z) < 0
    inverse = 1 / (pole + select(left, -z, z))
    on_disc = 2 * pole * inverse - 1
    polynomial: Any = 0.0
    for coefficient in coefficients:
        polynomial = polynomial * on_disc + coefficient
    right = (2 * polynomial * inverse + 1 / math.sqrt(math.pi)) * inverse
    return select(left, 2 * exp(z * z) - right, right)


def _hazard(x: Array) -> Array:
    """The density over the distribution function."""
    right = exp(-x * x / 2) / (_ROOT_TAU * ndtr(x))
    return select(x < 0, (2 / _ROOT_TAU) / erfcx(-x / _ROOT_TWO), right)


def _log_left_tail(x: Array) -> Array:
    return log(erfcx(-x / _ROOT_TWO) / 2) - x * x / 2


def _ndtri(operand: Array) -> Array:
    """`erfinv` loses the tails, so there Newton's method refines the asymptotic inverse."""
    p = widened(operand)
    tail = select(p < 0.5, p, 1 - p)
    target = log(tail)
    x = -sqrt(-2 * target - log(-4 * math.pi * target))
    for _ in range(4 if p.dtype.itemsize == 8 else 3):
        x = x - (_log_left_tail(x) - target) * erfcx(-x / _ROOT_TWO) * (_ROOT_TAU / 2)
    x = select(tail == 0, -math.inf, x)
    result = select(tail > 0.05, _ROOT_TWO * erfinv(2 * p - 1), select(p < 0.5, x, -x))
    return convert(result, operand.dtype, operand.weak_type)


_erfcx_p = elementwise("erfcx", FLOAT, from_scipy("erfcx"), None, expand=_erfcx)
_log_ndtr_p = elementwise(
    "log_ndtr",
    FLOAT,
    from_scipy("log_ndtr"),
    None,
    lambda t, out, x: t * _hazard(x),
    expand=lambda x: select(x < 0, _log_left_tail(x), log1p(-ndtr(-x))),
)
_ndtri_p = elementwise(
    "ndtri",
    FLOAT,
    from_scipy("ndtri"),
    None,
    lambda t, out, p: t * (_ROOT_TAU * exp(out * out / 2)),
    expand=_ndtri,
)


def erfcx(x: ArrayLike) -> Array:
    """Elementwise `exp(x**2) * erfc(x)`, without overflow."""
    (x,) = promote_inexact("erfcx", x)
    return _complex_erfcx(x) if x.aval.kind == "c" else _erfcx_p.bind(strong(x))


def ndtr(x: ArrayLike) -> Array:
    """The distribution function of the standard normal distribution."""
    return erfc(strong(*real_operands("ndtr", x)) / -_ROOT_TWO) / 2


def log_ndtr(x: ArrayLike, series_order: int = 3) -> Array:
    """The logarithm of `ndtr`. It has full precision, so it meets any `series_order`."""
    if not 0 <= operator.index(series_order) <= 30:
        raise ValueError(f"series_order must be between 0 and 30, got {series_order}.")
    return _log_ndtr_p.bind(strong(*real_operands("log_ndtr", x)))


def ndtri(p: ArrayLike) -> Array:
    """The inverse of `ndtr`."""
    return _ndtri_p.bind(strong(*real_operands("ndtri", p)))


def _standardized(name: str, x: ArrayLike, loc: ArrayLike, scale: ArrayLike) -> tuple[Array, Array]:
    x, loc, scale = real_operands(name, x, loc, scale)
    return (x - loc) / scale, scale


def logpdf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
    """The logarithm of the normal density."""
    z, scale = _standardized("norm.logpdf", x, loc, scale)
    return -0.5 * z**2 - log(_ROOT_TAU * abs(scale))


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
