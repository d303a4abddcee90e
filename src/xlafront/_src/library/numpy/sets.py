"""Distinct elements, and set operations. With `size=` they can be traced; see `masks.py`."""

import math
from typing import Any, Literal, NamedTuple, overload

import numpy as np

from xlafront._src.api.staging.composite import composite
from xlafront._src.library.numpy.index.masks import masked, value_without_size
from xlafront._src.library.numpy.index.taking import take
from xlafront._src.library.numpy.promotion import along, operand, promote
from xlafront._src.library.numpy.searching import isin, searchsorted
from xlafront._src.library.numpy.sorting import lexsort
from xlafront._src.ops.index.sort import sort_key_val
from xlafront._src.ops.pointwise.elementwise import convert, select
from xlafront._src.ops.reduce.cumulative import cumsum
from xlafront._src.ops.reduce.reductions import reduce_and
from xlafront._src.ops.shape.broadcasting import filled
from xlafront._src.ops.shape.creation import iota
from xlafront._src.ops.shape.shapes import move_axis, reshape
from xlafront._src.ops.shape.slicing import concatenate, pad
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.sizes.dims import min_dim
from xlafront._src.values.types import ShapedArray


class UniqueAllResult(NamedTuple):
    values: Array
    indices: Array
    inverse_indices: Array
    counts: Array


class UniqueCountsResult(NamedTuple):
    values: Array
    counts: Array


class UniqueInverseResult(NamedTuple):
    values: Array
    inverse_indices: Array


class _Runs(NamedTuple):
    """An array sorted along its first axis, its order, and where each run of equals starts."""

    values: Array
    order: Array
    starts: Array


@composite("equal_nan")
def _runs(x: Array, equal_nan: bool = True) -> _Runs:
    count, width = x.shape[0], math.prod(x.shape[1:])
    rows = reshape(x, (count, width))
    if equal_nan and x.aval.kind == "c":
        rows = select(rows != rows, complex(np.nan), rows)
    columns = [rows[:, i] for i in reversed(range(width))]
    order = lexsort(columns) if columns else iota(int, count)
    rows = take(rows, order, 0, mode="clip")
    this, previous = rows[1:], rows[:-1]
    same = this == previous
    if equal_nan and x.aval.kind in "fc":
        same |= (this != this) & (previous != previous)
    first = filled(ShapedArray((min_dim(count, 1),), dtypes.bool_), True)
    starts = concatenate([first, ~reduce_and(same, [1])], 0)
    return _Runs(take(x, order, 0, mode="clip"), order, starts)


@composite()
def _inverse_and_counts(order: Array, starts: Array) -> tuple[Array, Array]:
    """Each element's run, and the runs' lengths followed by zeros."""
    run = cumsum(convert(starts, order.dtype)) - 1
    return run.at[order].set(run, unique_indices=True), filled(order.aval, 0).at[run].add(1)


@overload
def unique(
    ar: ArrayLike,
    return_index: Literal[False] = False,
    return_inverse: Literal[False] = False,
    return_counts: Literal[False] = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    size: int | None = None,
    fill_value: ArrayLike | None = None,
    sorted: bool = True,
) -> Array: ...
@overload
def unique(
    ar: ArrayLike,
    return_index: Literal[True],
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    size: int | None = None,
    fill_value: ArrayLike | None = None,
    sorted: bool = True,
) -> tuple[Array, ...]: ...
@overload
def unique(
    ar: ArrayLike,
    return_index: bool = False,
    *,
    return_inverse: Literal[True],
    return_counts: bool = False,
    axis: int | None = None,
    equal_nan: bool = True,
    size: int | None = None,
    fill_value: ArrayLike | None = None,
    sorted: bool = True,
) -> tuple[Array, ...]: ...
@overload
def unique(
    ar: ArrayLike,
    return_index: bool = False,
    return_inverse: bool = False,
    *,
    return_counts: Literal[True],
    axis: int | None = None,
    equal_nan: bool = True,
    size: int | None = None,
    fill_value: ArrayLike | None = None,
    sorted: bool = True,
) -> tuple[Array, ...]: ...
@overload
def unique(
    ar: ArrayLike,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    size: int | None = None,
    fill_value: ArrayLike | None = None,
    sorted: bool = True,
) -> Any: ...
def unique(
    ar: ArrayLike,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    size: int | None = None,
    fill_value: ArrayLike | None = None,
    sorted: bool = True,
) -> Any:
    """The distinct elements, always sorted. By default the padding repeats the smallest."""
    ar = operand("unique", ar)
    if size is None:
        value_without_size("unique", ar)
    x, at = along("unique", ar, axis)
    values, order, starts = _runs(move_axis(x, at, 0), bool(equal_nan))
    results = [move_axis(masked("unique", values, starts, size, fill_value), 0, at)]
    if return_index:
        results.append(masked("unique", order, starts, size, None))
    if return_inverse or return_counts:
        inverse, counts = _inverse_and_counts(order, starts)
        if return_inverse:
            results.append(reshape(inverse, ar.shape) if axis is None else inverse)
        if return_counts:
            length = results[0].shape[at]
            counts = counts[:length]
            results.append(pad(counts, 0, [(0, length - counts.size, 0)]) if size else counts)
    return tuple(results) if len(results) > 1 else results[0]


