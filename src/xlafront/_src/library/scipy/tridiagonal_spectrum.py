"""Eigenvalues and eigenvectors of a Hermitian tridiagonal matrix.

A small matrix, or one with many of its vectors wanted, is handed to `eigh` whole. Otherwise memory
stays in proportion to the result, except under differentiation, which always takes the first way.
"""

import functools
import operator
from collections.abc import Sequence
from typing import Any, Literal, overload

import numpy as np

from xlafront._src.api.derivatives.custom_jvp import stop_gradient
from xlafront._src.api.flow.loops import fori_loop
from xlafront._src.api.flow.scan import scan
from xlafront._src.api.flow.while_loop import while_loop
from xlafront._src.api.staging.composite import composite
from xlafront._src.library.linalg.eigen import hermitian_spectrum
from xlafront._src.library.linalg.matrices import adjoint, as_column, choose, conjugated, dot
from xlafront._src.library.linalg.qr import qr
from xlafront._src.library.linalg.shortcuts import differentiated_as
from xlafront._src.library.linalg.tridiagonal import tridiagonal_solve
from xlafront._src.library.numpy.arithmetic import maximum
from xlafront._src.library.numpy.creation import ones_like, zeros_like
from xlafront._src.library.numpy.diagonals import diag
from xlafront._src.library.numpy.padding import pad
from xlafront._src.library.numpy.promotion import promote_inexact
from xlafront._src.library.numpy.ranges import arange
from xlafront._src.library.numpy.rearranging import roll
from xlafront._src.library.numpy.shapes import broadcast_arrays
from xlafront._src.library.numpy.transcendental import cos
from xlafront._src.library.numpy.vectorize import vectorize
from xlafront._src.library.random.keys import key as new_key
from xlafront._src.library.random.uniform import uniform
from xlafront._src.ops.pointwise.elementwise import convert, select
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike

_LARGEST_WHOLE = 128
_INVERSE_ITERATIONS = 4


def _oriented(v: Array) -> Array:
    """Vectors with phases that do not depend on how they were found."""
    irregular = cos(arange(v.shape[0], dtype=dtypes.to_real(v.dtype)) % 1021 * 2.39996) + 0.3
    phase = (as_column(irregular) * v).sum(0)
    phase = select(phase == 0, 1, phase)
    return v * conjugated(phase / abs(phase))


def _whole(d: Array, e: Array, chosen: slice, vectors: bool) -> list[Array]:
    *v, w = hermitian_spectrum(diag(d) + diag(e, 1), False, False, vectors)
    return [w[chosen], *[_oriented(x[:, chosen]) for x in v]]


def _bisect(d: Array, e: Array, chosen: slice, tol: Array) -> Array:
    """Eigenvalues of a matrix with entries up to 1, by counting the negative pivots of shifts."""
    info = dtypes.finfo(d.dtype)
    ranks, squares = arange(chosen.start, chosen.stop), pad(abs(e) ** 2, (1, 0))

    def halve(state: tuple[Array, Array]) -> tuple[Array, Array]:
        middle, reach = state

        def eliminate(carry: Any, row: Any) -> Any:
            pivot = row[0] - middle - row[1] / carry[0]
            pivot = select(abs(pivot) < float(info.tiny), -float(info.tiny), pivot)
            return (pivot, carry[1] + (pivot < 0)), None

        start = ones_like(middle), zeros_like(ranks)
        (_, below), _ = scan(eliminate, start, (d, squares), unroll=2)
        return middle + select(below > ranks, -reach, reach) / 2, reach / 2

    # No eigenvalue is further from zero than the three entries of a row reach.
    start = zeros_like(ranks, d.dtype), 4 * ones_like(d[0])
    return while_loop(lambda s: s[1] > maximum(tol, float(info.eps) / 2), halve, start)[0]


def _inverse_iteration(d: Array, e: Array, w: Array, key: Array) -> Array:
    """The vectors of the eigenvalues `w`, of a matrix with entries up to 1."""
    above, below = pad(e, (0, 1)), pad(conjugated(e), (1, 0))
    # Shifts a little off keep the vectors of equal eigenvalues from collapsing into one.
    shifts = w + 2 * float(dtypes.finfo(w.dtype).eps)
    dl, diagonal, du = broadcast_arrays(below, d - as_column(shifts), above)

    def improve(_: Any, v: Array) -> Array:
        v = tridiagonal_solve(dl, diagonal, du, as_column(v.T), perturb_singular=True)[..., 0].T
        return qr(v / abs(v).max(0), full_matrices=False)[0]

    start = uniform(key, (d.size, w.size), w.dtype, -1, 1)
    v = fori_loop(0, _INVERSE_ITERATIONS, improve, convert(start, d.dtype))
    # Close eigenvalues leave their vectors mixed. The matrix on their span separates them.
    image = as_column(below) * roll(v, 1, 0) + as_column(d) * v + as_column(above) * roll(v, -1, 0)
    return _oriented(dot(v, hermitian_spectrum(dot(adjoint(v), image), True, True, True)[0]))


