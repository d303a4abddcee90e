"""Reshaping, reordering axes, and broadcasting."""

import math
import operator
from collections.abc import Sequence
from typing import Any, overload

import numpy as np

from xlafront._src.core.tiling_rules import joined
from xlafront._src.library.numpy.conversion import detached
from xlafront._src.library.numpy.promotion import operand
from xlafront._src.ops.parallel.placement import place
from xlafront._src.ops.parallel.transfers import retype
from xlafront._src.ops.shape import broadcasting, shapes
from xlafront._src.ops.shape.creation import unshared
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.sizes.dims import surely_above
from xlafront._src.values.types import Shape, as_axes, as_axis, as_shape


def shape(a: Any) -> Shape:
    """The sizes of the axes."""
    if isinstance(a, (list, tuple)):
        return (len(a), *(shape(a[0]) if a else ()))
    return np.shape(a.__jax_array__() if hasattr(type(a), "__jax_array__") else a)


def ndim(a: Any) -> int:
    """The number of axes."""
    return len(shape(a))


def size(a: Any, axis: int | Sequence[int] | None = None) -> int:
    """The number of elements, in all or along some axes."""
    sizes = shape(a)
    return math.prod(sizes[i] for i in as_axes(axis, len(sizes)))


def _resolved(sizes: Shape, x: Array) -> Shape:
    """`sizes` with its -1 worked out."""
    known = -math.prod(sizes)
    if sizes.count(-1) > 1:
        raise TypeError(f"A shape can have only one unknown size, -1; got {sizes}.")
    if known <= 0 or x.aval.size % known:
        raise TypeError(
            f"cannot reshape array of shape {x.shape} (size {x.size}) into shape {sizes}."
        )
    return tuple([x.aval.size // known if size == -1 else size for size in sizes])


def reshape(
    a: ArrayLike,
    shape: Any,
    order: str = "C",
    *,
    copy: bool | None = None,
    out_sharding: Any = None,
) -> Array:
    """The same elements in another shape, one of whose sizes may be -1."""
    x, sizes = operand("reshape", a), as_shape(shape)
    if -1 in sizes:
        sizes = _resolved(sizes, x)
    if order == "F":
        x = transpose(shapes.reshape(transpose(x), sizes[::-1]))
    elif order != "C":
        error = NotImplementedError if order in ("A", "K") else ValueError
        raise error(f"order must be 'C' or 'F', got {order!r}.")
    elif sizes != x.aval.shape:
        x = shapes.reshape_p.bind(x, new_sizes=sizes)
    return place(detached(x) if copy and x is a else x, out_sharding)


def ravel(a: ArrayLike, order: str = "C", *, out_sharding: Any = None) -> Array:
    """The elements along one axis."""
    x = operand("ravel", a)
    return reshape(x, (x.aval.size,), order, out_sharding=out_sharding)


def transpose(a: ArrayLike, axes: Sequence[int] | None = None) -> Array:
    """Permute the axes; by default, reverse them."""
    x = operand("transpose", a)
    count = x.aval.ndim
    if axes is None:
        return shapes.transpose(x, range(count - 1, -1, -1))
    return shapes.transpose(x, [as_axis(axis, count) for axis in as_shape(axes)])


def permute_dims(a: ArrayLike, /, axes: Sequence[int]) -> Array:
    """Permute the axes."""
    return transpose(a, axes)


def swapaxes(a: ArrayLike, axis1: int, axis2: int) -> Array:
    """Exchange two axes."""
    x = operand("swapaxes", a)
    order = list(range(x.aval.ndim))
    first, second = as_axis(axis1, len(order)), as_axis(axis2, len(order))
    order[first], order[second] = second, first
    return shapes.transpose(x, order)


def matrix_transpose(x: ArrayLike, /) -> Array:
    """Exchange the last two axes."""
    x = operand("matrix_transpose", x)
    if x.aval.ndim < 2:
        raise ValueError(f"matrix_transpose needs at least two axes, got shape {x.shape}.")
    return swapaxes(x, -1, -2)


def moveaxis(a: ArrayLike, source: int | Sequence[int], destination: int | Sequence[int]) -> Array:
    """Move some axes to new positions. The others keep their order."""
    x = operand("moveaxis", a)
    sources, targets = as_axes(as_shape(source), x.ndim), as_axes(as_shape(destination), x.ndim)
    if len(sources) != len(targets):
        raise ValueError(f"moveaxis needs a destination per source, got {source}, {destination}.")
    moved = dict(zip(targets, sources, strict=True))
    rest = (axis for axis in range(x.ndim) if axis not in sources)
    return shapes.transpose(x, [moved[i] if i in moved else next(rest) for i in range(x.ndim)])


def rollaxis(a: ArrayLike, axis: int, start: int = 0) -> Array:
    """Move an axis to just before the axis `start`."""
    x, start = operand("rollaxis", a), operator.index(start)
    axis = as_axis(axis, x.ndim)
    start = start if start == x.ndim else as_axis(start, x.ndim)
    return shapes.move_axis(x, axis, start - (start > axis))


def expand_dims(a: ArrayLike, axis: int | Sequence[int]) -> Array:
    """Insert axes of size one, at the given positions of the result."""
    return shapes.expand_dims(operand("expand_dims", a), as_shape(axis))


def squeeze(a: ArrayLike, axis: int | Sequence[int] | None = None) -> Array:
    """Remove axes of size one; by default, all of them."""
    x = operand("squeeze", a)
    if axis is None:
        if x.aval.is_symbolic and not all(type(n) is int or surely_above(n, 1) for n in x.shape):
            raise ValueError(
                f"squeeze needs an axis for {x.aval}, whose symbolic sizes may be one."
            )
        return shapes.reshape(x, [size for size in x.shape if size != 1])
    return shapes.squeeze(x, as_shape(axis))


def _at_least(name: str, arrays: Sequence[ArrayLike], padded: Any) -> Any:
    xs = [operand(name, x) for x in arrays]
    results = [shapes.reshape(x, padded(x.shape)) for x in xs]
    return results[0] if len(results) == 1 else tuple(results)


@overload
def atleast_1d(x: ArrayLike, /) -> Array: ...
@overload
def atleast_1d(x: ArrayLike, y: ArrayLike, /, *arys: ArrayLike) -> tuple[Array, ...]: ...
def atleast_1d(*arys: ArrayLike) -> Any:
    """Give each array at least one axis. Several arrays give a tuple."""
    return _at_least("atleast_1d", arys, lambda sizes: sizes or (1,))


@overload
def atleast_2d(x: ArrayLike, /) -> Array: ...
@overload
def atleast_2d(x: ArrayLike, y: ArrayLike, /, *arys: ArrayLike) -> tuple[Array, ...]: ...
def atleast_2d(*arys: ArrayLike) -> Any:
    """Give each array at least two axes. Several arrays give a tuple."""
    return _at_least("atleast_2d", arys, lambda sizes: (1,) * (2 - len(sizes)) + sizes)


@overload
def atleast_3d(x: ArrayLike, /) -> Array: ...
@overload
def atleast_3d(x: ArrayLike, y: ArrayLike, /, *arys: ArrayLike) -> tuple[Array, ...]: ...
def atleast_3d(*arys: ArrayLike) -> Any:
    """Give each array at least three axes. Several arrays give a tuple."""
    padded = lambda sizes: sizes if len(sizes) > 2 else (*(1, 1, *sizes)[-2:], 1)
    return _at_least("atleast_3d", arys, padded)


def broadcast_shapes(*shapes: Any) -> Shape:
    """The shape to which all the given ones broadcast."""
    return broadcasting.broadcast_shapes(*map(as_shape, shapes))


def broadcast_to(array: ArrayLike, shape: Any, *, out_sharding: Any = None) -> Array:
    """Broadcast to a shape."""
    x, shape = operand("broadcast_to", array), as_shape(shape)
    if x.aval.ndim and broadcasting.broadcast_shapes(x.aval.shape, shape) != shape:
        raise ValueError(f"Incompatible shapes for broadcasting: {x.shape} to {shape}.")
    return place(unshared(broadcasting.broadcast_to(x, shape)), out_sharding)


def broadcast_arrays(*args: ArrayLike) -> tuple[Array, ...]:
    """Broadcast arrays to their common shape."""
    arrays = [operand("broadcast_arrays", x) for x in args]
    common = broadcasting.broadcast_shapes(*[x.aval.shape for x in arrays])
    arrays = [unshared(broadcasting.broadcast_to(x, common)) for x in arrays]
    avals = [x.aval for x in arrays]
    return tuple(retype(x, joined(*avals).tiling) for x in arrays)
