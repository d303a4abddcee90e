"""The sparse forms of `lax`'s operations on axes. They trust their arguments.

Where an operation would mix kinds of axes, batch and dense axes first become sparse ones.
"""

import itertools
import math
from collections.abc import Callable, Sequence

from xlafront._src.base.lists import inverse_permutation
from xlafront._src.extend.sparse.base import Axes
from xlafront._src.extend.sparse.entries import (
    E,
    all_padding,
    coordinates,
    is_unique,
    parts,
    rebuilt,
    unravel,
    working_dtype,
)
from xlafront._src.extend.sparse.layouts import common_layout, counter, flattened, in_layout, spread
from xlafront._src.extend.sparse.ordering import within_capacity
from xlafront._src.library.numpy.creation import zeros
from xlafront._src.ops.index.dynamic_slicing import dynamic_slice_in_dim
from xlafront._src.ops.pointwise.elementwise import convert, select
from xlafront._src.ops.shape.broadcasting import broadcast_in_dim, broadcast_shapes, broadcast_to
from xlafront._src.ops.shape.shapes import rev
from xlafront._src.ops.shape.slicing import concatenate, slice_in_dim
from xlafront._src.values.array import Array
from xlafront._src.values.types import Shape, ShapedArray


def _in_data(mat: E, axis: int) -> int:
    """Where a dense axis lies in the data."""
    return axis - mat.n_sparse + 1


def transposed(mat: E, permutation: Axes) -> E:
    if list(permutation) == sorted(permutation):
        return mat
    first_sparse, first_dense = mat.n_batch, mat.ndim - mat.n_dense
    batch = [axis for axis in permutation if axis < first_sparse]
    dense = [axis for axis in permutation if axis >= first_dense]
    order = [*batch, *range(first_sparse, first_dense), *dense]
    mat = mat._replace(
        data=mat.data.transpose(*batch, first_sparse, *[_in_data(mat, axis) for axis in dense]),
        indices=mat.indices.transpose(*batch, first_sparse, first_sparse + 1),
        shape=tuple(mat.shape[axis] for axis in order),
    )
    n_batch = len(list(itertools.takewhile(batch.__contains__, permutation)))
    n_dense = len(list(itertools.takewhile(dense.__contains__, reversed(permutation))))
    mat = flattened(mat, n_batch, n_dense)
    sources = [order.index(axis) for axis in permutation]
    if sources == sorted(sources):
        return mat
    picked = [axis - n_batch for axis in sources[n_batch : mat.ndim - n_dense]]
    indices = concatenate([mat.indices[..., k : k + 1] for k in picked], -1)
    shape = tuple(mat.shape[axis] for axis in sources)
    return mat._replace(indices=indices, shape=shape, indices_sorted=False)


def broadcast(mat: E, shape: Shape, broadcast_dimensions: Axes) -> E:
    """New leading axes are batch axes, and cost nothing. Along sparse ones, entries repeat."""
    by_target = sorted(range(mat.ndim), key=broadcast_dimensions.__getitem__)
    mat, targets = transposed(mat, by_target), sorted(broadcast_dimensions)
    first_dense = [*targets, len(shape)][mat.ndim - mat.n_dense]
    n_batch = targets[mat.n_batch] if mat.n_sparse else first_dense
    sizes = dict(zip(targets, mat.shape, strict=True))
    grown = [d for d in range(n_batch, first_dense) if sizes.get(d) != shape[d]]
    grid = (mat.nse, *[shape[d] for d in grown])

    def repeated(x: Array, dense: Shape = ()) -> Array:
        places = dict(zip(targets[: mat.n_batch], x.shape, strict=False))
        batch = [places.get(d, 1) for d in range(n_batch)]
        in_dense = [n_batch + len(grid) + d - first_dense for d in targets if d >= first_dense]
        axes = [*places, n_batch, *in_dense][: x.ndim]
        return spread(broadcast_in_dim(x, (*batch, *grid, *dense), axes), n_batch, grid, dense)

    columns, valid = coordinates(mat)
    own = dict(zip(targets[mat.n_batch :], columns, strict=False))
    columns = [
        counter(n_batch, grid, 1 + grown.index(d)) if d in grown else repeated(own[d])
        for d in range(n_batch, first_dense)
    ]
    data = repeated(mat.data, shape[first_dense:])
    return rebuilt(mat, shape, data, columns, repeated(valid), is_unique(mat))


