"""`lax` functions that are a short combination of reshaping, broadcasting and joining."""

import math
from collections.abc import Sequence
from typing import Any

from xlafront._src.ops import broadcasting, shapes
from xlafront._src.ops.placement import place
from xlafront._src.ops.slicing import concatenate, inserted, split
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
    """Give the elements, in row-major order after transposing by `dimensions`, a new shape."""
    return place(shapes.reshape(operand, new_sizes, dimensions), out_sharding)


def broadcast_in_dim(
    operand: ArrayLike, shape: Any, broadcast_dimensions: Sequence[int], *, out_sharding: Any = None
) -> Array:
    """Broadcast to `shape`; axis `i` of the operand becomes axis `broadcast_dimensions[i]`."""
    return place(broadcasting.broadcast_in_dim(operand, shape, broadcast_dimensions), out_sharding)


def broadcast(operand: ArrayLike, sizes: Sequence[int], *, out_sharding: Any = None) -> Array:
    """Add leading axes of the given sizes."""
    x = as_array(operand)
    return place(broadcasting.broadcast_to(x, as_shape(sizes) + x.shape), out_sharding)


def broadcast_like(arr: ArrayLike, like_arr: ArrayLike) -> Array:
    """Broadcast to the shape of another array."""
    return broadcasting.broadcast_to(as_array(arr), typeof(like_arr).shape)


def broadcast_to_rank(x: ArrayLike, rank: int) -> Array:
    """Add leading axes of size one until there are `rank` axes."""
    x = as_array(x)
    return shapes.reshape(x, (1,) * (rank - x.ndim) + x.shape)


def collapse(operand: ArrayLike, start_dimension: int, stop_dimension: int | None = None) -> Array:
    """Merge the axes `start_dimension:stop_dimension` into one."""
    x = as_array(operand)
    start, stop, _ = slice(start_dimension, stop_dimension).indices(x.ndim)
    if stop < start:
        raise ValueError(f"collapse: axes {start}:{stop} of shape {x.shape} are not a range.")
    return shapes.reshape(x, (*x.shape[:start], math.prod(x.shape[start:stop]), *x.shape[stop:]))


def stack(operands: Sequence[ArrayLike], axis: int = 0) -> Array:
    """Join arrays of one shape and dtype along a new axis."""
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
    """The slices along an axis, without that axis."""
    x = as_array(x)
    axis = as_axis(axis, x.ndim)
    rest = x.shape[:axis] + x.shape[axis + 1 :]
    pieces = split(x, (1,) * x.shape[axis], axis) if x.shape[axis] else []
    return tuple(shapes.reshape_p.bind(piece, new_sizes=rest) for piece in pieces)


def tile(operand: ArrayLike, reps: Sequence[int]) -> Array:
    """Repeat the whole array `reps[i]` times along each axis `i`."""
    x, reps = as_array(operand), as_shape(reps)
    if len(reps) != x.ndim:
        raise TypeError(f"tile needs one count per axis, got {reps} for shape {x.shape}.")
    if all(count == 1 for count in reps):
        return x
    pairs = list(zip(reps, x.shape, strict=True))
    spread = [size for pair in pairs for size in pair]
    copies = broadcasting.broadcast_in_dim(x, spread, range(1, 2 * x.ndim, 2))
    return shapes.reshape(copies, [count * size for count, size in pairs])
