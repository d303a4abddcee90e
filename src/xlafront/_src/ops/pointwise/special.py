"""The error function, the gamma function, and their relatives."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from xlafront._src.backend.emit import Value
from xlafront._src.base.scipy_kernels import scipy_function
from xlafront._src.core.primitive import ONE_BY_ONE, Primitive
from xlafront._src.ops.pointwise import erf_inv_single
from xlafront._src.ops.pointwise.elementwise import (
    FLOAT,
    convert,
    elementwise,
    hlo,
    operands,
    select,
    unary,
    widened,
)
from xlafront._src.ops.pointwise.narrow import widened_below
from xlafront._src.ops.pointwise.rounding import floor
from xlafront._src.ops.pointwise.transcendental import approximated, exp, pow
from xlafront._src.values.array import Array, ArrayLike

_ERF_SLOPE = 2 / math.sqrt(math.pi)


def from_scipy(name: str) -> Callable[..., np.ndarray]:
    """A `numpy` rule that calls a function of `scipy.special`, in double precision."""
    return lambda *args: scipy_function("scipy.special", name)(
        *[x.astype(np.float64) for x in args]
    )


def _lgamma_numpy(x: np.ndarray) -> np.ndarray:
    return np.where(np.isinf(x), np.inf, from_scipy("gammaln")(x))


def _erf_inv_numpy(x: np.ndarray) -> np.ndarray:
    """Single precision does without SciPy, whose import would stall the first normal sample."""
    if x.itemsize == 8:
        return np.copysign(from_scipy("erfinv")(x), x)
    return erf_inv_single.on_numpy(x.astype(np.float32))


def patched(op: str, repair: Callable[..., Array]) -> Callable[..., Value]:
    """The lowering that applies a CHLO op, and then `repair(result, *operands)`."""
    return lambda ctx, out, *args: ctx.call(repair, hlo(op)(ctx, out, *args), *args)


erf_p = elementwise(
    "erf",
    FLOAT,
    from_scipy("erf"),
    "chlo.erf",
    lambda t, y, x: t * (_ERF_SLOPE * exp(-x * x)),
    numpy_limit=ONE_BY_ONE,
)
erfc_p = elementwise(
    "erfc",
    FLOAT,
    from_scipy("erfc"),
    widened_below(16, hlo("chlo.erfc")),
    lambda t, y, x: t * (-_ERF_SLOPE * exp(-x * x)),
)
erf_inv_p = elementwise(
    "erf_inv",
    FLOAT,
    _erf_inv_numpy,
    "chlo.erf_inv",
    lambda t, y, x: t * (exp(y * y) / _ERF_SLOPE),
    exact_steps=erf_inv_single.in_exact_steps,
)
lgamma_p = elementwise(
    "lgamma",
    FLOAT,
    _lgamma_numpy,
    patched("chlo.lgamma", lambda y, x: select(x == 1, 0, y)),  # jaxlib 0.10 gives 5e-7.
    lambda t, y, x: t * digamma(x),
)
digamma_p = elementwise(
    "digamma",
    FLOAT,
    from_scipy("psi"),
    patched("chlo.digamma", lambda y, x: select(x == 0, -1 / x, y)),
    lambda t, y, x: t * polygamma(1, x),
)


def no_derivative(function: str, argument: str) -> Callable[..., Any]:
    """The entry of `partials` for an operand whose derivative is not implemented."""

    def refuse(*_: Any) -> Any:
        raise NotImplementedError(f"{function} cannot be differentiated in {argument}.")

    return refuse


polygamma_p: Primitive = elementwise(
    "polygamma",
    FLOAT,
    from_scipy("polygamma"),
    patched("chlo.polygamma", lambda y, m, x: select((x == math.inf) & (m > 0), 0, y)),
    no_derivative("polygamma", "its order"),
    lambda t, out, m, x: t * polygamma(m + 1, x),
)

erf = unary(erf_p, "The error function.")
erfc = approximated(erfc_p, "Elementwise `1 - erf(x)`, accurate for large `x`.")
erf_inv = unary(erf_inv_p, "The inverse of the error function.")
lgamma = unary(lgamma_p, "The logarithm of the absolute value of the gamma function.")
digamma: Callable[..., Array] = unary(digamma_p, "The derivative of `lgamma`.")


def polygamma(m: ArrayLike, x: ArrayLike) -> Array:
    """The derivative of order `m` of `digamma` at `x`. Both are floats of one dtype."""
    return polygamma_p.bind(*operands(m, x))


# The Bernoulli numbers B2, B4, and so on.
BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)


def zeta_series(s: Array, q: Array) -> Array:
    """The Hurwitz zeta function for `s >= 0`: a few terms, and Euler and Maclaurin's tail."""
    terms = 12
    edge = q + terms
    tail: Any = 0.0
    for k, number in reversed(list(enumerate(BERNOULLI, 1))):
        growth = (s + (2 * k - 1)) / edge * ((s + 2 * k) / edge)
        tail = tail * growth + number / math.factorial(2 * k)
    last = pow(edge, -s)
    total = pow(edge, 1 - s) / (s - 1) + select(last == 0, 0, last * (0.5 + tail * s / edge))
    for k in reversed(range(terms)):
        total = total + pow(q + k, -s)
    return total


def _zeta(x: Array, q: Array) -> Array:
    s, shift = widened(x), widened(q)
    # For negative q the terms up to zero are split off, and counted from the other side.
    negative, fraction = shift < 0, shift - floor(shift)
    mirror = zeta_series(s, 1 - fraction) - zeta_series(s, 1 - shift)
    result = zeta_series(s, select(negative, fraction, shift))
    result = result + select(negative, pow(-1, s) * mirror, 0)
    result = select((s == 1) | ((shift <= 0) & (fraction == 0)), math.inf, result)
    result = select((s >= 1) & (shift == shift), result, math.nan)
    return convert(result, x.dtype, x.weak_type and q.weak_type)


def _zeta_numpy(x: np.ndarray, q: np.ndarray) -> np.ndarray:
    return np.where((x == np.inf) & (q > 1), 0, from_scipy("zeta")(x, q))


zeta_p = elementwise("zeta", FLOAT, _zeta_numpy, None, expand=_zeta)


def zeta(x: ArrayLike, q: ArrayLike) -> Array:
    """The Hurwitz zeta function: the sum of `(q + k) ** -x` over k = 0, 1, ..."""
    return zeta_p.bind(*operands(x, q))