def _regrouped(columns: Sequence[Array], old: Shape, new: Shape, zero: Array) -> list[Array]:
    """Coordinates in another shape. Only axes that merge are flattened: the whole may overflow."""
    result, unread = [], zip(columns, old, strict=True)
    flat, size, pending = zero, 1, ()  # type: tuple[Array, int, Shape]
    for wanted in new:
        pending += (wanted,)
        while size < math.prod(pending):
            column, length = next(unread)
            size *= length
            dtype = working_dtype((size,), column)
            flat = convert(flat, dtype) * length + convert(column, dtype)
        if size == math.prod(pending):
            result += unravel(flat, pending)
            flat, size, pending = zero, 1, ()
    return result


def reshaped(mat: E, new_sizes: Shape) -> E:
    if not mat.size:
        return all_padding(type(mat), ShapedArray(new_sizes, mat.dtype), mat.indices.dtype)
    # Where the new shape can be cut so that the axes before the cut hold so many elements.
    cuts = {math.prod(new_sizes[:count]): count for count in range(len(new_sizes) + 1)}
    shared = [k for k in range(mat.ndim + 1) if math.prod(mat.shape[:k]) in cuts]
    first_sparse = max(k for k in shared if k <= mat.n_batch)
    first_dense = min(k for k in shared if k >= mat.ndim - mat.n_dense)
    mat = flattened(mat, first_sparse, mat.ndim - first_dense)
    batch, sparse, _ = parts(mat)
    start, end = cuts[math.prod(batch)], cuts[math.prod(batch + sparse)]

    def in_new_batch(x: Array, dense: Shape = ()) -> Array:
        if math.prod(x.shape[:first_sparse]) == 1:
            return x.reshape(*(1,) * start, mat.nse, *dense)
        whole = broadcast_to(x, batch + x.shape[first_sparse:])
        return whole.reshape(*new_sizes[:start], mat.nse, *dense)

    columns, valid = coordinates(mat)
    zero = zeros(valid.shape, working_dtype(()))
    columns = list(map(in_new_batch, _regrouped(columns, sparse, new_sizes[start:end], zero)))
    data = in_new_batch(mat.data, new_sizes[end:])
    return rebuilt(mat, new_sizes, data, columns, in_new_batch(valid), is_unique(mat))


def _reindexed(
    mat: E,
    axis: int,
    size: int,
    stored: Callable[[Array, int], Array],
    moved: Callable[[Array], Array],
) -> E:
    """Change one axis: an array that has it by `stored`, and positions on it by `moved`."""
    shape = (*mat.shape[:axis], size, *mat.shape[axis + 1 :])
    if axis < mat.n_batch:
        change = lambda x: x if x.shape[axis] == 1 else stored(x, axis)
        return mat._replace(data=change(mat.data), indices=change(mat.indices), shape=shape)
    if axis >= mat.ndim - mat.n_dense:
        return mat._replace(data=stored(mat.data, _in_data(mat, axis)), shape=shape)
    columns, valid = coordinates(mat)
    columns[axis - mat.n_batch] = moved(columns[axis - mat.n_batch])
    return rebuilt(mat, shape, mat.data, columns, valid, mat.unique_indices)


