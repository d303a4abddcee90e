"""Any function of a square matrix, from its values at the eigenvalues."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, Literal, overload

import numpy as np

from xlafront._src.api.derivatives.autodiff import jvp
from xlafront._src.api.derivatives.closures import closure_convert
from xlafront._src.api.derivatives.custom_jvp import custom_jvp, stop_gradient
from xlafront._src.api.flow import loops
from xlafront._src.api.flow.cond import cond
from xlafront._src.library.linalg.eigen import eig
from xlafront._src.library.linalg.lu import inverse
from xlafront._src.library.linalg.matrices import as_column, as_row, dot, square_operand
from xlafront._src.library.linalg.routine import nan_unless
from xlafront._src.library.numpy.arithmetic import maximum
from xlafront._src.library.numpy.conversion import asarray
from xlafront._src.library.numpy.creation import ones_like, zeros, zeros_like
from xlafront._src.library.numpy.transcendental import sin
from xlafront._src.ops.pointwise.elementwise import convert, select
from xlafront._src.ops.shape.creation import broadcasted_iota
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike

Function = Callable[[Array], ArrayLike]

_WORTHLESS = 0.1  # A result with a larger estimate of its relative error becomes NaN.
_CIRCLE = np.exp(2j * np.pi * np.arange(8) / 8)


def _epsilon(x: Array) -> float:
    return float(dtypes.finfo(x.dtype).eps)


def _norm(x: Array) -> Array:
    return abs(x).max((-2, -1), initial=0)


def _relative(error: Array, whole: Array) -> Array:
    """The ratio of two norms, which is infinite in place of NaN."""
    ratio = select(_norm(error) == 0, 0, _norm(error) / _norm(whole))
    return select(ratio == ratio, ratio, math.inf)


def _diagonalized(x: Array) -> tuple[Array, Array, Array]:
    w, v = eig(x, compute_left_eigenvectors=False, enable_eigvec_derivs=True)
    return w, v, inverse(v)


def _combined(x: Array, values: Array, w: Array, v: Array, inverted: Array) -> tuple[Array, Array]:
    """The result, and an estimate of its relative error."""
    result = dot(v * as_row(values), inverted)
    cancelled = dot(abs(v * as_row(values)), abs(inverted)) * _epsilon(x)
    missed = dot(v * as_row(w), inverted) - x  # Eigenvectors miss a part of a defective matrix.
    return result, stop_gradient(maximum(_relative(cancelled, result), _relative(missed, x)))


@functools.partial(custom_jvp, nondiff_argnums=(0,))
def _by_eigenvalues(f: Callable[..., Array], x: Array, captured: list[Array]) -> Any:
    w, v, inverted = _diagonalized(x)
    return _combined(x, f(w, *captured), w, v, inverted)


@_by_eigenvalues.defjvp
def _by_eigenvalues_jvp(
    f: Callable[..., Array], primals: Sequence[Any], tangents: Sequence[Any]
) -> Any:
    """Daleckii and Krein's formula, which holds at repeated eigenvalues too."""
    (x, captured), (dx, dcaptured) = primals, tangents
    w, v, inverted = _diagonalized(x)
    values, slopes = jvp(lambda w: f(w, *captured), (w,), (ones_like(w),))
    result, error = _combined(x, values, w, v, inverted)
    run, rise = as_row(w) - as_column(w), as_row(values) - as_column(values)
    # The mean slope replaces the secant's wherever rounding cannot tell the two apart.
    mean = (as_row(slopes) + as_column(slopes)) / 2
    rounding = 4 * _epsilon(x) * (as_row(abs(values)) + as_column(abs(values)))
    is_near = (run == 0) | (abs(rise - mean * run) <= rounding)
    secants = select(is_near, mean, rise / select(is_near, 1, run))
    dx = select((error < _WORTHLESS)[..., None, None], convert(dx, w.dtype), 0)
    moved = dot(v, secants * dot(inverted, dx, v))
    if captured:
        moved = moved + v * as_row(jvp(lambda xs: f(w, *xs), (captured,), (dcaptured,))[1])
    return (result, error), (dot(moved, inverted), zeros_like(error))


def _from_neighbours(evaluate: Callable[[Array], Any], x: Array) -> tuple[Array, Array]:
    """The result and its error for a defective matrix, where the function must be analytic.

    Nearly all matrices have a full set of eigenvectors, and an analytic function is the mean of its
    values on a circle. The mean of every other point tells how well that has converged.
    """
    i, j = (broadcasted_iota(dtypes.to_real(x.dtype), x.shape[-2:], axis) for axis in (0, 1))
    irregular = sin((i + 1.3) * (j + 2.1) + i * i) / x.shape[-1] ** 0.5
    radius = _epsilon(x) ** (1 / 3) * 4 * _norm(stop_gradient(x))[..., None, None]
    points = asarray(_CIRCLE, dtypes.to_complex(x.dtype))
    results, errors = loops.map(lambda point: evaluate(x + point * radius * irregular), points)
    mean = results.mean(0)
    return mean, stop_gradient(maximum(_relative(results[::2].mean(0) - mean, mean), errors.max(0)))


@overload
def funm(A: ArrayLike, func: Function, disp: Literal[True] = True) -> Array: ...
@overload
def funm(A: ArrayLike, func: Function, disp: Literal[False]) -> tuple[Array, Array]: ...
@overload
def funm(A: ArrayLike, func: Function, disp: bool = True) -> Array | tuple[Array, Array]: ...
def funm(A: ArrayLike, func: Function, disp: bool = True) -> Array | tuple[Array, Array]:
    """The function of a matrix that the elementwise `func` defines. It is always complex.

    Without `disp`, an estimate of the relative error follows. A result without one correct digit is
    NaN. Second derivatives need distinct eigenvalues.
    """
    x = square_operand("funm", A)
    dtype = dtypes.to_complex(x.dtype)
    on_spectrum = lambda w: asarray(func(w.ravel()), dtype).reshape(w.shape)
    f, captured = closure_convert(on_spectrum, zeros(x.shape[:-1], dtype))
    evaluate = lambda x: _by_eigenvalues(f, x, captured)
    direct = result, error = evaluate(x)
    is_doubtful = error > _epsilon(x) ** (2 / 3)

    def repaired() -> tuple[Array, Array]:
        other, its_error = _from_neighbours(evaluate, x)
        is_better = is_doubtful & (its_error < direct[1])
        chosen = select(is_better[..., None, None], other, direct[0])
        return chosen, select(is_better, its_error, direct[1])

    if x.size:
        result, error = cond(is_doubtful.any(), repaired, lambda: direct)
    result = result * nan_unless(error < _WORTHLESS, ones_like(error))[..., None, None]
    return result if disp else (result, error.clip(_epsilon(x), 1))
