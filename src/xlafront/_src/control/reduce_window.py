"""`reduce_window` with any computation."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from xlafront._src.backend.emit import Emitter, Value
from xlafront._src.base import tree
from xlafront._src.base.lists import cut
from xlafront._src.control.reduce import suits_reducer
from xlafront._src.core.jaxpr import Jaxpr
from xlafront._src.core.primitive import Holds, Primitive
from xlafront._src.core.stage import Closure, stage
from xlafront._src.core.trace import Origin, Tracer
from xlafront._src.ops import pooling
from xlafront._src.ops.arithmetic import max_p, min_p
from xlafront._src.ops.broadcasting import broadcast_to, filled
from xlafront._src.ops.elementwise import add_p, operands, select
from xlafront._src.ops.logic import and_p, or_p
from xlafront._src.ops.reductions import highest, lowest
from xlafront._src.ops.shapes import reshape
from xlafront._src.ops.window import Window
from xlafront._src.transforms.batch import Axis, stack_lanes
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array
from xlafront._src.values.convert import as_array, scalar_like
from xlafront._src.values.types import ShapedArray

# By the combining primitive: the dtype kinds, the dedicated primitive and its identity.
_POOLS: dict[Primitive, tuple[str, Primitive, Callable[[ShapedArray], Any]]] = {
    add_p: ("iufc", pooling.reduce_window_sum_p, lambda aval: 0),
    max_p: ("biuf", pooling.reduce_window_max_p, lowest),
    min_p: ("biuf", pooling.reduce_window_min_p, highest),
    or_p: ("b", pooling.reduce_window_max_p, lowest),
    and_p: ("b", pooling.reduce_window_min_p, highest),
}


def reduce_window(
    operand: Any,
    init_value: Any,
    computation: Callable[..., Any],
    window_dimensions: Sequence[int],
    window_strides: Sequence[int] | None = None,
    padding: str | Sequence[tuple[int, int]] = "VALID",
    base_dilation: Sequence[int] | None = None,
    window_dilation: Sequence[int] | None = None,
) -> Any:
    """Fold a function over each position of a sliding window, as pooling does.

    Any computation can be differentiated; those other than a sum, a maximum or a minimum are then
    unrolled over the window.

    Args:
        operand: an array, or a pytree of arrays of one shape.
        init_value: a scalar of the same dtype, or a pytree of them, from which each fold starts.
        computation: combines two such scalars or pytrees into one, as `lax.add` and `lax.max` do.
        window_dimensions: the window's size along every axis.
        window_strides: its step along every axis; by default one.
        padding: "VALID", "SAME", "SAME_LOWER", or (before, after) per axis. Padding takes no part
            in the fold.
        base_dilation, window_dilation: the distance between neighbouring elements of the operand
            and of the window, per axis; by default one.

    Returns:
        A pytree like `operand`, with one element per position of the window.

    Example:
        >>> x = xnp.array([1.0, 5.0, 4.0, 2.0])
        >>> print(xf.lax.reduce_window(x, -xnp.inf, xf.lax.max, (2,), (2,)))
        [5. 4.]
    """
    (leaves, structure), (inits, init_structure) = tree.flatten(operand), tree.flatten(init_value)
    if structure != init_structure or not leaves:
        raise ValueError(
            "reduce_window needs at least one operand, and initial values of the same structure; "
            f"got {structure} and {init_structure}."
        )
    pairs = [operands(as_array(x), init) for x, init in zip(leaves, inits, strict=True)]
    arrays, units = [x for x, _ in pairs], [_identity_as(unit, x.aval) for x, unit in pairs]
    for x, unit in zip(arrays, units, strict=True):
        if x.shape != arrays[0].shape or unit.ndim or unit.dtype != x.dtype:
            raise TypeError(
                "reduce_window needs operands of one shape, each with a scalar initial value of "
                f"its dtype; got {[x.aval for x in arrays]} and {[x.aval for x in units]}."
            )
    geometry = window_dimensions, window_strides, padding, base_dilation, window_dilation
    window = Window.over("reduce_window", arrays[0].shape, *geometry)
    reducer = _stage_reducer(computation, structure, [x.aval.update(()) for x in arrays])
    if (combine := _plain_combiner(reducer)) is not None:
        _, pool, identity = _POOLS[combine]
        result, unit = pool.bind(arrays[0], window=window), units[0]
        if isinstance(unit, Tracer) or unit._known() != identity(unit.aval):
            result = combine.bind(unit, result)
        return structure.unflatten([result])
    if not suits_reducer(reducer):
        return structure.unflatten(_unrolled(reducer, window, arrays, units))
    results = reduce_window_p.bind(*arrays, *units, jaxpr=reducer.jaxpr, window=window)
    return structure.unflatten(results)


def _identity_as(unit: Array, aval: ShapedArray) -> Array:
    """Pooling layers start from zero or an infinity, whatever the dtype of their input."""
    if unit.dtype == aval.dtype or unit.ndim or isinstance(unit, Tracer) or aval.kind not in "iuf":
        return unit
    value = {0: 0, -math.inf: lowest(aval), math.inf: highest(aval)}.get(unit.item())
    return unit if value is None else scalar_like(aval, value)


def _stage_reducer(computation: Any, structure: Any, scalars: list[ShapedArray]) -> Closure:
    def flat(*args: Array) -> list[Array]:
        results, found = tree.flatten(
            computation(*map(structure.unflatten, cut(args, len(scalars))))
        )
        results = [as_array(x) for x in results]
        if found != structure or not all(
            map(ShapedArray.matches, scalars, [x.aval for x in results])
        ):
            raise TypeError(
                f"The computation of reduce_window must return {scalars} as {structure}, but it "
                f"returned {[x.aval for x in results]} as {found}."
            )
        return results

    return stage(flat, scalars * 2, Origin("reduce_window", "its computation"))


def _plain_combiner(reducer: Closure) -> Primitive | None:
    """The primitive that the reducer consists of, if it has a pooling operation of its own."""
    jaxpr = reducer.jaxpr
    if len(jaxpr.eqns) != 1 or len(jaxpr.invars) != 2:
        return None
    (eqn,) = jaxpr.eqns
    direct = set(eqn.invars) == set(jaxpr.invars) and list(eqn.outvars) == list(jaxpr.outvars)
    known = eqn.primitive in _POOLS and jaxpr.invars[0].aval.kind in _POOLS[eqn.primitive][0]
    return eqn.primitive if direct and known else None


def _unrolled(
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
    return _unrolled(Closure(jaxpr), window, arrays, units)


def _lower(
    ctx: Emitter, outs: Sequence[ShapedArray], *args: Value, jaxpr: Jaxpr, window: Window
) -> list[Value]:
    arrays, units = cut(args, len(outs))
    return pooling.lower_reduce_window(ctx, outs, arrays, units, window, Closure(jaxpr).__call__)


reduce_window_p: Primitive = Primitive(
    "reduce_window",
    infer=_infer,
    multiple_results=True,
    holds=Holds.SCALAR_FUNCTION,
    lower=_lower,
    expand=_expand,
)
