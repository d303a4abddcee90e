"""Operations that pair the entries of two sparse arrays: their products, gather and convolution.

Entries are paired by sorting, so the work follows the number of pairs. That number is counted if
the indices are known. If they are traced it must be bounded by the shapes; see `_most_pairs`.
"""

import functools
import itertools
import math
from collections.abc import Sequence

import numpy as np

from xlafront._src.api.staging.compile_time import ensure_compile_time_eval
from xlafront._src.api.staging.composite import composite
from xlafront._src.base.lists import inverse_permutation
from xlafront._src.extend.sparse.base import Axes, DotAxes
from xlafront._src.extend.sparse.entries import (
    E,
    Entries,
    all_padding,
    coordinates,
    parts,
    per_batch,
    read,
    rebuilt,
    summed_into,
    unravel,
    working_dtype,
)
from xlafront._src.extend.sparse.layouts import flattened, with_whole_batch
from xlafront._src.extend.sparse.ordering import (
    pattern_of,
    slots_in_batch,
    sum_duplicates,
    within_capacity,
    without_duplicates,
)
from xlafront._src.extend.sparse.products import others
from xlafront._src.extend.sparse.shapes import sliced, summed, transposed
from xlafront._src.library.numpy.creation import full, ones
from xlafront._src.ops.index.index_maps import FILL_OR_DROP, GatherDimensionNumbers, Mode
from xlafront._src.ops.pointwise.elementwise import convert, select
from xlafront._src.ops.products.convolution_layout import ConvDimensionNumbers
from xlafront._src.ops.shape.creation import iota
from xlafront._src.ops.shape.shapes import expand_dims
from xlafront._src.ops.shape.slicing import concatenate
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array
from xlafront._src.values.types import Shape, ShapedArray

Matches = tuple[Array, Array, Array]


@composite("n_keys")
def _matches(left: Entries, right: Entries, n_keys: int) -> Matches:
    """Pair the entries that agree on the first `n_keys` sparse axes.

    Returns `(counts, starts, order)`: the partners of entry `i` of `left` are the `counts[i]`
    entries of `right` that `order` lists from `starts[i]` on.
    """

    def one(*arrays: Array) -> Matches:
        both = [concatenate(pair, 0) for pair in zip(arrays[::2], arrays[1::2], strict=True)]
        slot = slots_in_batch(parts(left)[1][:n_keys], *both)
        ours, theirs = slot[: left.nse], slot[left.nse :]
        counts = summed_into(slot.shape, [theirs], ones(right.nse, dtypes.int32))
        return read(counts, [ours]), read(counts.cumsum() - counts, [ours]), theirs.argsort()

    dtype = working_dtype(left.shape + right.shape, left.indices, right.indices)
    sides = [
        [valid, *[convert(column, dtype) for column in columns[:n_keys]]]
        for columns, valid in map(coordinates, (left, right))
    ]
    return per_batch(one, left.n_batch, *itertools.chain(*zip(*sides, strict=True)))


def _pairs(capacity: int, counts: Array, starts: Array, order: Array) -> Matches:
    """The entry on the left and that on the right of each pair, and which pairs exist."""
    ends, pair = counts.cumsum(), iota(dtypes.int32, capacity)
    left = summed_into((capacity,), [ends], ones(len(ends), dtypes.int32)).cumsum()
    right = read(order, [pair + read(starts - (ends - counts), [left])])
    return left, right, pair < ends[-1]


def _most_pairs(left: Entries, right: Entries, n_keys: int) -> int:
    """An entry meets at most one of the other side's for each position on that side's free axes."""
    partners = lambda mat: min(mat.nse, math.prod(parts(mat)[1][n_keys:]))
    return min(left.nse * partners(right), right.nse * partners(left))


@composite("capacity", "shape", "n_shared", "n_keys")
def _paired(
    left: E, right: E, found: Matches, capacity: int, shape: Shape, n_shared: int, n_keys: int
) -> E:
    n_batch = left.n_batch
    i, j, exists = per_batch(functools.partial(_pairs, capacity), n_batch, *found)
    take = lambda x, at: per_batch(lambda x, at: read(x, [at]), n_batch, x, at)
    ours, theirs = coordinates(left)[0], coordinates(right)[0]
    columns = [take(column, i) for column in ours[:n_shared] + ours[n_keys:]]
    columns += [take(column, j) for column in theirs[n_keys:]]
    data = take(left.data, i) * take(right.data, j)
    return rebuilt(left, shape, data, columns, exists, n_shared == n_keys)


