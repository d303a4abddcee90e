"""Making and converting arrays of indices."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from xlafront._src.api.staging.fused import fused
from xlafront._src.core.trace import concrete_value
from xlafront._src.library.numpy.index.masks import nonzero
from xlafront._src.library.numpy.index.taking import take_along_axis, wrapped
from xlafront._src.library.numpy.joining import stack
from xlafront._src.library.numpy.promotion import operand, promote, refuse_out
from xlafront._src.library.numpy.shapes import broadcast_arrays
from xlafront._src.ops.index.index_maps import as_index, clamped, index_dtype
from xlafront._src.ops.pointwise.elementwise import convert, select, sub
from xlafront._src.ops.shape.broadcasting import filled
from xlafront._src.ops.shape.creation import iota
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import from_numpy
from xlafront._src.values.dtypes import DTypeLike
from xlafront._src.values.sizes.dims import any_symbolic, as_size, max_dim, surely_above
from xlafront._src.values.types import ShapedArray, as_shape


def confined(name: str, index: Array, size: int, mode: str) -> Array:
    """Indices from 0 to `size - 1`, by NumPy's modes, in which a negative one is out of bounds."""
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"{name}: mode must be 'raise', 'wrap' or 'clip', got {mode!r}.")
    if mode == "raise":
        remedy = "Pass mode='wrap' or mode='clip'."
        values = concrete_value(index, f"{name} with mode='raise'", remedy)
        if values.size and not 0 <= int(values.min()) <= int(values.max()) < size:
            raise ValueError(f"{name}: invalid entry in the indices, for an axis of size {size}.")
    if mode == "wrap":
        return wrapped(index, size)
    index = as_index(index, index_dtype((size,), [index]))
    return index if mode == "raise" else clamped(index, [size - 1])


def ravel_multi_index(
    multi_index: Sequence[ArrayLike],
    dims: Sequence[int],
    mode: str = "raise",
    order: str = "C",
    *,
    dtype: DTypeLike = None,
) -> Array:
    """Flat positions from one array of indices per axis."""
    name, dims = "ravel_multi_index", as_shape(dims)
    columns = [operand(name, column) for column in multi_index]
    if len(columns) != len(dims):
        raise ValueError(f"{name} needs {len(dims)} arrays of indices, got {len(columns)}.")
    if order not in ("C", "F"):
        raise ValueError(f"{name}: order must be 'C' or 'F', got {order!r}.")
    if dtype is None:
        dtype = index_dtype((), columns) if columns else dtypes.default_int()
    dtype = dtypes.requested_dtype(dtype, name)
    if dtypes.KINDS[dtype] not in "iu" or surely_above(
        math.prod(dims) - 1, dtypes.iinfo(dtype).max
    ):
        raise ValueError(f"{name}: dtype {dtype} cannot hold the positions in shape {dims}.")
    flat, stride = filled(ShapedArray((), dtype), 0), 1
    for column, size in list(zip(columns, dims, strict=True))[:: -1 if order == "C" else 1]:
        flat = flat + convert(confined(name, column, size, mode), dtype) * (
            0 if size in (0, 1) else stride
        )
        stride *= size
    return flat


@fused("indices")
def unravel_index(indices: ArrayLike, shape: Any) -> tuple[Array, ...]:
    """One array of indices per axis. Negative positions wrap, and others are clamped."""
    flat = operand("unravel_index", indices)
    sizes = list(shape) if np.iterable(shape) else [shape]
    if flat.aval.kind not in "iu" or any(np.ndim(size) for size in sizes):
        raise TypeError("unravel_index needs integer indices, and a shape with one axis.")
    dtype = flat.dtype
    if flat.itemsize < 4:
        flat = convert(flat, dtypes.int32)
        if not all(type(size) is int and size - 1 <= dtypes.iinfo(dtype).max for size in sizes):
            dtype = flat.dtype  # The narrow one might not hold the results.
    columns = []
    for size in sizes[::-1]:
        size = convert(operand("unravel_index", size), flat.dtype, True)
        flat, column = flat // size, flat % size
        columns.append((column, size))
    # What is left is 0 in bounds, and -1 for a negative position in bounds.
    above, below = flat > 0, flat < (-1 if flat.aval.kind == "i" else 0)
    return tuple(
        convert(select(above, sub(size, 1), select(below, 0, column)), dtype, column.weak_type)
        for column, size in columns[::-1]
    )


