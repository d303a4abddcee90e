"""Functions whose result has as many elements as a mask has true ones.

With `size=` they can be traced: the result is cut or padded to that size.
"""

from typing import Any

import numpy as np

from xlafront._src.api.staging.composite import composite
from xlafront._src.core.trace import concrete_value
from xlafront._src.library.numpy.comparisons import truth
from xlafront._src.library.numpy.index.taking import take
from xlafront._src.library.numpy.promotion import along, operand, refuse_out
from xlafront._src.ops.index.index_maps import index_vectors
from xlafront._src.ops.pointwise.elementwise import convert, convert_element_type, select
from xlafront._src.ops.reduce.cumulative import cumsum
from xlafront._src.ops.shape.broadcasting import broadcast_to, filled
from xlafront._src.ops.shape.creation import iota
from xlafront._src.ops.shape.shapes import reshape
from xlafront._src.ops.shape.slicing import replaced
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import from_numpy
from xlafront._src.values.sizes.dims import as_size, is_symbolic_dim, max_dim, surely_above
from xlafront._src.values.types import ShapedArray, as_axes


def value_without_size(name: str, x: Array) -> np.ndarray:
    remedy = "Its result's shape depends on the values. Fix that shape with `size=`."
    return concrete_value(x, name, remedy)


def checked_size(name: str, size: Any) -> int:
    size = as_size(size)
    if size < 0:
        raise ValueError(f"{name}: size cannot be negative, got {size}.")
    return size


@composite("size", discards=True)
def true_positions(mask: Array, size: int) -> tuple[Array, Array]:
    """The first `size` true positions of a vector, padded with zeros, and which ones are real."""
    dtype = dtypes.default_int()
    if is_symbolic_dim(size) and not surely_above(size, 0):  # A scatter needs room for a write.
        positions, real = true_positions(mask, max_dim(size, 1))
        return positions[:size], real[:size]
    slots = filled(ShapedArray((size,), dtype), 0)
    if not mask.size:
        return slots, slots != 0
    rank, sources = cumsum(convert(mask, dtype)), iota(dtype, mask.size)
    destinations = slots.at[select(mask, rank - 1, -1 - sources)]  # Negative ones are dropped.
    positions = destinations.set(sources, unique_indices=True, wrap_negative_indices=False)
    return positions, iota(dtype, size) < rank[-1]


def padded(values: Array, real: Array, fill_value: ArrayLike, axis: int = 0) -> Array:
    """Overwrite the positions along an axis that are not real."""
    fill = convert_element_type(fill_value, values.dtype)
    real = reshape(real, replaced((1,) * values.ndim, axis, real.size))
    return select(real, values, broadcast_to(fill, values.shape))


@composite("axis", discards=True)
def _real_slices(x: Array, positions: Array, real: Array, axis: int) -> Array:
    """The slices at the positions that are real, and zeros at the others."""
    return take(x, select(real, positions, x.shape[axis]), axis, fill_value=0)


def masked(
    name: str, x: Array, mask: Array, size: int | None, fill_value: Any, axis: int = 0
) -> Array:
    """The slices along an axis where a vector is true. A fill of None repeats the first."""
    if size is None:
        return x[(slice(None),) * axis + (value_without_size(name, mask),)]
    positions, real = true_positions(mask, checked_size(name, size))
    values = _real_slices(x, positions, real, axis)
    if fill_value is None:
        fill_value = values[(slice(None),) * axis + (slice(1),)]
        return convert(padded(values, real, fill_value, axis), x.dtype, x.weak_type)
    return padded(values, real, fill_value, axis)


