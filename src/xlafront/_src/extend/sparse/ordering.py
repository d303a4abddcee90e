"""Sorting entries, and finding those that have the same position."""

import functools
import math
import operator
from collections.abc import Sequence

from xlafront._src.api.staging.compile_time import ensure_compile_time_eval
from xlafront._src.api.staging.composite import composite
from xlafront._src.extend.sparse.entries import (
    E,
    Entries,
    checked_nse,
    coordinates,
    is_unique,
    largest,
    parts,
    per_batch,
    rebuilt,
    summed_into,
)
from xlafront._src.library.numpy.creation import full, zeros
from xlafront._src.ops.index.sort import sort
from xlafront._src.ops.pointwise.elementwise import convert, select
from xlafront._src.ops.shape.creation import iota
from xlafront._src.ops.shape.slicing import concatenate
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array
from xlafront._src.values.types import Shape

NO_SLOT = 2**31 - 1  # Out of range wherever it is used, so padding is dropped.


def _in_order(sizes: Shape, valid: Array, *columns: Array) -> Sequence[Array]:
    """The sorted keys of one batch's entries, with padding last, and then where each came from."""
    keys = list(columns)
    if math.prod(sizes) < NO_SLOT:  # One key sorts much faster than several.
        keys = [zeros(valid.shape, dtypes.int32)]
        for column, size in zip(columns, sizes, strict=True):
            keys[0] = keys[0] * size + convert(column, dtypes.int32)
    keys = [select(valid, key, dtypes.iinfo(key.dtype).max) for key in keys]
    return sort([*keys, iota(dtypes.int32, len(valid))], num_keys=len(keys))


def slots_in_batch(sizes: Shape, valid: Array, *columns: Array) -> Array:
    """For each entry, how many distinct positions precede its own; `NO_SLOT` for padding."""
    if len(valid) <= 1:
        return select(valid, zeros(valid.shape, dtypes.int32), NO_SLOT)
    *keys, order = _in_order(sizes, valid, *columns)
    is_new = functools.reduce(operator.or_, [key[1:] != key[:-1] for key in keys])
    ranks = concatenate([zeros(1, dtypes.int32), is_new.cumsum(dtype=dtypes.int32)], 0)
    return select(valid, summed_into(valid.shape, [order], ranks), NO_SLOT)


@composite()
def slots(pattern: Entries) -> Array:
    columns, valid = coordinates(pattern)
    one = functools.partial(slots_in_batch, parts(pattern)[1])
    return per_batch(one, pattern.n_batch, valid, *columns)


def pattern_of(mat: E) -> E:
    """Without its data, which may be traced when the indices are known."""
    shape = (1,) * mat.n_batch + mat.data.shape[mat.n_batch :]
    return mat._replace(data=zeros(shape, dtypes.bool_))


@composite("nse")
def merged(mat: E, slot: Array, nse: int) -> E:
    """`nse` entries, each the sum of those of `mat` that have its `slot`."""
    dense, n_batch = parts(mat)[2], mat.n_batch
    add = lambda slot, data: summed_into((nse, *dense), [slot], data)
    put = lambda slot, column: full(nse, -1, column.dtype).at[slot].set(column, mode="drop")
    data = per_batch(add, n_batch, slot, mat.data)
    columns = [per_batch(put, n_batch, slot, column) for column in coordinates(mat)[0]]
    valid = full((*slot.shape[:-1], nse), True)
    return rebuilt(mat, mat.shape, data, columns, valid, True)._replace(indices_sorted=True)


def sum_duplicates(mat: E, nse: int | None) -> E:
    """Sorted and unique entries. Counting them, without `nse`, needs known indices."""
    with ensure_compile_time_eval():
        slot = slots(pattern_of(mat))
        counts = None if nse is not None else select(slot == NO_SLOT, 0, slot + 1)
    if nse is None:
        assert counts is not None
        nse = largest(counts, "Counting the distinct indices of a sparse array")
    return merged(mat, slot, checked_nse(nse))


def without_duplicates(mat: E) -> E:
    return mat if is_unique(mat) else sum_duplicates(mat, mat.nse)


def within_capacity(mat: E) -> E:
    """With no more entries than there are positions."""
    capacity = math.prod(parts(mat)[1])
    return sum_duplicates(mat, capacity) if mat.nse > capacity else mat


def zeros_as_padding(mat: E) -> E:
    columns, valid = coordinates(mat)
    is_stored = (mat.data != 0).any(tuple(range(mat.n_batch + 1, mat.data.ndim)))
    return rebuilt(mat, mat.shape, mat.data, columns, valid & is_stored, mat.unique_indices)


@composite()
def sort_indices(mat: E) -> E:
    """The same entries in row-major order, with padding last."""
    columns, valid = coordinates(mat)
    if not mat.nse:
        return mat._replace(indices_sorted=True)
    find_order = lambda *arrays: _in_order(parts(mat)[1], *arrays)[-1]
    order = per_batch(find_order, mat.n_batch, valid, *columns)
    take = lambda x: per_batch(operator.getitem, mat.n_batch, x, order)
    columns = list(map(take, columns))
    result = rebuilt(mat, mat.shape, take(mat.data), columns, take(valid), mat.unique_indices)
    return result._replace(indices_sorted=True)