def diag_indices(n: int, ndim: int = 2) -> tuple[Array, ...]:
    """The index of the main diagonal of an array with `ndim` axes of size `n`."""
    if as_size(n) < 0 or operator.index(ndim) < 0:
        raise ValueError(f"diag_indices needs n and ndim to be nonnegative, got {n} and {ndim}.")
    return (iota(int, n),) * ndim


def diag_indices_from(arr: ArrayLike) -> tuple[Array, ...]:
    """The index of an array's main diagonal."""
    x = operand("diag_indices_from", arr)
    if x.ndim < 2 or len(set(x.shape)) > 1:
        raise ValueError(f"diag_indices_from needs two or more axes of one size, got {x.aval}.")
    return diag_indices(x.shape[0], x.ndim)


def _count_below(n: int, k: int, m: int) -> int:
    """How many elements of an `n` by `m` matrix are on or below diagonal `k`."""
    twice = lambda side: max_dim(side, 0) * (max_dim(side, 0) + 1)  # A triangle's elements.
    return (twice(n + k) - twice(k) - twice(n + k - m) + twice(k - m)) // 2


def _triangle(lower: bool, n: int, k: int, m: int | None) -> tuple[Array, Array]:
    n, k, m = as_shape([n, k, n if m is None else m])
    if any_symbolic(n, k, m):
        diagonal = iota(int, m) - iota(int, n)[:, None]
        count = _count_below(n, k, m) if lower else n * m - _count_below(n, k - 1, m)
        found = nonzero(diagonal <= k if lower else diagonal >= k, size=max_dim(count, 0))
        return found[0], found[1]
    rows, columns = (np.tril_indices if lower else np.triu_indices)(n, k, m)
    return from_numpy(rows, dtypes.default_int()), from_numpy(columns, dtypes.default_int())


def _matrix_shape(name: str, arr: ArrayLike) -> tuple[int, ...]:
    shape = operand(name, arr).shape
    if len(shape) != 2:
        raise ValueError(f"{name} needs a matrix, got shape {shape}.")
    return shape


def tril_indices(n: int, k: int = 0, m: int | None = None) -> tuple[Array, Array]:
    """The index of the elements on and below the `k`th diagonal of an `n` by `m` matrix."""
    return _triangle(True, n, k, m)


def triu_indices(n: int, k: int = 0, m: int | None = None) -> tuple[Array, Array]:
    """The index of the elements on and above the `k`th diagonal of an `n` by `m` matrix."""
    return _triangle(False, n, k, m)


def tril_indices_from(arr: ArrayLike, k: int = 0) -> tuple[Array, Array]:
    """`tril_indices` for a matrix's shape."""
    n, m = _matrix_shape("tril_indices_from", arr)
    return tril_indices(n, k, m)


def triu_indices_from(arr: ArrayLike, k: int = 0) -> tuple[Array, Array]:
    """`triu_indices` for a matrix's shape."""
    n, m = _matrix_shape("triu_indices_from", arr)
    return triu_indices(n, k, m)


def mask_indices(
    n: int, mask_func: Callable[[Array, int], Array], k: int = 0, *, size: int | None = None
) -> tuple[Array, ...]:
    """The index of what a function such as `triu` keeps of an `n` by `n` matrix."""
    ones = filled(ShapedArray(as_shape([n, n]), dtypes.default_float()), 1)
    return nonzero(mask_func(ones, k), size=size)


def choose(a: ArrayLike, choices: Any, out: None = None, mode: str = "raise") -> Array:
    """Each element from the array that `a` names. Traced indices need mode "wrap" or "clip"."""
    refuse_out("choose", out)
    which = operand("choose", a)
    which = convert(which, dtypes.int32) if which.aval.kind == "b" else which
    if which.aval.kind not in "iu":
        raise ValueError(f"choose: a must hold integers, got {which.aval}.")
    which = confined("choose", which, len(choices), mode)
    which, *options = broadcast_arrays(which, *promote("choose", *choices))
    return convert(take_along_axis(stack(options), which[None], 0, "clip")[0], options[0].dtype)
