"""Short reductions and small matrix products, unrolled for XLA's CPU backend.

They apply on one device only: the partitioner needs to see the operations as they are.
"""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from xlafront._src.backend.emit import Emitter, Value
from xlafront._src.core.primitive import Primitive, Rule
from xlafront._src.ops.index.dynamic_slicing import index_in_dim
from xlafront._src.ops.pointwise.elementwise import mul_p
from xlafront._src.ops.products.dot import Dimensions, Precisions, dot_general_p, free_axes
from xlafront._src.ops.products.dot_algorithms import DotAlgorithm
from xlafront._src.ops.reduce.pooling_taps import sum_from_zero
from xlafront._src.ops.reduce.reductions import reduce_max_p, reduce_min_p, reduce_prod_p
from xlafront._src.ops.shape.broadcasting import broadcast_in_dim, reduce_sum_p
from xlafront._src.ops.shape.shapes import transpose
from xlafront._src.optimize.cpu.variants import Variant, lower_variant
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array
from xlafront._src.values.types import Shape, ShapedArray

LONGEST_UNROLLED = 8
FEWEST_RESULTS = 4096
UNROLLED_DEPTHS = range(4, 9)  # XLA is already quick on shallower products.
UNROLLED_SIDES = range(2, 9)
FEWEST_MATRICES = 256
_SAVED_PER_ENTRY = 1e-9  # Seconds.


def _suits_unrolling(x: ShapedArray, out: ShapedArray) -> bool:
    return (
        out.size >= FEWEST_RESULTS
        and 2 <= x.size // out.size <= LONGEST_UNROLLED
        and x.dtype in (dtypes.float32, dtypes.float64)
    )


def _element(ctx: Emitter, x: Value, position: dict[int, int]) -> Value:
    """Fix the index along some axes, and drop them."""
    shape = x.aval.shape
    ranges = [
        (position[axis], position[axis] + 1, 1) if axis in position else (0, size, 1)
        for axis, size in enumerate(shape)
    ]
    thin = x.aval.update(tuple(1 if axis in position else n for axis, n in enumerate(shape)))
    flat = x.aval.update(tuple(n for axis, n in enumerate(shape) if axis not in position))
    return ctx.op("stablehlo.reshape", [ctx.slice(x, ranges, thin)], flat)


def _fold(ctx: Emitter, terms: Sequence[Value], combiner: str) -> Value:
    total, aval = terms[0], terms[0].aval
    for term in terms[1:]:
        total = ctx.op(f"stablehlo.{combiner}", [total, term], aval)
    if combiner != "add":
        return total
    # A sum starts at +0, so it is never -0; but XLA would simplify adding a zero away.
    zero = ctx.constant(0, aval)
    return ctx.op("stablehlo.select", [ctx.compare("EQ", total, zero), zero, total], aval)


def _lower_reduction(
    combiner: str, ctx: Emitter, out: ShapedArray, x: Value, *, axes: Shape
) -> Value | None:
    """Elementwise operations on slices, which fuse with whatever computes the operand.

    XLA hands a reduction to a library, for which it first stores the whole operand. So this has no
    price. The result is stored as XLA's would be, or each reader would compile the fold anew.
    """
    if ctx.device_count > 1 or not _suits_unrolling(x.aval, out):
        return None
    indices = itertools.product(*[range(x.aval.shape[axis]) for axis in axes])
    terms = [_element(ctx, x, dict(zip(axes, i, strict=True))) for i in indices]
    return ctx.op("stablehlo.optimization_barrier", [_fold(ctx, terms, combiner)], out)


def _suits_unrolled_dot(
    x: ShapedArray, y: ShapedArray, out: ShapedArray, dimensions: Dimensions
) -> bool:
    (x_sum, _), (x_batch, _) = dimensions
    if len(x_sum) != 1 or not x.dtype == out.dtype == dtypes.float32:
        return False
    count, depth = math.prod(x.shape[axis] for axis in x_batch), x.shape[x_sum[0]]
    return (
        count >= FEWEST_MATRICES
        and depth in UNROLLED_DEPTHS
        and all(v.size // (count * depth) in UNROLLED_SIDES for v in (x, y))
    )


def _outer_products(x: Array, y: Array, *, dimensions: Dimensions) -> list[Array]:
    """A sum of outer products over the whole batch, where XLA would multiply matrix by matrix."""
    ((x_axis,), (y_axis,)), (x_batch, y_batch) = dimensions
    x_free, y_free = free_axes(x.ndim, (x_axis,), x_batch), free_axes(y.ndim, (y_axis,), y_batch)
    shape = [*(x.shape[axis] for axis in (*x_batch, *x_free)), *(y.shape[axis] for axis in y_free)]

    def factors(v: Array, summed: int, batch: Shape, first_free: int) -> Iterator[Array]:
        free = itertools.count(first_free)
        axes = [axis for axis in range(v.ndim) if axis != summed]
        targets = tuple(batch.index(axis) if axis in batch else next(free) for axis in axes)
        for i in range(v.shape[summed]):
            piece = transpose(
                index_in_dim(v, i, summed, keepdims=False), np.argsort(targets).tolist()
            )
            yield broadcast_in_dim(piece, shape, sorted(targets))

    left, right = factors(x, x_axis, x_batch, len(x_batch)), factors(y, y_axis, y_batch, x.ndim - 1)
    return [sum_from_zero(map(mul_p.bind, left, right))]


def _lower_dot(
    ctx: Emitter,
    out: ShapedArray,
    x: Value,
    y: Value,
    *,
    dimension_numbers: Dimensions,
    precision: Precisions,
    **_: object,
) -> Value | None:
    """XLA may store the slices of both operands, which is the price."""
    if ctx.device_count > 1 or type(precision) is DotAlgorithm:
        return None
    if not _suits_unrolled_dot(x.aval, y.aval, out, dimension_numbers):
        return None
    variant = Variant(_outer_products, x.aval.nbytes + y.aval.nbytes, _SAVED_PER_ENTRY * out.size)
    results = lower_variant(ctx, variant, [out], [x, y], dimensions=dimension_numbers)
    return results[0] if results else None


LOWERINGS: dict[Primitive, Rule] = {
    reduce_sum_p: functools.partial(_lower_reduction, "add"),
    reduce_prod_p: functools.partial(_lower_reduction, "multiply"),
    reduce_max_p: functools.partial(_lower_reduction, "maximum"),
    reduce_min_p: functools.partial(_lower_reduction, "minimum"),
    dot_general_p: _lower_dot,
}
