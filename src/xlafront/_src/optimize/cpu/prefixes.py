"""`associative_scan` as a loop, which combines each element once and reads it once.

The tree of `associative_scan` is made of plain operations while it is traced, so no rewrite could
find it later. Both forms are therefore traced, as the branches of a `cond` that lowering settles.
"""

import math
from collections.abc import Callable, Sequence

from xlafront._src.backend.emit import Emitter, KnownIndex
from xlafront._src.base.config import local
from xlafront._src.base.lists import cut
from xlafront._src.control.cond import bind_cond
from xlafront._src.control.counted import scan_flat
from xlafront._src.core.primitive import Primitive, Rule
from xlafront._src.core.stage import stage
from xlafront._src.ops.index.dynamic_slicing import index_in_dim
from xlafront._src.ops.pointwise.elementwise import select
from xlafront._src.ops.shape.shapes import expand_dims, move_axis, squeeze
from xlafront._src.ops.shape.slicing import replaced
from xlafront._src.optimize.cpu.cumulative import FEWEST_STEPS, MOST_ROUNDED_STEPS, SHORTEST_RUN
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array
from xlafront._src.values.convert import literal
from xlafront._src.values.types import INDEX, ShapedArray

Combine = Callable[[Sequence[Array], Sequence[Array]], list[Array]]
NARROWEST_STEP = 128  # Elements.


def _settled(ctx: Emitter, index: int) -> KnownIndex:
    return KnownIndex(ctx.constant(index, INDEX), index)


_takes_loop_p = Primitive(
    "takes_loop", infer=lambda: INDEX, numpy=lambda: 0, lower=lambda ctx, out: _settled(ctx, 0)
)
LOWERINGS: dict[Primitive, Rule] = {
    _takes_loop_p: lambda ctx, out: _settled(ctx, int(ctx.device_count == 1))
}


def _suits_loop(x: ShapedArray, axis: int) -> bool:
    """A loop's rounding errors grow with its length, so it is not for long axes or for 16 bits."""
    if x.is_symbolic:
        return False
    steps, run = x.shape[axis], math.prod(x.shape[axis + 1 :])
    is_wide = x.size >= NARROWEST_STEP * steps and run >= SHORTEST_RUN
    is_exact = x.dtype == dtypes.accumulator(x.dtype)
    return is_wide and is_exact and FEWEST_STEPS <= steps <= MOST_ROUNDED_STEPS


def by_tree_or_loop(
    tree: Callable[..., list[Array]],
    combine: Combine,
    xs: Sequence[Array],
    axis: int,
    reverse: bool,
) -> list[Array]:
    """`tree(*xs)`; or, where a loop over `combine(earlier, later)` is faster, that."""
    avals = [x.aval for x in xs]
    if not local.settings.rewrites or not all(_suits_loop(aval, axis) for aval in avals):
        return tree(*xs)
    by_tree, rows = stage(tree, avals), [x.update(replaced(x.shape, axis, 1)) for x in avals]
    step = stage(lambda *both: combine(*cut(both, len(xs))), rows * 2)
    if by_tree.jaxpr.effects or step.out_avals != rows:
        return by_tree(*xs)

    def advance(is_first: Array, *values: Array) -> list[Array]:
        totals, row = cut([expand_dims(x, [axis]) for x in values], len(xs))
        pairs = zip(row, step(*totals, *row), strict=True)
        totals = [squeeze(select(is_first, *pair), [axis]) for pair in pairs]
        return [literal(False, dtypes.bool_), *totals, *totals]

    def loop(*xs: Array) -> list[Array]:
        first = [index_in_dim(x, -1 if reverse else 0, axis, keepdims=False) for x in xs]
        carry, stacks = [literal(True, dtypes.bool_), *first], [move_axis(x, axis, 0) for x in xs]
        results = scan_flat(advance, xs[0].shape[axis], carry, stacks, reverse)
        return [move_axis(y, 0, axis) for y in results[len(carry) :]]

    return bind_cond(_takes_loop_p.bind(), [by_tree, stage(loop, avals)], xs)
