"""Broadcasting, and summation, which is its transpose."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from xlafront._src.backend.emit import Emitter, Value, integers
from xlafront._src.core.primitive import ONE_PASS, Primitive, Zero
from xlafront._src.core.tiling_rules import by_reducing, claims
from xlafront._src.ops.parallel.transfers import retype
from xlafront._src.ops.shape.host_reductions import reduce_numpy, sum_numpy
from xlafront._src.ops.shape.shapes import Batched, move_axis, past, reshape
from xlafront._src.values import dtypes
from xlafront._src.values.aliases import aliased
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import as_array, literal
from xlafront._src.values.types import Shape, ShapedArray, as_axes, as_shape


def broadcast_in_dim(operand: ArrayLike, shape: Any, broadcast_dimensions: Sequence[int]) -> Array:
    """Broadcast to `shape`; axis `i` of the operand becomes axis `broadcast_dimensions[i]`."""
    x, shape, dims = as_array(operand), as_shape(shape), as_shape(broadcast_dimensions)
    if x.aval.shape == shape and dims == tuple(range(len(shape))):
        return aliased(x)
    return broadcast_in_dim_p.bind(x, shape=shape, broadcast_dimensions=dims)


def broadcast_to(x: Array, shape: Shape) -> Array:
    """Broadcast by NumPy's rules."""
    if x.aval.shape == shape:
        return x
    dims = tuple(range(len(shape) - x.aval.ndim, len(shape)))
    return broadcast_in_dim_p.bind(x, shape=shape, broadcast_dimensions=dims)


def broadcast_shapes(*shapes: Sequence[int]) -> Shape:
    """The shape to which all the `shapes` broadcast. If there is none, it raises `ValueError`."""
    result = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis, size in enumerate(shape, len(result) - len(shape)):
            if result[axis] == 1:
                result[axis] = size
            elif size not in (1, result[axis]):
                raise ValueError(f"Incompatible shapes for broadcasting: shapes={list(shapes)}")
    return tuple(result)


def _broadcast_type(x: ShapedArray, *, shape: Shape, broadcast_dimensions: Shape) -> ShapedArray:
    dims = broadcast_dimensions
    fits = (
        len(dims) == x.ndim
        and list(dims) == sorted(set(dims))
        and all(
            0 <= dim < len(shape) and size in (1, shape[dim])
            for dim, size in zip(dims, x.shape, strict=True)
        )
    )
    if not fits:
        raise TypeError(
            f"broadcast_in_dim: shape {x.shape} does not broadcast to {shape} along the "
            f"increasing axes {dims}."
        )
    return x.update(shape)


def _broadcast_numpy(x: np.ndarray, *, shape: Shape, broadcast_dimensions: Shape) -> np.ndarray:
    aligned = [1] * len(shape)
    for dim, size in zip(broadcast_dimensions, x.shape, strict=True):
        aligned[dim] = size
    result = np.empty(shape, x.dtype)
    result[...] = x.reshape(aligned)
    return result


def _sum_broadcast_axes(ct: Array, shape: Shape, dims: Sequence[int]) -> Array:
    full = ct.aval.shape
    kept = [dim for dim, size in zip(dims, shape, strict=True) if size == full[dim]]
    axes = tuple([axis for axis in range(len(full)) if axis not in kept])
    return reshape(reduce_sum_p.bind(ct, axes=axes) if axes else ct, shape)


def unbroadcast(ct: Array, shape: Shape) -> Array:
    """The transpose of `broadcast_to`."""
    return _sum_broadcast_axes(ct, shape, range(ct.aval.ndim - len(shape), ct.aval.ndim))


def _batch_broadcast(
    args: Sequence[Array], axes: Sequence[int], *, shape: Shape, broadcast_dimensions: Shape
) -> Batched:
    x = move_axis(args[0], axes[0], 0)
    return broadcast_in_dim(x, (x.shape[0], *shape), (0, *past(broadcast_dimensions, 0))), 0


broadcast_in_dim_p: Primitive = Primitive(
    "broadcast_in_dim",
    infer=_broadcast_type,
    tiling=lambda out, x, *, shape, broadcast_dimensions: claims(x, broadcast_dimensions),
    numpy=_broadcast_numpy,
    lower=lambda ctx, out, x, *, shape, broadcast_dimensions: ctx.broadcast_in_dim(
        x, out, broadcast_dimensions
    ),
    linear=True,
    transpose=lambda ct, x, *, shape, broadcast_dimensions: [
        _sum_broadcast_axes(ct, x.aval.shape, broadcast_dimensions)
    ],
    batch=_batch_broadcast,
    cheap=True,
)


