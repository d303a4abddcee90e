"""The LU factorization with row pivoting, and general linear systems."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from xlafront._src.api.derivatives.custom_jvp import stop_gradient
from xlafront._src.api.derivatives.implicit import custom_linear_solve
from xlafront._src.api.flow.scan import scan
from xlafront._src.backend.emit import Emitter, Value
from xlafront._src.core.primitive import Primitive
from xlafront._src.library.linalg import unrolled
from xlafront._src.library.linalg.matrices import as_column, dot, identity_like, resized, take_rows
from xlafront._src.library.linalg.routine import host_lapack, kernel, routine, xla_builtin
from xlafront._src.library.linalg.triangular import triangular_solve
from xlafront._src.library.numpy.diagonals import tril, triu
from xlafront._src.library.numpy.sorting import argsort
from xlafront._src.ops.pointwise.elementwise import select
from xlafront._src.ops.shape.broadcasting import batch_all_first
from xlafront._src.ops.shape.creation import broadcasted_iota, iota
from xlafront._src.ops.shape.shapes import move_axis
from xlafront._src.transforms.jvp import zero_for
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import as_array
from xlafront._src.values.sizes.dims import as_size, is_symbolic_dim
from xlafront._src.values.types import ShapedArray

_UNROLLED_SWAPS = 8


def lu(x: ArrayLike) -> list[Array]:
    """The LU decomposition with partial pivoting: `x[permutation] = l @ u`.

    Args:
        x: of shape (..., m, n).

    Returns:
        `[lu, pivots, permutation]`: both factors in one matrix, without the unit diagonal of `l`;
        the `min(m, n)` row swaps; and the order of the `m` rows that they give.
    """
    return lu_p.bind(as_array(x))


def lu_pivots_to_permutation(pivots: ArrayLike, permutation_size: int) -> Array:
    """The order of the rows after swapping each row `i` with row `pivots[i]` in turn.

    Args:
        pivots: integers of shape (..., k), as `lu` returns them.
        permutation_size: the number of rows, at least `k`.

    Returns:
        Integers of shape (..., permutation_size).
    """
    size = as_size(permutation_size)
    return lu_pivots_to_permutation_p.bind(as_array(pivots), permutation_size=size)


def _permutation_type(pivots: ShapedArray, *, permutation_size: int) -> ShapedArray:
    if pivots.dtype != dtypes.int32 or not pivots.ndim or pivots.shape[-1] > permutation_size:
        raise ValueError(
            "lu_pivots_to_permutation takes int32 vectors no longer than permutation_size "
            f"({permutation_size}), got {pivots}."
        )
    return ShapedArray((*pivots.shape[:-1], permutation_size), dtypes.int32)


# Both rules follow every final position back through the swaps, which needs no indexing.
def _permutation_numpy(pivots: np.ndarray, *, permutation_size: int) -> np.ndarray:
    order = np.arange(permutation_size, dtype=np.int32)
    for i in reversed(range(pivots.shape[-1])):
        pivot = pivots[..., i, None]
        order = np.where(order == i, pivot, np.where(order == pivot, i, order))
    return np.broadcast_to(order, (*pivots.shape[:-1], permutation_size))


def _permutation(pivots: Array, *, permutation_size: int) -> Array:
    def swap(order: Array, step: tuple[Any, Array]) -> tuple[Array, None]:
        i, pivot = step[0], as_column(step[1])
        return select(order == i, pivot, select(order == pivot, i, order)), None

    *batch, count = pivots.shape
    order = broadcasted_iota(dtypes.int32, (*batch, permutation_size), len(batch))
    if is_symbolic_dim(count) or count > _UNROLLED_SWAPS:
        steps = iota(dtypes.int32, count), move_axis(pivots, len(batch), 0)
        return scan(swap, order, steps, reverse=True)[0]
    for i in reversed(range(count)):
        order = swap(order, (i, pivots[..., i]))[0]
    return order


def _lower_permutation(ctx: Emitter, out: ShapedArray, pivots: Value, **params: int) -> Value:
    """On a GPU, each step of the expansion would be a launch of its own."""
    if ctx.platform != "gpu" or not pivots.aval.size:
        return ctx.call(_permutation, pivots, **params)
    name, rank = "lu_pivots_to_permutation", out.ndim - 1
    return kernel(ctx, name, [pivots], [out], overwrites=(), batch_rank=rank)[0]


lu_pivots_to_permutation_p: Primitive = Primitive(
    "lu_pivots_to_permutation",
    infer=_permutation_type,
    numpy=_permutation_numpy,
    lower=_lower_permutation,
    expand=_permutation,
    batch=lambda args, axes, **params: (
        lu_pivots_to_permutation_p.bind(*batch_all_first(args, axes), **params),
        0,
    ),
)


def _numpy(x: np.ndarray) -> list[Any]:
    packed, pivots, _ = host_lapack("getrf", x)(x)
    order = list(range(len(x)))
    for i, pivot in enumerate(pivots.tolist()):
        order[i], order[pivot] = order[pivot], order[i]
    return [packed, pivots, order]


def _lower_getrf(ctx: Emitter, out: list[ShapedArray], x: Value) -> list[Value]:
    if results := unrolled.lower_lu(ctx, out[:2], x):
        packed, pivots = results
    else:
        # The status only tells of a zero pivot, with which the factors are still right.
        status = out[1].update(out[1].shape[:-1])
        packed, pivots, _ = kernel(ctx, "getrf", [x], [*out[:2], status])
        pivots = ctx.call(lambda from_one: from_one - 1, pivots)
    order = ctx.call(lu_pivots_to_permutation, pivots, permutation_size=out[2].shape[-1])
    return [packed, pivots, order]


def _jvp(primals: Sequence[Array], tangents: Sequence[Array]) -> Any:
    packed, pivots, order = lu(primals[0])
    m, n = packed.shape[-2:]
    # Completed by the identity to square matrices, both factors can be inverted.
    l = resized(tril(packed, -1), m, m)
    l = l + identity_like(l)
    u = resized(triu(packed), n, n)
    if m < n:
        u = select(as_column(iota(dtypes.int32, n)) < m, u, identity_like(u))
    if m <= n:  # Nothing is divided by the last pivot, so it cancels, and may be zero.
        is_last = (as_column(iota(dtypes.int32, n)) == m - 1) & (identity_like(u) == 1)
        u = select(is_last & (u == 0), 1, u)
    dx = take_rows(tangents[0], order)
    dx = triangular_solve(l, dx, left_side=True, lower=True, unit_diagonal=True)
    both = triangular_solve(u, dx)  # l^-1 dl below the diagonal, du u^-1 on and above it.
    tangent = dot(l, tril(both, -1)) + dot(triu(both), u)
    return [packed, pivots, order], [tangent, zero_for(pivots), zero_for(order)]


lu_p: Primitive = routine(
    "lu",
    (2,),
    lambda x: [(x.shape, x.dtype), ((min(x.shape),), dtypes.int32), (x.shape[:1], dtypes.int32)],
    _numpy,
    {"cpu": _lower_getrf, "gpu": _lower_getrf, "tpu": xla_builtin("LuDecomposition")},
    jvp=_jvp,
)


def lu_solve(packed: Array, order: Array, b: Array, trans: int = 0) -> Array:
    """Solve with a factorized matrix (`trans` 0), its transpose (1) or its adjoint (2)."""
    flags = {"left_side": True, "transpose_a": trans > 0, "conjugate_a": trans == 2}
    with_l = lambda x: triangular_solve(packed, x, lower=True, unit_diagonal=True, **flags)
    with_u = lambda x: triangular_solve(packed, x, **flags)
    if trans:
        return take_rows(with_l(with_u(b)), argsort(order))
    return with_u(with_l(take_rows(b, order)))


def solve_general(a: Array, b: Array) -> Array:
    """`a^-1 b` for equal batch shapes. All its derivatives reuse one factorization."""
    packed, _, order = lu(stop_gradient(a))
    return custom_linear_solve(
        lambda x: dot(a, x),
        b,
        lambda _, rhs: lu_solve(packed, order, rhs),
        lambda _, rhs: lu_solve(packed, order, rhs, 1),
    )


def inverse(a: Array) -> Array:
    return solve_general(a, identity_like(a))
