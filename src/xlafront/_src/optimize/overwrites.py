"""Finding the scatters whose writes need no order.

On an accelerator, a scatter first finds the last write to each element, so that it stays. That is
needless if no two index vectors are equal, or if all writes are. The rewrite has no price.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from xlafront._src.core.jaxpr import Atom, Eqn, Jaxpr
from xlafront._src.core.stage import memoized
from xlafront._src.ops.index.index_maps import CLIP, last_starts, scatter_window, wrap_index_p
from xlafront._src.ops.index.scatter import scatter_p, unordered_scatter_p
from xlafront._src.ops.index.sort import sort_p, top_k_p
from xlafront._src.ops.pointwise.elementwise import add_p
from xlafront._src.ops.shape.broadcasting import broadcast_in_dim_p
from xlafront._src.ops.shape.creation import iota_p
from xlafront._src.ops.shape.shapes import reshape_p
from xlafront._src.ops.shape.slicing import concatenate_p, slice_p
from xlafront._src.optimize.edit import producers
from xlafront._src.values import dtypes
from xlafront._src.values.types import Shape

_MAX_DEPTH = 16  # Of the equations that are searched for the origin of an index.


class _Distinct(NamedTuple):
    """Elements of an integer array differ if their positions differ along `axis`.

    Attributes:
        given: that holds only for elements at one position along these axes.
        span: the values lie in a range of this length.
        from_zero: that range starts at zero.
    """

    axis: int
    given: frozenset[int]
    span: float
    from_zero: bool = True

    def moved(self, axes: Mapping[int, int]) -> "_Distinct | None":
        """The same for a rearranged array. Axes of length one may be missing from `axes`."""
        given = frozenset(axes[axis] for axis in self.given if axis in axes)
        return self._replace(axis=axes[self.axis], given=given) if self.axis in axes else None


def _long_axes(shape: Shape) -> list[int]:
    return [axis for axis, length in enumerate(shape) if length != 1]


def _permutation(shape: Shape, axis: int) -> _Distinct:
    return _Distinct(axis, frozenset(_long_axes(shape)) - {axis}, shape[axis])


def _distinct(atom: Atom, made_by: Mapping[Any, Eqn], depth: int = 0) -> _Distinct | None:
    """What the equations that make an array of indices tell about it."""
    eqn, shape = made_by.get(atom), atom.aval.shape
    if eqn is None or depth > _MAX_DEPTH:
        return None
    primitive, params = eqn.primitive, eqn.params
    if primitive is iota_p:
        length = shape[params["dimension"]]
        fits = length <= dtypes.iinfo(atom.aval.dtype).max
        return _Distinct(params["dimension"], frozenset(), length) if fits else None
    if primitive is top_k_p and atom is eqn.outvars[1]:
        return _permutation(eqn.invars[0].aval.shape, len(shape) - 1)
    if primitive is sort_p:
        (operand,) = (x for x, y in zip(eqn.invars, eqn.outvars, strict=True) if y is atom)
        found = _distinct(operand, made_by, depth + 1)
        if found is None or found.axis != params["dimension"]:
            return None
        return found._replace(given=_permutation(shape, found.axis).given)
    if primitive is add_p:
        arrays = [x for x in eqn.invars if x.aval.ndim]
        found = _distinct(arrays[0], made_by, depth + 1) if len(arrays) == 1 else None
        return found and found._replace(from_zero=False)
    if primitive not in (slice_p, wrap_index_p, broadcast_in_dim_p, reshape_p):
        return None
    found, before = _distinct(eqn.invars[0], made_by, depth + 1), eqn.invars[0].aval.shape
    if found is None or primitive is slice_p:
        return found
    if primitive is wrap_index_p:
        if found.from_zero:
            return found
        return found._replace(span=math.inf) if found.span <= params["size"] else None
    old, new = _long_axes(before), _long_axes(shape)
    if primitive is broadcast_in_dim_p:
        return found.moved({axis: params["broadcast_dimensions"][axis] for axis in old})
    keeps_axes = [before[axis] for axis in old] == [shape[axis] for axis in new]
    return found.moved(dict(zip(old, new, strict=True))) if keeps_axes else None


def _vectors_differ(scatter: Eqn, made_by: Mapping[Any, Eqn]) -> bool:
    """Whether the position of each index vector can be told from its components."""
    x, indices, updates = scatter.invars
    numbers, (*batch, depth) = scatter.params["dimension_numbers"], indices.aval.shape
    source = made_by.get(indices)
    columns: Sequence[Atom] = [indices]
    if source and source.primitive is concatenate_p and source.params["dimension"] == len(batch):
        columns = source.invars
    if [column.aval.shape[-1] for column in columns] != [1] * depth:
        return False
    window = scatter_window(numbers, x.aval.shape, updates.aval.shape)
    facts = []
    for column, last in zip(columns, last_starts(x.aval.shape, numbers, window), strict=True):
        if found := _distinct(column, made_by):
            is_inside = found.from_zero and found.span <= last + 1
            if is_inside or scatter.params["mode"] is not CLIP:
                facts.append(found)
    unknown = set(_long_axes(tuple(batch))) - set(numbers.scatter_indices_batching_dims)
    while told := {fact.axis for fact in facts if unknown.isdisjoint(fact.given)} & unknown:
        unknown -= told
    return not unknown


def _writes_agree(scatter: Eqn, made_by: Mapping[Any, Eqn]) -> bool:
    """Whether the updates are copies of one window."""
    source = made_by.get(scatter.invars[2])
    if source is None or source.primitive is not broadcast_in_dim_p:
        return False
    axes = source.params["broadcast_dimensions"]
    varying = {axes[axis] for axis in _long_axes(source.invars[0].aval.shape)}
    return varying <= set(scatter.params["dimension_numbers"].update_window_dims)


@memoized
def drop_needless_orders(jaxpr: Jaxpr) -> Jaxpr:
    """The same program, with `unordered_scatter_p` wherever it equals `scatter_p`."""
    if scatter_p not in jaxpr.primitives:
        return jaxpr
    made_by = producers(jaxpr.eqns)

    def rewritten(eqn: Eqn) -> Eqn:
        if eqn.bodies:
            return eqn.with_bodies(drop_needless_orders)
        is_scatter = eqn.primitive is scatter_p
        if is_scatter and (_writes_agree(eqn, made_by) or _vectors_differ(eqn, made_by)):
            return Eqn(unordered_scatter_p, eqn.invars, eqn.outvars, eqn.params, eqn.source)
        return eqn

    return Jaxpr(jaxpr.invars, jaxpr.outvars, list(map(rewritten, jaxpr.eqns)))
