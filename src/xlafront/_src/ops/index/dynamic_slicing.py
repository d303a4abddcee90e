"""Reading and writing one window at a position that is known only at run time.

A window that would stick out is moved inside, keeping its size.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from xlafront._src.base.config import local
from xlafront._src.core.primitive import ONE_PASS, Primitive, is_undefined_primal
from xlafront._src.ops.index.gather import gather
from xlafront._src.ops.index.index_checks import check_indices
from xlafront._src.ops.index.index_maps import (
    CLIP,
    GatherDimensionNumbers,
    ScatterDimensionNumbers,
    as_index,
    index_dtype,
    index_vectors,
)
from xlafront._src.ops.index.scatter import scatter
from xlafront._src.ops.pointwise.elementwise import common_dtype, convert, operands
from xlafront._src.ops.shape.broadcasting import batch_all_first, batch_at, batch_size, filled
from xlafront._src.ops.shape.shapes import Batched, expand_dims, reshape
from xlafront._src.ops.shape.slicing import inserted, replaced, slice_in_dim
from xlafront._src.values.array import Array, ArrayLike, Literal
from xlafront._src.values.convert import as_array, literal
from xlafront._src.values.sizes.dims import as_size, min_dim
from xlafront._src.values.types import Shape, ShapedArray, as_axis, as_shape


def _starts(shape: Shape, start_indices: Any, allow_negative: bool | Sequence[bool]) -> list[Array]:
    if getattr(start_indices, "ndim", 1) != 1:
        raise ValueError(f"Slice indices must be a 1D sequence, got shape {start_indices.shape}.")
    starts = list(start_indices)
    wraps = [allow_negative] * len(shape) if isinstance(allow_negative, bool) else allow_negative
    if not len(starts) == len(wraps) == len(shape):
        raise ValueError(
            f"Shape {shape} needs one start index and one allow_negative_indices per axis, got "
            f"{len(starts)} and {len(wraps)}."
        )
    dtype = index_dtype(shape, starts)
    return [as_index(i, dtype, n * wrap) for i, n, wrap in zip(starts, shape, wraps, strict=True)]


def _check_starts(what: str, x: Array, starts: Sequence[Array], sizes: Shape, wraps: Any) -> None:
    _check_window(what, x.aval, [i.aval for i in starts], sizes)
    wraps = [wraps] * x.ndim if isinstance(wraps, bool) else wraps
    check_indices(what, zip(starts, range(x.ndim), x.shape, sizes, wraps, strict=True))


def _read(x: Array, starts: Sequence[Array], sizes: Shape, wraps: Any) -> Array:
    if local.settings.debug_indices:
        _check_starts("dynamic_slice", x, starts, sizes, wraps)
    return dynamic_slice_p.bind(x, *starts, slice_sizes=sizes)


def _write(x: Array, update: Array, starts: Sequence[Array], wraps: Any) -> Array:
    if local.settings.debug_indices:
        _check_starts("dynamic_update_slice", x, starts, update.shape, wraps)
    return dynamic_update_slice_p.bind(x, update, *starts)


def dynamic_slice(
    operand: ArrayLike,
    start_indices: Any,
    slice_sizes: Sequence[int],
    *,
    allow_negative_indices: bool | Sequence[bool] = True,
) -> Array:
    """Read a window of a fixed size, at a position that may be traced.

    A window that would stick out is moved back inside. `debug_indices` makes that an error.

    Args:
        operand: the array to read.
        start_indices: one integer scalar per axis, as a sequence or a vector.
        slice_sizes: the window's shape, known while tracing.
        allow_negative_indices: whether a negative start counts from the end; one flag, or one per
            axis. Otherwise it is out of range.

    Returns:
        An array of shape `slice_sizes`.

    Example:
        >>> x = xnp.arange(6)
        >>> print(xf.lax.dynamic_slice(x, [1], [3]), xf.lax.dynamic_slice(x, [5], [3]))
        [1 2 3] [3 4 5]
    """
    x = as_array(operand)
    starts = _starts(x.aval.shape, start_indices, allow_negative_indices)
    return _read(x, starts, as_shape(slice_sizes), allow_negative_indices)


def dynamic_update_slice(
    operand: ArrayLike,
    update: ArrayLike,
    start_indices: Any,
    *,
    allow_negative_indices: bool | Sequence[bool] = True,
) -> Array:
    """Write a window, at a position that may be traced.

    A window that would stick out is moved back inside. `debug_indices` makes that an error.

    Args:
        operand: the array to start from. It is not changed.
        update: an array of the same dtype and rank, and no larger along any axis.
        start_indices: one integer scalar per axis, as a sequence or a vector.
        allow_negative_indices: as for `dynamic_slice`.

    Returns:
        A copy of `operand` that holds `update`.

    Example:
        >>> print(xf.lax.dynamic_update_slice(xnp.zeros(5), xnp.ones(2), [1]))
        [0. 1. 1. 0. 0.]
    """
    x, update = operands(as_array(operand), update)
    starts = _starts(x.aval.shape, start_indices, allow_negative_indices)
    return _write(x, update, starts, allow_negative_indices)


def _starts_along(shape: Shape, axis: int, index: ArrayLike, allow_negative: bool) -> Any:
    dtype = index_dtype(shape, [index])
    start = as_index(index, dtype, shape[axis] * allow_negative)
    return replaced([literal(0, dtype)] * len(shape), axis, start)


def dynamic_slice_in_dim(
    operand: ArrayLike,
    start_index: ArrayLike,
    slice_size: int,
    axis: int = 0,
    *,
    allow_negative_indices: bool = True,
) -> Array:
    """`dynamic_slice` along one axis.

    Args:
        operand: the array to read.
        start_index: an integer scalar, which may be traced.
        slice_size: the window's length, known while tracing.
        axis: the axis to slice. The others are kept whole.
        allow_negative_indices: whether a negative start counts from the end.

    Returns:
        An array like `operand`, of size `slice_size` along `axis`.
    """
    x = as_array(operand)
    shape, axis = x.aval.shape, as_axis(axis, x.aval.ndim)
    starts = _starts_along(shape, axis, start_index, allow_negative_indices)
    sizes = replaced(shape, axis, as_size(slice_size))
    return _read(x, starts, sizes, allow_negative_indices)


def _without(x: Array, axis: int) -> Array:
    axis = as_axis(axis, x.aval.ndim)
    return reshape(x, x.aval.shape[:axis] + x.aval.shape[axis + 1 :])


def dynamic_index_in_dim(
    operand: ArrayLike,
    index: ArrayLike,
    axis: int = 0,
    keepdims: bool = True,
    *,
    allow_negative_indices: bool = True,
) -> Array:
    """Read one position along an axis. The position may be traced.

    Args:
        operand: the array to read.
        index: an integer scalar, which is clamped to the axis.
        axis: the axis to index.
        keepdims: keep that axis, with size one.
        allow_negative_indices: whether a negative index counts from the end.

    Returns:
        The slice at `index`.
    """
    x = dynamic_slice_in_dim(operand, index, 1, axis, allow_negative_indices=allow_negative_indices)
    return x if keepdims else _without(x, axis)


def index_in_dim(operand: ArrayLike, index: int, axis: int = 0, keepdims: bool = True) -> Array:
    """Read one position along an axis, known while tracing.

    Args:
        operand: the array to read.
        index: an integer; a negative one counts from the end. Out of range, it raises `IndexError`.
        axis: the axis to index.
        keepdims: keep that axis, with size one.

    Returns:
        The slice at `index`.
    """
    x, index = as_array(operand), as_size(index)
    size = x.shape[as_axis(axis, x.ndim)]
    if not -size <= index < size:
        raise IndexError(f"index {index} is out of bounds for axis {axis} with size {size}")
    index += size * (index < 0)
    x = slice_in_dim(x, index, index + 1, axis=axis)
    return x if keepdims else _without(x, axis)


def dynamic_update_slice_in_dim(
    operand: ArrayLike,
    update: ArrayLike,
    start_index: ArrayLike,
    axis: int,
    *,
    allow_negative_indices: bool = True,
) -> Array:
    """`dynamic_update_slice` along one axis.

    Args:
        operand: the array to start from. It is not changed.
        update: an array of the same dtype and rank. Along the other axes it starts at zero.
        start_index: an integer scalar, which may be traced.
        axis: the axis that `start_index` is on.
        allow_negative_indices: whether a negative start counts from the end.

    Returns:
        A copy of `operand` that holds `update`.
    """
    x, update = operands(as_array(operand), update)
    starts = _starts_along(x.shape, as_axis(axis, x.ndim), start_index, allow_negative_indices)
    return _write(x, update, starts, allow_negative_indices)


def dynamic_update_index_in_dim(
    operand: ArrayLike,
    update: ArrayLike,
    index: ArrayLike,
    axis: int,
    *,
    allow_negative_indices: bool = True,
) -> Array:
    """Write one position along an axis. The position may be traced.

    Args:
        operand: the array to start from. It is not changed.
        update: a slice of the same dtype, which may leave `axis` out.
        index: an integer scalar, which is clamped to the axis.
        axis: the axis to index.
        allow_negative_indices: whether a negative index counts from the end.

    Returns:
        A copy of `operand` that holds `update`.
    """
    x, update = operands(as_array(operand), update)
    if update.ndim == x.ndim - 1:
        update = expand_dims(update, [axis])
    return dynamic_update_slice_in_dim(
        x, update, index, axis, allow_negative_indices=allow_negative_indices
    )


def _check_window(name: str, x: ShapedArray, starts: Sequence[ShapedArray], sizes: Shape) -> None:
    if len(sizes) != x.ndim or not all(0 <= n <= m for n, m in zip(sizes, x.shape, strict=True)):
        raise TypeError(f"{name}: a window of shape {sizes} does not fit in {x}.")
    if len(starts) != x.ndim or any(i.ndim or i.kind not in "iu" for i in starts):
        found = ", ".join(map(str, starts))
        raise TypeError(f"{name} needs one integer scalar per axis of {x}, got {found}.")
    if starts:
        common_dtype(name, starts)


def _slice_type(x: ShapedArray, *starts: ShapedArray, slice_sizes: Shape) -> ShapedArray:
    _check_window("dynamic_slice", x, starts, slice_sizes)
    return x.update(slice_sizes)


def _update_type(x: ShapedArray, update: ShapedArray, *starts: ShapedArray) -> ShapedArray:
    common_dtype("dynamic_update_slice", [x, update])
    _check_window("dynamic_update_slice", x, starts, update.shape)
    return x.update(weak_type=False)


def _host_window(shape: Shape, starts: Sequence[np.ndarray], sizes: Shape) -> tuple[slice, ...]:
    window = []
    for extent, start, size in zip(shape, starts, sizes, strict=True):
        first = max(0, min(int(start), extent - size))
        window.append(slice(first, first + size))
    return tuple(window)


def _update_numpy(x: np.ndarray, update: np.ndarray, *starts: np.ndarray) -> np.ndarray:
    result = x.copy()
    result[_host_window(x.shape, starts, update.shape)] = update
    return result


def _transpose_slice(ct: Array, x: Any, *starts: Array, slice_sizes: Shape) -> list[Any]:
    return [dynamic_update_slice_p.bind(filled(x.aval, 0), ct, *starts), *[None] * len(starts)]


def _transpose_update(ct: Array, x: Any, update: Any, *starts: Array) -> list[Any]:
    x_ct = update_ct = None
    if is_undefined_primal(x):
        x_ct = dynamic_update_slice_p.bind(ct, filled(update.aval, 0), *starts)
    if is_undefined_primal(update):
        update_ct = dynamic_slice_p.bind(ct, *starts, slice_sizes=update.aval.shape)
    return [x_ct, update_ct, *[None] * len(starts)]


def _lane_indices(starts: Sequence[Array], axes: Sequence[Any], lead: int) -> tuple[Array, Shape]:
    """One index vector per lane, and the axes that it indexes, counted from `lead`."""
    moving = [d for d, i in enumerate(starts) if type(i) is not Literal or i.val != 0]
    columns = batch_all_first([starts[d] for d in moving], [axes[d] for d in moving])
    return index_vectors(columns), tuple(d + lead for d in moving)


def _batch_slice(args: Sequence[Array], axes: Sequence[Any], *, slice_sizes: Shape) -> Batched:
    (x, *starts), (at, *start_axes), size = args, axes, batch_size(args, axes)
    if all(axis is None for axis in start_axes):
        dtype = starts[0].dtype if starts else index_dtype(x.shape)
        corner = inserted(starts, at, literal(0, dtype))
        return dynamic_slice_p.bind(x, *corner, slice_sizes=inserted(slice_sizes, at, size)), at
    offsets, paired = tuple(range(1, len(starts) + 1)), () if at is None else (0,)
    indices, indexed = _lane_indices(starts, start_axes, len(paired))
    if paired:
        x, slice_sizes = batch_at(x, at, size), (min_dim(size, 1), *slice_sizes)
    numbers = GatherDimensionNumbers(offsets, (), indexed, paired, paired)
    return gather(x, indices, numbers, slice_sizes, unique_indices=bool(paired), mode=CLIP), 0


def _batch_update(args: Sequence[Array], axes: Sequence[Any]) -> Batched:
    starts, start_axes, size = args[2:], axes[2:], batch_size(args, axes)
    x, update = batch_at(args[0], axes[0], size), batch_at(args[1], axes[1], size)
    if all(axis is None for axis in start_axes):
        dtype = starts[0].dtype if starts else index_dtype(x.shape)
        return dynamic_update_slice_p.bind(x, update, literal(0, dtype), *starts), 0
    indices, indexed = _lane_indices(starts, start_axes, 1)
    numbers = ScatterDimensionNumbers(tuple(range(1, x.ndim)), (), indexed, (0,), (0,))
    result = scatter(x, indices, update, numbers, unique_indices=True, mode=CLIP)
    return convert(result, x.dtype), 0


dynamic_slice_p: Primitive = Primitive(
    "dynamic_slice",
    infer=_slice_type,
    numpy=lambda x, *starts, slice_sizes: x[_host_window(x.shape, starts, slice_sizes)],
    numpy_limit=ONE_PASS,
    reads_little=True,
    lower=lambda ctx, out, x, *starts, slice_sizes: ctx.dynamic_slice(x, starts, out),
    linear=True,
    transpose=_transpose_slice,
    batch=_batch_slice,
)
dynamic_update_slice_p: Primitive = Primitive(
    "dynamic_update_slice",
    infer=_update_type,
    numpy=_update_numpy,
    numpy_limit=ONE_PASS,
    lower=lambda ctx, out, *args: ctx.op("stablehlo.dynamic_update_slice", args, out),
    linear=True,
    transpose=_transpose_update,
    batch=_batch_update,
)
