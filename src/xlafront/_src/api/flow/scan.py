"""`scan`, as users call it."""

from collections.abc import Callable, Sequence
from typing import Any, overload

from xlafront._src.api.flow.carry import Carry
from xlafront._src.api.trees import check_callable, flatten_operands, summary
from xlafront._src.base.config import local
from xlafront._src.base.generics import PyTree, T, Untyped, Y
from xlafront._src.base.lists import cut
from xlafront._src.base.source import function_name
from xlafront._src.control.loop import CARRY, STACKED, bind_loop
from xlafront._src.control.progress import label_of, mark_step, python_bar
from xlafront._src.control.reversal import row
from xlafront._src.control.scan import scan_p
from xlafront._src.core.boundary import boundary
from xlafront._src.core.stage import Closure, stage
from xlafront._src.core.trace import Origin, concrete_value
from xlafront._src.ops.shape.broadcasting import filled
from xlafront._src.ops.shape.shapes import expand_dims
from xlafront._src.ops.shape.slicing import concatenate
from xlafront._src.values import tree
from xlafront._src.values.aliases import aliased
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import as_array
from xlafront._src.values.sizes.dims import as_size
from xlafront._src.values.types import INVARIANT, ShapedArray, with_axis, without_axis


def static_count(value: Any, name: str, least: int) -> int:
    if isinstance(value, Array):
        value = concrete_value(value, name)
    if as_size(value) < least:
        raise ValueError(f"{name} must be at least {least}, got {value}.")
    return as_size(value)


def scan_length(xs: Sequence[Any], xs_tree: Any, length: Any) -> int:
    sizes = {} if length is None else {static_count(length, "scan's length", 0): -1}
    for position, x in enumerate(xs):
        if not x.aval.ndim or x.aval.kind == "r":
            raise ValueError(
                f"scan got xs{tree.leaf_paths(xs_tree)[position]} of type {x.aval}, which has no "
                "leading axis to scan over. Let the body close over it instead."
            )
        sizes.setdefault(x.shape[0], position)
    if not sizes:
        raise ValueError("scan got no values to scan over. Pass xs, or a length.")
    if len(sizes) > 1:
        paths = [f"xs{path}" for path in tree.leaf_paths(xs_tree)] + ["length"]
        found = ", ".join(f"{size} for {paths[i]}" for size, i in list(sizes.items())[:3])
        raise ValueError(
            f"scan got different leading axis sizes: {found}. Make them equal, or let the body "
            "close over what it needs whole."
        )
    return next(iter(sizes))


def _as_pair(f: Callable[..., Any], result: Any) -> Any:
    if not isinstance(result, (tuple, list)) or len(result) != 2:
        raise TypeError(
            f"{function_name(f)}, the body of scan, must return a pair (carry, y), but returned "
            f"{summary(result)}. With nothing to stack, return (carry, None)."
        )
    return result


def _python_scan(
    f: Any, carry: Any, xs: Sequence[Any], xs_tree: Any, order: range, tick: Callable[[], Any]
) -> Any:
    ys = [None] * len(order)
    carry = tree.tree_map(as_array, carry)
    for i in order:
        carry, ys[i] = _as_pair(f, f(carry, xs_tree.unflatten([row(x, i) for x in xs])))
        tick()
    stack = lambda *items: concatenate([expand_dims(item, [0]) for item in items], 0)
    return carry, tree.tree_map(stack, *ys)