def _sliced_along(mat: E, axis: int, start: int, limit: int, step: int) -> E:
    stored = lambda x, at: slice_in_dim(x, start, limit, step, at)
    moved = lambda i: select((i - start) % step == 0, (i - start) // step, -1)
    size = len(range(start, limit, step))
    return mat if size == mat.shape[axis] else _reindexed(mat, axis, size, stored, moved)


def sliced(mat: E, start_indices: Axes, limit_indices: Axes, strides: Axes) -> E:
    for axis, bounds in enumerate(zip(start_indices, limit_indices, strides, strict=True)):
        mat = _sliced_along(mat, axis, *bounds)
    return within_capacity(mat)


def _window_along(mat: E, axis: int, start: Array, size: int) -> E:
    start = convert(start, working_dtype(mat.shape, start)).clip(0, mat.shape[axis] - size)
    stored = lambda x, at: dynamic_slice_in_dim(x, start, size, at)
    return _reindexed(mat, axis, size, stored, lambda i: i - start)


def window(mat: E, *starts: Array, slice_sizes: Shape) -> E:
    for axis, (start, size) in enumerate(zip(starts, slice_sizes, strict=True)):
        if size != mat.shape[axis]:
            mat = _window_along(mat, axis, start, size)
    return within_capacity(mat)


def reversed_along(mat: E, dimensions: Axes) -> E:
    for axis in dimensions:
        moved = lambda i, last=mat.shape[axis] - 1: last - i
        mat = _reindexed(mat, axis, mat.shape[axis], lambda x, at: rev(x, [at]), moved)
    return mat


def summed(mat: E, axes: Axes) -> E:
    """Entries are not merged: they only lose their positions on the sparse axes that go."""
    batch = [axis for axis in range(mat.n_batch) if axis not in axes]
    order = [*batch, *[axis for axis in range(mat.ndim) if axis not in batch]]
    mat = flattened(transposed(mat, order), len(batch), mat.n_dense)
    gone = [inverse_permutation(order)[axis] for axis in axes]
    dense = [axis for axis in gone if axis >= mat.ndim - mat.n_dense]
    data = mat.data.sum([_in_data(mat, axis) for axis in dense], dtype=mat.dtype)
    columns, valid = coordinates(mat)
    columns = [c for axis, c in enumerate(columns, mat.n_batch) if axis not in gone]
    unique = is_unique(mat) and all(mat.shape[axis] == 1 for axis in gone if axis not in dense)
    shape = tuple(size for axis, size in enumerate(mat.shape) if axis not in gone)
    return rebuilt(mat, shape, data, columns, valid, unique)


def stacked_entries(mats: Sequence[E]) -> E:
    """The sum of arrays of one shape, which stores the entries of them all."""
    layout = common_layout(mats)
    mats = [flattened(x, layout.n_batch, layout.n_dense) for x in mats]

    def joined(arrays: Sequence[Array]) -> Array:
        batch = broadcast_shapes(*[x.shape[: layout.n_batch] for x in arrays])
        whole = [broadcast_to(x, batch + x.shape[layout.n_batch :]) for x in arrays]
        return concatenate(whole, layout.n_batch)

    indices = joined([convert(x.indices, layout.index_dtype) for x in mats])
    flags = {"indices_sorted": False, "unique_indices": False}
    return mats[0]._replace(data=joined([x.data for x in mats]), indices=indices, **flags)


def concatenated(mats: Sequence[E], dimension: int) -> E:
    first, offsets = mats[0], [0, *itertools.accumulate(x.shape[dimension] for x in mats)]
    shape = (*first.shape[:dimension], offsets[-1], *first.shape[dimension + 1 :])
    layout = common_layout(mats)
    if dimension < layout.n_batch:
        mats = [in_layout(x, layout) for x in mats]
        data = concatenate([x.data for x in mats], dimension)
        indices = concatenate([x.indices for x in mats], dimension)
        return mats[0]._replace(data=data, indices=indices, shape=shape)
    shifted = []
    for mat, offset in zip(mats, offsets, strict=False):
        mat = flattened(mat, layout.n_batch, min(layout.n_dense, first.ndim - 1 - dimension))
        columns, valid = coordinates(mat)
        column = columns[dimension - mat.n_batch]
        columns[dimension - mat.n_batch] = convert(column, working_dtype(shape, column)) + offset
        shifted.append(rebuilt(mat, shape, mat.data, columns, valid, is_unique(mat)))
    return stacked_entries(shifted)._replace(unique_indices=all(x.unique_indices for x in shifted))
