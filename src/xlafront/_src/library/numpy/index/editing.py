"""Copies of an array with some elements replaced, removed or added."""

import math
from typing import Any

import numpy as np

from xlafront._src.api.staging.fused import fused
from xlafront._src.core.trace import concrete_value
from xlafront._src.library.numpy.comparisons import truth
from xlafront._src.library.numpy.index.expressions import index_array
from xlafront._src.library.numpy.index.masks import true_positions
from xlafront._src.library.numpy.index.taking import along_axis_shape, positions, take
from xlafront._src.library.numpy.index.updates import fit
from xlafront._src.library.numpy.promotion import along, operand
from xlafront._src.library.numpy.sorting import argsort
from xlafront._src.ops.index.index_maps import Mode, as_index, clamped, index_dtype
from xlafront._src.ops.pointwise.elementwise import convert, convert_element_type, select
from xlafront._src.ops.reduce.cumulative import cumsum
from xlafront._src.ops.shape.broadcasting import filled
from xlafront._src.ops.shape.creation import broadcasted_iota, iota
from xlafront._src.ops.shape.shapes import move_axis, reshape
from xlafront._src.ops.shape.slicing import concatenate, replaced, slice_in_dim
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.sizes.dims import any_symbolic, max_dim, min_dim
from xlafront._src.values.types import ShapedArray


def _copy_only(name: str, a: ArrayLike, inplace: bool) -> Array:
    if inplace:
        raise ValueError(
            f"Arrays are immutable, so {name} cannot work in place. Pass inplace=False, and use "
            "the result."
        )
    return operand(name, a)


def _cast_like(name: str, values: ArrayLike, x: Array) -> Array:
    values = values if isinstance(values, (int, float, complex)) else operand(name, values)
    return convert(convert_element_type(values, x.dtype), x.dtype, x.weak_type)


def _cycled(values: Array, count: int) -> Array:
    """The flattened values, repeated or cut to a length that they broadcast to."""
    flat = reshape(values, (values.size,))
    return flat if flat.size in (1, count) else take(flat, iota(int, count), mode="wrap")


def put(
    a: ArrayLike, ind: ArrayLike, v: ArrayLike, mode: str | None = None, *, inplace: bool = True
) -> Array:
    """A copy with values written at flat positions. By default those out of bounds are dropped."""
    x = _copy_only("put", a, inplace)
    values, (where, how) = _cast_like("put", v, x), positions("put", ind, x.size, mode)
    if not values.size:
        return x
    selection = reshape(x, (x.size,)).at[reshape(where, (where.size,))]
    flat = selection.set(_cycled(values, where.size), mode=how, wrap_negative_indices=False)
    return reshape(flat, x.shape)


def place(arr: ArrayLike, mask: ArrayLike, vals: ArrayLike, *, inplace: bool = True) -> Array:
    """A copy in which the elements under the mask are replaced by the values in turn."""
    x, mask = _copy_only("place", arr, inplace), truth("place", mask)
    values = _cast_like("place", vals, x)
    if mask.size != x.size:
        raise ValueError(f"place: arr and mask must be the same size, got {x.aval}, {mask.aval}.")
    if not values.size:
        raise ValueError("Cannot place values from an empty array.")
    rank = cumsum(convert(reshape(mask, (x.size,)), dtypes.default_int())) - 1
    return select(reshape(mask, x.shape), take(values, reshape(rank, x.shape), mode="wrap"), x)


@fused("arr", "indices", "values")
def put_along_axis(
    arr: ArrayLike,
    indices: ArrayLike,
    values: ArrayLike,
    axis: int | None,
    inplace: bool = True,
    *,
    mode: Mode = None,
) -> Array:
    """A copy with values written where `take_along_axis` would read."""
    arr = _copy_only("put_along_axis", arr, inplace)
    (x, axis), where = along("put_along_axis", arr, axis), operand("put_along_axis", indices)
    along_axis_shape("put_along_axis", x, where, axis)
    unit = (1,) * x.ndim
    index = tuple(
        where if d == axis else broadcasted_iota(int, replaced(unit, d, size), d)
        for d, size in enumerate(x.shape)
    )
    return reshape(x.at[index].set(values, mode=mode), arr.shape)