# The carry has the type that `f` gives it, not that of `init`, whose Python numbers become arrays.
@overload
def scan(
    f: Callable[[Any, Any], tuple[T, Y]],
    init: Untyped,
    xs: Any = None,
    length: int | None = None,
    reverse: bool = False,
    unroll: int | bool = 1,
    _split_transpose: bool = False,
    *,
    checkpoints: int | None = None,
    progress: bool | str = False,
) -> tuple[T, Y]: ...
@overload
def scan(
    f: Callable[[Array, Array], tuple[ArrayLike, Y]],
    init: ArrayLike,
    xs: ArrayLike,
    length: int | None = None,
    reverse: bool = False,
    unroll: int | bool = 1,
    _split_transpose: bool = False,
    *,
    checkpoints: int | None = None,
    progress: bool | str = False,
) -> tuple[Array, Y]: ...
@overload
def scan(
    f: Callable[[Array, Any], tuple[ArrayLike, Y]],
    init: ArrayLike,
    xs: Any = None,
    length: int | None = None,
    reverse: bool = False,
    unroll: int | bool = 1,
    _split_transpose: bool = False,
    *,
    checkpoints: int | None = None,
    progress: bool | str = False,
) -> tuple[Array, Y]: ...
@overload
def scan(
    f: Callable[[Any, Any], tuple[T, Y]],
    init: PyTree,
    xs: Any = None,
    length: int | None = None,
    reverse: bool = False,
    unroll: int | bool = 1,
    _split_transpose: bool = False,
    *,
    checkpoints: int | None = None,
    progress: bool | str = False,
) -> tuple[T, Y]: ...
@boundary
def scan(
    f: Callable[[Any, Any], tuple[Any, Any]],
    init: Any,
    xs: Any = None,
    length: int | None = None,
    reverse: bool = False,
    unroll: int | bool = 1,
    _split_transpose: bool = False,
    *,
    checkpoints: int | None = None,
    progress: bool | str = False,
) -> tuple[Any, Any]:
    """Loop `carry, y = f(carry, x)` over the leading axis of `xs`, and stack the `y`s.

    The body is compiled once, however many steps there are.

    Args:
        f: returns a carry with the structure, shapes and dtypes of the one it got, and any pytree
            `y`.
        init: the first carry. A Python scalar in it takes the dtype that the body gives it.
        xs: a pytree of arrays whose leading axes have one size, or None.
        length: the number of steps. It is needed only if there is no `xs`.
        reverse: go from the last slice to the first. `ys` keeps the order of `xs`.
        unroll: steps per iteration of the compiled loop; True for all of them.
        _split_transpose: has no effect.
        checkpoints: in reverse mode, store about this many carries instead of every step's
            residuals, and recompute the rest.
        progress: show a bar for the forward pass, with this label if it is a string. Needs tqdm.

    Returns:
        `(carry, ys)`: the last carry, and the `y`s along a new leading axis.

    Example:
        >>> step = lambda total, x: (total + x, total)
        >>> total, before = xf.lax.scan(step, 0, xnp.array([1, 2, 3]))
        >>> print(total, before)
        6 [0 1 3]
    """
    check_callable(f, "scan")
    return scan_as(
        f,
        init,
        xs,
        name="scan",
        shown=f,
        length=length,
        reverse=reverse,
        unroll=unroll,
        checkpoints=checkpoints,
        progress=progress,
    )


def scan_as(
    f: Callable[[Any, Any], tuple[Any, Any]],
    init: Any,
    xs: Any,
    *,
    name: str,
    shown: Callable[..., Any],
    length: int | None = None,
    reverse: bool = False,
    unroll: int | bool = 1,
    checkpoints: int | None = None,
    progress: bool | str = False,
) -> tuple[Any, Any]:
    """`scan`, whose errors speak of the loop `name` and of the user's function `shown`."""
    stacks, xs_tree = flatten_operands(xs, f"In {name}, xs")
    length, label = scan_length(stacks, xs_tree, length), label_of(progress, name)
    unroll = (
        (length if unroll else 1) if isinstance(unroll, bool) else static_count(unroll, "unroll", 0)
    )
    if checkpoints is not None:
        checkpoints = static_count(checkpoints, "checkpoints", 1)
    if local.settings.disable_jit and length:
        order = range(length)[:: -1 if reverse else 1]
        with python_bar(label, length) as tick:
            return _python_scan(f, init, stacks, xs_tree, order, tick)
    carry = Carry(name, shown, init)
    count, ys_tree = len(carry.avals), tree.LEAF

    def step(*leaves: Any) -> list[Any]:
        nonlocal ys_tree
        mark_step(label)
        result = f(carry.tree.unflatten(leaves[:count]), xs_tree.unflatten(leaves[count:]))
        after, y = _as_pair(f, result)
        ys, ys_tree = flatten_operands(y, f"The y that {function_name(shown)} returns")
        return carry.flatten_result(after) + ys

    origin = Origin(name, function_name(shown), lambda: carry.names(xs_tree))

    def trace(avals: Sequence[ShapedArray]) -> tuple[Closure, frozenset[Any]]:
        return stage(step, [*avals, *(without_axis(x.aval, 0) for x in stacks)], origin), INVARIANT

    body = carry.settle(trace)
    ys_types = body.out_avals[count:]
    if length:
        params = {"length": length, "reverse": bool(reverse), "unroll": unroll or length}
        params["checkpoints"] = checkpoints  # type: ignore[assignment]
        ins, outs = ([CARRY] * count + [STACKED] * len(group) for group in (stacks, ys_types))
        results = bind_loop(scan_p, body, carry.initial + stacks, ins, outs, params, pinned=0)
        final, ys = cut(results, count)
    else:
        final, ys = carry.initial, [filled(with_axis(aval, 0, 0), 0) for aval in ys_types]
    return carry.tree.unflatten(aliased(final)), ys_tree.unflatten(aliased(ys))
