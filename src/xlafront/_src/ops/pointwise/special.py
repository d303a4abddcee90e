"""The error function, the gamma function, and their relatives."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from xlafront._src.backend.emit import Value
from xlafront._src.base.scipy_kernels import scipy_function
from xlafront._src.core.primitive import ONE_BY_ONE, Primitive
from xlafront._src.ops.pointwise import erf_inv_single, zeta as zetas
from xlafront._src.ops.pointwise.double import evaluate, lower_in_double
from xlafront._src.ops.pointwise.elementwise import (
    FLOAT,
    convert,
    elementwise,
    hlo,
    operands,
    select,
    unary,
)
from xlafront._src.ops.pointwise.gamma_roots import repaired_digamma, repaired_lgamma
from xlafront._src.ops.pointwise.log_weights import log_gamma
from xlafront._src.ops.pointwise.narrow import widened_below
from xlafront._src.ops.pointwise.rounding import floor
from xlafront._src.ops.pointwise.series import State, lower_series
from xlafront._src.ops.pointwise.transcendental import approximated, exp
from xlafront._src.values.array import Array, ArrayLike, Literal

_ERF_SLOPE = 2 / math.sqrt(math.pi)
_KNOWN_ORDERS = range(1, 21)  # Of `polygamma`, where a constant order has a cheaper formula.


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
    patched("chlo.lgamma", repaired_lgamma),
    lambda t, y, x: t * digamma(x),
)
digamma_p = elementwise(
    "digamma",
    FLOAT,
    from_scipy("psi"),
    patched("chlo.digamma", repaired_digamma),
    lambda t, y, x: t * polygamma(1, x),
)


def no_derivative(function: str, argument: str) -> Callable[..., Any]:
    """The entry of `partials` for an operand whose derivative is not implemented."""

    def refuse(*_: Any) -> Any:
        raise NotImplementedError(f"{function} cannot be differentiated in {argument}.")

    return refuse


def _polygamma_finish(state: State, m: Array, x: Array) -> Array:
    """XLA's own is wrong below -9, and zero for a huge `x`."""
    size = exp(log_gamma(m + 1)) * zetas.polygamma_sum(state, m, x)
    result = select(m == 0, digamma(x), select(floor(m / 2) == m / 2, -size, size))
    return select((m >= 0) & (m == floor(m)), result, math.nan)


polygamma_p: Primitive = elementwise(
    "polygamma",
    FLOAT,
    None,
    lower_series(zetas.polygamma_start, zetas.polygamma_step, _polygamma_finish),
    no_derivative("polygamma", "its order"),
    lambda t, out, m, x: t * polygamma(m + 1, x),
)
_known_polygamma_p: Primitive = elementwise(
    "known_polygamma",
    FLOAT,
    None,
    lower_in_double(zetas.polygamma_of_order),
    lambda t, out, x, order: t * polygamma(order + 1, x),
    expand=functools.partial(evaluate, zetas.polygamma_of_order, double=True),
)

erf = unary(erf_p, "The error function.")
erfc = approximated(erfc_p, "Elementwise `1 - erf(x)`, accurate for large `x`.")
erf_inv = unary(erf_inv_p, "The inverse of the error function.")
lgamma = unary(lgamma_p, "The logarithm of the absolute value of the gamma function.")
digamma: Callable[..., Array] = unary(digamma_p, "The derivative of `lgamma`.")


def polygamma(m: ArrayLike, x: ArrayLike) -> Array:
    """The derivative of order `m` of `digamma` at `x`. Both are floats of one dtype."""
    m, x = operands(m, x)
    if type(m) is Literal and m.dtype == x.dtype and (order := m.val.item()) in _KNOWN_ORDERS:
        x = convert(x, x.dtype, m.weak_type and x.weak_type)
        return _known_polygamma_p.bind(x, order=int(order))
    return polygamma_p.bind(m, x)


def _zeta_numpy(x: np.ndarray, q: np.ndarray) -> np.ndarray:
    return np.where((x == np.inf) & (q > 1), 0, from_scipy("zeta")(x, q))


zeta_p = elementwise("zeta", FLOAT, _zeta_numpy, None, expand=zetas.hurwitz)


def zeta(x: ArrayLike, q: ArrayLike) -> Array:
    """The Hurwitz zeta function: the sum of `(q + k) ** -x` over k = 0, 1, ..."""
    return zeta_p.bind(*operands(x, q))
