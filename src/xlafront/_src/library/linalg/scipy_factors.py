"""The factorizations and solvers of `scipy.linalg`.

Arrays are immutable and failures give NaN, so `overwrite_*`, `check_finite`, `lwork`, `turbo` and
`debug`, which only permit SciPy to cut corners, change nothing.
"""

import functools
from typing import Any, Literal, overload

from xlafront._src.api.derivatives.custom_jvp import stop_gradient
from xlafront._src.api.derivatives.implicit import custom_linear_solve
from xlafront._src.api.staging.composite import composite
from xlafront._src.library.linalg import (
    condensed,
    determinants,
    lu as lax_lu,
    numpy_factors,
    numpy_solvers,
    qr as lax_qr,
    svd as lax_svd,
)
from xlafront._src.library.linalg.cholesky import cholesky_solve
from xlafront._src.library.linalg.eigen import hermitian_spectrum, index_range
from xlafront._src.library.linalg.lu import lu_pivots_to_permutation
from xlafront._src.library.linalg.matrices import (
    adjoint,
    as_row,
    choose,
    conjugated,
    dot,
    hermitian_part,
    identity_like,
    main_diagonal,
    matrix_operand,
    resized,
    solve_each,
    square_operand,
    take_rows,
)
from xlafront._src.library.linalg.polar import unitary_factor
from xlafront._src.library.linalg.qr import householder_product
from xlafront._src.library.linalg.routine import side
from xlafront._src.library.linalg.svd import SvdAlgorithm
from xlafront._src.library.linalg.triangular import triangular_solve
from xlafront._src.library.numpy.creation import zeros_like
from xlafront._src.library.numpy.diagonals import tril, triu
from xlafront._src.library.numpy.joining import concatenate
from xlafront._src.library.numpy.promotion import operand, promote_inexact
from xlafront._src.library.numpy.rearranging import roll
from xlafront._src.library.numpy.shapes import broadcast_arrays
from xlafront._src.library.numpy.sorting import argsort
from xlafront._src.ops.pointwise.elementwise import convert
from xlafront._src.ops.shape.creation import broadcasted_iota
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike

_OPERATIONS = {0: 0, "N": 0, 1: 1, "T": 1, 2: 2, "C": 2}


def _holds_vectors(a: Array, b: Array) -> bool:
    """Besides one vector, `b` may be a vector for each matrix of the batch."""
    return b.ndim == 1 or b.shape == a.shape[:-1]


