"""The collectives of `lax`. Each takes a pytree, and one axis name or a tuple of them."""

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from xlafront._src.base.generics import T
from xlafront._src.core.primitive import Primitive
from xlafront._src.ops.parallel.collectives import (
    all_gather_p,
    all_to_all_p,
    axis_index_p,
    merge_axes,
    pmax_p,
    pmin_p,
    ppermute_p,
    reduce_scatter_p,
    split_axis,
)
from xlafront._src.ops.parallel.named_axes import Team, axis_size, only_team, teams
from xlafront._src.ops.parallel.variance import sum_over, vary
from xlafront._src.ops.pointwise.elementwise import convert, select
from xlafront._src.ops.shape.shapes import expand_dims, move_axis, reshape, squeeze
from xlafront._src.values import dtypes, tree
from xlafront._src.values.array import Array
from xlafront._src.values.convert import PYTHON_SCALARS, as_array, literal
from xlafront._src.values.types import as_axis

_cut = split_axis  # `all_to_all` has a parameter of that name.


def _each_array(fun: Callable[[Array], Array], x: Any) -> Any:
    return tree.tree_map(lambda leaf: fun(as_array(leaf)), x)


def _members(found: Sequence[Team]) -> int:
    return math.prod([team.group_size for team in found])


def psum(x: T, axis_name: Any, *, axis_index_groups: Any = None) -> T:
    """Sum over the members of a named axis: the devices or lanes that it maps over.

    Args:
        x: a pytree of arrays. Booleans are counted as int32.
        axis_name: a name that an enclosing `shard_map`, `pmap` or `vmap` binds, or a tuple of them.
        axis_index_groups: lists of positions that together cover the axis once. Each list is then
            summed on its own.

    Returns:
        A pytree like `x`, in which every member has the sum. That of a Python number is a Python
        number.

    Example:
        >>> share = lambda x: x / xf.lax.psum(x, "i")
        >>> print(xf.vmap(share, axis_name="i")(xnp.array([1.0, 3.0])))
        [0.25 0.75]
    """
    found = teams(axis_name, axis_index_groups)
    even = all(len(set(map(len, team.groups or ()))) < 2 for team in found)

    def total(leaf: Any) -> Any:
        if type(leaf) in PYTHON_SCALARS and even:
            return leaf * _members(found)
        leaf = as_array(leaf)
        if leaf.aval.kind == "b":
            leaf = convert(leaf, dtypes.int32)
        for team in found:
            leaf = sum_over(leaf, team)
        return leaf

    return tree.tree_map(total, x)


def pmean(x: T, axis_name: Any, *, axis_index_groups: Any = None) -> T:
    """Average over the members of a named axis.

    Args:
        x: a pytree of arrays.
        axis_name, axis_index_groups: as for `psum`.

    Returns:
        A pytree like `x`, in which every member has the mean. Integers become floats.

    Example:
        >>> centre = lambda x: x - xf.lax.pmean(x, "i")
        >>> print(xf.vmap(centre, axis_name="i")(xnp.array([1.0, 3.0])))
        [-1.  1.]
    """
    if axis_index_groups is not None:
        axis_index_groups = list(map(tuple, axis_index_groups))  # The groups are read twice.
    count = psum(1, axis_name, axis_index_groups=axis_index_groups)
    totals = psum(x, axis_name, axis_index_groups=axis_index_groups)
    return tree.tree_map(lambda total: total / count, totals)


def _extremum(primitive: Primitive, x: Any, found: Sequence[Team]) -> Any:
    for team in found:
        x = _each_array(lambda leaf, team=team: primitive.bind(leaf, team=team), x)  # type: ignore[misc]
    return x


def pmax(x: T, axis_name: Any, *, axis_index_groups: Any = None) -> T:
    """Take the maximum over the members of a named axis.

    Args:
        x: a pytree of arrays.
        axis_name, axis_index_groups: as for `psum`.

    Returns:
        A pytree like `x`, in which every member has the maximum.
    """
    return _extremum(pmax_p, x, teams(axis_name, axis_index_groups))


def pmin(x: T, axis_name: Any, *, axis_index_groups: Any = None) -> T:
    """Take the minimum over the members of a named axis.

    Args:
        x: a pytree of arrays.
        axis_name, axis_index_groups: as for `psum`.

    Returns:
        A pytree like `x`, in which every member has the minimum.
    """
    return _extremum(pmin_p, x, teams(axis_name, axis_index_groups))


