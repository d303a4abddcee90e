"""`vmap`."""

import inspect
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from xlafront._src.api import shaped_nodes
from xlafront._src.api.arguments import prefix_per_leaf, wraps
from xlafront._src.api.trees import (
    as_operands,
    call_names,
    check_callable,
)
from xlafront._src.base.generics import P, R
from xlafront._src.base.source import function_name
from xlafront._src.core.boundary import boundary
from xlafront._src.core.tiling_rules import refuse_if_strict
from xlafront._src.core.trace import Origin
from xlafront._src.ops.shape.broadcasting import reduce_sum
from xlafront._src.transforms.batch import Axis, batch_flat
from xlafront._src.values import tree
from xlafront._src.values.aliases import aliased
from xlafront._src.values.mesh import as_axis_names
from xlafront._src.values.tilings import Tiling
from xlafront._src.values.types import tiling_along


def _check_axes(axes: Any, option: str) -> None:
    for axis in tree.leaves(axes):
        if isinstance(axis, bool) or not hasattr(axis, "__index__"):
            raise TypeError(f"vmap's {option} holds integers and None, but has {axis!r}.")


def _covered_by_name(fun: Any, in_axes: Any, args: Any, kwargs: dict[str, Any]) -> tuple[Any, Any]:
    """Move keyword arguments for which a tuple `in_axes` has entries to their positions."""
    if not isinstance(in_axes, tuple) or len(in_axes) <= len(args):
        return args, kwargs
    try:
        parameters = list(inspect.signature(fun).parameters.values())[len(args) : len(in_axes)]
    except (TypeError, ValueError):
        return args, kwargs
    names = [p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD and p.name in kwargs]
    if len(args) + len(names) != len(in_axes):
        return args, kwargs
    rest = {name: value for name, value in kwargs.items() if name not in names}
    return (*args, *(kwargs[name] for name in names)), rest


def axes_per_leaf(fun: Any, in_axes: Any, args_tree: Any, origin: Origin) -> list[Any]:
    """One entry of `in_axes` for each leaf of the positional arguments."""
    if in_axes is None or hasattr(in_axes, "__index__"):
        return [in_axes] * args_tree.num_leaves
    if not isinstance(in_axes, tuple):
        raise TypeError(
            f"in_axes of {origin} must be an integer, None, or a tuple with an entry per "
            f"argument, but is a {type(in_axes).__name__}. For one argument, wrap it in a tuple: "
            f"in_axes=({in_axes!r:.60},)."
        )
    return prefix_per_leaf(fun, in_axes, args_tree, f"in_axes of {origin}")


def mapped_size(
    leaves: Sequence[Any],
    axes: Sequence[Any],
    axis_size: int | None,
    origin: Origin,
    names: Callable[[], Sequence[str]],
) -> int:
    """The common size of the mapped axes."""
    first_of_size: dict[int, int | None] = {} if axis_size is None else {axis_size: None}
    for position, (x, axis) in enumerate(zip(leaves, axes, strict=True)):
        if axis is not None:
            if not -x.ndim <= axis < x.ndim:
                raise ValueError(
                    f"{origin} maps axis {axis} of {names()[position]}, which is {x.aval} and has "
                    "no such axis. To pass it whole to every lane, give it None in in_axes."
                )
            first_of_size.setdefault(x.shape[axis], position)
    if not first_of_size:
        raise ValueError(f"{origin} must map at least one array, or be given axis_size.")
    if len(first_of_size) > 1:
        found = [
            f"{size} for axis_size"
            if i is None
            else f"{size} for axis {axes[i]} of {names()[i]} ({leaves[i].aval})"
            for size, i in list(first_of_size.items())[:3]
        ]
        raise ValueError(
            f"{origin} got inconsistent sizes for the mapped axes: {', '.join(found)}. "
            "Make them equal, or give None in in_axes to what all lanes share."
        )
    return next(iter(first_of_size))


def _mapped_tiling(
    leaves: Sequence[Any], dims: Sequence[int | None], origin: Origin
) -> Tiling | None:
    found = [tiling_along(x.aval, d) for x, d in zip(leaves, dims, strict=True) if d is not None]
    if len(set(found)) > 1:
        refuse_if_strict(lambda: f"The axes that {origin} maps are split differently: {found}.")
    return next(filter(None, found), None)


