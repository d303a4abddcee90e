"""Loops that are plain functions of `scan`, `while_loop` and slicing."""

import builtins
import collections
from collections.abc import Callable, Sequence
from typing import Any, overload

from xlafront._src.api.flow.scan import scan_as, scan_length, static_count
from xlafront._src.api.flow.while_loop import while_as
from xlafront._src.api.trees import FlatFunction, check_callable, flatten_operands
from xlafront._src.base.generics import PyTree, T, Untyped, Y
from xlafront._src.base.source import function_name
from xlafront._src.core.boundary import boundary
from xlafront._src.core.stage import evaluates_eagerly
from xlafront._src.core.trace import Origin
from xlafront._src.ops.pointwise.elementwise import convert
from xlafront._src.ops.shape.shapes import expand_dims, move_axis, reshape, rev, squeeze
from xlafront._src.ops.shape.slicing import concatenate, interleave, slice_in_dim
from xlafront._src.optimize.cpu.prefixes import by_tree_or_loop
from xlafront._src.transforms.batch import Axis, stack_lanes
from xlafront._src.values import dtypes, tree
from xlafront._src.values.aliases import aliased
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import as_array
from xlafront._src.values.sizes.dims import any_symbolic, is_symbolic_dim, max_dim, surely_at_least
from xlafront._src.values.types import as_axis

Counted = collections.namedtuple("Counted", ["i", "value"])


@overload
def fori_loop(
    lower: Any,
    upper: Any,
    body_fun: Callable[[Any, Any], T],
    init_val: Untyped,
    *,
    unroll: int | bool | None = None,
    max_steps: int | None = None,
    checkpoints: int | None = None,
    progress: bool | str = False,
) -> T: ...
@overload
def fori_loop(
    lower: Any,
    upper: Any,
    body_fun: Callable[[Any, Any], Any],
    init_val: ArrayLike,
    *,
    unroll: int | bool | None = None,
    max_steps: int | None = None,
    checkpoints: int | None = None,
    progress: bool | str = False,
) -> Array: ...
@overload
def fori_loop(
    lower: Any,
    upper: Any,
    body_fun: Callable[[Any, Any], T],
    init_val: PyTree,
    *,
    unroll: int | bool | None = None,
    max_steps: int | None = None,
    checkpoints: int | None = None,
    progress: bool | str = False,
) -> T: ...
@boundary
def fori_loop(
    lower: Any,
    upper: Any,
    body_fun: Callable[[Any, Any], Any],
    init_val: PyTree,
    *,
    unroll: int | bool | None = None,
    max_steps: int | None = None,
    checkpoints: int | None = None,
    progress: bool | str = False,
) -> PyTree:
    """`value = body_fun(i, value)` for `i` in `range(lower, upper)`.

    It is a `scan` if the bounds are known while tracing, and a `while_loop` otherwise. Reverse mode
    works either way.

    Args:
        lower, upper: integer scalars. `upper` is excluded.
        body_fun: takes the index and the value, and returns a value of the same structure, shapes
            and dtypes.
        init_val: the first value, a pytree of arrays.
        unroll: as for `scan`. It needs known bounds.
        max_steps: as for `while_loop`. More steps than that raise `RuntimeError`.
        checkpoints, progress: as for `scan` or `while_loop`, whichever it becomes.

    Returns:
        The last value.

    Example:
        >>> print(xf.lax.fori_loop(1, 5, lambda i, product: product * i, 1))
        24
    """
    check_callable(body_fun, "fori_loop")
    start, stop = as_array(lower), as_array(upper)
    if start.ndim or stop.ndim:
        raise TypeError(
            f"The bounds of fori_loop must be scalars, got {start.aval} and {stop.aval}."
        )
    dtype, weak = dtypes.join(
        (start.dtype, start.weak_type), (stop.dtype, stop.weak_type), by="fori_loop"
    )
    first, last = start._known(), stop._known()
    start, stop = convert(start, dtype, weak), convert(stop, dtype, weak)
    step = lambda state: Counted(state.i + 1, body_fun(*state))
    init = Counted(start, init_val)
    is_counted = any_symbolic(lower, upper) and all(
        type(x) is int or is_symbolic_dim(x) for x in (lower, upper)
    )
    if not is_counted and (first is None or last is None):
        if unroll not in (None, False, 1):
            raise ValueError("fori_loop can unroll only if its bounds are known while tracing.")
        test = lambda state: state.i < stop
        return while_as(
            "fori_loop", body_fun, test, step, init, max_steps, checkpoints, progress
        ).value
    length: Any = max_dim(upper - lower, 0) if is_counted else int(last) - int(first)  # type: ignore[arg-type,operator]
    if max_steps is not None and length > max_steps:
        raise RuntimeError(
            f"fori_loop has {length} steps, which is more than max_steps={max_steps}."
        )
    if surely_at_least(0, length):  # The body may not even trace: it may index an empty array.
        return tree.tree_map(lambda x: aliased(as_array(x)), init_val)
    body = lambda state, _: (step(state), None)
    unroll = 1 if unroll is None else unroll
    final, _ = scan_as(
        body,
        init,
        None,
        name="fori_loop",
        shown=body_fun,
        length=length,
        unroll=unroll,
        checkpoints=checkpoints,
        progress=progress,
    )
    return final.value


