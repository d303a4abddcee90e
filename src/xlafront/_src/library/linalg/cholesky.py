"""The Cholesky factorization."""

from collections.abc import Sequence
from typing import Any

from xlafront._src.api.flow.scan import scan
from xlafront._src.api.staging.composite import composite
from xlafront._src.backend.emit import Emitter, Value
from xlafront._src.core.primitive import Primitive
from xlafront._src.core.tiling_rules import by_position
from xlafront._src.library.linalg import unrolled
from xlafront._src.library.linalg.matrices import (
    as_column,
    dot,
    from_triangle,
    hermitian_part,
    identity_like,
    main_diagonal,
    offsets,
    transposed,
)
from xlafront._src.library.linalg.routine import host_lapack, kernel, routine, side, succeeded
from xlafront._src.library.linalg.triangular import triangular_solve
from xlafront._src.library.numpy.diagonals import tril, triu
from xlafront._src.library.numpy.transcendental import hypot
from xlafront._src.ops.pointwise.elementwise import FLOAT, INEXACT, common_dtype, select
from xlafront._src.ops.shape.creation import iota
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import as_array
from xlafront._src.values.types import ShapedArray


def cholesky(x: ArrayLike, *, symmetrize_input: bool = True) -> Array:
    """The Cholesky factor of a Hermitian, positive definite matrix.

    Args:
        x: of shape (..., n, n).
        symmetrize_input: average `x` with its adjoint. Otherwise the value and the derivative read
            only the lower triangle.

    Returns:
        The lower triangular `l` with `x = l @ l.conj().mT`. It holds NaN if `x` is not positive
        definite.
    """
    x = as_array(x)
    side("cholesky", x)
    return tril(cholesky_p.bind(hermitian_part(x) if symmetrize_input else x)[0])


def _lower_cpu(ctx: Emitter, out: list[ShapedArray], x: Value) -> list[Value]:
    if results := unrolled.lower_cholesky(ctx, out, x):
        return results
    return kernel(ctx, "potrf", [x], out, status=True, uplo="L")


def _lower_accelerator(ctx: Emitter, out: list[ShapedArray], x: Value) -> list[Value]:
    if x.aval.kind == "c":  # Unlike LAPACK, cuSOLVER keeps the diagonal's imaginary part.
        x = ctx.call(from_triangle, x, lower=True)
    if ctx.platform == "gpu":  # StableHLO's own is undefined for a matrix that is not positive.
        return kernel(ctx, "potrf", [x], out, status=True, lower=True)
    return ctx.op("stablehlo.cholesky", [x], out, "lower = true")


def _jvp(primals: Sequence[Array], tangents: Sequence[Array]) -> Any:
    l = tril(cholesky_p.bind(*primals)[0])
    dx = from_triangle(tangents[0], lower=True)
    dx = triangular_solve(l, dx, left_side=True, lower=True)
    whitened = triangular_solve(l, dx, lower=True, transpose_a=True, conjugate_a=True)
    # This is z + z^H for the lower triangular z = l^-1 dl.
    return [l], [dot(l, tril(whitened) * (1 - identity_like(l) * 0.5))]


# Only the lower triangle of its result means anything.
cholesky_p: Primitive = routine(
    "cholesky",
    (2,),
    lambda x: [((side("cholesky", x),) * 2, x.dtype)],
    lambda x: succeeded(*host_lapack("potrf", x)(x, lower=True)),
    {"cpu": _lower_cpu, "gpu": _lower_accelerator, "tpu": _lower_accelerator},
    jvp=_jvp,
)


def cholesky_solve(factor: Array, b: Array, lower: bool) -> Array:
    """Solve with the matrix whose Cholesky factor is given."""
    for flip in (not lower, lower):
        b = triangular_solve(
            factor, b, left_side=True, lower=lower, transpose_a=flip, conjugate_a=flip
        )
    return b


@composite()
def cholesky_update(r_matrix: ArrayLike, w_vector: ArrayLike) -> Array:
    """Update a Cholesky factor by a matrix of rank one, in quadratic time.

    Args:
        r_matrix: a real upper triangular `r`, of shape (n, n).
        w_vector: a vector `w` of the same dtype, of shape (n,).

    Returns:
        The upper factor of `r.T @ r + outer(w, w)`, with a non-negative diagonal.
    """
    r, w = as_array(r_matrix), as_array(w_vector)
    common_dtype("cholesky_update", [r.aval, w.aval], FLOAT)
    if w.ndim != 1 or r.shape != w.shape * 2:
        raise ValueError(
            f"cholesky_update takes shapes (n, n) and (n,), got {r.shape} and {w.shape}."
        )
    return cholesky_update_p.bind(r, w) if w.size else r


def _update_by_rotations(r: Array, w: Array) -> Array:
    def rotate(w: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
        k, row = step
        length = hypot(row[k], w[k])
        divisor = select(length == 0, 1, length)
        cosine, sine = select(length == 0, 1, row[k] / divisor), w[k] / divisor
        return cosine * w - sine * row, cosine * row + sine * w

    return triu(scan(rotate, w, (iota(dtypes.int32, len(w)), r))[1])


def _with_positive_diagonal(r: Array) -> Array:
    return triu(select(as_column(main_diagonal(r)) < 0, -r, r))


def _lower_update(ctx: Emitter, out: ShapedArray, r: Value, w: Value) -> Value:
    """jaxlib's CUDA kernel leaves alone the lower triangle, and rows that need no rotation."""
    if ctx.platform != "gpu" or out.dtype not in (dtypes.float32, dtypes.float64):
        return ctx.call(_update_by_rotations, r, w)
    operands = [ctx.call(_with_positive_diagonal, r), w]
    results, aliases = [out, w.aval], [(0, 0), (1, 1)]
    return ctx.custom_call("cu_cholesky_update_ffi", operands, results, aliases=aliases)[0]


cholesky_update_p = Primitive(
    "cholesky_update",
    infer=lambda r, w: ShapedArray(r.shape, r.dtype, r.weak_type and w.weak_type),
    tiling=lambda out, r, w: by_position(out, r),
    lower=_lower_update,
    expand=_update_by_rotations,
)


@composite("alpha", "beta", "symmetrize_output")
def symmetric_product(
    a_matrix: ArrayLike,
    c_matrix: ArrayLike,
    *,
    alpha: float = 1.0,
    beta: float = 0.0,
    symmetrize_output: bool = False,
) -> Array:
    """`alpha * a @ a.mT + beta * c`.

    Args:
        a_matrix, c_matrix: `a` and `c`, of shapes (..., n, k) and (..., n, n) and one dtype.
        alpha, beta: scalar weights.
        symmetrize_output: mirror the result's lower triangle into its upper one.

    Returns:
        An array like `c_matrix`.
    """
    a, c = as_array(a_matrix), as_array(c_matrix)
    common_dtype("symmetric_product", [a.aval, c.aval], INEXACT)
    if a.ndim < 2 or c.shape != (*a.shape[:-1], a.shape[-2]):
        raise ValueError(
            f"symmetric_product takes shapes (..., n, k) and (..., n, n), got {a.shape} and "
            f"{c.shape}."
        )
    result = alpha * dot(a, transposed(a)) + beta * c
    return select(offsets(c) <= 0, result, transposed(result)) if symmetrize_output else result
