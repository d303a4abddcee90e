"""Diagonals and triangles of matrices."""

import operator
from typing import Any

from xlafront._src.api.staging.fused import fused
from xlafront._src.library.numpy.promotion import operand
from xlafront._src.library.numpy.shapes import moveaxis, ravel
from xlafront._src.ops.parallel.placement import place
from xlafront._src.ops.pointwise.arithmetic import clamp
from xlafront._src.ops.pointwise.elementwise import select
from xlafront._src.ops.shape.creation import broadcasted_iota, cast
from xlafront._src.ops.shape.layout import collapse
from xlafront._src.ops.shape.shapes import reshape
from xlafront._src.ops.shape.slicing import pad, slice_in_dim
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import scalar_like
from xlafront._src.values.dtypes import DTypeLike
from xlafront._src.values.sizes.dims import any_symbolic, max_dim, min_dim
from xlafront._src.values.types import as_shape


def _row_and_column(name: str, rows: int, columns: int | None, k: Any) -> tuple[Array, Array]:
    """Indices that broadcast to a matrix, and are equal on its `k`th diagonal."""
    rows, columns = as_shape((rows, rows if columns is None else columns))
    if rows < 0 or columns < 0:
        raise ValueError(f"{name}: sizes cannot be negative, got {rows} and {columns}.")
    row = broadcasted_iota(dtypes.int32, (rows, 1), 0)
    column = broadcasted_iota(dtypes.int32, (1, columns), 1)
    if type(k) is int:
        return (row + max_dim(-rows, min_dim(k, columns)) if k else row), column
    k = operand(name, k)
    if k.ndim or k.aval.kind not in "iu":
        raise ValueError(f"{name}: k must be an integer scalar, got {k.aval}.")
    # Limited first, since neither the cast nor the sum may wrap.
    if k.itemsize >= 4:
        k = clamp(0 if k.aval.kind == "u" else -rows, k, columns)
    return row + cast(k, dtypes.int32), column


def eye(
    N: int, M: int | None = None, k: Any = 0, dtype: DTypeLike = None, *, device: Any = None
) -> Array:
    """A matrix with ones on the `k`th diagonal. `k` may be traced."""
    row, column = _row_and_column("eye", N, M, k)
    dtype = dtypes.requested_dtype(float if dtype is None else dtype, "eye")
    return place(cast(row == column, dtype), device)


def identity(n: int, dtype: DTypeLike = None) -> Array:
    """The identity matrix."""
    return eye(n, dtype=dtype)


def tri(N: int, M: int | None = None, k: Any = 0, dtype: DTypeLike = None) -> Array:
    """A matrix with ones on and below the `k`th diagonal."""
    row, column = _row_and_column("tri", N, M, k)
    return cast(row >= column, dtypes.requested_dtype(float if dtype is None else dtype, "tri"))


def _triangle(name: str, m: ArrayLike, k: Any, keeps: Any) -> Array:
    x = operand(name, m)
    if x.ndim < 2:
        raise ValueError(f"{name} needs at least two axes, got shape {x.shape}.")
    return select(keeps(*_row_and_column(name, x.shape[-2], x.shape[-1], k)), x, scalar_like(x, 0))


@fused("m", "k")
def tril(m: ArrayLike, k: Any = 0) -> Array:
    """Zero the elements above the `k`th diagonal of the last two axes."""
    return _triangle("tril", m, k, operator.ge)


@fused("m", "k")
def triu(m: ArrayLike, k: Any = 0) -> Array:
    """Zero the elements below the `k`th diagonal of the last two axes."""
    return _triangle("triu", m, k, operator.le)


@fused("a")
def diagonal(a: ArrayLike, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    """A diagonal of the matrices that two axes span, as the last axis."""
    x, offset = operand("diagonal", a), operator.index(offset)
    if x.ndim < 2:
        raise ValueError(f"diagonal needs at least two axes, got shape {x.shape}.")
    x = moveaxis(x, (axis1, axis2), (-2, -1))
    rows, columns = x.shape[-2:]
    row, column = max(-offset, 0), max(offset, 0)
    count = max_dim(min_dim(rows - row, columns - column), 0)
    if any_symbolic(rows, columns):
        positions = broadcasted_iota(dtypes.int32, (count,), 0)
        return x[..., positions + row, positions + column]
    # In a flattened matrix, a diagonal is a strided slice.
    start = row * columns + column
    start, stop = (start, start + (count - 1) * (columns + 1) + 1) if count > 0 else (0, 0)
    return slice_in_dim(collapse(x, -2), start, stop, columns + 1, axis=-1)


@fused("v")
def diag(v: ArrayLike, k: int = 0) -> Array:
    """The `k`th diagonal of a matrix, or the matrix that has a vector as that diagonal."""
    x, k = operand("diag", v), operator.index(k)
    if x.ndim == 2:
        return diagonal(x, k)
    if x.ndim != 1:
        raise ValueError(f"diag takes a vector or a matrix, got shape {x.shape}.")
    size, zero = x.shape[0] + abs(k), scalar_like(x, 0)
    column = pad(x, zero, [(max(-k, 0), max(k, 0), 0)]) if k else x
    return select(eye(size, k=k, dtype=bool), reshape(column, (size, 1)), zero)


def diagflat(v: ArrayLike, k: int = 0) -> Array:
    """The matrix that has the elements of `v` as its `k`th diagonal."""
    x = operand("diagflat", v)
    return diag(ravel(cast(x, x.dtype)), k)