def axis_index(axis_name: Any) -> Array:
    """This device's or lane's position along a named axis.

    Args:
        axis_name: a name, or a tuple of names, whose positions then count in row-major order.

    Returns:
        An int32 scalar.

    Example:
        >>> print(xf.vmap(lambda: xf.lax.axis_index("i"), axis_name="i", axis_size=3)())
        [0 1 2]
    """
    index: Any = None
    for team in teams(axis_name):
        position = axis_index_p.bind(team=team)
        index = position if index is None else index * team.size + position
    return literal(0, dtypes.int32) if index is None else index


def all_gather(
    x: T,
    axis_name: Any,
    *,
    axis_index_groups: Any = None,
    axis: int = 0,
    tiled: bool = False,
    to: str = "varying",
) -> T:
    """Give every member of a named axis the arrays of all members.

    Args:
        x: a pytree of arrays.
        axis_name, axis_index_groups: as for `psum`.
        axis: the axis of the result along which the members' arrays lie.
        tiled: join them along an existing axis. Otherwise they are stacked along a new one.
        to: "varying", or "invarying" to let `shard_map` know that all devices hold the same result.

    Returns:
        A pytree like `x`, of the gathered arrays.

    Example:
        >>> print(xf.vmap(lambda x: xf.lax.all_gather(x, "i"), axis_name="i")(xnp.arange(2)))
        [[0 1]
         [0 1]]
    """
    if to not in ("varying", "invarying"):
        raise ValueError(f"all_gather's `to` is 'varying' or 'invarying', not {to!r}.")
    found = teams(axis_name, axis_index_groups)

    def gather(leaf: Array) -> Array:
        leaf = leaf if tiled or not found else expand_dims(leaf, [axis])
        for team in reversed(found):
            along = as_axis(axis, leaf.ndim)
            leaf = all_gather_p.bind(leaf, team=team, axis=along, invariant=to != "varying")
        return leaf

    return _each_array(gather, x)


def _dealt_axis(name: str, x: Array, axis: int, count: int, tiled: bool) -> int:
    axis = as_axis(axis, x.ndim)
    if x.shape[axis] % count if tiled else x.shape[axis] != count:
        raise ValueError(
            f"{name} deals axis {axis} of {x.aval} out to {count} members, so its size must be "
            + (f"a multiple of {count}." if tiled else f"{count}; or pass tiled=True.")
        )
    return axis


def psum_scatter(
    x: T,
    axis_name: Any,
    *,
    scatter_dimension: int = 0,
    axis_index_groups: Any = None,
    tiled: bool = False,
) -> T:
    """Sum over a named axis, and give each member its own part of the sum.

    Args:
        x: a pytree of arrays.
        axis_name, axis_index_groups: as for `psum`.
        scatter_dimension: the axis that is dealt out. It has one entry per member.
        tiled: deal out equal blocks, so that the axis may have any multiple of that size.

    Returns:
        A pytree like `x`. The dealt axis is gone or, if `tiled`, as long as a block.

    Example:
        >>> x = xnp.array([[1, 2], [10, 20]])
        >>> print(xf.vmap(lambda x: xf.lax.psum_scatter(x, "i"), axis_name="i")(x))
        [11 22]
    """
    found = teams(axis_name, axis_index_groups)

    def scatter(leaf: Array) -> Array:
        axis = _dealt_axis("psum_scatter", leaf, scatter_dimension, _members(found), tiled)
        for team in found:
            leaf = reduce_scatter_p.bind(leaf, team=team, axis=axis)
        return leaf if tiled else squeeze(leaf, [axis])

    return _each_array(scatter, x)


def all_to_all(
    x: T,
    axis_name: Any,
    split_axis: int,
    concat_axis: int,
    *,
    axis_index_groups: Any = None,
    tiled: bool = False,
) -> T:
    """Send a part of each member's array to every member of a named axis.

    Args:
        x: a pytree of arrays.
        axis_name, axis_index_groups: as for `psum`.
        split_axis: the axis that is dealt out, and so removed. It has one entry per member.
        concat_axis: the new axis of the result along which the parts that arrive are stacked.
        tiled: deal out equal blocks of `split_axis`, and join them along the existing
            `concat_axis`.

    Returns:
        A pytree like `x`, whose arrays keep their rank and their number of elements.

    Example:
        >>> x = xnp.array([[1, 2], [3, 4]])
        >>> print(xf.vmap(lambda x: xf.lax.all_to_all(x, "i", 0, 0), axis_name="i")(x))
        [[1 3]
         [2 4]]
    """
    found = teams(axis_name, axis_index_groups)
    sizes, count = [team.group_size for team in found], _members(found)

    def exchange(leaf: Array) -> Array:
        source = _dealt_axis("all_to_all", leaf, split_axis, count, tiled)
        target = as_axis(concat_axis, leaf.ndim)
        leaf = _cut(leaf, source, count) if tiled else leaf
        shape = leaf.shape
        leaf = reshape(leaf, (*shape[:source], *sizes, *shape[source + 1 :]))
        for axis, team in enumerate(found, source):
            leaf = all_to_all_p.bind(leaf, team=team, axis=axis)
        leaf = move_axis(reshape(leaf, shape), source, target)
        return merge_axes(leaf, target) if tiled else leaf

    return _each_array(exchange, x)


