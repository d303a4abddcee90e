"""Special functions made from exponentials and logarithms."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from xlafront._src.api.staging.composite import composite
from xlafront._src.core.primitive import Primitive
from xlafront._src.library.numpy import softmax as normalized
from xlafront._src.library.numpy.floats import isfinite
from xlafront._src.library.numpy.promotion import (
    promote_inexact,
    promote_together,
    real_operands,
    strong,
)
from xlafront._src.library.numpy.transcendental import exp, expm1, log, log1p
from xlafront._src.ops.pointwise.bessel import bessel_i0e, bessel_i1e, bessel_i_p
from xlafront._src.ops.pointwise.elementwise import FLOAT, INEXACT, elementwise, select
from xlafront._src.ops.pointwise.series import lower_series, matters
from xlafront._src.ops.pointwise.special import from_scipy
from xlafront._src.ops.pointwise.transcendental import logistic
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.dtypes import to_inexact


def expit(x: ArrayLike) -> Array:
    """The logistic function, `1 / (1 + exp(-x))`."""
    return logistic(*promote_inexact("expit", x))


_logit_p = elementwise(
    "logit",
    INEXACT,
    None,
    None,
    lambda t, out, x: t / (x * (1 - x)),
    expand=lambda x: log(x / (1 - x)),
)


def logit(x: ArrayLike) -> Array:
    """The inverse of `expit`."""
    return _logit_p.bind(*promote_inexact("logit", x))


def softmax(x: ArrayLike, /, *, axis: Any = None) -> Array:
    """`exp(x)`, scaled to sum to one."""
    return normalized.softmax(x, axis)


def log_softmax(x: ArrayLike, /, *, axis: Any = None) -> Array:
    """The logarithm of `softmax`."""
    return normalized.log_softmax(x, axis)


def _weighted(name: str, logarithm: Callable[[Array], Array], offset: int) -> Primitive:
    """`x * logarithm(y)`, where a zero `x` beats an infinite logarithm."""
    return elementwise(
        name,
        INEXACT,
        None,
        None,
        lambda t, out, x, y: t * logarithm(y),
        lambda t, out, x, y: t * (x / select((x == 0) & (y == -offset), 1, y + offset)),
        expand=lambda x, y: select((x == 0) & (y == y), 0, x * logarithm(y)),
    )


_xlogy_p, _xlog1py_p = _weighted("xlogy", log, 0), _weighted("xlog1py", log1p, 1)


def xlogy(x: ArrayLike, y: ArrayLike) -> Array:
    """Elementwise `x * log(y)`, which is zero where `x` is."""
    return _xlogy_p.bind(*promote_together("xlogy", x, y, to=to_inexact))


def xlog1py(x: ArrayLike, y: ArrayLike) -> Array:
    """Elementwise `x * log1p(y)`, which is zero where `x` is."""
    return _xlog1py_p.bind(*promote_together("xlog1py", x, y, to=to_inexact))


def entr(x: ArrayLike) -> Array:
    """Elementwise `-x * log(x)`; minus infinity for negative `x`."""
    (x,) = real_operands("entr", x)
    return select(x < 0, -math.inf, xlogy(-x, x))


def _log_ratio(p: Array, q: Array) -> Array:
    """The quotient is the more accurate, unless it overflows or underflows."""
    ratio = log(p / q)
    return select(isfinite(ratio), ratio, log(p) - log(q))


# Left to the chain rule, the slopes would divide twice, and XLA would multiply the divisors.
_log_ratio_p = elementwise(
    "log_ratio",
    FLOAT,
    None,
    None,
    lambda t, out, p, q: t / p,
    lambda t, out, p, q: -t / q,
    expand=_log_ratio,
)


@composite()
def rel_entr(p: ArrayLike, q: ArrayLike) -> Array:
    """Elementwise `p * log(p / q)`; infinite outside its domain."""
    p, q = real_operands("rel_entr", p, q)
    inside = p * _log_ratio_p.bind(p, q)
    outside = ((p < 0) & (q == q)) | ((q < 0) & (p == p))
    return select(outside, math.inf, select((p == 0) & (q >= 0), 0, inside))


@composite()
def kl_div(p: ArrayLike, q: ArrayLike) -> Array:
    """Elementwise `p * log(p / q) - p + q`; infinite outside its domain."""
    p, q = real_operands("kl_div", p, q)
    entropy = rel_entr(p, q)
    return select((entropy == math.inf) & ((p < 0) | (q <= 0)), entropy, entropy - p + q)


@composite()
def _power_transform(logarithm: Array, lmbda: Array) -> Array:
    """`expm1(lmbda * logarithm) / lmbda`. A series keeps it smooth where `lmbda` is zero."""
    exponent = select((lmbda == 0) & ~isfinite(logarithm), 0, lmbda * logarithm)
    series: Any = 1.0
    for k in range(10, 1, -1):
        series = 1 + series * exponent / k
    return select(abs(exponent) < 0.1, logarithm * series, expm1(exponent) / lmbda)


def boxcox(x: ArrayLike, lmbda: ArrayLike) -> Array:
    """Elementwise `(x**lmbda - 1) / lmbda`, which is `log(x)` where `lmbda` is zero."""
    x, lmbda = promote_together("boxcox", x, lmbda, to=to_inexact)
    return _power_transform(log(x), lmbda)


def boxcox1p(x: ArrayLike, lmbda: ArrayLike) -> Array:
    """`boxcox` of `1 + x`, accurate for small `x`."""
    x, lmbda = promote_together("boxcox1p", x, lmbda, to=to_inexact)
    return _power_transform(log1p(x), lmbda)


def i1(x: ArrayLike) -> Array:
    """The modified Bessel function of the first kind, of order one."""
    return bessel_i_p.bind(*real_operands("i1", x), order=1)


def i0e(x: ArrayLike) -> Array:
    """Elementwise `exp(-abs(x)) * i0(x)`."""
    return bessel_i0e(*real_operands("i0e", x))


def i1e(x: ArrayLike) -> Array:
    """Elementwise `exp(-abs(x)) * i1(x)`."""
    return bessel_i1e(*real_operands("i1e", x))


def _by_region(x: Array, fraction: Any, series: Any, asymptotic: Any) -> Array:
    """The exponential integral needs a continued fraction, a power series or an asymptotic one."""
    return select(x < -1, fraction, select(x < 45, series, asymptotic))


def _expi_start(x: Array) -> Sequence[Array]:
    d = 1 / (1 - x)
    first = _by_region(x, -d, x, 1 / x)
    return d, first, first


def _expi_step(n: Array, state: Sequence[Array], x: Array) -> tuple[Array, Sequence[Array]]:
    d, term, total = state
    carried = n * n * d
    d = 1 / (2 * n + 1 - x - carried)
    term = term * _by_region(x, carried * d, x * n / (n + 1) ** 2, n / x)
    return matters(term, total), (d, term, total + term)


def _expi_finish(state: Sequence[Array], x: Array) -> Array:
    root = exp(x / 2)
    scaled = select(x == math.inf, x, state[2] * root * root)
    return _by_region(x, scaled, np.euler_gamma + log(abs(x)) + state[2], scaled)


_expi_p = elementwise(
    "expi",
    FLOAT,
    from_scipy("expi"),
    lower_series(_expi_start, _expi_step, _expi_finish),
    lambda t, out, x: t * (exp(x) / x),
)


def expi(x: ArrayLike) -> Array:
    """The exponential integral Ei."""
    return _expi_p.bind(strong(*real_operands("expi", x)))
