"""Named axes, which `vmap`, `shard_map` and `pmap` bind, and what all collectives share."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from xlafront._src.backend.emit import Emitter, Value
from xlafront._src.base.config import local
from xlafront._src.core.primitive import Params, Primitive
from xlafront._src.core.tiling_rules import by_position
from xlafront._src.core.trace import under
from xlafront._src.ops.shape.broadcasting import batch_at
from xlafront._src.ops.shape.slicing import concatenate, split
from xlafront._src.values.array import Array
from xlafront._src.values.mesh import AxisNames, as_axis_names
from xlafront._src.values.types import ShapedArray

Groups = tuple[tuple[int, ...], ...]


class Team(NamedTuple):
    """Who takes part in a collective: the lanes of one `vmap`, or devices along mesh axes.

    Attributes:
        checked: types track variance along these axes.
        groups: if given, members talk only to those of their own group.
    """

    names: AxisNames
    size: int
    checked: bool = False
    groups: Groups | None = None

    @property
    def group_size(self) -> int:
        if self.groups is None:
            return self.size
        if len(set(map(len, self.groups))) > 1:
            raise ValueError(f"This collective needs groups of one size, got {self.groups}.")
        return len(self.groups[0])

    @property
    def agrees(self) -> bool:
        """Whether types can show that a result is the same for all members."""
        return self.checked and self.groups is None

    def varying(self, aval: ShapedArray) -> ShapedArray:
        return aval.update(vma=aval.vma.union(self.names)) if self.checked else aval

    def shared(self, aval: ShapedArray) -> ShapedArray:
        """The type of a result that all members of a group get."""
        return aval.update(vma=aval.vma - set(self.names)) if self.agrees else self.varying(aval)

    def positions(self, ctx: Emitter) -> np.ndarray:
        """A row of device positions per group. Short rows end in -1."""
        if not ctx.module.manual_axes.issuperset(self.names):
            raise NameError(f"unbound axis name: {self.names[0]}. Its map has already returned.")
        rows = ctx.module.mesh._groups(self.names)
        if self.groups is None:
            return rows
        width = max(map(len, self.groups))
        padded = [[*row[list(g)], *[-1] * (width - len(g))] for row in rows for g in self.groups]
        return np.array(padded)

    def __repr__(self) -> str:
        return f"{self.names}" + (f" in groups {self.groups}" if self.groups else "")


def teams(axis_name: Any, axis_index_groups: Any = None) -> list[Team]:
    """The given axes in order, with neighbours that one operation can span joined."""
    settings, names = local.settings, as_axis_names(axis_name)
    if len(set(names)) < len(names):
        raise ValueError(f"An axis name is repeated in {names}.")
    bound = [name for name, _ in settings.axis_sizes]
    manual = settings.mesh.manual_axes if settings.mesh else ()
    found: list[Team] = []
    last_kind = None
    for name in names:
        if name not in bound:
            raise NameError(
                f"unbound axis name: {name}. Collectives work inside a shard_map, pmap or vmap "
                f"that names the axis; here the names are {bound}."
            )
        size = dict(settings.axis_sizes)[name]
        on_mesh = name in manual and bound.count(name) == 1  # An inner vmap may reuse the name.
        kind = (name in settings.checked_axes) if on_mesh else None
        if kind is not None and kind == last_kind:
            found[-1] = Team((*found[-1].names, name), found[-1].size * size, kind)
        else:
            found.append(Team((name,), size, bool(kind)))
        last_kind = kind
    if axis_index_groups is None:
        return found
    team = only_team(found, "axis_index_groups")
    groups = tuple(tuple(map(operator.index, group)) for group in axis_index_groups)
    if sorted(sum(groups, ())) != list(range(team.size)) or not all(groups):
        raise ValueError(
            f"axis_index_groups must hold each index below {team.size} once, got {groups}."
        )
    return [team._replace(groups=groups)]


def only_team(found: Sequence[Team], what: str) -> Team:
    if len(found) != 1:
        raise NotImplementedError(f"{what} takes one vmap axis, or axes of one mesh; got {found}.")
    return found[0]


def axis_size(axis_name: Any) -> int:
    """The size of the mapped axis `axis_name`, or of a tuple of them together, as a Python int."""
    return math.prod([team.size for team in teams(axis_name)])


def collective(
    name: str,
    *,
    lower: Callable[..., Value],
    across_lanes: Callable[..., tuple[Array, int | None]],
    **rules: Any,
) -> Primitive:
    """A primitive of one operand, a `team` and maybe an `axis` of the operand.

    Args:
        lower: gets, after the operand, the rows of device positions, and then the parameters.
        across_lanes: `(x, **params) -> (result, batch axis)`, with the team along axis 0 of `x`.
    """

    def lower_on_mesh(ctx: Emitter, out: Any, x: Value, *, team: Team, **params: Any) -> Value:
        return lower(ctx, out, x, team.positions(ctx), **params)

    def on_batch(trace: Any, args: Sequence[Any], params: Params) -> Any:
        (x,), (dim,) = trace.separate(args)
        team, others = params["team"], {k: v for k, v in params.items() if k != "team"}
        primitive.result_type([args[0].aval], params)
        with under(trace.parent):
            if trace.axis.name is not None and team.names == (trace.axis.name,):
                lanes, rule = batch_at(x, dim, team.size), lambda x: across_lanes(x, **others)
                return trace.join(*_by_group(rule, lanes, team.groups))
            if dim is not None and "axis" in params:
                params = params | {"axis": params["axis"] + (dim <= params["axis"])}
            return trace.join(primitive.bind(x, **params), dim)

    primitive = Primitive(
        name,
        lower=lower_on_mesh,
        on_batch=on_batch,
        named_axes=lambda *, team, **_: frozenset(team.names),
        sets_variance=True,
        tiling=by_position,
        **rules,
    )
    return primitive


def regrouped(lanes: Array, order: Sequence[int]) -> Array:
    """Some rows of an array, in the given order."""
    rows = split(lanes, [1] * lanes.shape[0])
    return concatenate([rows[i] for i in order], 0)


def _by_group(
    rule: Callable[[Array], tuple[Array, int | None]], lanes: Array, groups: Groups | None
) -> tuple[Array, int | None]:
    if groups is None:
        return rule(lanes)
    results = [batch_at(*rule(regrouped(lanes, group)), len(group)) for group in groups]
    return regrouped(concatenate(results, 0), np.argsort(sum(groups, ())).tolist()), 0
