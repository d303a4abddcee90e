"""`lgamma` and `digamma` around their positive roots, in single precision.

XLA's err by about 1e-6 there, which is large beside the result. With the roots factored out, what
remains is smooth, and a polynomial matches it to the last bit or two.
"""

import functools
import math
from collections.abc import Callable

import numpy as np
from numpy.polynomial import Chebyshev, chebyshev

from xlafront._src.ops.pointwise.elementwise import convert, select, widened
from xlafront._src.ops.pointwise.log_weights import polynomial
from xlafront._src.values.array import Array

_CENTRE, _DEGREE = 1.7, 13  # The polynomials hold within one of the centre.
_DIGAMMA_ROOT = 1.4616321449683623


def _fit(function: Callable[[np.ndarray], np.ndarray]) -> list[float]:
    nodes = chebyshev.chebpts1(_DEGREE + 1)
    return np.polyfit(nodes, function(_CENTRE + nodes), _DEGREE)[::-1].tolist()


@functools.cache
def _fits() -> tuple[list[float], list[float]]:
    lgamma = np.vectorize(math.lgamma)
    digamma = Chebyshev.interpolate(lgamma, 30, [_CENTRE - 1, _CENTRE + 1]).deriv()
    return (
        _fit(lambda x: lgamma(x) / ((x - 1) * (x - 2))),
        _fit(lambda x: digamma(x) / (x - _DIGAMMA_ROOT)),
    )


def _near_roots(elsewhere: Array, x: Array, factor: Array, fit: list[float]) -> Array:
    offset = x - _CENTRE
    near = convert(factor * polynomial(fit, offset), elsewhere.dtype, elsewhere.weak_type)
    return select(abs(offset) < 1, near, elsewhere)


def repaired_lgamma(by_xla: Array, x: Array) -> Array:
    if x.dtype.itemsize < 8:
        x = widened(x)
        by_xla = _near_roots(by_xla, x, (x - 1) * (x - 2), _fits()[0])
    return select(x == 1, 0, by_xla)  # Exactly, and without a minus sign.


def repaired_digamma(by_xla: Array, x: Array) -> Array:
    by_xla = select(x == 0, -1 / x, by_xla)
    if x.dtype.itemsize == 8:
        return by_xla
    x = widened(x)
    return _near_roots(by_xla, x, x - _DIGAMMA_ROOT, _fits()[1])
