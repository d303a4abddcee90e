"""Operations that rearrange elements without changing them."""

import bisect
import itertools
import math
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from xlafront._src.backend.emit import Emitter, Value, integers
from xlafront._src.base.lists import inverse_permutation
from xlafront._src.core.primitive import FEW_PASSES, Primitive
from xlafront._src.core.tiling_rules import AMBIGUOUS, Claim, claims
from xlafront._src.values.aliases import aliased
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import as_array
from xlafront._src.values.sizes.dims import surely_equal
from xlafront._src.values.types import Shape, ShapedArray, as_axes, as_axis, as_shape

Batched = tuple[Any, Any]


def transpose(operand: ArrayLike, permutation: Sequence[int]) -> Array:
    """Permute the axes: axis `i` of the result is axis `permutation[i]` of `operand`."""
    x, permutation = as_array(operand), as_shape(permutation)
    if permutation == tuple(range(x.aval.ndim)):
        return x
    return transpose_p.bind(x, permutation=permutation)


def move_axis(x: Array, source: int, destination: int) -> Array:
    """Move one axis. Both positions are non-negative."""
    if source == destination:
        return x
    order = [axis for axis in range(x.aval.ndim) if axis != source]
    order.insert(destination, source)
    return transpose_p.bind(x, permutation=tuple(order))


def past(axes: Sequence[int], batch_axis: int) -> tuple[int, ...]:
    """Where `axes` are once a batch axis has been inserted."""
    return tuple(axis + (axis >= batch_axis) for axis in axes)


def _transpose_type(x: ShapedArray, *, permutation: Shape) -> ShapedArray:
    if sorted(permutation) != list(range(x.ndim)):
        raise TypeError(f"transpose: {permutation} is not a permutation of the axes of {x}.")
    return x.update(tuple(x.shape[axis] for axis in permutation))


def _lower_transpose(ctx: Emitter, out: ShapedArray, x: Value, *, permutation: Shape) -> Value:
    signature = f"({x.aval.mlir}) -> {out.mlir}"
    return ctx.emit(
        f"stablehlo.transpose {x.name}, dims = {integers(permutation)} : {signature}", out
    )


transpose_p: Primitive = Primitive(
    "transpose",
    infer=_transpose_type,
    tiling=lambda out, x, *, permutation: claims(x, inverse_permutation(permutation)),
    numpy=lambda x, *, permutation: x.transpose(permutation),
    numpy_limit=FEW_PASSES,  # Whoever reads the view pays for its strides.
    lower=_lower_transpose,
    linear=True,
    transpose=lambda ct, x, *, permutation: [
        transpose_p.bind(ct, permutation=inverse_permutation(permutation))
    ],
    batch=lambda args, axes, *, permutation: (
        transpose(args[0], (axes[0], *past(permutation, axes[0]))),
        0,
    ),
)


def reshape(operand: ArrayLike, new_sizes: Any, dimensions: Sequence[int] | None = None) -> Array:
    """Give the elements, in row-major order after transposing by `dimensions`, a new shape."""
    x = as_array(operand) if dimensions is None else transpose(operand, dimensions)
    new_sizes = as_shape(new_sizes)
    if new_sizes == x.aval.shape:
        return x if new_sizes else aliased(x)  # As in JAX, only a scalar becomes a new array.
    return reshape_p.bind(x, new_sizes=new_sizes)


def _reshape_type(x: ShapedArray, *, new_sizes: Shape) -> ShapedArray:
    if not surely_equal(math.prod(new_sizes), x.size):
        raise TypeError(
            f"cannot reshape array of shape {x.shape} (size {x.size}) into shape {new_sizes} "
            f"(size {math.prod(new_sizes)}). Reshaping keeps every element."
        )
    return x.update(new_sizes)


def _reshape_tiling(out: ShapedArray, x: ShapedArray, *, new_sizes: Shape) -> Iterator[Claim]:
    """A mesh axis goes to the axis in which its blocks begin. That is clear if no data moves."""
    assert x.tiling is not None
    mesh, found = x.tiling.mesh, [[] for _ in new_sizes]  # type: ignore[var-annotated]
    ends = list(itertools.accumulate(new_sizes, operator.mul))
    for axis, names in enumerate(x.tiling.axes):
        for i, name in enumerate(names if x.shape[axis] > 1 else ()):
            before = math.prod(x.shape[:axis]) * mesh._count(names[:i])
            j = min(bisect.bisect_right(ends, before), len(ends) - 1)
            if not found[j] and ends[j] != before * new_sizes[j]:
                yield AMBIGUOUS, (name,)
            found[j].append(name)
    yield from enumerate(map(tuple, found))


def _batch_reshape(args: Sequence[Array], axes: Sequence[int], *, new_sizes: Shape) -> Batched:
    x = move_axis(args[0], axes[0], 0)
    return reshape(x, (x.shape[0], *new_sizes)), 0


reshape_p: Primitive = Primitive(
    "reshape",
    infer=_reshape_type,
    tiling=_reshape_tiling,
    numpy=lambda x, *, new_sizes: x.reshape(new_sizes),
    lower=lambda ctx, out, x, *, new_sizes: ctx.reshape(x, out),
    linear=True,
    transpose=lambda ct, x, *, new_sizes: [reshape_p.bind(ct, new_sizes=x.aval.shape)],
    batch=_batch_reshape,
    cheap=True,
)


def squeeze(array: ArrayLike, dimensions: Sequence[int]) -> Array:
    """Remove the axes `dimensions` from `array`. Each must have size one."""
    x = as_array(array)
    axes = as_axes(dimensions, x.ndim)
    if any(x.shape[axis] != 1 for axis in axes):
        raise ValueError(f"cannot squeeze axes {axes} of shape {x.shape}: their size must be one.")
    return reshape(x, [size for axis, size in enumerate(x.shape) if axis not in axes])


def expand_dims(array: ArrayLike, dimensions: Sequence[int]) -> Array:
    """Give `array` new axes of size one, at the positions `dimensions` of the result."""
    x = as_array(array)
    if not len(dimensions):
        return aliased(x)
    ndim = x.aval.ndim + len(dimensions)
    axes, sizes = as_axes(dimensions, ndim), iter(x.aval.shape)
    return reshape(x, [1 if axis in axes else next(sizes) for axis in range(ndim)])


def rev(operand: ArrayLike, dimensions: Sequence[int]) -> Array:
    """Reverse the order of the elements of `operand` along each of the axes `dimensions`."""
    x = as_array(operand)
    axes = tuple(as_axis(axis, x.ndim) for axis in dimensions)
    return rev_p.bind(x, dimensions=as_axes(axes, x.ndim)) if axes else aliased(x)


rev_p: Primitive = Primitive(
    "rev",
    infer=lambda x, *, dimensions: x,
    numpy=lambda x, *, dimensions: np.flip(x, dimensions),
    numpy_limit=FEW_PASSES,
    lower=lambda ctx, out, x, *, dimensions: ctx.emit(
        f"stablehlo.reverse {x.name}, dims = {integers(dimensions)} : {out.mlir}", out
    ),
    linear=True,
    transpose=lambda ct, x, *, dimensions: [rev_p.bind(ct, dimensions=dimensions)],
    batch=lambda args, axes, *, dimensions: (rev(args[0], past(dimensions, axes[0])), axes[0]),
)
