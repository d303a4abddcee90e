"""The inverses and solvers of `numpy.linalg`. Singular matrices give infinities or NaN."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from xlafront._src.api.derivatives.custom_jvp import custom_jvp
from xlafront._src.api.flow.cond import cond
from xlafront._src.api.staging.composite import composite
from xlafront._src.library.linalg import direct
from xlafront._src.library.linalg.lu import inverse, solve_general
from xlafront._src.library.linalg.matrices import (
    adjoint,
    as_column,
    as_row,
    conjugated,
    dot,
    hermitian_part,
    identity_like,
    matrix_operand,
    solve_each,
    square_operand,
)
from xlafront._src.library.linalg.numpy_factors import svd
from xlafront._src.library.numpy.conversion import asarray
from xlafront._src.library.numpy.creation import zeros_like
from xlafront._src.library.numpy.promotion import operand, promote_inexact
from xlafront._src.library.numpy.selection import where
from xlafront._src.library.numpy.shapes import moveaxis
from xlafront._src.ops.pointwise.elementwise import convert, select, stop_gradient_p
from xlafront._src.ops.shape.shapes import reshape
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.dtypes import DType
from xlafront._src.values.sizes.dims import max_dim


class _Factors(NamedTuple):
    """A matrix's thin SVD, and which singular values count as nonzero.

    Rules ignore the tangents of these, which do not exist where singular values repeat.
    """

    u: Array
    s: Array
    vh: Array
    kept: Array
    # Whether a singular value that does not count is more than a rounding error. With None,
    # derivatives take it for granted that none is.
    truncated: Array | None = None


@direct.first_try(direct.solve)
@composite()
def solve(a: ArrayLike, b: ArrayLike) -> Array:
    """Solve `a @ x = b`. Only a `b` of one dimension is a vector."""
    a, b = promote_inexact("solve", a, b)
    return solve_each("solve", solve_general, a, b, vector=b.ndim == 1)


@direct.first_try(direct.inverse)
@composite()
def inv(a: ArrayLike) -> Array:
    """The inverse."""
    return inverse(square_operand("inv", a))


def _either(name: str, rtol: Any, alias: str, value: Any) -> Any:
    if rtol is not None and value is not None:
        raise ValueError(f"{name} takes rtol or {alias}, not both.")
    return value if rtol is None else rtol


def _above(s: Array, rtol: ArrayLike) -> Array:
    """Which of the descending singular values count as nonzero."""
    return s > as_column(convert(asarray(rtol), s.dtype)) * s[..., :1]


def _reciprocals(s: Array, kept: Array, dtype: DType) -> Array:
    return convert(select(kept, 1 / select(kept, s, 1), 0), dtype)


@composite("hermitian")
def pinv(
    a: ArrayLike,
    rtol: ArrayLike | None = None,
    hermitian: bool = False,
    *,
    rcond: ArrayLike | None = None,
) -> Array:
    """The pseudo-inverse. `rtol` defaults to `10 * max(m, n) * eps`."""
    x, rtol = matrix_operand("pinv", a), _either("pinv", rtol, "rcond", rcond)
    if rtol is None:
        rtol = 10 * max_dim(*x.shape[-2:]) * float(dtypes.finfo(x.dtype).eps)
    x = hermitian_part(x) if hermitian else x
    u, s, vh = svd(stop_gradient_p.bind(x), full_matrices=False, hermitian=hermitian)
    return _pinv(x, _Factors(u, s, vh, _above(s, rtol)))


@custom_jvp
def _pinv(x: Array, factors: _Factors) -> Array:
    u, s, vh, kept, _ = factors
    return dot(adjoint(vh) * as_row(_reciprocals(s, kept, x.dtype)), adjoint(u))


@_pinv.defjvp
def _pinv_jvp(primals: Sequence[Any], tangents: Sequence[Any]) -> Any:
    """For constant rank (Golub and Pereyra, 1973), even if singular values repeat."""
    (x, factors), dx = primals, tangents[0]
    p, dx = _pinv(x, factors), _tangent_of_kept(x, dx, factors)
    wide = x.shape[-2] < x.shape[-1]  # Products stay as small as the shorter side allows.
    x, dx, q = map(adjoint, (x, dx, p)) if wide else (x, dx, p)
    left = dot(q, adjoint(q), adjoint(dx))
    right = dot(adjoint(dx), adjoint(q))
    dq = left + dot(right - dot(q, x, right) - dot(q, dx) - dot(left, x), q)
    return p, adjoint(dq) if wide else dq


def _second_argument_is_tol(fun: Callable[..., Array]) -> Callable[..., Array]:
    """JAX names that argument `rtol`, but like NumPy it compares singular values with it as is."""

    @functools.wraps(fun)
    def wrapper(*args: Any, **kwargs: Any) -> Array:
        if len(args) == 2 and args[1] is not None:
            return fun(args[0], tol=args[1], **kwargs)
        return fun(*args, **kwargs)

    return wrapper


@_second_argument_is_tol
@composite("hermitian")
def matrix_rank(
    M: ArrayLike,
    rtol: ArrayLike | None = None,
    *,
    hermitian: bool = False,
    tol: ArrayLike | None = None,
) -> Array:
    """How many singular values exceed `tol`, or `rtol` times the largest.

    As in NumPy, a tolerance that is passed by position is `tol`.
    """
    (x,) = promote_inexact("matrix_rank", M)
    _either("matrix_rank", rtol, "tol", tol)
    if x.ndim < 2:
        return convert((x != 0).any(), dtypes.int32)
    s = svd(x, compute_uv=False, hermitian=hermitian)
    if tol is not None:
        return (s > as_column(asarray(tol))).sum(-1)
    default = max_dim(*x.shape[-2:]) * float(dtypes.finfo(s.dtype).eps)
    return _above(s, default if rtol is None else rtol).sum(-1)


def lstsq(
    a: ArrayLike, b: ArrayLike, rcond: float | None = None, *, numpy_resid: bool = False
) -> tuple[Array, Array, Array, Array]:
    """The least-squares solution of least norm, its residuals, the rank and the singular values.

    NumPy leaves the residuals empty unless `a` is tall and of full rank. `numpy_resid` does so too,
    but cannot be traced.
    """
    a, b = promote_inexact("lstsq", a, b)
    if a.ndim != 2 or b.ndim not in (1, 2) or a.shape[0] != b.shape[0]:
        raise TypeError(f"lstsq takes shapes (m, n) and (m,) or (m, k), got {a.shape}, {b.shape}.")
    x, residuals, rank, s = _lstsq(a, b, rcond)
    if numpy_resid and (len(a) <= len(x) or rank < len(x)):
        residuals = residuals[:0]
    return x, residuals, rank, s


@composite()
def _lstsq(a: Array, b: Array, rcond: Any) -> tuple[Array, Array, Array, Array]:
    eps = float(dtypes.finfo(a.dtype).eps)
    rtol = eps * max_dim(*a.shape) if rcond is None else where(rcond < 0, eps, rcond)
    rhs = b if b.ndim == 2 else as_column(b)
    u, s, vh = svd(a, full_matrices=False)
    kept = _above(s, rtol)
    truncated = (_above(s, 10 * eps) & ~kept).any()
    x = _least_squares(a, rhs, _Factors(u, s, vh, kept, truncated))
    error = rhs - dot(a, x)
    return x if b.ndim == 2 else x[:, 0], (error * conjugated(error)).real.sum(0), kept.sum(), s


@custom_jvp
def _least_squares(a: Array, b: Array, factors: _Factors) -> Array:
    u, s, vh, kept, _ = factors
    return dot(adjoint(vh), as_column(_reciprocals(s, kept, a.dtype)) * dot(adjoint(u), b))


@_least_squares.defjvp
def _least_squares_jvp(primals: Sequence[Any], tangents: Sequence[Any]) -> Any:
    """The derivative of `_pinv`, applied to `b`."""
    (a, b, factors), (da, db, _) = primals, tangents
    x, p = _least_squares(a, b, factors), _pinv(a, factors)
    da = _tangent_of_kept(a, da, factors)
    from_residual = dot(adjoint(p), dot(adjoint(da), b - dot(a, x)))
    dx = dot(p, db - dot(da, x) + from_residual)
    # This term lies in the null space. If that is empty, it would be nothing but rounding errors.
    turned = dot(adjoint(da), dot(adjoint(p), x))
    has_null_space = factors.kept.sum() < a.shape[1]
    return x, dx + select(has_null_space, turned - dot(p, dot(a, turned)), 0)


def _tangent_of_kept(a: Array, da: Array, factors: _Factors) -> Array:
    """How the part of `a` that is kept changes: singular values that were cut off also turn it."""

    def turning(a: Array, da: Array, kept: Array) -> Array:
        u, s, vh = svd(a, full_matrices=False)  # Anew, for the sake of second derivatives.
        across = as_column(kept) & ~as_row(kept)
        ratio = select(across, as_row(s) / select(across, as_column(s), 1), 0)
        ratio = convert(ratio + ratio.T, da.dtype)
        inner = dot(adjoint(u), da, adjoint(vh))
        return dot(u, ratio * (ratio * inner + adjoint(inner)) / (1 - ratio * ratio), vh)

    if factors.truncated is None:
        return da
    return da + cond(factors.truncated, turning, lambda a, *_: zeros_like(a), a, da, factors.kept)


@composite("n")
def matrix_power(a: ArrayLike, n: int) -> Array:
    """An integer power of a square matrix, by repeated squaring."""
    x, n = operand("matrix_power", a), operator.index(n)
    if x.ndim < 2 or x.shape[-1] != x.shape[-2]:
        raise TypeError(f"matrix_power takes square matrices, got shape {x.shape}.")
    if n == 0:
        return identity_like(x)
    result = x = inv(x) if n < 0 else x
    for bit in f"{abs(n):b}"[1:]:
        result = result @ result
        if bit == "1":
            result = result @ x
    return result


def tensorinv(a: ArrayLike, ind: int = 2) -> Array:
    """The inverse of an array whose first `ind` axes are rows, and whose others are columns."""
    x = operand("tensorinv", a)
    rows, columns = x.shape[:ind], x.shape[ind:]
    if ind <= 0 or math.prod(rows) != math.prod(columns):
        raise ValueError(f"tensorinv: ind={ind} does not split shape {x.shape} into equal sizes.")
    return reshape(inv(reshape(x, (math.prod(rows),) * 2)), columns + rows)


def tensorsolve(a: ArrayLike, b: ArrayLike, axes: tuple[int, ...] | None = None) -> Array:
    """Solve `tensordot(a, x, x.ndim) = b`, after moving `axes` of `a` to the end."""
    a, b = promote_inexact("tensorsolve", a, b)
    if axes is not None:
        a = moveaxis(a, tuple(axes), tuple(range(-len(axes), 0)))
    if a.shape[: b.ndim] != b.shape or math.prod(a.shape[b.ndim :]) != b.size:
        raise ValueError(f"tensorsolve: shapes {a.shape} and {b.shape} are no square system.")
    return reshape(solve(reshape(a, (b.size,) * 2), b.ravel()), a.shape[b.ndim :])
