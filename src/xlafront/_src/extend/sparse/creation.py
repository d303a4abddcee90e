"""Sparse arrays of zeros, identities and random entries."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from xlafront._src.api.vmap import vmap
from xlafront._src.extend.sparse.bcoo import BCOO
from xlafront._src.extend.sparse.bcsr import BCSR
from xlafront._src.extend.sparse.entries import (
    all_padding,
    checked_index_dtype,
    rebuilt,
    split_shape,
    unravel,
    working_dtype,
)
from xlafront._src.extend.sparse.matrices import COO, CSC, CSR
from xlafront._src.library.numpy import diagonals
from xlafront._src.library.numpy.creation import ones, zeros
from xlafront._src.library.numpy.joining import stack
from xlafront._src.library.numpy.ranges import arange
from xlafront._src.library.random.discrete import choice
from xlafront._src.library.random.keys import split
from xlafront._src.library.random.uniform import uniform
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array
from xlafront._src.values.dtypes import DTypeLike
from xlafront._src.values.types import ShapedArray, as_shape

_FROM_BCOO: dict[str, Callable[[BCOO], Any]] = {
    "bcoo": lambda mat: mat,
    "bcsr": BCSR.from_bcoo,
    "coo": COO._from_entries,
    "csr": CSR._from_entries,
    "csc": CSC._from_entries,
}


def _in_format(mat: BCOO, name: str) -> Any:
    if name not in _FROM_BCOO:
        raise ValueError(f"sparse_format is one of {list(_FROM_BCOO)}, got {name!r}.")
    if not name.startswith("b") and not mat.ndim == mat.n_sparse == 2:
        raise ValueError(f"The format {name!r} holds plain matrices, which {mat} is not.")
    return _FROM_BCOO[name](mat)


def _value_dtype(dtype: DTypeLike | None) -> Any:
    return dtypes.canonicalize_dtype(float if dtype is None else dtype)


def empty(
    shape: Sequence[int],
    dtype: DTypeLike | None = None,
    index_dtype: DTypeLike = "int32",
    sparse_format: str = "bcoo",
    **kwds: int,
) -> Any:
    """A sparse array of zeros.

    `sparse_format` is "bcoo", "bcsr", "coo", "csr" or "csc". `kwds` may be `n_batch`, `n_dense`,
    and `nse`, the amount of padding.
    """
    aval = ShapedArray(as_shape(shape), _value_dtype(dtype))
    return _in_format(all_padding(BCOO, aval, index_dtype, **kwds), sparse_format)


def _diagonal(blank: BCOO, k: int) -> BCOO:
    rows, columns = blank.shape
    index = working_dtype(blank.shape)
    if blank.n_batch:  # Each row has one entry, which is padding if the diagonal misses the row.
        at = [arange(k, k + rows, dtype=index)[:, None]]
    else:
        steps = arange(max(0, -k), min(rows, columns - k), dtype=index)
        at = [steps, steps + k]
    data, valid = ones(at[0].shape, blank.dtype), ones(at[0].shape, bool)
    return rebuilt(blank, blank.shape, data, at, valid, True)._replace(indices_sorted=True)


def eye(
    N: int,
    M: int | None = None,
    k: int = 0,
    dtype: DTypeLike | None = None,
    index_dtype: DTypeLike = "int32",
    sparse_format: str = "bcoo",
    **kwds: int,
) -> Any:
    """A sparse matrix with ones on the diagonal `k`.

    `sparse_format` is as for `empty`. `kwds` may be `n_batch` and `n_dense`.
    """
    shape, k = as_shape((N, N if M is None else M)), operator.index(k)
    blank = all_padding(BCOO, ShapedArray(shape, _value_dtype(dtype)), index_dtype, **kwds)
    if blank.n_dense or not blank.n_sparse:
        nse = len(range(max(0, -k), min(N, shape[1] - k))) if blank.n_sparse else 1
        dense = diagonals.eye(shape[0], shape[1], k, blank.dtype)
        result = BCOO.fromdense(dense, nse=nse, index_dtype=index_dtype, **kwds)
    else:
        result = _diagonal(blank, k)
    return _in_format(result, sparse_format)


def random_bcoo(
    key: Array,
    shape: Sequence[int],
    *,
    dtype: DTypeLike = float,
    indices_dtype: DTypeLike | None = None,
    nse: float = 0.2,
    n_batch: int = 0,
    n_dense: int = 0,
    unique_indices: bool = True,
    sorted_indices: bool = False,
    generator: Callable[..., Array] = uniform,
    **kwds: Any,
) -> BCOO:
    """A `BCOO` with entries at random positions.

    Args:
        key: a random key.
        shape, dtype, indices_dtype, n_batch, n_dense: those of the result.
        nse: the number of entries in each batch; or, below 1, their share of the positions.
        unique_indices: draw positions without replacement, which takes memory for all of them.
        sorted_indices: put the entries in row-major order.
        generator: draws the values, as `generator(key, shape=..., dtype=..., **kwds)`.
        **kwds: passed to `generator`.

    Returns:
        The array.
    """
    batch, sparse, dense = split_shape(as_shape(shape), n_batch, n_dense)
    size = math.prod(sparse)
    if not 0 <= nse <= size:
        raise ValueError(f"nse must be from 0 to the number of positions, {size}, got {nse}.")
    count = math.ceil(nse * size) if nse < 1 else operator.index(nse)  # type: ignore[arg-type]
    index = checked_index_dtype(int if indices_dtype is None else indices_dtype, sparse)
    working_dtype((size,))  # Positions are drawn as single integers, which must hold them.

    def draw(key: Array) -> Array:
        if not sparse:
            return zeros((count, 0), index)
        flat = choice(key, size, (count,), replace=not unique_indices)
        return stack(unravel(flat, sparse), 1).astype(index)

    keys = split(key, math.prod(batch) + 1)
    data_shape = (*batch, count, *dense)
    data = generator(keys[0], shape=data_shape, dtype=_value_dtype(dtype), **kwds)
    indices = vmap(draw)(keys[1:]).reshape(*batch, count, len(sparse))
    result = BCOO((data, indices), shape=shape, unique_indices=unique_indices)
    return result.sort_indices() if sorted_indices else result
