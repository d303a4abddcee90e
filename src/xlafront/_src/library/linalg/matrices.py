"""Small helpers for arrays whose last two axes are matrices."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from xlafront._src.library.linalg.routine import side
from xlafront._src.library.numpy.diagonals import diagonal
from xlafront._src.library.numpy.index.taking import take_along_axis
from xlafront._src.library.numpy.products import matmul
from xlafront._src.library.numpy.promotion import promote_inexact
from xlafront._src.library.numpy.vectorize import vectorize
from xlafront._src.ops.pointwise.elementwise import convert, select
from xlafront._src.ops.shape.broadcasting import broadcast_to
from xlafront._src.ops.shape.creation import broadcasted_iota
from xlafront._src.ops.shape.shapes import expand_dims, move_axis, squeeze
from xlafront._src.ops.shape.slicing import pad
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import scalar_like

T = TypeVar("T")


def dot(*factors: Array) -> Array:
    """The product from left to right, at full precision on every platform."""
    return functools.reduce(functools.partial(matmul, precision="highest"), factors)


def transposed(x: Array) -> Array:
    return move_axis(x, x.ndim - 1, x.ndim - 2)


def conjugated(x: Array) -> Array:
    return x.conj() if x.aval.kind == "c" else x


def adjoint(x: Array) -> Array:
    return conjugated(transposed(x))


def hermitian_part(x: Array) -> Array:
    return (x + adjoint(x)) * 0.5


def as_row(x: Array) -> Array:
    return expand_dims(x, (-2,))


def as_column(x: Array) -> Array:
    return expand_dims(x, (-1,))


def offsets(x: Array) -> Array:
    """Column minus row, for one matrix of `x`."""
    shape = x.shape[-2:]
    return broadcasted_iota(dtypes.int32, shape, 1) - broadcasted_iota(dtypes.int32, shape, 0)


def identity_like(x: Array) -> Array:
    return broadcast_to(convert(offsets(x) == 0, x.dtype), x.shape)


def main_diagonal(x: Array) -> Array:
    return diagonal(x, 0, -2, -1)


def from_triangle(x: Array, lower: bool) -> Array:
    """The Hermitian matrix that LAPACK sees when it reads one triangle."""
    offset = offsets(x)
    full = select(offset <= 0 if lower else offset >= 0, x, adjoint(x))
    return select(offset == 0, hermitian_part(x), full) if x.aval.kind == "c" else full


def resized(x: Array, rows: int, columns: int) -> Array:
    """Cut each matrix, or extend it with zeros."""
    if x.shape[-2:] == (rows, columns):
        return x
    changes = [0] * (x.ndim - 2) + [rows - x.shape[-2], columns - x.shape[-1]]
    return pad(x, scalar_like(x, 0), [(0, change, 0) for change in changes])


def inverse_gaps(values: Array) -> Array:
    """1 / (values[j] - values[i]) at (i, j), and zero on the diagonal."""
    gaps = as_row(values) - as_column(values)
    same = offsets(gaps) == 0
    return select(same, 0, 1 / select(same, 1, gaps))


def take_rows(x: Array, rows: Array) -> Array:
    return take_along_axis(x, as_column(rows), -2, mode="promise_in_bounds")


def solve_each(name: str, solver: Callable[..., Array], *args: Array, vector: bool) -> Array:
    """Apply `solver(a, ..., b)`, which wants equal batch shapes, with broadcasting.

    The operands between the first and the last are vectors; `vector` says whether `b` is one too.
    """
    a, *middle, b = args
    matrix = as_column(b) if vector and b.ndim else b
    if matrix.ndim < 2 or matrix.shape[-2] != side(name, a):
        raise ValueError(f"{name}: shapes {a.shape} and {b.shape} do not form a linear system.")
    if a.shape[:-2] != matrix.shape[:-2]:
        # Under vmap, a matrix that the batch shares is factorized once.
        solver = vectorize(solver, signature=f"(n,n),{'(n),' * len(middle)}(n,k)->(n,k)")
    x = solver(a, *middle, matrix)
    return squeeze(x, (-1,)) if vector else x


def matrix_operand(name: str, a: ArrayLike) -> Array:
    (x,) = promote_inexact(name, a)
    if x.ndim < 2:
        raise ValueError(f"{name} takes matrices, shape (..., m, n), got shape {x.shape}.")
    return x


def square_operand(name: str, a: ArrayLike) -> Array:
    (x,) = promote_inexact(name, a)
    side(name, x)
    return x


def choose(name: str, option: str, value: Any, choices: Mapping[Any, T]) -> T:
    """What a string option stands for."""
    if value not in choices:
        raise ValueError(f"{name}: {option} must be one of {list(choices)}, got {value!r}.")
    return choices[value]
