"""Reversing, rotating and repeating elements."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from xlafront._src.api.staging.fused import fused
from xlafront._src.core.trace import Tracer, concrete_value
from xlafront._src.library.numpy.conversion import asarray
from xlafront._src.library.numpy.index.taking import take
from xlafront._src.library.numpy.promotion import operand
from xlafront._src.library.numpy.reduce.running import cumsum
from xlafront._src.library.numpy.shapes import broadcast_to, ravel, swapaxes
from xlafront._src.ops.index.dynamic_slicing import dynamic_slice_in_dim
from xlafront._src.ops.parallel.placement import place
from xlafront._src.ops.shape import layout
from xlafront._src.ops.shape.creation import cast, full, full_like
from xlafront._src.ops.shape.shapes import past, reshape, rev
from xlafront._src.ops.shape.slicing import concatenate, inserted, replaced, slice_in_dim, split
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.sizes.dims import any_symbolic, as_size, is_symbolic_dim
from xlafront._src.values.types import as_axes, as_axis, as_shape


def flip(m: ArrayLike, axis: int | Sequence[int] | None = None) -> Array:
    """Reverse along some axes; by default, all of them."""
    x = operand("flip", m)
    return rev(x, as_axes(axis, x.ndim))


def fliplr(m: ArrayLike) -> Array:
    """Reverse along the second axis."""
    return flip(m, 1)


def flipud(m: ArrayLike) -> Array:
    """Reverse along the first axis."""
    return flip(m, 0)


@fused("m")
def rot90(m: ArrayLike, k: int = 1, axes: tuple[int, int] = (0, 1)) -> Array:
    """Rotate by `k` quarter turns, from the first of `axes` towards the second."""
    x, turns = operand("rot90", m), operator.index(k) % 4
    if len(axes) != 2:
        raise ValueError(f"rot90 needs two axes, got {axes}.")
    first, second = as_axes(axes, x.ndim)
    x = rev(x, [(), (second,), (first, second), (first,)][turns])
    return swapaxes(x, first, second) if turns % 2 else x


def _roll_axis(x: Array, shift: Any, axis: int) -> Array:
    size = x.shape[axis]
    if not size:
        return x
    if isinstance(shift, Array):
        shift = shift if shift.itemsize >= 4 else cast(shift, dtypes.int32)
        return dynamic_slice_in_dim(concatenate([x, x], axis), size - shift % size, size, axis)
    shift %= size
    if any_symbolic(size, shift):
        return dynamic_slice_in_dim(concatenate([x, x], axis), size - shift, size, axis)
    return concatenate(split(x, (size - shift, shift), axis)[::-1], axis) if shift else x


@fused("a", "shift")
def roll(a: ArrayLike, shift: Any, axis: int | Sequence[int] | None = None) -> Array:
    """Shift elements cyclically, along some axes or in flat order. `shift` may be traced."""
    x = operand("roll", a)
    if axis is None:
        return reshape(roll(ravel(x), shift, 0), x.shape)
    shifts = list(shift) if isinstance(shift, (list, tuple)) or np.ndim(shift) else [shift]
    if any(isinstance(s, Tracer) and (s.ndim or s.aval.kind not in "iu") for s in shifts):
        raise TypeError(f"roll needs an integer shift, or one per axis, got {shift}.")
    axes = as_shape(axis)
    for i, j in np.broadcast(range(len(shifts)), range(len(axes))):
        amount = shifts[i] if isinstance(shifts[i], Tracer) else as_size(shifts[i])
        x = _roll_axis(x, amount, as_axis(axes[j], x.ndim))
    return x


@fused("A")
def tile(A: ArrayLike, reps: Any) -> Array:
    """Repeat the whole array along each axis."""
    reps = as_shape(reps)
    x = layout.broadcast_to_rank(operand("tile", A), len(reps))
    return layout.tile(x, (1,) * (x.ndim - len(reps)) + reps)


@fused("a")
def resize(a: ArrayLike, new_shape: Any) -> Array:
    """Fill a shape with the flattened elements, repeating or dropping them as needed."""
    x, shape = ravel(operand("resize", a)), as_shape(new_shape)
    if any(size < 0 for size in shape):
        raise ValueError(f"resize: sizes cannot be negative, got {shape}.")
    if not x.size:
        return full_like(x, 0, shape=shape)
    count = math.prod(shape)
    return reshape(slice_in_dim(layout.tile(x, ((count + x.size - 1) // x.size,)), 0, count), shape)


def _repeat_known(x: Array, counts: np.ndarray, axis: int) -> Array:
    if (counts < 0).any():
        raise ValueError(f"repeat: counts cannot be negative, got {counts}.")
    if counts.size != 1:
        return take(x, np.repeat(np.arange(len(counts)), counts.astype(int)), axis, mode="clip")
    spread = inserted(x.shape, axis + 1, as_size(counts.item()))
    copies = layout.broadcast_in_dim(x, spread, past(range(x.ndim), axis + 1))
    return layout.collapse(copies, axis, axis + 2)


def repeat(
    a: ArrayLike,
    repeats: Any,
    axis: int | None = None,
    *,
    total_repeat_length: int | None = None,
    out_sharding: Any = None,
) -> Array:
    """Repeat each element.

    Traced counts need `total_repeat_length`. The result is cut to that length, or filled up with
    the last element of `a`.
    """
    x = operand("repeat", a)
    x, axis = (ravel(x), 0) if axis is None else (x, as_axis(axis, x.ndim))
    counts = repeats if isinstance(repeats, Array) else np.asarray(repeats)
    size = x.shape[axis]
    if counts.shape not in ((), (1,), (size,)):
        raise ValueError(f"repeat needs one count, or {size}, got shape {counts.shape}.")
    if (
        counts.size
        and not is_symbolic_dim(repeats)
        and dtypes.KINDS.get(counts.dtype) not in ("b", "i", "u")
    ):
        raise TypeError(f"repeat needs integer counts, got {counts.dtype}.")
    if total_repeat_length is None:
        if isinstance(counts, Array):
            counts = concrete_value(counts, "The size of repeat", "Pass total_repeat_length.")
        return place(_repeat_known(x, counts, axis), out_sharding)
    if not size:
        return full_like(x, 0, None, replaced(x.shape, axis, total_repeat_length), out_sharding)
    ends = cumsum(broadcast_to(asarray(repeats, int), (size,)))
    # The source of a position is the number of runs that have ended by then.
    sources = cumsum(full(total_repeat_length, 0, int).at[ends].add(1, mode="drop"))
    return place(take(x, sources, axis, mode="clip"), out_sharding)
