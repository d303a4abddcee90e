"""Triangular systems."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from xlafront._src.backend.emit import Emitter, Value
from xlafront._src.base.scipy_kernels import scipy_function
from xlafront._src.core.primitive import Params, Primitive, Zero, is_undefined_primal
from xlafront._src.core.tiling_rules import Claim, claims
from xlafront._src.library.linalg import unrolled
from xlafront._src.library.linalg.matrices import adjoint, conjugated, dot, transposed
from xlafront._src.library.linalg.routine import LAPACK_PREFIXES, OneResult, kernel, routine, side
from xlafront._src.library.numpy.diagonals import tril, triu
from xlafront._src.ops.pointwise.elementwise import add_tangents, convert
from xlafront._src.ops.shape.broadcasting import batch_all_first
from xlafront._src.ops.shape.shapes import Batched, expand_dims, move_axis, reshape, squeeze
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import as_array
from xlafront._src.values.types import ShapedArray


def triangular_solve(
    a: ArrayLike,
    b: ArrayLike,
    *,
    left_side: bool = False,
    lower: bool = False,
    transpose_a: bool = False,
    conjugate_a: bool = False,
    unit_diagonal: bool = False,
) -> Array:
    """Solve `x @ op(a) = b` or `op(a) @ x = b`, for a triangular `a`.

    Args:
        a: of shape (..., n, n). Only one triangle is read.
        b: matrices or vectors, with the dtype and the leading axes of `a`.
        left_side: solve `op(a) @ x = b`. The default is the other equation.
        lower: read the lower triangle, and not the upper one.
        transpose_a, conjugate_a: what `op` does.
        unit_diagonal: take the diagonal to be ones, without reading it.

    Returns:
        `x`, an array like `b`.
    """
    a, b = as_array(a), as_array(b)
    dtype, vector = b.dtype, b.ndim == a.ndim - 1 > 0
    if a.dtype == dtype and dtype in (dtypes.float16, dtypes.bfloat16):
        a, b = convert(a, dtypes.float32), convert(b, dtypes.float32)
    axis = (-1 if left_side else -2,)
    (x,) = triangular_solve_p.bind(
        conjugated(a) if conjugate_a and not transpose_a else a,
        expand_dims(b, axis) if vector else b,
        left_side=bool(left_side),
        lower=bool(lower),
        transpose_a=bool(transpose_a),
        conjugate_a=bool(conjugate_a and transpose_a and a.aval.kind == "c"),
        unit_diagonal=bool(unit_diagonal),
    )
    return convert(squeeze(x, axis) if vector else x, dtype, x.weak_type)


def _results(a: ShapedArray, b: ShapedArray, *, left_side: bool, **params: bool) -> list[OneResult]:
    if side("triangular_solve", a) != b.shape[0 if left_side else 1]:
        raise TypeError(f"triangular_solve got incompatible matrices, {a.shape} and {b.shape}.")
    if params["conjugate_a"] and not params["transpose_a"]:
        raise ValueError("triangular_solve_p conjugates only a matrix that it also transposes.")
    return [(b.shape, b.dtype)]


def _operation(params: Params) -> int:
    """0 for the matrix as it is, 1 for its transpose, 2 for its adjoint."""
    return params["transpose_a"] + params["conjugate_a"]


def _numpy(a: np.ndarray, b: np.ndarray, **params: bool) -> list[np.ndarray]:
    trsm = scipy_function("scipy.linalg.blas", f"{LAPACK_PREFIXES[a.dtype]}trsm")
    flags = not params["left_side"], params["lower"], _operation(params), params["unit_diagonal"]
    return [trsm(1, a, b, *flags)]


def _lower_cpu(ctx: Emitter, out: list[ShapedArray], a: Value, b: Value, **params: bool) -> Any:
    if results := unrolled.lower_solve(ctx, out, a, b, **params):
        return results
    return kernel(
        ctx,
        "trsm",
        [a, b],
        out,
        overwrites=[1],
        side="L" if params["left_side"] else "R",
        uplo="L" if params["lower"] else "U",
        trans_x="NTC"[_operation(params)],
        diag="U" if params["unit_diagonal"] else "N",
    )


def _lower_hlo(ctx: Emitter, out: list[ShapedArray], a: Value, b: Value, **params: bool) -> Any:
    flags = [f"{x} = {str(params[x]).lower()}" for x in ("left_side", "lower", "unit_diagonal")]
    operation = ("NO_TRANSPOSE", "TRANSPOSE", "ADJOINT")[_operation(params)]
    flags.append(f"transpose_a = #stablehlo<transpose {operation}>")
    return ctx.op("stablehlo.triangular_solve", [a, b], out, ", ".join(flags))


def _jvp(primals: Sequence[Array], tangents: Sequence[Any], **params: bool) -> Any:
    (a, b), (da, db) = primals, tangents
    (x,) = triangular_solve_p.bind(a, b, **params)
    if type(da) is not Zero:
        skipped = int(params["unit_diagonal"])
        da = tril(da, -skipped) if params["lower"] else triu(da, skipped)
        if params["transpose_a"]:
            da = adjoint(da) if params["conjugate_a"] else transposed(da)
        db = add_tangents(db, dot(da, -x) if params["left_side"] else dot(-x, da))
    return [x], triangular_solve_p.bind(a, db, **params)


def _transpose(cts: Sequence[Array], a: Any, b: Any, **params: bool) -> list[Any]:
    if is_undefined_primal(a):
        raise TypeError("Cannot transpose triangular_solve in its matrix: it is not linear.")
    return [
        None,
        triangular_solve(a, cts[0], **params | {"transpose_a": not params["transpose_a"]}),
    ]


def _slicewise(a: ShapedArray, b: ShapedArray, **params: bool) -> tuple[int, Sequence[int]]:
    return 1, [*range(b.ndim - 2), b.ndim - (1 if params["left_side"] else 2)]


def _batch(args: Sequence[Array], axes: Sequence[Any], **params: bool) -> Batched:
    if axes[0] is not None:
        return triangular_solve_p.bind(*batch_all_first(args, axes), **params), [0]
    # The lanes share one matrix, so they become further right-hand sides.
    a, b = args
    at = a.ndim - (1 if params["left_side"] else 2)
    b = move_axis(b, axes[1], at)
    merged = reshape(b, (*b.shape[:at], b.shape[at] * b.shape[at + 1], *b.shape[at + 2 :]))
    return [reshape(triangular_solve_p.bind(a, merged, **params)[0], b.shape)], [at]


def _tiling(out: ShapedArray, a: ShapedArray, b: ShapedArray, **params: bool) -> Iterator[Claim]:
    """As for a product of the two."""
    pair = [out.ndim - 2, None] if params["left_side"] else [None, out.ndim - 1]
    yield from claims(b, range(out.ndim))
    yield from claims(a, [*range(out.ndim - 2), *pair[:: -1 if params["transpose_a"] else 1]])


triangular_solve_p: Primitive = routine(
    "triangular_solve",
    (2, 2),
    _results,
    _numpy,
    {"cpu": _lower_cpu, "gpu": _lower_hlo, "tpu": _lower_hlo},
    tiling=_tiling,
    jvp=_jvp,
    transpose=_transpose,
    slicewise=_slicewise,
    batch=_batch,
)
