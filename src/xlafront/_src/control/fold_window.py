"""The `reduce_window` primitive, which folds any scalar function over sliding windows."""

from collections.abc import Sequence

from xlafront._src.backend.emit import Emitter, Value
from xlafront._src.base.lists import cut
from xlafront._src.core.jaxpr import Jaxpr
from xlafront._src.core.primitive import Holds, Primitive
from xlafront._src.core.stage import Closure
from xlafront._src.core.tiling_rules import by_position
from xlafront._src.ops.pointwise.elementwise import select
from xlafront._src.ops.reduce import pooling
from xlafront._src.ops.reduce.window import Window
from xlafront._src.ops.shape.broadcasting import broadcast_to, filled
from xlafront._src.ops.shape.shapes import reshape
from xlafront._src.transforms.batch import Axis, stack_lanes
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array
from xlafront._src.values.types import ShapedArray


def fold_by_taps(
    reducer: Closure, window: Window, arrays: Sequence[Array], units: Sequence[Array]
) -> list[Array]:
    """One application of the reducer per tap, to all windows at once."""
    shape = window.positions(arrays[0].shape)
    totals = [broadcast_to(unit, shape) for unit in units]
    size = totals[0].size
    if not size or not arrays[0].size:
        return totals
    lanes = Axis(None, size)
    inside = filled(ShapedArray(arrays[0].shape, dtypes.bool_), True)
    columns = [window.taps(x, unit) for x, unit in zip(arrays, units, strict=True)]
    for present, *elements in zip(window.taps(inside, False), *columns, strict=True):
        flat = [reshape(x, (size,)) for x in (*totals, *elements)]
        results = stack_lanes(reducer.__call__, lanes, flat, [0] * len(flat))
        folded = [reshape(x, shape) for x in results]
        pairs = zip(folded, totals, strict=True)
        totals = [select(present, *pair) for pair in pairs] if window.pads else folded
    return totals


def _infer(*avals: ShapedArray, jaxpr: Jaxpr, window: Window) -> list[ShapedArray]:
    vma = frozenset().union(*(aval.vma for aval in avals))
    shape = window.positions(avals[0].shape)
    return [x.update(shape, weak_type=False, vma=vma) for x in avals[: len(avals) // 2]]


def _expand(*args: Array, jaxpr: Jaxpr, window: Window) -> list[Array]:
    arrays, units = cut(args, len(args) // 2)
    return fold_by_taps(Closure(jaxpr), window, arrays, units)


def _lower(
    ctx: Emitter, outs: Sequence[ShapedArray], *args: Value, jaxpr: Jaxpr, window: Window
) -> list[Value]:
    arrays, units = cut(args, len(outs))
    return pooling.lower_reduce_window(ctx, outs, arrays, units, window, Closure(jaxpr).__call__)


reduce_window_p: Primitive = Primitive(
    "reduce_window",
    infer=_infer,
    tiling=by_position,
    multiple_results=True,
    holds=Holds.SCALAR_FUNCTION,
    lower=_lower,
    expand=_expand,
)