def _arranged(mat: E, stacked: Sequence[int | None], keys: Axes) -> E:
    """With the axes `stacked` as its batch axes, where None is a new one, and then the `keys`."""
    batch = [axis for axis in stacked if axis is not None]
    mat = transposed(mat, [*batch, *keys, *others(mat.ndim, batch, keys)])
    mat = without_duplicates(flattened(mat, len(batch), 0))
    new = [place for place, axis in enumerate(stacked) if axis is None]
    sizes = iter(mat.shape)
    shape = (*[1 if axis is None else next(sizes) for axis in stacked], *sizes)
    data, indices = expand_dims(mat.data, new), expand_dims(mat.indices, new)
    return mat._replace(data=data, indices=indices, shape=shape)


def times_sparse(lhs: E, rhs: E, numbers: DotAxes) -> E:
    """`dot_general`. Leading axes that are batch axes of the operands stay batch axes."""
    (lhs_contracted, rhs_contracted), (lhs_shared, rhs_shared) = numbers
    sources: list[tuple[int | None, int | None]] = [
        *zip(lhs_shared, rhs_shared, strict=True),
        *[(axis, None) for axis in others(lhs.ndim, lhs_contracted, lhs_shared)],
        *[(None, axis) for axis in others(rhs.ndim, rhs_contracted, rhs_shared)],
    ]
    shape = tuple(rhs.shape[b or 0] if a is None else lhs.shape[a] for a, b in sources)
    in_batch = lambda axis, mat: axis is None or axis < mat.n_batch
    is_stacked = lambda pair: in_batch(pair[0], lhs) and in_batch(pair[1], rhs)
    stacked = list(itertools.takewhile(is_stacked, sources))
    n_batch = len(stacked)
    if not (lhs.nse and rhs.nse and lhs.size and rhs.size):
        return all_padding(type(lhs), ShapedArray(shape, lhs.dtype), working_dtype(shape), n_batch)
    n_shared = len(lhs_shared[n_batch:])
    n_keys = n_shared + len(lhs_contracted)
    with ensure_compile_time_eval():
        left = _arranged(lhs, [a for a, _ in stacked], [*lhs_shared[n_batch:], *lhs_contracted])
        right = _arranged(rhs, [b for _, b in stacked], [*rhs_shared[n_batch:], *rhs_contracted])
        found = _matches(pattern_of(left), pattern_of(right), n_keys)
        if (counts := found[0]._known()) is None:
            capacity = _most_pairs(left, right, n_keys)
        else:
            capacity = int(counts.sum(-1, np.int64).max())
        if capacity > dtypes.iinfo(dtypes.int32).max:
            raise ValueError(
                f"The product of {lhs} and {rhs} needs room for {capacity:,} pairs of entries. If "
                "their indices are traced, that is a bound: close over them, or leave out jit."
            )
        result = _paired(left, right, found, capacity, shape, n_shared, n_keys)
        if counts is not None and result.indices._known() is not None and lhs_contracted:
            return sum_duplicates(result, None)
        return within_capacity(result)


def multiplied(lhs: E, rhs: E, shape: Shape) -> E:
    """The elementwise product, of operands that have `shape`'s rank and broadcast to it."""
    absent = [[d for d, n in enumerate(x.shape) if n != shape[d]] for x in (lhs, rhs)]
    shared = others(len(shape), *absent)
    axes = [[others(len(shape), gone).index(d) for d in shared] for gone in absent]
    lhs, rhs = (summed(x, gone) if gone else x for x, gone in zip((lhs, rhs), absent, strict=True))
    result = times_sparse(lhs, rhs, (((), ()), (axes[0], axes[1])))
    return transposed(result, inverse_permutation([*shared, *absent[1], *absent[0]]))


def _gathered_batches(mat: E, starts: Sequence[Array]) -> E:
    mat = with_whole_batch(mat)
    shape = starts[0].shape + mat.shape[len(starts) :]
    return mat._replace(data=mat.data[*starts], indices=mat.indices[*starts], shape=shape)