def pswapaxes(x: T, axis_name: Any, axis: int, *, axis_index_groups: Any = None) -> T:
    """Swap a named axis with an axis of the array.

    Args:
        x: a pytree of arrays.
        axis_name, axis_index_groups: as for `psum`.
        axis: an axis with one entry per member.

    Returns:
        A pytree like `x`. Entry `j` of member `i` is what was entry `i` of member `j`.
    """
    return all_to_all(x, axis_name, axis, axis, axis_index_groups=axis_index_groups)


def ppermute(x: T, axis_name: Any, perm: Iterable[tuple[int, int]]) -> T:
    """Send values between the members of a named axis.

    Args:
        x: a pytree of arrays.
        axis_name: as for `psum`.
        perm: (source, target) pairs of positions. No source and no target may occur twice.

    Returns:
        A pytree like `x`, of what this member received: zeros, if it is no target.

    Example:
        >>> shift = lambda x: xf.lax.ppermute(x, "i", [(0, 1), (1, 2)])
        >>> print(xf.vmap(shift, axis_name="i")(xnp.array([7, 8, 9])))
        [0 7 8]
    """
    team = only_team(teams(axis_name), "ppermute")
    pairs = tuple([(operator.index(source), operator.index(target)) for source, target in perm])
    if not pairs and isinstance(perm, Iterator):
        raise TypeError(
            "ppermute got an iterator that is empty, perhaps since an earlier call used it up. "
            "Pass a list: list(zip(sources, targets))."
        )
    if not all(-team.size <= index < team.size for pair in pairs for index in pair):
        raise ValueError(f"ppermute got {pairs}, but the axis has size {team.size}.")
    pairs = tuple([(source % team.size, target % team.size) for source, target in pairs])
    if any(len(set(side)) < len(pairs) for side in zip(*pairs, strict=True)):
        raise ValueError(f"ppermute sources and destinations must be unique, got {pairs}.")
    return _each_array(lambda leaf: ppermute_p.bind(leaf, team=team, perm=pairs), x)


def pshuffle(x: T, axis_name: Any, perm: Iterable[int]) -> T:
    """Permute values among the members of a named axis.

    Args:
        x: a pytree of arrays.
        axis_name: as for `psum`.
        perm: a permutation of all the positions.

    Returns:
        For member `i`, the `x` of member `perm[i]`.
    """
    perm = list(perm)
    if sorted(perm) != list(range(axis_size(axis_name))):
        raise ValueError(f"pshuffle needs a permutation of the axis, got {perm}.")
    return ppermute(x, axis_name, [(source, target) for target, source in enumerate(perm)])


def pbroadcast(x: T, axis_name: Any, source: int) -> T:
    """Give every member of a named axis the value of one of them.

    Args:
        x: a pytree of arrays.
        axis_name: as for `psum`.
        source: that member's position, known while tracing.

    Returns:
        The `x` of member `source`.
    """
    if not 0 <= source < (size := axis_size(axis_name)):
        raise ValueError(f"pbroadcast got the source {source}, but the axis has size {size}.")

    def broadcast(leaf: Array) -> Array:
        unit = -0.0 if leaf.aval.kind == "f" else 0  # Adding 0.0 would lose the sign of -0.0.
        mine = select(axis_index(axis_name) == source, leaf, literal(unit, leaf.dtype))
        return (pmax if leaf.aval.kind == "b" else psum)(mine, axis_name)

    return _each_array(broadcast, x)


def pcast(x: T, axis_name: Any, *, to: str) -> T:
    """Type a value as varying along mesh axes, so that its gradient is not summed over them.

    Args:
        x: a pytree of arrays, inside a `shard_map`.
        axis_name: a name or a tuple of names. Those that `check_vma` does not track have no effect.
        to: must be "varying".

    Returns:
        The same values.
    """
    if to != "varying":
        raise NotImplementedError(f"pcast supports only to='varying', not {to!r}.")
    names = [name for team in teams(axis_name) if team.checked for name in team.names]
    return _each_array(lambda leaf: vary(leaf, names), x)