def nonzero(a: ArrayLike, *, size: int | None = None, fill_value: Any = None) -> tuple[Array, ...]:
    """The positions of the nonzero elements, as one array per axis."""
    x = operand("nonzero", a)
    if not x.ndim:
        raise ValueError("Calling nonzero on 0d arrays is not allowed. Use atleast_1d first.")
    if size is None:
        found = np.nonzero(value_without_size("nonzero", x))
        return tuple(from_numpy(positions, dtypes.default_int()) for positions in found)
    fills = fill_value if isinstance(fill_value, tuple) else (fill_value,) * x.ndim
    if len(fills) != x.ndim or any(np.ndim(fill) for fill in fills):
        raise ValueError(f"nonzero: fill_value must be a scalar or {x.ndim} of them, in a tuple.")
    mask = reshape(truth("nonzero", x), (x.size,))
    flat, real = true_positions(mask, checked_size("nonzero", size))
    columns = []
    for extent in x.shape[:0:-1]:
        flat, column = flat // max_dim(extent, 1), flat % max_dim(extent, 1)
        columns.append(column)
    return tuple(
        column if fill is None else padded(column, real, fill)
        for column, fill in zip([flat, *columns[::-1]], fills, strict=True)
    )


def flatnonzero(a: ArrayLike, *, size: int | None = None, fill_value: Any = None) -> Array:
    """The positions of the nonzero elements of the flattened array."""
    x = operand("flatnonzero", a)
    if size is None:
        return from_numpy(
            np.flatnonzero(value_without_size("flatnonzero", x)), dtypes.default_int()
        )
    return nonzero(reshape(x, (x.size,)), size=size, fill_value=fill_value)[0]


def argwhere(a: ArrayLike, *, size: int | None = None, fill_value: Any = None) -> Array:
    """The positions of the nonzero elements, one per row."""
    x = operand("argwhere", a)
    if size is None:
        return from_numpy(np.argwhere(value_without_size("argwhere", x)), dtypes.default_int())
    columns = nonzero(reshape(x, x.shape or (1,)), size=size, fill_value=fill_value)
    return index_vectors(columns)[:, : x.ndim]


def compress(
    condition: ArrayLike,
    a: ArrayLike,
    axis: int | None = None,
    *,
    size: int | None = None,
    fill_value: ArrayLike = 0,
    out: None = None,
) -> Array:
    """The slices along an axis at which a vector is true."""
    refuse_out("compress", out)
    (x, axis), mask = along("compress", a, axis), operand("compress", condition)
    if mask.ndim != 1:
        raise ValueError(f"compress: condition must be a 1D array, got {mask.aval}.")
    length, known = x.shape[axis], mask._known()
    if known is not None and known[length:].any():
        raise ValueError("compress: condition contains entries that are out of bounds.")
    if size is None:
        positions = np.flatnonzero(value_without_size("compress", mask))
        return take(x, positions, axis, mode="clip", unique_indices=True)
    return masked("compress", x, truth("compress", mask[:length]), size, fill_value, axis)


def extract(
    condition: ArrayLike, arr: ArrayLike, *, size: int | None = None, fill_value: ArrayLike = 0
) -> Array:
    """The elements at which the condition holds, both flattened."""
    mask = operand("extract", condition)
    known = mask._known()
    flat = reshape(mask, (mask.size,)) if known is None else known.ravel()
    return compress(flat, arr, size=size, fill_value=fill_value)


def trim_zeros(filt: ArrayLike, trim: str = "fb", axis: Any = None) -> Array:
    """Remove the slices of zeros at the front ("f") and at the back ("b")."""
    x, trim = operand("trim_zeros", filt), trim.lower()
    if trim not in ("f", "b", "fb", "bf"):
        raise ValueError(f"trim_zeros: trim must be 'f', 'b' or 'fb', got {trim!r}.")
    found, index = np.argwhere(concrete_value(x, "trim_zeros")), [slice(None)] * x.ndim
    for d in as_axes(axis, x.ndim):
        first, end = (found[:, d].min(), found[:, d].max() + 1) if found.size else (0, 0)
        index[d] = slice(first * ("f" in trim), end if "b" in trim or not end else None)
    return x[tuple(index)]