def cholesky(
    a: ArrayLike, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> Array:
    """The Cholesky factor, from the same triangle of `a`."""
    return numpy_factors.cholesky(a, upper=not lower, symmetrize_input=False)


def cho_factor(
    a: ArrayLike, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Array, bool]:
    """The Cholesky factor and `lower`, for `cho_solve`."""
    return cholesky(a, lower), lower


def cho_solve(
    c_and_lower: tuple[ArrayLike, bool],
    b: ArrayLike,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Array:
    """Solve with the result of `cho_factor`."""
    c, b = promote_inexact("cho_solve", c_and_lower[0], b)
    solver = functools.partial(cholesky_solve, lower=bool(c_and_lower[1]))
    return solve_each("cho_solve", solver, c, b, vector=_holds_vectors(c, b))


def solve_triangular(
    a: ArrayLike,
    b: ArrayLike,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    debug: Any = None,
    check_finite: bool = True,
) -> Array:
    """Solve with one triangle of `a`, its transpose (`trans` 1 or "T") or adjoint (2 or "C")."""
    a, b = promote_inexact("solve_triangular", a, b)
    operation = choose("solve_triangular", "trans", trans, _OPERATIONS)
    solver = functools.partial(
        triangular_solve,
        left_side=True,
        lower=lower,
        transpose_a=operation > 0,
        conjugate_a=operation == 2,
        unit_diagonal=unit_diagonal,
    )
    return solve_each("solve_triangular", solver, a, b, vector=_holds_vectors(a, b))


def solve(
    a: ArrayLike,
    b: ArrayLike,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    debug: bool = False,
    check_finite: bool = True,
    assume_a: str = "gen",
) -> Array:
    """Solve `a @ x = b`. `assume_a="pos"` reads one triangle; "sym" and "her" read all of `a`."""
    kinds = {"gen": False, "sym": False, "her": False, "pos": True}
    if choose("solve", "assume_a", assume_a, kinds):
        return _solve_positive(a, b, bool(lower))
    return numpy_solvers.solve(a, b)


@composite("lower")
def _solve_positive(a: ArrayLike, b: ArrayLike, lower: bool) -> Array:
    def solver(a: Array, b: Array) -> Array:
        factor = cholesky(stop_gradient(a), lower)
        forward = lambda _, rhs: cholesky_solve(factor, rhs, lower)
        backward = lambda _, rhs: conjugated(cholesky_solve(factor, conjugated(rhs), lower))
        return custom_linear_solve(lambda x: dot(a, x), b, forward, backward)

    a, b = promote_inexact("solve", a, b)
    return solve_each("solve", solver, a, b, vector=b.ndim == 1)


def lu_factor(
    a: ArrayLike, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Array, Array]:
    """Both triangular factors in one matrix, and the row swaps, for `lu_solve`."""
    packed, pivots, _ = lax_lu.lu(matrix_operand("lu_factor", a))
    return packed, pivots


def lu_solve(
    lu_and_piv: tuple[Array, ArrayLike],
    b: ArrayLike,
    trans: int = 0,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Array:
    """Solve with the result of `lu_factor`, its transpose (`trans` 1) or its adjoint (2)."""
    packed, b = promote_inexact("lu_solve", lu_and_piv[0], b)
    pivots = convert(operand("lu_solve", lu_and_piv[1]), dtypes.int32)
    order = lu_pivots_to_permutation(pivots, side("lu_solve", packed))
    solver = functools.partial(
        lax_lu.lu_solve, trans=choose("lu_solve", "trans", trans, _OPERATIONS)
    )
    return solve_each("lu_solve", solver, packed, order, b, vector=_holds_vectors(packed, b))


def lu(
    a: ArrayLike, permute_l: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Array, ...]:
    """`(p, l, u)` with `a = p @ l @ u`, or with `permute_l`, `(p @ l, u)`."""
    packed, _, order = lax_lu.lu(matrix_operand("lu", a))
    m, n = packed.shape[-2:]
    l, u = tril(resized(packed, m, min(m, n)), -1), triu(resized(packed, min(m, n), n))
    l = l + identity_like(l)
    if permute_l:
        return take_rows(l, argsort(order)), u
    rows = broadcasted_iota(dtypes.int32, (*order.shape, m), order.ndim - 1)
    return convert(rows == as_row(order), dtypes.to_real(l.dtype)), l, u


def det(a: ArrayLike, overwrite_a: bool = False, check_finite: bool = True) -> Array:
    """The determinant."""
    return determinants.det(a)


def inv(a: ArrayLike, overwrite_a: bool = False, check_finite: bool = True) -> Array:
    """The inverse."""
    return numpy_solvers.inv(a)


def qr(
    a: ArrayLike,
    overwrite_a: bool = False,
    lwork: Any = None,
    mode: str = "full",
    pivoting: bool = False,
    check_finite: bool = True,
) -> tuple[Array, ...]:
    """`(q, r)`, then with `pivoting` the column order. `mode` is "full", "economic" or "r"."""
    full = choose("qr", "mode", mode, {"full": True, "economic": False, "r": True})
    found = lax_qr.qr(matrix_operand("qr", a), pivoting=pivoting, full_matrices=full)
    return found[1:] if mode == "r" else found


@overload
def svd(
    a: ArrayLike,
    full_matrices: bool = True,
    compute_uv: Literal[True] = True,
    overwrite_a: bool = False,
    check_finite: bool = True,
    lapack_driver: str = "gesdd",
) -> tuple[Array, Array, Array]: ...
@overload
def svd(
    a: ArrayLike,
    full_matrices: bool = True,
    *,
    compute_uv: Literal[False],
    overwrite_a: bool = False,
    check_finite: bool = True,
    lapack_driver: str = "gesdd",
) -> Array: ...
@overload
def svd(
    a: ArrayLike,
    full_matrices: bool = True,
    compute_uv: bool = True,
    overwrite_a: bool = False,
    check_finite: bool = True,
    lapack_driver: str = "gesdd",
) -> Any: ...
def svd(
    a: ArrayLike,
    full_matrices: bool = True,
    compute_uv: bool = True,
    overwrite_a: bool = False,
    check_finite: bool = True,
    lapack_driver: str = "gesdd",
) -> Any:
    """`(u, s, vh)`, or without `compute_uv` the singular values."""
    drivers = {"gesdd": SvdAlgorithm.DEFAULT, "gesvd": SvdAlgorithm.QR}
    return lax_svd.svd(
        matrix_operand("svd", a),
        full_matrices=full_matrices,
        compute_uv=compute_uv,
        algorithm=choose("svd", "lapack_driver", lapack_driver, drivers),
    )


@overload
def eigh(
    a: ArrayLike,
    b: ArrayLike | None = None,
    lower: bool = True,
    eigvals_only: Literal[False] = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    turbo: bool = True,
    eigvals: tuple[int, int] | None = None,
    type: int = 1,
    check_finite: bool = True,
) -> tuple[Array, Array]: ...
@overload
def eigh(
    a: ArrayLike,
    b: ArrayLike | None = None,
    lower: bool = True,
    *,
    eigvals_only: Literal[True],
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    turbo: bool = True,
    eigvals: tuple[int, int] | None = None,
    type: int = 1,
    check_finite: bool = True,
) -> Array: ...
@overload
def eigh(
    a: ArrayLike,
    b: ArrayLike | None = None,
    lower: bool = True,
    eigvals_only: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    turbo: bool = True,
    eigvals: tuple[int, int] | None = None,
    type: int = 1,
    check_finite: bool = True,
) -> Any: ...
def eigh(
    a: ArrayLike,
    b: ArrayLike | None = None,
    lower: bool = True,
    eigvals_only: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    turbo: bool = True,
    eigvals: tuple[int, int] | None = None,
    type: int = 1,
    check_finite: bool = True,
) -> Any:
    """The eigenvalues and eigenvectors of the Hermitian part of `a`.

    With a positive definite `b`, `type` 1 solves `a v = w b v`, 2 `a b v = w v` and 3
    `b a v = w v`. `eigvals` holds the first and the last index wanted.
    """
    choose("eigh", "type", type, dict.fromkeys([1, 2, 3]))
    x = square_operand("eigh", a)
    if b is not None:
        x, b = broadcast_arrays(*promote_inexact("eigh", x, b))
        l = numpy_factors.cholesky(b)
        divide = functools.partial(triangular_solve, l, left_side=True, lower=True)
        if type == 1:
            x = triangular_solve(l, divide(x), lower=True, transpose_a=True, conjugate_a=True)
        else:
            x = dot(adjoint(l), x, l)
    *vectors, w = hermitian_spectrum(x, lower, True, not eigvals_only)
    if eigvals is not None:
        chosen = index_range("eigh", (eigvals[0], eigvals[1] + 1), w.shape[-1])
        *vectors, w = (part[..., chosen] for part in (*vectors, w))
    if eigvals_only:
        return w
    (v,) = vectors
    if b is not None:
        v = dot(l, v) if type == 3 else divide(v, transpose_a=True, conjugate_a=True)
    return w, v


def schur(a: ArrayLike, output: str = "real") -> tuple[Array, Array]:
    """`(t, z)` with `a = z @ t @ z.conj().mT`; `output="complex"` makes `t` triangular."""
    x = square_operand("schur", a)
    dtype = choose(
        "schur", "output", output, {"real": x.dtype, "complex": dtypes.to_complex(x.dtype)}
    )
    t, z = condensed.schur(convert(x, dtype))
    return t, z


@overload
def hessenberg(
    a: ArrayLike,
    *,
    calc_q: Literal[False] = False,
    overwrite_a: bool = False,
    check_finite: bool = True,
) -> Array: ...
@overload
def hessenberg(
    a: ArrayLike, *, calc_q: Literal[True], overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Array, Array]: ...
@overload
def hessenberg(
    a: ArrayLike, *, calc_q: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> Any: ...
@composite("calc_q", "overwrite_a", "check_finite")
def hessenberg(
    a: ArrayLike, *, calc_q: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> Any:
    """The upper Hessenberg form `h`; with `calc_q`, `(h, q)` with `a = q @ h @ q.conj().mT`."""
    packed, taus = condensed.hessenberg(square_operand("hessenberg", a))
    if not calc_q:
        return triu(packed, -1)
    # One column further right, the reflectors are those of a QR factorization that begins idly.
    idle = zeros_like(main_diagonal(packed)[..., :1])
    q = householder_product(roll(packed, 1, -1), concatenate([idle, taus], -1))
    return triu(packed, -1), q


@composite("side", "method", "eps", "max_iterations")
def polar(
    a: ArrayLike,
    side: str = "right",
    *,
    method: str = "qdwh",
    eps: float | None = None,
    max_iterations: int | None = None,
) -> tuple[Array, Array]:
    """The unitary `u` and the positive semidefinite `p` with `a = u @ p`, or `p @ u` for "left"."""
    x = matrix_operand("polar", a)
    right = choose("polar", "side", side, {"right": True, "left": False})
    by_svd = choose("polar", "method", method, {"qdwh": False, "svd": True})
    unitary = unitary_factor(x, by_svd, eps, max_iterations)
    return unitary, hermitian_part(dot(adjoint(unitary), x) if right else dot(x, adjoint(unitary)))
