"""Running folds as loops, which read each element once. XLA's tree takes several passes."""

import math
from collections.abc import Callable, Sequence

from xlafront._src.backend.emit import Emitter, Value, i64_array
from xlafront._src.backend.emit_loop import emit_while
from xlafront._src.ops.slicing import replaced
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


def suits_loop(x: ShapedArray, axis: int) -> bool:
    rows, steps, run = math.prod(x.shape[:axis]), x.shape[axis], math.prod(x.shape[axis + 1 :])
    return (
        x.size >= FEWEST_ELEMENTS
        and FEWEST_STEPS <= steps < 2**31
        and (run >= SHORTEST_RUN or rows <= MOST_SCATTERED_ROWS)
    )


def as_loop(
    ctx: Emitter, step: Callable[..., Array], xs: Sequence[Value], axis: int, reverse: bool
) -> Value:
    """`y[i] = step(y[i - 1], *[x[i] for x in xs])`, where `y` starts as the last of `xs` does."""
    out = xs[-1].aval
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
