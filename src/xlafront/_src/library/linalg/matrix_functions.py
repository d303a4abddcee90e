"""Functions of a square matrix, and Sylvester's equation."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal, overload

from xlafront._src.api.derivatives.autodiff import jvp
from xlafront._src.api.derivatives.custom_jvp import stop_gradient
from xlafront._src.api.flow.cond import cond
from xlafront._src.api.flow.scan import scan
from xlafront._src.api.staging.composite import composite
from xlafront._src.library.linalg.lu import inverse, solve_general
from xlafront._src.library.linalg.matrices import (
    adjoint,
    as_column,
    as_row,
    choose,
    dot,
    identity_like,
    main_diagonal,
    offsets,
    square_operand,
)
from xlafront._src.library.linalg.numpy_factors import eig
from xlafront._src.library.linalg.routine import nan_unless, side
from xlafront._src.library.linalg.scipy_factors import schur
from xlafront._src.library.linalg.triangular import triangular_solve
from xlafront._src.library.numpy.creation import zeros_like
from xlafront._src.library.numpy.floats import ceil
from xlafront._src.library.numpy.joining import concatenate
from xlafront._src.library.numpy.promotion import promote_inexact
from xlafront._src.library.numpy.selection import clip
from xlafront._src.library.numpy.shapes import broadcast_arrays
from xlafront._src.library.numpy.transcendental import log2, sqrt
from xlafront._src.ops.pointwise.elementwise import convert, select
from xlafront._src.ops.shape.broadcasting import broadcast_shapes, broadcast_to
from xlafront._src.ops.shape.creation import broadcasted_iota, iota
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike

# By precision: the degree of the Padé approximant, and the 1-norm up to which it is exact to
# rounding (Higham, 2005).
_PADE = {dtypes.float32: (7, 3.925724783138660), dtypes.float64: (13, 5.371920351148152)}


def _pade_parts(x: Array, degree: int) -> tuple[Array, Array]:
    """The even and the odd part of the numerator. The denominator is their difference."""
    c = [math.comb(degree, k) / math.perm(2 * degree, k) for k in range(degree + 1)]
    second = dot(x, x)
    fourth = dot(second, second)
    sixth = dot(fourth, second)

    def in_even_powers(c: Sequence[float]) -> Array:
        terms = lambda c: c[0] * second + c[1] * fourth + c[2] * sixth
        low = c[0] * identity_like(x) + terms(c[1:])
        return low + dot(sixth, terms(c[4:])) if c[4:] else low

    return in_even_powers(c[::2]), dot(x, in_even_powers(c[1::2]))


@composite("upper_triangular", "max_squarings")
def expm(A: ArrayLike, *, upper_triangular: bool = False, max_squarings: int = 16) -> Array:
    """The matrix exponential. It is NaN if the norm calls for more than `max_squarings`."""
    x = square_operand("expm", A)
    if not x.size:
        return x
    degree, reach = _PADE.get(dtypes.to_real(x.dtype), _PADE[dtypes.float32])
    excess = log2(abs(stop_gradient(x)).sum(-2).max(-1) / reach)
    squarings = clip(ceil(excess), 0, max_squarings)[..., None, None]
    even, odd = _pade_parts(x * convert(2**-squarings, x.dtype), degree)
    if upper_triangular:
        result = triangular_solve(even - odd, even + odd, left_side=True)
    else:
        result = solve_general(even - odd, even + odd)

    def square(r: Array, step: Array) -> tuple[Array, None]:
        due = step < squarings
        return cond(due.any(), lambda: select(due, dot(r, r), r), lambda: r), None

    result, _ = scan(square, result, iota(squarings.dtype, max_squarings))
    return nan_unless(excess < max_squarings + 1, result)


@overload
def expm_frechet(
    A: ArrayLike, E: ArrayLike, *, method: str | None = None, compute_expm: Literal[True] = True
) -> tuple[Array, Array]: ...
@overload
def expm_frechet(
    A: ArrayLike, E: ArrayLike, *, method: str | None = None, compute_expm: Literal[False]
) -> Array: ...
@overload
def expm_frechet(
    A: ArrayLike, E: ArrayLike, *, method: str | None = None, compute_expm: bool = True
) -> Any: ...
@composite("method", "compute_expm")
def expm_frechet(
    A: ArrayLike, E: ArrayLike, *, method: str | None = None, compute_expm: bool = True
) -> Any:
    """The exponential of `A` and its derivative in the direction `E`, or only the latter."""
    choose("expm_frechet", "method", method, dict.fromkeys([None, "SPS", "blockEnlarge"]))
    a, e = promote_inexact("expm_frechet", A, E)
    n = side("expm_frechet", a)
    if e.shape[-2:] != (n, n):
        raise ValueError(f"expm_frechet got matrices of different shapes, {a.shape} and {e.shape}.")
    a, e = broadcast_arrays(a, e)
    if method == "blockEnlarge":
        both = expm(concatenate([concatenate([a, e], -1), concatenate([zeros_like(a), a], -1)], -2))
        value, derivative = both[..., :n, :n], both[..., :n, n:]
    else:
        value, derivative = jvp(expm, (a,), (e,))
    return (value, derivative) if compute_expm else derivative


def _by_columns(column: Callable[[Array, Array], Array], like: Array) -> Array:
    """Fill a matrix from the left; `column(j, partial)` sees zeros from column j on."""
    fill = lambda x, j: (x.at[..., j].set(column(j, x)), None)
    start = zeros_like(like)
    return scan(fill, start, iota(dtypes.int32, like.shape[-1]))[0] if like.size else start


@composite("blocksize")
def sqrtm(A: ArrayLike, blocksize: int = 1) -> Array:
    """The principal square root, which is always complex."""
    if blocksize > 1:
        raise NotImplementedError("sqrtm has no blocked form; leave blocksize at 1.")
    t, z = schur(A, "complex")
    roots, tiny = sqrt(main_diagonal(t)), float(dtypes.finfo(t.dtype).tiny)

    def column(j: Array, u: Array) -> Array:
        """Above the diagonal, (u + u[j, j]) u[:, j] = t[:, j] (Björck and Hammarling, 1983)."""
        rows = broadcasted_iota(dtypes.int32, roots.shape, roots.ndim - 1)
        sums = roots + as_column(roots[..., j])
        # Two zero eigenvalues give 0 / 0, which is to be 0.
        system = select(offsets(u) == 0, as_row(select(sums == 0, tiny, sums)), u)
        above = triangular_solve(system, select(rows < j, t[..., j], 0), left_side=True)
        return select(rows == j, roots, above)

    return dot(z, _by_columns(column, t), adjoint(z))


@composite("method")
def solve_sylvester(
    A: ArrayLike, B: ArrayLike, C: ArrayLike, *, method: str = "schur", tol: float = 1e-8
) -> Array:
    """Solve `A @ x + x @ B = C`. It is NaN if eigenvalues of `A` and `-B` lie within `tol`."""
    a, b, c = promote_inexact("solve_sylvester", A, B, C)
    if c.shape[-2:] != (side("solve_sylvester", a), side("solve_sylvester", b)):
        raise ValueError(
            "solve_sylvester takes shapes (m, m), (n, n) and (m, n), got "
            f"{a.shape}, {b.shape} and {c.shape}."
        )
    solvers = {"schur": _sylvester_by_schur, "eigen": _sylvester_by_eig}
    solver = choose("solve_sylvester", "method", method, solvers)
    batch = broadcast_shapes(*[x.shape[:-2] for x in (a, b, c)])
    a, b, c = (broadcast_to(x, batch + x.shape[-2:]) for x in (a, b, c))
    x, sums = solver(a, b, convert(c, dtypes.to_complex(c.dtype)))
    return nan_unless((abs(sums) >= tol).all((-2, -1)), x if c.aval.kind == "c" else x.real)


def _sylvester_by_schur(a: Array, b: Array, c: Array) -> tuple[Array, Array]:
    """The solution, and the sums of the eigenvalues (Bartels and Stewart, 1972)."""
    (r, u), (s, v) = schur(a, "complex"), schur(b, "complex")
    rhs = dot(adjoint(u), c, v)

    def column(j: Array, y: Array) -> Array:
        system = r + s[..., j, j][..., None, None] * identity_like(r)
        rest = rhs[..., j] - dot(y, as_column(s[..., j]))[..., 0]
        return triangular_solve(system, rest, left_side=True)

    sums = as_column(main_diagonal(r)) + as_row(main_diagonal(s))
    return dot(u, _by_columns(column, rhs), adjoint(v)), sums


def _sylvester_by_eig(a: Array, b: Array, c: Array) -> tuple[Array, Array]:
    (of_a, u), (of_b, v) = eig(a), eig(b)
    sums = as_column(of_a) + as_row(of_b)
    return dot(u, solve_general(u, dot(c, v)) / sums, inverse(v)), sums