def _place_results(
    results: list[Any],
    dims: Sequence[Any],
    out_tree: Any,
    out_axes: Any,
    axis: Axis,
    origin: Origin,
    sum_match: bool,
) -> list[Any]:
    targets = tree.broadcast_prefix(out_axes, out_tree, f"out_axes of {origin}")
    for position, (dim, target) in enumerate(zip(dims, targets, strict=True)):
        describe = lambda _=0, i=position: f"The result{tree.leaf_paths(out_tree)[i]} of {origin}"
        if target is None:
            if dim is not None and sum_match:
                results[position] = reduce_sum(results[position], [dim])
            elif dim is not None:
                raise ValueError(
                    f"{describe()} differs between lanes, but its out_axes is None. Give it an "
                    "axis, or reduce it over the lanes with lax.psum."
                )
            continue
        (x,) = as_operands([results[position]], describe, refs=False)
        ndim = x.ndim + (dim is None)
        if not -ndim <= target < ndim:
            raise ValueError(f"{describe()} has {ndim} axes, so its out_axes cannot be {target}.")
        results[position] = axis.lanes_at(x, dim, operator.index(target) % ndim)
    return results


@boundary
def vmap(
    fun: Callable[P, R],
    in_axes: Any = 0,
    out_axes: Any = 0,
    axis_name: Hashable = None,
    axis_size: int | None = None,
    spmd_axis_name: Any = None,
    sum_match: bool = False,
) -> Callable[P, R]:
    """Apply a function to every slice of its arguments along an axis, as array operations.

    Args:
        fun: takes and returns pytrees of arrays, and is written for one slice, or lane.
        in_axes: the axis to map, or None not to map; or a tuple with one tree prefix of those per
            positional argument. Other keyword arguments are mapped along axis 0.
        out_axes: a tree prefix of the result that says where the mapped axis goes. None is for a
            result that is the same in all lanes.
        axis_name: lets collectives such as `lax.psum` refer to the mapped axis.
        axis_size: the number of lanes, if no argument is mapped.
        spmd_axis_name: the mesh axes over which sharding constraints split the mapped axis.
        sum_match: sum a result over the lanes if they differ and its `out_axes` is None.

    Returns:
        A function like `fun`, whose mapped arguments and results have one more axis.

    Example:
        >>> rows, vector = xnp.array([[1, 2], [3, 4]]), xnp.array([10, 1])
        >>> print(xf.vmap(xnp.dot, in_axes=(0, None))(rows, vector))
        [12 34]
    """
    check_callable(fun, "vmap")
    in_axes = tuple(in_axes) if isinstance(in_axes, list) else in_axes
    _check_axes(in_axes, "in_axes")
    _check_axes(out_axes, "out_axes")

    @wraps(fun)
    @boundary
    def mapped(*args: Any, **kwargs: Any) -> Any:
        args, kwargs = _covered_by_name(fun, in_axes, args, kwargs)
        leaves, in_tree = tree.flatten((args, kwargs))
        args_tree, kwargs_tree = in_tree.children()
        names = lambda: call_names(fun, args_tree, kwargs_tree)
        origin = Origin("vmap", function_name(fun), names)
        axes = axes_per_leaf(fun, in_axes, args_tree, origin) + [0] * kwargs_tree.num_leaves
        if shaped_nodes.are_in_use():
            lanes = shaped_nodes.relabelled((args, kwargs), axes, lambda x, a: x._without_axis(a))
            leaves, in_tree = tree.flatten(lanes)
        for i, axis in enumerate(axes):
            if axis is not None:
                describe = lambda _, i=i: f"In {origin}, the mapped argument {names()[i]}"
                (leaves[i],) = as_operands([leaves[i]], describe)
        size = mapped_size(leaves, axes, axis_size, origin, names)
        dims = [a if a is None else int(a) % x.ndim for x, a in zip(leaves, axes, strict=True)]
        out_tree: Any = None

        def flat(*lanes: Any) -> list[Any]:
            nonlocal out_tree
            lane_args, lane_kwargs = in_tree.unflatten(lanes)
            result = fun(*lane_args, **lane_kwargs)
            if shaped_nodes.are_in_use():
                found = tree.structure(result)
                targets = tree.broadcast_prefix(out_axes, found, f"out_axes of {origin}")
                result = shaped_nodes.relabelled(
                    result, targets, lambda x, a: x._with_axis(a, size)
                )
            results, out_tree = tree.flatten(result)
            return results

        mapped_axis = Axis(
            axis_name, size, as_axis_names(spmd_axis_name), _mapped_tiling(leaves, dims, origin)
        )
        results, out_dims = batch_flat(flat, mapped_axis, leaves, dims, origin)
        placed = _place_results(
            results, out_dims, out_tree, out_axes, mapped_axis, origin, sum_match
        )
        return out_tree.unflatten(aliased(placed))

    return mapped
