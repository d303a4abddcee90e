"""A counted loop for lowerings, which lie below the layer of `scan`."""

from collections.abc import Callable

from xlafront._src.backend.emit import Emitter, Value
from xlafront._src.core.primitive import Primitive
from xlafront._src.core.stage import stage
from xlafront._src.ops.dynamic_slicing import dynamic_update_index_in_dim
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array
from xlafront._src.values.types import ShapedArray, with_axis

_INDEX = ShapedArray((), dtypes.int32)


def tabulate(row: Callable[..., Array], count: int, *operands: Array) -> Array:
    """`row(i, *operands)` for each `i` below `count`, stacked. It can only be lowered."""
    return _tabulate_p.bind(*operands, row=row, count=count)


def _infer(*avals: ShapedArray, row: Callable[..., Array], count: int) -> ShapedArray:
    return with_axis(stage(lambda *args: [row(*args)], [_INDEX, *avals]).out_avals[0], 0, count)


def _lower(
    ctx: Emitter, out: ShapedArray, *operands: Value, row: Callable[..., Array], count: int
) -> Value:
    def step(i: Array, table: Array, *args: Array) -> list[Array]:
        return [i + 1, dynamic_update_index_in_dim(table, row(i, *args), i, 0)]

    state = [_INDEX, out]
    regions = [
        ctx.traced_region(state, lambda i, _: i < count),
        ctx.region(state, lambda *carry: ctx.call(step, *carry, *operands)),
    ]
    initial = [ctx.constant(0, aval) for aval in state]
    return ctx.op("stablehlo.while", initial, state, regions=regions)[1]


_tabulate_p = Primitive("tabulate", infer=_infer, lower=_lower)
