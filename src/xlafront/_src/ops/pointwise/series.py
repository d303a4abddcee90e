"""Lowering of elementwise functions that are sums of a varying number of terms."""

from collections.abc import Callable, Sequence
from typing import Any

from xlafront._src.backend.emit import Emitter, Value
from xlafront._src.backend.emit_control import emit_while
from xlafront._src.base.config import override
from xlafront._src.ops.pointwise.double import doubled, has_doubles
from xlafront._src.ops.pointwise.elementwise import convert, select, widened
from xlafront._src.ops.reduce.reductions import reduce_or
from xlafront._src.ops.shape.broadcasting import broadcast_to, filled
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array
from xlafront._src.values.types import ShapedArray

State = Sequence[Array]
MAX_TERMS = 2**20  # Float32 still counts exactly.


def matters(term: Array, total: Array) -> Array:
    """Whether a term is large enough for the sum to go on. NaN ends it."""
    return abs(term) > abs(total) * (float(dtypes.finfo(total.dtype).eps) / 64)


def lower_series(
    start: Callable[..., Sequence[Any]],
    step: Callable[..., tuple[Array, Sequence[Array]]],
    finish: Callable[..., Array],
    double: bool = True,
) -> Callable[..., Value]:
    """A lowering rule that loops until every element has converged.

    Args:
        start: `(*operands)`, the first state.
        step: `(n, state, *operands)`, whether to go on and the next state, for n = 1, 2, ...
        finish: `(state, *operands)`, the result.
        double: work in double precision, if the platform has it.
    """

    def lower(ctx: Emitter, out: ShapedArray, *args: Value) -> Value:
        if not (double and has_doubles(ctx.platform)):
            return loop(ctx, out, [ctx.call(widened, x) for x in args])
        with override(enable_x64=True):
            return loop(ctx, out, [ctx.call(doubled, x) for x in args])

    def loop(ctx: Emitter, out: ShapedArray, operands: list[Value]) -> Value:
        count, scalar = len(operands), ShapedArray((), operands[0].aval.dtype)

        def begin(*xs: Array) -> list[Array]:
            state = [broadcast_to(x, out.shape) for x in start(*xs)]
            return [filled(scalar, 1), filled(ShapedArray(out.shape, dtypes.bool_), True), *state]

        def unfinished(n: Array, active: Array, *_: Array) -> Array:
            return reduce_or(active, range(out.ndim)) & (n < MAX_TERMS)

        def advance(n: Array, active: Array, *rest: Array) -> list[Array]:
            state = rest[:-count]
            going, new = step(n, state, *rest[-count:])
            kept = [select(active, x, old) for x, old in zip(new, state, strict=True)]
            return [n + 1, active & going, *kept]

        def end(*xs: Array) -> Array:
            return convert(finish(xs[:-count], *xs[-count:]), out.dtype)

        test = lambda *carry: ctx.call(unfinished, *carry)
        body = lambda *carry: ctx.call(advance, *carry, *operands)
        final = emit_while(ctx, ctx.call(begin, *operands), test, body)
        return ctx.call(end, *final[2:], *operands)

    return lower
