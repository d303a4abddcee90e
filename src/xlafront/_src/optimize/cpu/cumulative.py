"""Running folds as loops, which read each element once. XLA's tree takes several passes.

A loop holds only its operand and its result, which is less than the tree does.
"""

import functools
import math
from collections.abc import Callable, Sequence

from xlafront._src.backend.emit import Emitter, Value, i64_array
from xlafront._src.backend.emit_control import emit_while
from xlafront._src.core.primitive import Primitive, Rule
from xlafront._src.ops.pointwise.arithmetic import max_p, min_p
from xlafront._src.ops.pointwise.elementwise import add_p, mul_p
from xlafront._src.ops.reduce import cumulative
from xlafront._src.ops.shape.slicing import replaced
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array
from xlafront._src.values.types import INDEX, ShapedArray

FEWEST_ELEMENTS = 4096
FEWEST_STEPS = 16
# Rounding errors grow with the number of steps, and in the tree only with its logarithm.
# So a longer loop keeps its running value in double precision.
MOST_ROUNDED_STEPS = 4096
_DOUBLE = {dtypes.float32: dtypes.float64, dtypes.complex64: dtypes.complex128}
# A step that picks short runs out of many rows misses the cache on each of them.
SHORTEST_RUN = 16
MOST_SCATTERED_ROWS = 16


def _suits_loop(ctx: Emitter, x: ShapedArray, axis: int) -> bool:
    """With several devices, the partitioner needs to see the operation as it is."""
    rows, steps, run = math.prod(x.shape[:axis]), x.shape[axis], math.prod(x.shape[axis + 1 :])
    return (
        ctx.device_count == 1
        and x.dtype == dtypes.accumulator(x.dtype)
        and x.size >= FEWEST_ELEMENTS
        and FEWEST_STEPS <= steps < 2**31
        and (run >= SHORTEST_RUN or rows <= MOST_SCATTERED_ROWS)
    )


def _as_loop(
    step: Callable[..., Array], ctx: Emitter, out: ShapedArray, *xs: Value, axis: int, reverse: bool
) -> Value | None:
    """`y[i] = step(y[i - 1], *[x[i] for x in xs])`, where `y` starts as the last of `xs` does."""
    if not _suits_loop(ctx, out, axis):
        return None
    size, row = out.shape[axis], out.update(replaced(out.shape, axis, 1))
    running = _DOUBLE.get(out.dtype, out.dtype) if size > MOST_ROUNDED_STEPS else out.dtype

    def corner(count: Value) -> Sequence[Value]:
        index = ctx.call(lambda i: size - 1 - i, count) if reverse else count
        return replaced([ctx.constant(0, INDEX)] * out.ndim, axis, index)

    def read(x: Value, at: Sequence[Value]) -> Value:
        sizes = f"slice_sizes = {i64_array(row.shape)}"
        return ctx.convert(ctx.op("stablehlo.dynamic_slice", [x, *at], row, sizes), running)

    # The latest row is carried apart from `y`, so that XLA can update `y` in place.
    def body(count: Value, latest: Value, y: Value, *inputs: Value) -> list[Value]:
        at = corner(count)
        latest = ctx.call(step, latest, *[read(x, at) for x in inputs])
        stored = ctx.convert(latest, out.dtype)
        y = ctx.op("stablehlo.dynamic_update_slice", [y, stored, *at], out)
        return [ctx.call(lambda i: i + 1, count), latest, y, *inputs]

    first = read(xs[-1], corner(ctx.constant(0, INDEX)))
    state = [
        ctx.constant(1, INDEX),
        first,
        ctx.broadcast(ctx.convert(first, out.dtype), out.shape),
        *xs,
    ]
    return emit_while(ctx, state, lambda count, *_: ctx.call(lambda i: i < size, count), body)[2]


_STEPS: dict[Primitive, Callable[..., Array]] = {
    cumulative.cumsum_p: add_p.bind,
    cumulative.cumprod_p: mul_p.bind,
    cumulative.cummax_p: max_p.bind,
    cumulative.cummin_p: min_p.bind,
    cumulative.cumlogsumexp_p: cumulative.log_add_exp,
    cumulative.linear_recurrence_p: lambda y, decay, x: decay * y + x,
}
LOWERINGS: dict[Primitive, Rule] = {
    primitive: functools.partial(_as_loop, step) for primitive, step in _STEPS.items()
}