def filled(aval: ShapedArray, value: Any) -> Array:
    """An array of the given type, all of whose elements are one Python number."""
    return retype(broadcast_to(literal(value, aval.dtype, aval.weak_type), aval.shape), aval.tiling)


def instantiate(tangent: Any) -> Array:
    """An array for what may be a symbolic zero."""
    return filled(tangent.aval, 0) if type(tangent) is Zero else tangent


def batch_at(x: Array, axis: int | None, size: int, destination: int = 0) -> Array:
    """Put the batch axis at `destination`, broadcasting an unbatched array."""
    if axis is not None:
        return move_axis(x, axis, destination)
    shape = (*x.shape[:destination], size, *x.shape[destination:])
    return broadcast_in_dim(x, shape, past(range(x.ndim), destination))


def batch_size(args: Sequence[Array], axes: Sequence[int | None]) -> int:
    return next(x.shape[axis] for x, axis in zip(args, axes, strict=True) if axis is not None)


def batch_all_first(args: Sequence[Array], axes: Sequence[int | None]) -> list[Array]:
    """Give every operand a leading batch axis."""
    size = batch_size(args, axes)
    return [batch_at(x, axis, size) for x, axis in zip(args, axes, strict=True)]


def reduction(name: str, kinds: str, ufunc: Any, combiner: str, identity: Any, **rules: Any) -> Any:
    """A primitive that folds `axes` with a StableHLO op. `identity(type)` gives its unit.

    Sums and products of narrow floats are rounded once, at the end.
    """

    def infer(x: ShapedArray, *, axes: Shape) -> ShapedArray:
        if x.kind not in kinds:
            raise TypeError(f"{name} does not accept dtype {x.dtype}.")
        return x.update(tuple(size for axis, size in enumerate(x.shape) if axis not in axes))

    def numpy(x: np.ndarray, *, axes: Shape) -> Any:
        if x.size:
            return reduce_numpy(ufunc, x, axes)
        return ufunc.reduce(x, axes, x.dtype, initial=identity(ShapedArray((), x.dtype)))

    def lower(ctx: Emitter, out: ShapedArray, x: Value, *, axes: Shape) -> Value:
        wide = dtypes.accumulator(out.dtype)
        if wide != out.dtype and ufunc in (np.add, np.multiply):
            total = lower(ctx, out.update(dtype=wide), ctx.convert(x, wide), axes=axes)
            return ctx.convert(total, out.dtype)
        unit = ctx.literal(literal(identity(out), out.dtype))
        return ctx.emit(
            f"stablehlo.reduce({x.name} init: {unit.name}) applies stablehlo.{combiner} across "
            f"dimensions = {integers(axes)} : ({x.aval.mlir}, {unit.aval.mlir}) -> {out.mlir}",
            out,
        )

    def batch(args: Sequence[Array], batch_axes: Sequence[int], *, axes: Shape) -> Batched:
        (x,), (at,) = args, batch_axes
        return primitive.bind(x, axes=past(axes, at)), at - sum(axis < at for axis in axes)

    defaults: dict[str, Any] = {"infer": infer, "numpy": numpy, "lower": lower, "batch": batch}
    primitive = Primitive(name, numpy_limit=ONE_PASS, tiling=by_reducing, **defaults | rules)
    return primitive


def reduce_with(primitive: Primitive, operand: ArrayLike, axes: Sequence[int]) -> Array:
    x = as_array(operand)
    axes = tuple(sorted(as_axes(axes, x.aval.ndim)))
    return primitive.bind(x, axes=axes) if axes else aliased(x)


def restore_axes(x: Array, shape: Shape, axes: Shape) -> Array:
    """Broadcast the result of a reduction over `axes` back to its operand's `shape`."""
    kept = tuple([axis for axis in range(len(shape)) if axis not in axes])
    return broadcast_in_dim_p.bind(x, shape=shape, broadcast_dimensions=kept)


reduce_sum_p: Primitive = reduction(
    "reduce_sum",
    "iufc",
    np.add,
    "add",
    lambda aval: 0,
    numpy=sum_numpy,
    linear=True,
    transpose=lambda ct, x, *, axes: [restore_axes(ct, x.aval.shape, axes)],
)


def reduce_sum(operand: ArrayLike, axes: Sequence[int]) -> Array:
    """Sum over some axes."""
    return reduce_with(reduce_sum_p, operand, axes)
