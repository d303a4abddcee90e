"""Special functions made from exponentials and logarithms.

The names that it only re-exports are those that released pickles look for here.
"""

import math
from collections.abc import Callable
from typing import Any

from xlafront._src.core.primitive import Primitive
from xlafront._src.library.numpy import softmax as normalized
from xlafront._src.library.numpy.floats import isfinite
from xlafront._src.library.numpy.promotion import (
    promote_inexact,
    promote_together,
    real_operands,
)
from xlafront._src.library.numpy.transcendental import exp, expm1, log, log1p, sin
from xlafront._src.library.scipy.bessel import i0e as i0e, i1 as i1, i1e as i1e
from xlafront._src.library.scipy.formulas import by_formula
from xlafront._src.library.scipy.integrals import expi as expi
from xlafront._src.ops.pointwise.complex_parts import complex, imag, real
from xlafront._src.ops.pointwise.elementwise import INEXACT, elementwise, select
from xlafront._src.ops.pointwise.log_weights import deviance, log_ratio_p, polynomial
from xlafront._src.ops.pointwise.transcendental import logistic, logistic_p, logistic_slope
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import scalar_like
from xlafront._src.values.dtypes import to_inexact

# Unlike `sigmoid`, it has an accurate slope in the right tail.
_expit_p = elementwise(
    "expit",
    INEXACT,
    logistic_p.numpy,
    None,
    lambda t, out, x: t * logistic_slope(x),
    expand=logistic,
    numpy_limit=logistic_p.numpy_limit,
)


def expit(x: ArrayLike) -> Array:
    """The logistic function, `1 / (1 + exp(-x))`."""
    return _expit_p.bind(*promote_inexact("expit", x))


def _log_odds(x: Array) -> Array:
    if x.aval.kind == "c":  # The quotient would lose the small part that picks the side of the cut.
        return log(x) - log(complex(1 - real(x), -imag(x)))
    return log(x / (1 - x))


def _logit(x: Array) -> Array:
    """Near one half, the odds would round the small result away."""
    is_central = abs(x - 0.5) < 0.25
    return select(is_central, log1p((2 * x - 1) / (1 - x)), _log_odds(x))


_logit_p = elementwise(
    "logit",
    INEXACT,
    None,
    None,
    lambda t, out, x: t / (x * (1 - x)),
    expand=_logit,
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
    """`x * logarithm(y)`, where a zero `x` beats an infinite logarithm, also in the slopes."""
    return elementwise(
        name,
        INEXACT,
        None,
        None,
        lambda t, out, x, y: t * select((x == 0) & (y == -offset), 0, logarithm(y)),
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


_entr = by_formula("entr", lambda x: xlogy(-x, x), {0: lambda x: -1 - log(x)}, double=False)


def entr(x: ArrayLike) -> Array:
    """Elementwise `-x * log(x)`; minus infinity for negative `x`."""
    (x,) = real_operands("entr", x)
    return select(x < 0, -math.inf, _entr(x))


def _outside_is_infinite(inside: Array, p: Array, q: Array, at_zero: Array | float) -> Array:
    outside = ((p < 0) & (q == q)) | ((q < 0) & (p == p))
    return select(outside, math.inf, select((p == 0) & (q >= 0), at_zero, inside))


def _relative_gap(p: Array, q: Array) -> Array:
    """`(p - q) / q`. Tiny numbers are scaled first, or their difference would be flushed."""
    scale = select((p < 1e-20) & (q < 1e-20), 2.0**64, scalar_like(q, 1))
    return (p * scale - q * scale) / (q * scale)


def _log_ratio(p: Array, q: Array) -> Array:
    """Where the two are close, their difference is exact and their quotient is not."""
    gap = _relative_gap(p, q)
    return select(abs(gap) < 0.5, log1p(gap), log_ratio_p.bind(p, q))


def _in_domain(slope: Array, p: Array, q: Array) -> Array:
    """A term whose `p` is zero counts as absent, so `p` gets no infinite slope from it."""
    return select((p <= 0) | (q < 0), 0, slope)


_rel_entr = by_formula(
    "rel_entr",
    lambda p, q: _outside_is_infinite(p * _log_ratio(p, q), p, q, 0),
    {
        0: lambda p, q: _in_domain(log_ratio_p.bind(p, q) + 1, p, q),
        1: lambda p, q: _in_domain(-p / q, p, q),
    },
    double=False,
)
_kl_div = by_formula(
    "kl_div",
    lambda p, q: _outside_is_infinite(deviance(p, q, p - q), p, q, q),
    {
        0: lambda p, q: select((p == 0) & (q >= 0), -1, _in_domain(_log_ratio(p, q), p, q)),
        1: lambda p, q: select((p == 0) & (q >= 0), 1, _in_domain(0 - _relative_gap(p, q), p, q)),
    },
    double=False,
)


def rel_entr(p: ArrayLike, q: ArrayLike) -> Array:
    """Elementwise `p * log(p / q)`; infinite outside its domain."""
    return _rel_entr(*real_operands("rel_entr", p, q))


def kl_div(p: ArrayLike, q: ArrayLike) -> Array:
    """Elementwise `p * log(p / q) - p + q`; infinite outside its domain."""
    return _kl_div(*real_operands("kl_div", p, q))


def _power_transform(x: Array, lmbda: Array, *, shifted: bool) -> Array:
    """`expm1(lmbda * logarithm) / lmbda`. A series keeps it smooth where `lmbda` is zero."""
    logarithm = log1p(x) if shifted else log(x)
    exponent = select((lmbda == 0) & ~isfinite(logarithm), 0, lmbda * logarithm)
    series = polynomial([1 / math.factorial(k) for k in range(1, 12)], exponent)
    return select(abs(exponent) < 0.1, logarithm * series, expm1(exponent) / lmbda)


def _power_slope(x: Array, lmbda: Array, *, shifted: bool) -> Array:
    return exp((xlog1py if shifted else xlogy)(lmbda - 1, x))


_boxcox = by_formula("boxcox", _power_transform, {0: _power_slope})


def boxcox(x: ArrayLike, lmbda: ArrayLike) -> Array:
    """Elementwise `(x**lmbda - 1) / lmbda`, which is `log(x)` where `lmbda` is zero."""
    return _boxcox(*promote_together("boxcox", x, lmbda, to=to_inexact), shifted=False)


def boxcox1p(x: ArrayLike, lmbda: ArrayLike) -> Array:
    """`boxcox` of `1 + x`, accurate for small `x`."""
    return _boxcox(*promote_together("boxcox1p", x, lmbda, to=to_inexact), shifted=True)


def _cosm1_formula(x: Array) -> Array:
    return -2 * sin(x / 2) ** 2


_cosm1 = by_formula("cosm1", _cosm1_formula, {0: lambda x: -sin(x)}, double=False)


def cosm1(x: ArrayLike) -> Array:
    """Elementwise `cos(x) - 1`, accurate near zero."""
    return _cosm1(*promote_inexact("cosm1", x))