def fill_diagonal(
    a: ArrayLike, val: ArrayLike, wrap: bool = False, *, inplace: bool = True
) -> Array:
    """A copy with the values, in turn, on its main diagonal."""
    x = _copy_only("fill_diagonal", a, inplace)
    if x.ndim < 2 or (x.ndim > 2 and len(set(x.shape)) > 1):
        raise ValueError(f"fill_diagonal needs a matrix, or more axes of one size, got {x.aval}.")
    step = sum(math.prod(x.shape[d + 1 :]) for d in range(x.ndim))
    count = -(-x.size // max_dim(step, 1)) if wrap else min_dim(*x.shape[:2])
    values = _cast_like("fill_diagonal", val, x)
    if not values.size:
        return x
    diagonal = reshape(x, (x.size,)).at[iota(int, count) * step]
    return reshape(diagonal.set(_cycled(values, count), unique_indices=True), x.shape)


def delete(
    arr: ArrayLike, obj: Any, axis: int | None = None, *, assume_unique_indices: bool = False
) -> Array:
    """Remove positions along an axis. Several traced ones need `assume_unique_indices`."""
    x, axis = along("delete", arr, axis)
    size = x.shape[axis]
    if not isinstance(obj, slice):
        obj = index_array(obj)
        if obj.aval.kind not in "biu":
            raise ValueError(f"delete needs integer or boolean indices, got {obj.aval}.")
        countable = obj.aval.kind != "b" and (assume_unique_indices or obj.size == 1)
        is_unknown = obj._known() is None or any_symbolic(size)
        if is_unknown and countable and obj.size <= size:
            keep = filled(ShapedArray((size,), dtypes.bool_), True).at[obj].set(False, mode="clip")
            return take(x, true_positions(keep, size - obj.size)[0], axis, mode="clip")
        remedy = "If the indices are distinct integers, pass assume_unique_indices=True."
        obj = concrete_value(obj, "delete", remedy)
    if any_symbolic(size):
        if not isinstance(obj, slice):
            raise TypeError(
                f"To delete several positions from an axis of the symbolic size '{size}', give "
                "distinct integers and pass assume_unique_indices=True."
            )
        keep = filled(ShapedArray((size,), dtypes.bool_), True)
        count = max_dim(size - keep[obj].size, 0)
        return take(x, true_positions(keep.at[obj].set(False), count)[0], axis, mode="clip")
    kept = np.delete(np.arange(size), obj)
    runs = np.split(kept, np.flatnonzero(np.diff(kept) > 1) + 1)
    if kept.size and len(runs) <= 2:
        return concatenate([slice_in_dim(x, run[0], run[-1] + 1, axis=axis) for run in runs], axis)
    return take(x, kept, axis, mode="clip", unique_indices=True)


def insert(arr: ArrayLike, obj: Any, values: ArrayLike, axis: int | None = None) -> Array:
    """Insert values before positions along an axis. An array of positions is clamped."""
    x, axis = along("insert", arr, axis)
    size, new = x.shape[axis], _cast_like("insert", values, x)
    where = index_array(range(*obj.indices(size)) if isinstance(obj, slice) else obj)
    if where.ndim > 1 or where.aval.kind not in "iu":
        raise ValueError(f"insert needs a slice, or integers with at most one axis: {where.aval}.")
    count = where.size
    if count == 1:
        new = reshape(new, (1,) * (x.ndim - new.ndim) + new.shape)
        new = new if where.ndim else move_axis(new, 0, axis)
        count = new.shape[axis]
    new = fit(new, replaced(x.shape, axis, count))
    if isinstance(obj, (int, np.integer)):
        if not -size <= obj <= size:
            raise IndexError(f"index {obj} is out of bounds for axis {axis} with size {size}")
        at = int(obj)
        before, after = slice_in_dim(x, 0, at, axis=axis), slice_in_dim(x, at, None, axis=axis)
        return concatenate([before, new, after], axis)
    dtype = index_dtype(x.shape, [where])
    where = fit(clamped(as_index(where, dtype, size), [size]), (count,))
    order = argsort(concatenate([where, iota(dtype, size)], 0))
    return take(concatenate([new, x], axis), order, axis, mode="clip", unique_indices=True)
