"""The error function, the gamma function, and their relatives."""

import importlib
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from xlafront._src.backend.emit import Value
from xlafront._src.core.primitive import Primitive
from xlafront._src.ops.elementwise import FLOAT, elementwise, hlo, operands, select, unary
from xlafront._src.ops.transcendental import exp
from xlafront._src.values.array import Array, ArrayLike

_ERF_SLOPE = 2 / math.sqrt(math.pi)


def scipy_special() -> Any:
    """SciPy comes with jaxlib. It is slow to import, so that waits until it is needed."""
    return importlib.import_module("scipy.special")


def from_scipy(name: str) -> Callable[..., np.ndarray]:
    """A `numpy` rule that calls a function of `scipy.special`, in double precision."""
    return lambda *args: getattr(scipy_special(), name)(*[x.astype(np.float64) for x in args])


def _lgamma_numpy(x: np.ndarray) -> np.ndarray:
    return np.where(np.isinf(x), np.inf, from_scipy("gammaln")(x))


def patched(op: str, repair: Callable[..., Array]) -> Callable[..., Value]:
    """The lowering that applies a CHLO op, and then `repair(result, *operands)`."""
    return lambda ctx, out, *args: ctx.call(repair, hlo(op)(ctx, out, *args), *args)


erf_p = elementwise(
    "erf", FLOAT, from_scipy("erf"), "chlo.erf", lambda t, y, x: t * (_ERF_SLOPE * exp(-x * x))
)
erfc_p = elementwise(
    "erfc", FLOAT, from_scipy("erfc"), "chlo.erfc", lambda t, y, x: t * (-_ERF_SLOPE * exp(-x * x))
)
erf_inv_p = elementwise(
    "erf_inv",
    FLOAT,
    lambda x: np.copysign(from_scipy("erfinv")(x), x.astype(np.float64)),
    "chlo.erf_inv",
    lambda t, y, x: t * (exp(y * y) / _ERF_SLOPE),
)
lgamma_p = elementwise(
    "lgamma", FLOAT, _lgamma_numpy, "chlo.lgamma", lambda t, y, x: t * digamma(x)
)
digamma_p = elementwise(
    "digamma",
    FLOAT,
    from_scipy("digamma"),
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
    "chlo.polygamma",
    no_derivative("polygamma", "its order"),
    lambda t, out, m, x: t * polygamma(m + 1, x),
)

erf = unary(erf_p, "The error function.")
erfc = unary(erfc_p, "Elementwise `1 - erf(x)`, accurate for large `x`.")
erf_inv = unary(erf_inv_p, "The inverse of the error function.")
lgamma = unary(lgamma_p, "The logarithm of the absolute value of the gamma function.")
digamma = unary(digamma_p, "The derivative of `lgamma`.")


def polygamma(m: ArrayLike, x: ArrayLike) -> Array:
    """The derivative of order `m` of `digamma`."""
    return polygamma_p.bind(*operands(m, x))
