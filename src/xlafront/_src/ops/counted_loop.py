"""A counted loop that can only be lowered, for code that lies below the layer of `scan`."""

from collections.abc import Callable, Sequence
from typing import Any

from xlafront._src.backend.emit import Emitter, Value
from xlafront._src.backend.emit_loop import emit_while
from xlafront._src.base.lists import cut
from xlafront._src.core.jaxpr import Jaxpr
from xlafront._src.core.primitive import Primitive
from xlafront._src.core.stage import stage
from xlafront._src.ops.shapes import expand_dims
from xlafront._src.values.array import Array
from xlafront._src.values.types import INDEX, ShapedArray, with_axis


def counted_loop(
    step: Callable[..., Sequence[Array]], count: int, carry: Sequence[Array], *operands: Array
) -> list[Array]:
    """Repeat `step(i, *carry, *operands) -> (*carry, *rows)`. Returns the carry and the rows,
    stacked. `step` has no effects.
    """
    jaxpr, consts = stage(step, [INDEX, *(x.aval for x in (*carry, *operands))])
    sizes = len(consts), len(carry)
    return _loop_p.bind(*consts, *carry, *operands, jaxpr=jaxpr, count=count, sizes=sizes)


def tabulate(row: Callable[..., Array], count: int, *operands: Array) -> Array:
    """`row(i, *operands)` for each `i` below `count`, stacked."""
    return counted_loop(lambda *args: [row(*args)], count, [], *operands)[0]


def _infer(*_: Any, jaxpr: Jaxpr, count: int, sizes: tuple[int, int]) -> list[ShapedArray]:
    carry, rows = cut(jaxpr.out_avals, sizes[1])
    return carry + [with_axis(aval, 0, count) for aval in rows]


def _lower(
    ctx: Emitter, outs: Any, *args: Value, jaxpr: Jaxpr, count: int, sizes: tuple[int, int]
) -> list[Value]:
    consts, initial, operands = cut(args, *sizes)

    def write(stack: Value, row: Value, i: Value) -> Value:
        block = ctx.call(lambda x: expand_dims(x, [0]), row)
        corner = [i, *[ctx.constant(0, INDEX)] * row.aval.ndim]
        return ctx.op("stablehlo.dynamic_update_slice", [stack, block, *corner], stack.aval)

    def body(i: Value, *state: Value) -> list[Value]:
        carry, stacks = cut(state, len(initial))
        carry, rows = cut(ctx.inline(jaxpr, [*consts, i, *carry, *operands]), len(initial))
        stacks = [write(stack, row, i) for stack, row in zip(stacks, rows, strict=True)]
        return [ctx.call(lambda i: i + 1, i), *carry, *stacks]

    stacks = [ctx.constant(0, aval) for aval in outs[len(initial) :]]
    state = [ctx.constant(0, INDEX), *initial, *stacks]
    return emit_while(ctx, state, lambda i, *_: ctx.call(lambda i: i < count, i), body)[1:]


def _not_runnable(*args: Any, **params: Any) -> Any:
    raise _loop_p.missing("evaluation")


_loop_p: Primitive = Primitive(
    "counted_loop",
    infer=_infer,
    multiple_results=True,
    higher_order=True,
    impl=_not_runnable,
    lower=_lower,
)
