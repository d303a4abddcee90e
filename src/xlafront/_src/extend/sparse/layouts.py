"""Changing which axes are batch, sparse and dense ones, and how many entries are stored."""

import math
import warnings
from collections.abc import Sequence
from typing import NamedTuple

from xlafront._src.extend.sparse.base import SparseEfficiencyError, SparseEfficiencyWarning
from xlafront._src.extend.sparse.entries import (
    E,
    Entries,
    all_padding,
    coordinates,
    is_unique,
    only_where,
    parts,
    rebuilt,
    split_shape,
    working_dtype,
)
from xlafront._src.ops.pointwise.elementwise import convert
from xlafront._src.ops.shape.broadcasting import broadcast_in_dim, broadcast_to
from xlafront._src.ops.shape.creation import broadcasted_iota, iota
from xlafront._src.ops.shape.shapes import expand_dims
from xlafront._src.ops.shape.slicing import concatenate
from xlafront._src.values.array import Array
from xlafront._src.values.dtypes import DType
from xlafront._src.values.types import Shape, ShapedArray


def spread(x: Array, n_batch: int, grid: Shape, dense: Shape = ()) -> Array:
    """`x`, broadcast to `(*batch, *grid, *dense)`, with the grid as one axis of entries.

    Axes that `x` lacks are the last ones.
    """
    batch = x.shape[:n_batch]
    whole = broadcast_in_dim(x, (*batch, *grid, *dense), range(x.ndim))
    return whole.reshape(*batch, math.prod(grid), *dense)


def counter(n_batch: int, grid: Shape, axis: int) -> Array:
    """Each entry's position on one axis of the grid of `spread`."""
    positions = broadcasted_iota(working_dtype(grid), (1,) * n_batch + grid, n_batch + axis)
    return spread(positions, n_batch, grid)


def flattened(mat: E, n_batch: int, n_dense: int) -> E:
    """With fewer batch and dense axes. Each value that `mat` stands for is stored once."""
    if (n_batch, n_dense) == (mat.n_batch, mat.n_dense):
        return mat
    batch, _, dense = parts(mat)
    before, after = batch[n_batch:], dense[: len(dense) - n_dense]
    grid = (*before, mat.nse, *after)
    columns, valid = coordinates(mat)
    columns = [
        *[counter(n_batch, grid, axis) for axis in range(len(before))],
        *[spread(column, n_batch, grid) for column in columns],
        *[counter(n_batch, grid, axis) for axis in range(len(before) + 1, len(grid))],
    ]
    data = spread(mat.data, n_batch, grid, dense[len(after) :])
    return rebuilt(mat, mat.shape, data, columns, spread(valid, n_batch, grid), is_unique(mat))


def _with_another_batch_axis(mat: E) -> E:
    (first, *rest), valid = coordinates(mat)
    axis = mat.n_batch
    is_own = expand_dims(first, [axis]) == iota(first.dtype, mat.shape[axis])[:, None]
    data = only_where(is_own, expand_dims(mat.data, [axis]))
    rest = [expand_dims(column, [axis]) for column in rest]
    return rebuilt(mat, mat.shape, data, rest, expand_dims(valid, [axis]), False)


def _with_another_dense_axis(mat: E) -> E:
    (*rest, last), valid = coordinates(mat)
    is_own = last[..., None] == iota(last.dtype, parts(mat)[1][-1])
    data = only_where(is_own, expand_dims(mat.data, [mat.n_batch + 1]))
    return rebuilt(mat, mat.shape, data, rest, valid, False)


def with_layout(mat: E, n_batch: int, n_dense: int, on_inefficient: str | None) -> E:
    """Each new batch or dense axis multiplies the storage by its size."""
    if on_inefficient not in ("error", "warn", None):
        raise ValueError(f"on_inefficient is 'error', 'warn' or None, got {on_inefficient!r}.")
    batch, _, dense = split_shape(mat.shape, n_batch, n_dense)
    factor = math.prod(batch[mat.n_batch :] + dense[: max(n_dense - mat.n_dense, 0)])
    if factor > 1 and on_inefficient:
        message = (
            f"With {n_batch=} and {n_dense=}, {mat} would store each entry {factor} times, mostly "
            "as zeros. To allow that, pass on_inefficient=None."
        )
        if on_inefficient == "error":
            raise SparseEfficiencyError(message)
        warnings.warn(message, SparseEfficiencyWarning, stacklevel=4)
    mat = flattened(mat, min(n_batch, mat.n_batch), min(n_dense, mat.n_dense))
    while mat.n_batch < n_batch:
        mat = _with_another_batch_axis(mat)
    while mat.n_dense < n_dense:
        mat = _with_another_dense_axis(mat)
    return mat


def with_whole_batch(mat: E) -> E:
    """With no array that is shared along a batch axis."""
    whole = lambda x: broadcast_to(x, mat.shape[: mat.n_batch] + x.shape[mat.n_batch :])
    return mat._replace(data=whole(mat.data), indices=whole(mat.indices))


class Layout(NamedTuple):
    """All that the pytree of a sparse array depends on, besides its shape and dtype."""

    n_batch: int
    n_dense: int
    nse: int
    index_dtype: DType
    indices_sorted: bool
    unique_indices: bool


def common_layout(mats: Sequence[Entries]) -> Layout:
    """A layout that holds any of these arrays, whose leaves may be abstract."""
    n_batch, n_dense = min(x.n_batch for x in mats), min(x.n_dense for x in mats)
    is_kept = all((x.n_batch, x.n_dense) == (n_batch, n_dense) for x in mats)
    moved = lambda x: x.shape[n_batch : x.n_batch] + x.shape[x.ndim - x.n_dense : x.ndim - n_dense]
    found = {x.indices.dtype for x in mats}
    if len(found) > 1 or not is_kept:
        widest = max(found, key=lambda dtype: dtype.itemsize)
        found = {widest if widest.itemsize == 8 else working_dtype(mats[0].shape)}
    return Layout(
        n_batch,
        n_dense,
        max(x.nse * math.prod(moved(x)) for x in mats),
        found.pop(),
        is_kept and all(x.indices_sorted for x in mats),
        is_kept and all(x.unique_indices for x in mats),
    )


def in_layout(mat: E, layout: Layout) -> E:
    n_batch, n_dense, nse, dtype, indices_sorted, unique_indices = layout
    mat = with_whole_batch(flattened(mat, n_batch, n_dense))
    data, indices = mat.data, convert(mat.indices, dtype)
    if nse > mat.nse:
        aval = ShapedArray(mat.shape, mat.dtype)
        extra = all_padding(type(mat), aval, dtype, n_batch, n_dense, nse - mat.nse)
        data = concatenate([data, extra.data], n_batch)
        indices = concatenate([indices, extra.indices], n_batch)
    flags = {"indices_sorted": indices_sorted, "unique_indices": unique_indices}
    return mat._replace(data=data, indices=indices, **flags)