def gathered(
    mat: E,
    indices: Array,
    dimension_numbers: GatherDimensionNumbers,
    slice_sizes: Shape,
    mode: Mode,
    fill_value: int | None,
    **hints: bool,
) -> E:
    """A product with the array that has a one wherever a window covers a position."""
    if mode is FILL_OR_DROP and fill_value is None:
        raise NotImplementedError(
            "A gather from a sparse array can fill only with zeros. Pass fill_value=0, or "
            "mode='clip'."
        )
    offsets, collapsed, indexed, paired, index_paired = dimension_numbers
    lanes, keyed = indices.shape[:-1], (*indexed, *paired)
    limits = [size if d in keyed else slice_sizes[d] for d, size in enumerate(mat.shape)]
    mat = sliced(mat, [0] * mat.ndim, limits, [1] * mat.ndim)
    given = [indices[..., k] for k in range(len(indexed))]
    starts = [i.clip(0, mat.shape[d] - slice_sizes[d]) for i, d in zip(given, indexed, strict=True)]
    takes_leading_axes = collapsed == indexed == tuple(range(len(keyed))) and mode != FILL_OR_DROP
    lanes_lead = offsets == tuple(range(len(lanes), len(lanes) + len(offsets)))
    if takes_leading_axes and lanes_lead and 0 < len(keyed) <= mat.n_batch:
        return _gathered_batches(mat, starts)

    grid = (*lanes, *[slice_sizes[d] for d in keyed])
    count = math.prod(grid)
    places = unravel(iota(working_dtype((count,)), count), grid)
    lane, steps = places[: len(lanes)], places[len(lanes) :]
    sources = [read(start, lane) + step for start, step in zip(starts, steps, strict=False)]
    sources += [lane[axis] for axis in index_paired]
    valid = full(count, True)
    if mode is FILL_OR_DROP:
        for start, wanted in zip(starts, given, strict=True):
            valid &= read(start == wanted, lane)
    shape = (*grid, *[mat.shape[d] for d in keyed])
    cover = rebuilt(mat, shape, ones(count, mat.dtype), [*places, *sources], valid, True)
    result = times_sparse(cover, mat, ((range(len(grid), len(shape)), keyed), ((), ())))
    in_operand_order = inverse_permutation([*keyed, *others(mat.ndim, keyed)])
    result = transposed(result, [*range(len(lanes)), *[len(lanes) + d for d in in_operand_order]])
    result = summed(result, [len(lanes) + d for d in (*collapsed, *paired)])
    return transposed(result, inverse_permutation([*others(result.ndim, offsets), *offsets]))


def convolved(
    lhs: E,
    rhs: E,
    out_shape: Shape,
    *,
    window_strides: Shape,
    padding: Sequence[tuple[int, int]],
    lhs_dilation: Shape,
    rhs_dilation: Shape,
    dimension_numbers: ConvDimensionNumbers,
    feature_group_count: int,
    batch_group_count: int,
) -> E:
    """Each pair of an entry and a tap with the same feature lands on one position, or on none."""
    if feature_group_count != 1 or batch_group_count != 1:
        raise NotImplementedError("A convolution of sparse arrays cannot have groups.")
    lhs_spec, rhs_spec, out_spec = dimension_numbers
    lhs, rhs = transposed(lhs, lhs_spec), transposed(rhs, rhs_spec)
    pairs = flattened(times_sparse(lhs, rhs, (((1,), (1,)), ((), ()))), 0, 0)
    columns, valid = coordinates(pairs)
    (example, *inputs), (feature, *taps) = columns[: lhs.ndim - 1], columns[lhs.ndim - 1 :]
    places = []
    for d, stride in enumerate(window_strides):
        start = inputs[d] * lhs_dilation[d] + padding[d][0] - taps[d] * rhs_dilation[d]
        places.append(select(start % stride == 0, start // stride, -1))
    shape = tuple(out_shape[axis] for axis in out_spec)
    result = rebuilt(pairs, shape, pairs.data, [example, feature, *places], valid, False)
    return within_capacity(transposed(result, inverse_permutation(out_spec)))
