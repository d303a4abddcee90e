"""The polynomial functions that need eigenvalues or least squares."""

import math
import operator
from typing import Any

from xlafront._src.api.staging.composite import composite
from xlafront._src.library.linalg.numpy_factors import eigvals
from xlafront._src.library.linalg.numpy_solvers import inv, lstsq
from xlafront._src.library.numpy.creation import ones, zeros
from xlafront._src.library.numpy.diagonals import eye
from xlafront._src.library.numpy.joining import concatenate, unstack
from xlafront._src.library.numpy.polynomials import vander
from xlafront._src.library.numpy.promotion import promote_inexact
from xlafront._src.library.numpy.shapes import atleast_1d
from xlafront._src.library.numpy.sorting import argsort
from xlafront._src.ops.pointwise.elementwise import select
from xlafront._src.ops.pointwise.transcendental import sqrt
from xlafront._src.ops.shape.creation import iota
from xlafront._src.ops.shape.slicing import pad
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import scalar_like
from xlafront._src.values.exports import library_function


@composite()
def poly(seq_of_zeros: ArrayLike) -> Array:
    """The monic polynomial with these roots, or a square matrix's characteristic polynomial.

    Unlike in NumPy, complex roots always give complex coefficients.
    """
    x = atleast_1d(promote_inexact("poly", seq_of_zeros)[0])
    if x.ndim == 2 and x.shape[0] == x.shape[1] > 0:
        x = eigvals(x)
    if x.ndim != 1:
        raise ValueError(f"poly needs a vector or a nonempty square matrix, got shape {x.shape}.")
    result = ones(1 if x.size else (), x.dtype)
    for root in unstack(x):
        result = pad(result, 0, [(0, 1, 0)]) - root * pad(result, 0, [(1, 0, 0)])
    return result


def _companion_roots(p: Array) -> Array:
    degree = p.size - 1
    if degree < 1:
        return zeros(0, dtypes.to_complex(p.dtype))
    return eigvals(concatenate([-p[None, 1:] / p[0], eye(degree - 1, degree, dtype=p.dtype)]))


@composite()
def _roots_then_nans(p: Array) -> Array:
    """Moving the leading zeros to the end only adds roots at zero, which are then replaced."""
    index = iota(dtypes.int32, p.size)
    skipped = select(p != 0, index, p.size).min(initial=p.size)
    found = _companion_roots(select(skipped == p.size, 1, p[(index + skipped) % max(p.size, 1)]))
    found = found[argsort(found == 0, stable=True)]
    return select(index[1:] < p.size - skipped, found, complex(math.nan, math.nan))


@library_function
def roots(p: ArrayLike, *, strip_zeros: bool = True) -> Array:
    """The roots of a polynomial, always complex.

    Stripping leading zeros needs concrete values. Otherwise each of them gives a final NaN.
    """
    coefficients = atleast_1d(promote_inexact("roots", p)[0])
    if coefficients.ndim != 1:
        raise ValueError(f"roots needs a vector of coefficients, got shape {coefficients.shape}.")
    if coefficients.size < 2:
        return _companion_roots(coefficients)
    if not strip_zeros:
        return _roots_then_nans(coefficients)
    # Counted with array operations, so that it works under `grad`.
    skipped = int(((coefficients != 0).cumsum() == 0).sum())
    return _companion_roots(coefficients[skipped:])


@composite("deg", "rcond", "full", "cov")
def polyfit(
    x: ArrayLike,
    y: ArrayLike,
    deg: int,
    rcond: float | None = None,
    full: bool = False,
    w: ArrayLike | None = None,
    cov: bool | str = False,
) -> Any:
    """The least-squares polynomial through points; a column of coefficients per column of `y`."""
    x, y, weights = promote_inexact("polyfit", x, y, 1 if w is None else w)
    if operator.index(deg) < 0:
        raise ValueError(f"polyfit: deg must be non-negative, got {deg}.")
    fits = x.ndim == 1 and y.ndim in (1, 2) and 0 < len(x) == len(y)
    if not fits or (w is not None and weights.shape != x.shape):
        raise TypeError(
            "polyfit needs a nonempty vector x, with a row of y and a weight for each element; "
            f"got shapes {x.shape}, {y.shape} and {weights.shape}."
        )
    per_row = lambda v: v if y.ndim == 1 else v[:, None]
    weights = atleast_1d(weights)
    design = vander(x, deg + 1) * weights[:, None]
    norms = sqrt((design * design.conj()).sum(0))  # Equal columns make it better conditioned.
    design /= norms[None]
    cutoff = len(x) * float(dtypes.finfo(x.dtype).eps) if rcond is None else rcond
    solution, residuals, rank, singular_values = lstsq(design, y * per_row(weights), cutoff)
    solution /= per_row(norms)
    if full:
        return solution, residuals, rank, singular_values, scalar_like(singular_values, cutoff)
    if not cov:
        return solution
    covariance = inv(design.T.conj() @ design) / (norms[:, None] * norms[None])
    if cov == "unscaled":
        return solution, covariance if y.ndim == 1 else covariance[..., None]
    if len(x) <= deg + 1:
        raise ValueError("polyfit needs more points than coefficients to scale the covariance.")
    variance = residuals / (len(x) - deg - 1)
    if y.ndim == 1:
        return solution, covariance * variance[0]
    return solution, covariance[..., None] * variance[None, None]
