"""Cutting, padding and joining at positions that are known while tracing."""

import builtins
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from xlafront._src.backend.emit import Emitter, Value
from xlafront._src.core.primitive import ONE_PASS, Primitive, is_undefined_primal
from xlafront._src.ops.pointwise.elementwise import common_dtype, operands, select
from xlafront._src.ops.pointwise.narrow import unpacked
from xlafront._src.ops.shape.broadcasting import batch_all_first, filled, instantiate, reduce_sum
from xlafront._src.ops.shape.shapes import Batched, expand_dims, reshape
from xlafront._src.values import dtypes
from xlafront._src.values.aliases import aliased
from xlafront._src.values.array import SMALL, Array, ArrayLike
from xlafront._src.values.convert import as_array, literal, scalar_like
from xlafront._src.values.sizes.dims import any_symbolic, max_dim, steps_between, surely_equal
from xlafront._src.values.types import Shape, ShapedArray, as_axis, as_shape

_LONG_RUN = 16  # Elements.

Padding = tuple[tuple[int, int, int], ...]


def inserted(items: Sequence[Any], position: int, item: Any) -> tuple[Any, ...]:
    return (*items[:position], item, *items[position:])


def replaced(items: Sequence[Any], position: int, item: Any) -> tuple[Any, ...]:
    return (*items[:position], item, *items[position + 1 :])


def dilated(size: int, dilation: int) -> int:
    """The extent of `size` elements that are `dilation` apart."""
    return size if dilation == 1 else max_dim((size - 1) * dilation + 1, 0)


def slice(
    operand: ArrayLike,
    start_indices: Sequence[int],
    limit_indices: Sequence[int],
    strides: Sequence[int] | None = None,
) -> Array:
    """`operand[start:limit:stride]` along each axis.

    Args:
        operand: the array to read.
        start_indices, limit_indices: one integer per axis, known while tracing, with
            `0 <= start <= limit <= size`.
        strides: one positive step per axis; by default one.

    Returns:
        The slice, which keeps every axis.
    """
    x, starts, limits = as_array(operand), as_shape(start_indices), as_shape(limit_indices)
    ones = (1,) * len(starts)
    steps = ones if strides is None else as_shape(strides)
    if limits == x.aval.shape and starts == (0,) * len(limits) and steps == ones:
        return aliased(x)
    return slice_p.bind(x, start_indices=starts, limit_indices=limits, strides=steps)


def slice_in_dim(
    operand: ArrayLike,
    start_index: int | None,
    limit_index: int | None,
    stride: int = 1,
    axis: int = 0,
) -> Array:
    """Slice along one axis.

    Args:
        operand: the array to read.
        start_index, limit_index: known while tracing. Negative ones count from the end, and None
            stands for an end. Unlike in Python, they must be in range.
        stride: a positive step.
        axis: the axis to slice.

    Returns:
        The slice, which keeps every axis.
    """
    x = as_array(operand)
    axis = as_axis(axis, x.ndim)
    size = x.shape[axis]
    start, limit = start_index or 0, size if limit_index is None else limit_index
    return slice(
        x,
        replaced([0] * x.ndim, axis, start + size * (start < 0)),
        replaced(x.shape, axis, limit + size * (limit < 0)),
        replaced([1] * x.ndim, axis, stride),
    )


def _slice_type(
    x: ShapedArray, *, start_indices: Shape, limit_indices: Shape, strides: Shape
) -> ShapedArray:
    bounds = list(zip(start_indices, limit_indices, strides, x.shape, strict=False))
    if not x.ndim == len(start_indices) == len(limit_indices) == len(strides) or not all(
        0 <= start <= limit <= size and step > 0 for start, limit, step, size in bounds
    ):
        raise TypeError(
            f"slice: from {start_indices} to {limit_indices} by {strides} does not fit shape "
            f"{x.shape}. Each axis needs 0 <= start <= limit <= size and a positive stride."
        )
    return x.update(tuple(steps_between(*bound[:3]) for bound in bounds))