@boundary
def map(f: Callable[[Any], Y], xs: Any, *, batch_size: int | None = None) -> Y:
    """Apply `f` to each slice along the leading axis, in a loop, and stack the results.

    Unlike `vmap`, it holds the intermediates of only one step at a time.

    Args:
        f: takes and returns a pytree of arrays.
        xs: a pytree of arrays whose leading axes have one size.
        batch_size: each step takes that many slices at once, under `vmap`; 0 means all. It need not
            divide their number.

    Returns:
        A pytree like the result of `f`, with a new leading axis.

    Example:
        >>> print(xf.lax.map(xnp.sum, xnp.arange(6).reshape(3, 2)))
        [1 5 9]
    """
    check_callable(f, "map")

    def over(step: Callable[[Any], Any], items: Any) -> Any:
        _, ys = scan_as(lambda _, x: ((), step(x)), (), items, name="map", shown=f)
        return ys

    leaves, treedef = flatten_operands(xs, "In map, xs")
    length = scan_length(leaves, treedef, None)
    if batch_size is None or not length:
        return over(f, xs)
    size = static_count(batch_size, "batch_size", 0) or length
    size = size if is_symbolic_dim(length) else min(size, length)
    flat = FlatFunction(f, tree.tuple_structure([treedef]))

    def batched(block: Sequence[Any]) -> list[Any]:
        axis, origin = Axis(None, block[0].shape[0]), Origin("map", function_name(f))
        return stack_lanes(flat, axis, block, [0] * len(block), origin)

    whole = length // size * size
    blocks = [
        reshape(slice_in_dim(x, 0, whole), (whole // size, size, *x.shape[1:])) for x in leaves
    ]
    ys = [reshape(y, (whole, *y.shape[2:])) for y in over(batched, blocks)]
    if whole != length:
        rest = batched([slice_in_dim(x, whole, length) for x in leaves])
        ys = [concatenate(pair, 0) for pair in zip(ys, rest, strict=True)]
    return flat.out_tree.unflatten(ys)


def _woven(even: Any, odd: Any, axis: int) -> Any:
    count = odd.shape[axis]
    woven = interleave([slice_in_dim(even, 0, count, 1, axis), odd], axis)
    if even.shape[axis] == count:
        return woven
    return concatenate([woven, slice_in_dim(even, count, None, 1, axis)], axis)


def _prefixes_in_turn(combine: Callable[..., list[Any]], xs: Sequence[Any], axis: int) -> list[Any]:
    """A tree's depth depends on the number of elements, and a loop needs no such number."""

    def step(totals: list[Any], row: list[Any]) -> tuple[list[Any], list[Any]]:
        totals = combine(totals, [expand_dims(x, [axis]) for x in row])
        return totals, [squeeze(x, [axis]) for x in totals]

    firsts = [slice_in_dim(x, 0, 1, 1, axis) for x in xs]
    rows = [move_axis(slice_in_dim(x, 1, None, 1, axis), axis, 0) for x in xs]
    _, rests = scan_as(step, firsts, rows, name="associative_scan", shown=combine)
    pairs = zip(firsts, rests, strict=True)
    return [concatenate([first, move_axis(rest, 0, axis)], axis) for first, rest in pairs]


@boundary
def associative_scan(
    fn: Callable[[Any, Any], T], elems: PyTree, reverse: bool = False, axis: int = 0
) -> T:
    """All prefix reductions by an associative `fn`, in logarithmic depth.

    Along an axis of symbolic size it is a loop, with one step for each element.

    Args:
        fn: combines two pytrees like `elems`, the earlier first. It is applied to many elements at
            once: its arguments keep the scanned axis.
        elems: a pytree of arrays that have one size along `axis`.
        reverse: start from the last element.
        axis: the axis to scan.

    Returns:
        A pytree like `elems`, in which position `i` combines the elements up to and including `i`.

    Example:
        >>> print(xf.lax.associative_scan(xnp.add, xnp.array([1, 2, 3, 4])))
        [ 1  3  6 10]
    """
    check_callable(fn, "associative_scan")
    leaves, treedef = flatten_operands(elems, "In associative_scan, elems")
    if not leaves:
        return elems
    axis = as_axis(axis, leaves[0].ndim)
    if len({x.shape[axis : axis + 1] for x in leaves}) > 1:
        shapes = [x.shape for x in leaves[:6]]
        raise ValueError(f"associative_scan needs one size along axis {axis}, got shapes {shapes}.")
    part = lambda xs, start, stop, step=1: [slice_in_dim(x, start, stop, step, axis) for x in xs]

    def combine(left: Sequence[Any], right: Sequence[Any]) -> list[Any]:
        results, found = flatten_operands(
            fn(*builtins.map(treedef.unflatten, (left, right))), "The result"
        )
        if found != treedef:
            problem = tree.structure_mismatch(treedef, found)
            raise TypeError(f"{function_name(fn)} must return the structure of elems: {problem}.")
        return results

    def prefixes(xs: Sequence[Any]) -> Sequence[Any]:
        count = xs[0].shape[axis]
        if is_symbolic_dim(count):
            return _prefixes_in_turn(combine, xs, axis)
        if count < 2:
            return xs
        odd = prefixes(combine(part(xs, 0, count - 1, 2), part(xs, 1, count, 2)))
        even = part(xs, 0, 1)
        if count > 2:
            later = combine(part(odd, 0, (count - 1) // 2), part(xs, 2, count, 2))
            even = [concatenate(pair, axis) for pair in zip(even, later, strict=True)]
        return [_woven(a, b, axis) for a, b in zip(even, odd, strict=True)]

    flip = lambda xs: [rev(x, [axis]) for x in xs] if reverse else xs
    by_tree = lambda *xs: list(flip(prefixes(flip(xs))))
    if evaluates_eagerly():
        return treedef.unflatten(aliased(by_tree(*leaves)))
    return treedef.unflatten(by_tree_or_loop(by_tree, combine, leaves, axis, reverse))