def unique_all(
    x: ArrayLike, /, *, size: int | None = None, fill_value: ArrayLike | None = None
) -> UniqueAllResult:
    """`unique` with all its results. NaNs are distinct."""
    results = unique(x, True, True, True, equal_nan=False, size=size, fill_value=fill_value)
    return UniqueAllResult(*results)


def unique_counts(
    x: ArrayLike, /, *, size: int | None = None, fill_value: ArrayLike | None = None
) -> UniqueCountsResult:
    """The distinct elements, and how often each occurs. NaNs are distinct."""
    results = unique(x, return_counts=True, equal_nan=False, size=size, fill_value=fill_value)
    return UniqueCountsResult(*results)


def unique_inverse(
    x: ArrayLike, /, *, size: int | None = None, fill_value: ArrayLike | None = None
) -> UniqueInverseResult:
    """The distinct elements, and the indices that rebuild `x` from them. NaNs are distinct."""
    results = unique(x, return_inverse=True, equal_nan=False, size=size, fill_value=fill_value)
    return UniqueInverseResult(*results)


def unique_values(
    x: ArrayLike, /, *, size: int | None = None, fill_value: ArrayLike | None = None
) -> Array:
    """The distinct elements. NaNs are distinct."""
    return unique(x, equal_nan=False, size=size, fill_value=fill_value)


def _vectors(name: str, *arrays: ArrayLike) -> list[Array]:
    return [reshape(x, (x.size,)) for x in promote(name, *arrays)]


def union1d(
    ar1: ArrayLike, ar2: ArrayLike, *, size: int | None = None, fill_value: ArrayLike | None = None
) -> Array:
    """The sorted, distinct elements that are in either array."""
    return unique(concatenate(_vectors("union1d", ar1, ar2), 0), size=size, fill_value=fill_value)


@overload
def intersect1d(
    ar1: ArrayLike,
    ar2: ArrayLike,
    assume_unique: bool = False,
    return_indices: Literal[False] = False,
    *,
    size: int | None = None,
    fill_value: ArrayLike | None = None,
) -> Array: ...
@overload
def intersect1d(
    ar1: ArrayLike,
    ar2: ArrayLike,
    assume_unique: bool = False,
    *,
    return_indices: Literal[True],
    size: int | None = None,
    fill_value: ArrayLike | None = None,
) -> tuple[Array, Array, Array]: ...
@overload
def intersect1d(
    ar1: ArrayLike,
    ar2: ArrayLike,
    assume_unique: bool = False,
    return_indices: bool = False,
    *,
    size: int | None = None,
    fill_value: ArrayLike | None = None,
) -> Any: ...
def intersect1d(
    ar1: ArrayLike,
    ar2: ArrayLike,
    assume_unique: bool = False,
    return_indices: bool = False,
    *,
    size: int | None = None,
    fill_value: ArrayLike | None = None,
) -> Any:
    """The sorted, distinct elements that are in both arrays. Indices are padded past the end."""
    x, y = _vectors("intersect1d", ar1, ar2)
    values, order, starts = _runs(x)
    shared = starts & isin(values, y)
    pick = lambda array, fill: masked("intersect1d", array, shared, size, fill)
    if not return_indices:
        return pick(values, fill_value)
    other = _runs(y)
    in_other = take(other.order, searchsorted(other.values, values))
    return pick(values, fill_value), pick(order, x.size), pick(in_other, y.size)


def setdiff1d(
    ar1: ArrayLike,
    ar2: ArrayLike,
    assume_unique: bool = False,
    *,
    size: int | None = None,
    fill_value: ArrayLike | None = None,
) -> Array:
    """The distinct elements of `ar1` that are not in `ar2`. By default the padding is zero."""
    (x,) = _vectors("setdiff1d", ar1)
    values, _, starts = (x, None, True) if assume_unique else _runs(x)
    wanted = isin(values, ar2, invert=True) & starts
    return masked("setdiff1d", values, wanted, size, 0 if fill_value is None else fill_value)


def setxor1d(
    ar1: ArrayLike,
    ar2: ArrayLike,
    assume_unique: bool = False,
    *,
    size: int | None = None,
    fill_value: ArrayLike | None = None,
) -> Array:
    """The sorted, distinct elements that are in exactly one of the arrays."""
    x, y = map(_runs, _vectors("setxor1d", ar1, ar2))
    alone = [a.starts & isin(a.values, b.values, invert=True) for a, b in [(x, y), (y, x)]]
    values, wanted = sort_key_val(concatenate([x.values, y.values], 0), concatenate(alone, 0))
    return masked("setxor1d", values, wanted, size, fill_value)