def _lower_slice(
    ctx: Emitter,
    out: ShapedArray,
    x: Value,
    *,
    start_indices: Shape,
    limit_indices: Shape,
    strides: Shape,
) -> Value:
    # A stride that is never taken can be large enough to overflow in XLA.
    steps = [1 if count in (0, 1) else step for step, count in zip(strides, out.shape, strict=True)]
    axes = zip(start_indices, out.shape, steps, strict=True)
    ranges = [(at, at + dilated(count, step), step) for at, count, step in axes]
    return ctx.slice(x, ranges, out)


def _transpose_slice(
    ct: Array, x: Any, *, start_indices: Shape, limit_indices: Shape, strides: Shape
) -> list[Array]:
    padding = tuple(
        (start, size - start - dilated(count, step), step - 1)
        for start, step, count, size in zip(
            start_indices, strides, ct.shape, x.aval.shape, strict=True
        )
    )
    return [pad_p.bind(ct, scalar_like(ct, 0), padding_config=padding)]


def _batch_slice(
    args: Sequence[Array],
    axes: Sequence[int],
    *,
    start_indices: Shape,
    limit_indices: Shape,
    strides: Shape,
) -> Batched:
    (x,), (at,) = args, axes
    starts, limits = inserted(start_indices, at, 0), inserted(limit_indices, at, x.shape[at])
    return slice(x, starts, limits, inserted(strides, at, 1)), at


slice_p: Primitive = Primitive(
    "slice",
    infer=_slice_type,
    numpy=lambda x, *, start_indices, limit_indices, strides: x[
        tuple(map(builtins.slice, start_indices, limit_indices, strides))
    ],
    numpy_limit=ONE_PASS,
    reads_little=True,
    lower=_lower_slice,
    linear=True,
    transpose=_transpose_slice,
    batch=_batch_slice,
)


def pad(
    operand: ArrayLike, padding_value: ArrayLike, padding_config: Sequence[Sequence[int]]
) -> Array:
    """Add elements around and between those of an array.

    Args:
        operand: an array.
        padding_value: a scalar of its dtype.
        padding_config: (before, after, between) for each axis. A negative edge removes elements.

    Returns:
        The padded array.

    Example:
        >>> print(xf.lax.pad(xnp.array([1, 2, 3]), 0, [(2, 0, 1)]))
        [0 0 1 0 2 0 3]
    """
    return pad_p.bind(
        *operands(as_array(operand), padding_value),
        padding_config=tuple(map(as_shape, padding_config)),
    )


def _pad_type(x: ShapedArray, value: ShapedArray, *, padding_config: Padding) -> ShapedArray:
    common_dtype("pad", [x, value])
    if value.ndim or len(padding_config) != x.ndim or any(p[2] < 0 for p in padding_config):
        raise ValueError(
            "pad needs a scalar and, per axis, (low, high, interior) with interior >= 0; got "
            f"{value} and {padding_config} for {x}."
        )
    shape = tuple(
        low + dilated(size, gap + 1) + high
        for size, (low, high, gap) in zip(x.shape, padding_config, strict=True)
    )
    if any(size < 0 for size in shape):
        raise ValueError(f"pad: {padding_config} removes more than there is of shape {x.shape}.")
    return x.update(shape, weak_type=x.weak_type and value.weak_type)