def _in_bands(d: Array, e: Array, tol: Array, key: Array, chosen: slice, vectors: bool) -> Any:
    peak = maximum(abs(d).max(), abs(e).max())
    unit = select(peak == 0, 1, peak)
    d, e = d / unit, e / unit
    w = _bisect(d.real, e, chosen, zeros_like(unit) if vectors else tol / unit)
    return [w * peak, _inverse_iteration(d, e, w, key)] if vectors else [w * peak]


@composite("start", "stop", "vectors")
def _spectrum(
    d: Array, e: Array, tol: ArrayLike, key: Array | None, start: int, stop: int, vectors: bool
) -> tuple[Array, ...]:
    n, chosen = d.shape[-1], slice(start, stop)
    whole = lambda d, e, *_: _whole(d, e, chosen, vectors)
    in_bands = differentiated_as(
        whole, functools.partial(_in_bands, chosen=chosen, vectors=vectors)
    )

    def of_one(d: Array, e: Array) -> Any:
        if n <= _LARGEST_WHOLE or (vectors and 4 * (stop - start) > n):
            found = whole(d, e)
        else:
            found = in_bands(d, e, tol, new_key(0) if key is None else key)
        return tuple(found) if vectors else found[0]

    found = vectorize(of_one, signature="(n),(m)->(k),(n,k)" if vectors else "(n),(m)->(k)")(d, e)
    return found if vectors else (found,)


@overload
def eigh_tridiagonal(
    d: ArrayLike,
    e: ArrayLike,
    *,
    eigvals_only: Literal[False] = False,
    select: str = "a",
    select_range: Sequence[float] | None = None,
    tol: float | None = None,
    key: Array | None = None,
) -> tuple[Array, Array]: ...
@overload
def eigh_tridiagonal(
    d: ArrayLike,
    e: ArrayLike,
    *,
    eigvals_only: Literal[True],
    select: str = "a",
    select_range: Sequence[float] | None = None,
    tol: float | None = None,
    key: Array | None = None,
) -> Array: ...
def eigh_tridiagonal(
    d: ArrayLike,
    e: ArrayLike,
    *,
    eigvals_only: bool = False,
    select: str = "a",
    select_range: Sequence[Any] | None = None,
    tol: float | None = None,
    key: Array | None = None,
) -> Any:
    """The ascending eigenvalues, and the eigenvectors, of a Hermitian tridiagonal matrix.

    Args:
        d, e: the diagonal and the one above it, of shapes (..., n) and (..., n - 1).
        eigvals_only: leave the vectors out.
        select: "a" for all, "i" for the indices in the closed interval `select_range`, or "v" for
            the values in that interval without its lower end. "v" takes one concrete matrix.
        select_range: the two ends of the interval.
        tol: an absolute error that the eigenvalues may have.
        key: a random key for the vectors that the iteration on a large matrix starts from.

    Returns:
        `(w, v)`, where column `v[..., :, i]` belongs to `w[..., i]`; or only `w`.
    """
    d, e = promote_inexact("eigh_tridiagonal", d, e)
    if not d.ndim or not e.ndim or e.shape[-1] != d.shape[-1] - 1:
        raise ValueError(
            f"eigh_tridiagonal: e must be one shorter than d, got shapes {e.shape} and {d.shape}."
        )
    choose("eigh_tridiagonal", "select", select, dict.fromkeys("aiv"))
    start, stop = 0, d.shape[-1]
    if select != "a":
        if select_range is None or len(select_range) != 2 or select_range[0] > select_range[1]:
            raise ValueError(
                f"eigh_tridiagonal: select_range must be (low, high), got {select_range}."
            )
        start, stop = _indices(d, e, select_range, select == "v")
    found = _spectrum(d, e, 0.0 if tol is None else tol, key, start, stop, not eigvals_only)
    return found[0] if eigvals_only else found


def _indices(d: Array, e: Array, ends: Sequence[Any], by_value: bool) -> list[int]:
    """The start and the stop of the eigenvalues that are selected."""
    n = d.shape[-1]
    if by_value:
        if d.ndim > 1 or e.ndim > 1:
            raise ValueError("eigh_tridiagonal: select='v' takes one matrix, not a batch.")
        (w,) = _spectrum(*stop_gradient((d, e)), 0.0, None, 0, n, False)
        return np.searchsorted(np.asarray(w), ends, "right").tolist()
    first, last = map(operator.index, ends)
    if first < 0 or last >= n:
        raise ValueError(f"eigh_tridiagonal: select_range {ends} does not lie in 0..{n - 1}.")
    return [first, last + 1]
