"""`lax` functions that are a short combination of reshaping, broadcasting and joining."""

import math
from collections.abc import Sequence
from typing import Any

from xlafront._src.ops.parallel.placement import place
from xlafront._src.ops.parallel.transfers import retype
from xlafront._src.ops.shape import broadcasting, shapes
from xlafront._src.ops.shape.slicing import concatenate, inserted, split
from xlafront._src.values.aliases import aliased
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import as_array, typeof
from xlafront._src.values.types import as_axis, as_shape


def reshape(
    operand: ArrayLike,
    new_sizes: Any,
    dimensions: Sequence[int] | None = None,
    *,
    out_sharding: Any = None,
) -> Array:
    """Give the elements, in row-major order, a new shape.

    Args:
        operand: an array.
        new_sizes: a shape with as many elements. It cannot hold -1.
        dimensions: a permutation by which the operand is transposed first.
        out_sharding: how the result is laid out over devices.

    Returns:
        An array of shape `new_sizes`.
    """
    return place(shapes.reshape(operand, new_sizes, dimensions), out_sharding)


def broadcast_in_dim(
    operand: ArrayLike, shape: Any, broadcast_dimensions: Sequence[int], *, out_sharding: Any = None
) -> Array:
    """Broadcast to a shape, with a say in where each axis goes.

    Args:
        operand: an array.
        shape: of the result.
        broadcast_dimensions: for each axis of the operand, the axis of the result that it becomes.
            It must have that axis's size, or size one.
        out_sharding: how the result is laid out over devices.

    Returns:
        An array of `shape`.

    Example:
        >>> print(xf.lax.broadcast_in_dim(xnp.arange(2), (2, 3), (0,)))
        [[0 0 0]
         [1 1 1]]
    """
    x, dims = as_array(operand), as_shape(broadcast_dimensions)
    if len(dims) == x.ndim:  # The primitive takes increasing axes.
        x = shapes.transpose(x, sorted(range(x.ndim), key=dims.__getitem__))
        dims = tuple(sorted(dims))
    return place(broadcasting.broadcast_in_dim(x, shape, dims), out_sharding)


def broadcast(operand: ArrayLike, sizes: Sequence[int], *, out_sharding: Any = None) -> Array:
    """Repeat an array along new leading axes.

    Args:
        operand: an array.
        sizes: of the new axes.
        out_sharding: how the result is laid out over devices.

    Returns:
        An array of shape `(*sizes, *operand.shape)`.
    """
    x = as_array(operand)
    return place(broadcasting.broadcast_to(x, as_shape(sizes) + x.shape), out_sharding)


def broadcast_like(arr: ArrayLike, like_arr: ArrayLike) -> Array:
    """Broadcast `arr` to the shape of `like_arr`."""
    like = typeof(like_arr)
    return retype(broadcasting.broadcast_to(as_array(arr), like.shape), like.tiling)


def broadcast_to_rank(x: ArrayLike, rank: int) -> Array:
    """Give `x` leading axes of size one until it has `rank` axes."""
    x = as_array(x)
    return shapes.reshape(x, (1,) * (rank - x.ndim) + x.shape)


def collapse(operand: ArrayLike, start_dimension: int, stop_dimension: int | None = None) -> Array:
    """Merge a range of axes into one.

    Args:
        operand: an array.
        start_dimension, stop_dimension: the range, as in a Python slice. None means to the end.

    Returns:
        The reshaped array.
    """
    x = as_array(operand)
    start, stop, _ = slice(start_dimension, stop_dimension).indices(x.ndim)
    if stop < start:
        raise ValueError(f"collapse: axes {start}:{stop} of shape {x.shape} are not a range.")
    return shapes.reshape(x, (*x.shape[:start], math.prod(x.shape[start:stop]), *x.shape[stop:]))


def stack(operands: Sequence[ArrayLike], axis: int = 0) -> Array:
    """Join the `operands`, which have one shape and dtype, along a new axis at position `axis`."""
    arrays = [as_array(x) for x in operands]
    if not arrays:
        raise ValueError("Need at least one array to stack.")
    shape = arrays[0].aval.shape
    for x in arrays:
        if x.aval.shape != shape:
            raise ValueError(f"All input arrays must have the same shape: {shape}, {x.shape}.")
    axis = as_axis(axis, len(shape) + 1)
    new_sizes = inserted(shape, axis, 1)
    return concatenate([shapes.reshape_p.bind(x, new_sizes=new_sizes) for x in arrays], axis)


def unstack(x: ArrayLike, axis: int = 0) -> tuple[Array, ...]:
    """A tuple of the slices of `x` along `axis`, each without that axis."""
    x = as_array(x)
    axis = as_axis(axis, x.ndim)
    rest = x.shape[:axis] + x.shape[axis + 1 :]
    pieces = split(x, (1,) * x.shape[axis], axis) if x.shape[axis] else []
    return tuple(shapes.reshape_p.bind(piece, new_sizes=rest) for piece in pieces)


def tile(operand: ArrayLike, reps: Sequence[int]) -> Array:
    """Repeat the whole `operand` `reps[i]` times along each axis `i`."""
    x, reps = as_array(operand), as_shape(reps)
    if len(reps) != x.ndim:
        raise TypeError(f"tile needs one count per axis, got {reps} for shape {x.shape}.")
    if all(count == 1 for count in reps):
        return aliased(x)
    pairs = list(zip(reps, x.shape, strict=True))
    spread = [size for pair in pairs for size in pair]
    copies = broadcasting.broadcast_in_dim(x, spread, range(1, 2 * x.ndim, 2))
    return shapes.reshape(copies, [count * size for count, size in pairs])
