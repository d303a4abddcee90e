"""Short reductions and small matrix products, unrolled for XLA's CPU backend."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

from xlafront._src.backend.emit import Emitter, Value, i64_array
from xlafront._src.values import dtypes
from xlafront._src.values.types import Shape, ShapedArray

LONGEST_UNROLLED = 8
FEWEST_RESULTS = 4096
UNROLLED_DEPTHS = range(4, 9)  # XLA is already quick on shallower products.
UNROLLED_SIDES = range(2, 9)
FEWEST_MATRICES = 256


def may_rewrite(ctx: Emitter) -> bool:
    """With several devices, the partitioner needs to see the operations as they are."""
    return ctx.tunes_for_cpu and len(ctx.module.devices) == 1


def suits_unrolling(x: ShapedArray, out: ShapedArray) -> bool:
    return (
        out.size >= FEWEST_RESULTS
        and 2 <= x.size // out.size <= LONGEST_UNROLLED
        and x.dtype in (dtypes.float32, dtypes.float64)
    )


def _element(ctx: Emitter, x: Value, position: dict[int, int]) -> Value:
    """Fix the index along some axes, and drop them."""
    shape = x.aval.shape
    ranges = [
        f"{position[axis]}:{position[axis] + 1}" if axis in position else f"0:{size}"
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


def unrolled_reduction(ctx: Emitter, x: Value, axes: Shape, combiner: str) -> Value:
    """Elementwise operations on slices, which fuse with whatever computes the operand.

    XLA hands a reduction to a library, for which it first stores the whole operand.
    """
    indices = itertools.product(*[range(x.aval.shape[axis]) for axis in axes])
    return _fold(
        ctx, [_element(ctx, x, dict(zip(axes, i, strict=True))) for i in indices], combiner
    )


def suits_unrolled_dot(x: ShapedArray, y: ShapedArray, out: ShapedArray, dimensions: Any) -> bool:
    (x_sum, _), (x_batch, _) = dimensions
    if len(x_sum) != 1 or not x.dtype == out.dtype == dtypes.float32:
        return False
    count, depth = math.prod(x.shape[axis] for axis in x_batch), x.shape[x_sum[0]]
    return (
        count >= FEWEST_MATRICES
        and depth in UNROLLED_DEPTHS
        and all(v.size // (count * depth) in UNROLLED_SIDES for v in (x, y))
    )


def unrolled_dot(ctx: Emitter, out: ShapedArray, x: Value, y: Value, dimensions: Any) -> Value:
    """A sum of outer products over the whole batch, where XLA would multiply matrix by matrix."""
    ((x_axis,), (y_axis,)), (x_batch, y_batch) = dimensions

    def factors(v: Value, summed: int, batch: Shape, first_free: int) -> list[Value]:
        free = itertools.count(first_free)
        axes = [axis for axis in range(v.aval.ndim) if axis != summed]
        targets = i64_array(batch.index(axis) if axis in batch else next(free) for axis in axes)
        pieces = [_element(ctx, v, {summed: i}) for i in range(v.aval.shape[summed])]
        spread = f"broadcast_dimensions = {targets}"
        return [ctx.op("stablehlo.broadcast_in_dim", [piece], out, spread) for piece in pieces]

    left, right = (
        factors(x, x_axis, x_batch, len(x_batch)),
        factors(y, y_axis, y_batch, x.aval.ndim - 1),
    )
    pairs = zip(left, right, strict=True)
    return _fold(ctx, [ctx.op("stablehlo.multiply", pair, out) for pair in pairs], "add")