def _without_cropping(shape: Shape, padding_config: Padding) -> tuple[list[Any], Padding]:
    """The part of the operand that a pad keeps, and the padding of that part.

    Padding first could take any amount of memory, and XLA aborts when that size overflows.
    """
    kept, config = [], []
    for size, (low, high, gap) in zip(shape, padding_config, strict=True):
        step = gap + 1
        total = low + dilated(size, step) + high
        start, stop = max(-(low // step), 0), min(-((low - total) // step), size)
        if start >= stop:
            start = stop = low = 0
        low, gap = low + start * step, gap if stop - start > 1 else 0
        kept.append(builtins.slice(start, stop))
        config.append((low, total - low - dilated(stop - start, gap + 1), gap))
    return kept, tuple(config)


def _pad_numpy(x: np.ndarray, value: np.ndarray, *, padding_config: Padding) -> np.ndarray:
    kept, config = _without_cropping(x.shape, padding_config)
    x, shape, target = x[tuple(kept)], [], []
    for size, (low, high, gap) in zip(x.shape, config, strict=True):
        end = low + dilated(size, gap + 1)
        shape.append(end + high)
        target.append(builtins.slice(low, end, gap + 1))
    result = np.full(shape, value, x.dtype)
    result[tuple(target)] = x
    return result


def _lower_pad(
    ctx: Emitter, out: ShapedArray, x: Value, value: Value, *, padding_config: Padding
) -> Value:
    config = padding_config
    if not any_symbolic(*x.aval.shape, *itertools.chain(*config)):
        kept, config = _without_cropping(x.aval.shape, config)
        if (shape := tuple(part.stop - part.start for part in kept)) != x.aval.shape:
            x = ctx.slice(x, [(part.start, part.stop, 1) for part in kept], x.aval.update(shape))
    names = "edge_padding_low", "edge_padding_high", "interior_padding"
    sizes = {name: [edges[i] for edges in config] for i, name in enumerate(names)}
    return ctx.sized_op("stablehlo.pad", [x, value], out, sizes)


def _is_original(shape: Shape, padding_config: Padding) -> Array:
    """Which elements of a padded array came from the operand."""
    inside = filled(ShapedArray(shape, dtypes.bool_), True)
    return pad_p.bind(inside, literal(False, dtypes.bool_), padding_config=padding_config)


def _transpose_pad(ct: Array, x: Any, value: Any, *, padding_config: Padding) -> list[Any]:
    x_ct = value_ct = None
    if is_undefined_primal(x):
        body = pad(ct, 0, [(-low, -high, 0) for low, high, _ in padding_config])
        x_ct = slice(body, [0] * ct.ndim, body.shape, [gap + 1 for *_, gap in padding_config])
    if is_undefined_primal(value):
        padding = select(_is_original(x.aval.shape, padding_config), 0, ct)
        value_ct = reduce_sum(padding, range(ct.ndim))
    return [x_ct, value_ct]


def _batch_pad(args: Sequence[Array], axes: Sequence[Any], *, padding_config: Padding) -> Batched:
    if axes[1] is None:
        config = inserted(padding_config, axes[0], (0, 0, 0))
        return pad_p.bind(*args, padding_config=config), axes[0]
    x, values = batch_all_first(args, axes)
    padded = pad_p.bind(x, scalar_like(x, 0), padding_config=((0, 0, 0), *padding_config))
    values = expand_dims(values, range(1, x.ndim))
    return select(_is_original(x.shape[1:], padding_config), padded, values), 0


pad_p: Primitive = Primitive(
    "pad",
    infer=_pad_type,
    numpy=_pad_numpy,
    numpy_limit=ONE_PASS,
    lower=_lower_pad,
    linear=True,
    transpose=_transpose_pad,
    batch=_batch_pad,
)


def concatenate(operands: Sequence[ArrayLike], dimension: int) -> Array:
    """Join the `operands`, which have one dtype, along their existing axis `dimension`."""
    arrays = [as_array(x) for x in operands]
    if not arrays:
        raise ValueError("concatenate needs at least one array.")
    dimension = as_axis(dimension, arrays[0].ndim)
    return arrays[0] if len(arrays) == 1 else concatenate_p.bind(*arrays, dimension=dimension)


def _concatenate_type(*avals: ShapedArray, dimension: int) -> ShapedArray:
    dtype, first = common_dtype("concatenate", avals), avals[0]
    outline = replaced(first.shape, dimension, None)
    for aval in avals:
        if aval.ndim != first.ndim or replaced(aval.shape, dimension, None) != outline:
            raise TypeError(
                f"Cannot concatenate shapes {first.shape} and {aval.shape} along axis "
                f"{dimension}: all other axes must be equal."
            )
    shape = replaced(first.shape, dimension, sum(aval.shape[dimension] for aval in avals))
    return ShapedArray(shape, dtype, all(aval.weak_type for aval in avals))


def _lower_concatenate(ctx: Emitter, out: ShapedArray, *xs: Value, dimension: int) -> Value:
    return ctx.op("stablehlo.concatenate", xs, out, f"dimension = {dimension} : i64")


concatenate_p: Primitive = Primitive(
    "concatenate",
    infer=_concatenate_type,
    numpy=lambda *xs, dimension: np.concatenate(xs, dimension),
    numpy_limit=ONE_PASS,
    lower=unpacked(_lower_concatenate),
    linear=True,
    transpose=lambda ct, *xs, dimension: split(
        ct, [x.aval.shape[dimension] for x in xs], dimension
    ),
    batch=lambda args, axes, *, dimension: (
        concatenate(batch_all_first(args, axes), dimension + 1),
        0,
    ),
)


def split(operand: ArrayLike, sizes: Sequence[int], axis: int = 0) -> list[Array]:
    """Cut an array into consecutive pieces.

    Args:
        operand: an array.
        sizes: the pieces' lengths, which add up to that of the axis.
        axis: the axis to cut.

    Returns:
        A list with one array per size.
    """
    x = as_array(operand)
    return split_p.bind(x, sizes=as_shape(sizes), axis=as_axis(axis, x.ndim))


def _split_type(x: ShapedArray, *, sizes: Shape, axis: int) -> list[ShapedArray]:
    if not surely_equal(sum(sizes), x.shape[axis]) or any(size < 0 for size in sizes):
        raise ValueError(f"split: sizes {sizes} do not add up to axis {axis} of shape {x.shape}.")
    return [x.update(replaced(x.shape, axis, size)) for size in sizes]


def _split_numpy(x: np.ndarray, *, sizes: Shape, axis: int) -> list[np.ndarray]:
    """`np.split` takes several times as long."""
    before, edges = (builtins.slice(None),) * axis, itertools.accumulate(sizes, initial=0)
    return [x[(*before, builtins.slice(*pair))] for pair in itertools.pairwise(edges)]


def _split_limit(x: ShapedArray, *, sizes: Shape, axis: int) -> int:
    """NumPy is slow to read a part that lies in memory in short runs."""
    run = max(sizes, default=0) * math.prod(x.shape[axis + 1 :])
    return ONE_PASS if run >= _LONG_RUN else SMALL


def _lower_split(
    ctx: Emitter, outs: Sequence[ShapedArray], x: Value, *, sizes: Shape, axis: int
) -> list[Value]:
    shape = x.aval.shape
    return [
        _lower_slice(
            ctx,
            out,
            x,
            start_indices=replaced([0] * len(shape), axis, end - size),
            limit_indices=replaced(shape, axis, end),
            strides=(1,) * len(shape),
        )
        for out, size, end in zip(outs, sizes, itertools.accumulate(sizes), strict=True)
    ]


# A primitive of its own, so that its transpose is one concatenation, not a sum of paddings.
split_p: Primitive = Primitive(
    "split",
    infer=_split_type,
    multiple_results=True,
    numpy=_split_numpy,
    numpy_limit=_split_limit,
    lower=_lower_split,
    linear=True,
    transpose=lambda cts, x, *, sizes, axis: [concatenate(list(map(instantiate, cts)), axis)],
    batch=lambda args, axes, *, sizes, axis: (
        split(args[0], sizes, axis + (axis >= axes[0])),
        [axes[0]] * len(sizes),
    ),
)


def interleave(parts: list[Array], axis: int) -> Array:
    """Arrays of one shape, taking turns along an axis."""
    shape = parts[0].shape
    joined = concatenate([expand_dims(part, [axis + 1]) for part in parts], axis + 1)
    return reshape(joined, replaced(shape, axis, shape[axis] * len(parts)))
