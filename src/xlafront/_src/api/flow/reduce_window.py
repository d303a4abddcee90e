"""`reduce_window`, as users call it."""

import math
from collections.abc import Callable, Sequence
from typing import Any, overload

from xlafront._src.base.generics import PyTree, T, Untyped
from xlafront._src.base.lists import cut
from xlafront._src.control.fold import suits_reducer
from xlafront._src.control.fold_window import fold_by_taps, reduce_window_p
from xlafront._src.core.primitive import Primitive
from xlafront._src.core.stage import Closure, stage
from xlafront._src.core.trace import Origin, Tracer
from xlafront._src.ops.pointwise.arithmetic import max_p, min_p
from xlafront._src.ops.pointwise.elementwise import add_p, operands
from xlafront._src.ops.pointwise.logic import and_p, or_p
from xlafront._src.ops.reduce import pooling
from xlafront._src.ops.reduce.reductions import highest, lowest
from xlafront._src.ops.reduce.window import Window
from xlafront._src.values import tree
from xlafront._src.values.array import Array, ArrayLike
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


@overload
def reduce_window(
    operand: Untyped,
    init_value: PyTree,
    computation: Callable[[Any, Any], T],
    window_dimensions: Sequence[int],
    window_strides: Sequence[int] | None = None,
    padding: str | Sequence[tuple[int, int]] = "VALID",
    base_dilation: Sequence[int] | None = None,
    window_dilation: Sequence[int] | None = None,
) -> T: ...
@overload
def reduce_window(
    operand: ArrayLike,
    init_value: PyTree,
    computation: Callable[[Any, Any], Any],
    window_dimensions: Sequence[int],
    window_strides: Sequence[int] | None = None,
    padding: str | Sequence[tuple[int, int]] = "VALID",
    base_dilation: Sequence[int] | None = None,
    window_dilation: Sequence[int] | None = None,
) -> Array: ...
@overload
def reduce_window(
    operand: PyTree,
    init_value: PyTree,
    computation: Callable[[Any, Any], T],
    window_dimensions: Sequence[int],
    window_strides: Sequence[int] | None = None,
    padding: str | Sequence[tuple[int, int]] = "VALID",
    base_dilation: Sequence[int] | None = None,
    window_dilation: Sequence[int] | None = None,
) -> T: ...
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
        return structure.unflatten(fold_by_taps(reducer, window, arrays, units))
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
