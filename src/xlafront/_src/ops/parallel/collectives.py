"""The primitives that communicate along named axes, besides the sum."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from xlafront._src.backend import spmd
from xlafront._src.backend.emit import Emitter, Value
from xlafront._src.core.primitive import Params, Primitive
from xlafront._src.core.trace import under
from xlafront._src.ops.index.dynamic_slicing import dynamic_slice_in_dim
from xlafront._src.ops.parallel.named_axes import Team, collective, regrouped
from xlafront._src.ops.parallel.variance import all_reduction, sum_over
from xlafront._src.ops.pointwise.elementwise import convert
from xlafront._src.ops.reduce.reductions import reduce_max_p, reduce_min_p
from xlafront._src.ops.shape.broadcasting import filled, reduce_sum_p
from xlafront._src.ops.shape.creation import iota
from xlafront._src.ops.shape.shapes import move_axis, reshape, transpose
from xlafront._src.ops.shape.slicing import concatenate, replaced
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array
from xlafront._src.values.types import INDEX, ShapedArray

Permutation = tuple[tuple[int, int], ...]


def _extremum_partial(t: Array, out: Array, x: Array, *, team: Team) -> Array:
    """Ties share the derivative evenly."""
    winners = convert(x == out, x.dtype)
    return sum_over(t * winners, team) / sum_over(winners, team)


pmax_p = all_reduction("pmax", "biuf", "maximum", reduce_max_p, partials=[_extremum_partial])
pmin_p = all_reduction("pmin", "biuf", "minimum", reduce_min_p, partials=[_extremum_partial])


def _batch_axis_index(trace: Any, args: Sequence[Any], params: Params) -> Array:
    if params["team"].names != (trace.axis.name,):
        return trace.parent.process(axis_index_p, args, params)
    with under(trace.parent):
        return trace.join(iota(dtypes.int32, trace.axis.size), 0)


def _lower_axis_index(ctx: Emitter, out: ShapedArray, *, team: Team) -> Value:
    team.positions(ctx)  # Refuses an unbound name.
    return spmd.device_index(ctx, team.names)


axis_index_p: Primitive = Primitive(
    "axis_index",
    infer=lambda *, team: team.varying(INDEX),
    lower=_lower_axis_index,
    on_batch=_batch_axis_index,
    named_axes=lambda *, team: frozenset(team.names),
    sets_variance=True,
)


def split_axis(x: Array, axis: int, count: int) -> Array:
    """Cut an axis into `count` blocks, which a new axis in front of it numbers."""
    shape = x.shape
    return reshape(x, (*shape[:axis], count, shape[axis] // count, *shape[axis + 1 :]))


def merge_axes(x: Array, axis: int) -> Array:
    """Join an axis and the next."""
    shape = x.shape
    return reshape(x, (*shape[:axis], shape[axis] * shape[axis + 1], *shape[axis + 2 :]))


def _gathered_type(x: ShapedArray, *, team: Team, axis: int, invariant: bool) -> ShapedArray:
    gathered = x.update(replaced(x.shape, axis, x.shape[axis] * team.group_size))
    return team.shared(gathered) if invariant else team.varying(gathered)


def _lower_all_gather(
    ctx: Emitter, out: ShapedArray, x: Value, rows: np.ndarray, *, axis: int, invariant: bool
) -> Value:
    if rows.shape[1] == 1:
        return x
    attributes = f"all_gather_dim = {axis}, {spmd.replica_groups(rows)}"
    return ctx.op("stablehlo.all_gather", [x], out, attributes)


def _transpose_all_gather(ct: Array, x: Any, *, team: Team, axis: int, invariant: bool) -> Any:
    if not (invariant and team.agrees):
        return [reduce_scatter_p.bind(ct, team=team, axis=axis)]
    size = x.aval.shape[axis]
    return [dynamic_slice_in_dim(ct, axis_index_p.bind(team=team) * size, size, axis)]


# Joins the members' arrays along `axis`.
all_gather_p: Primitive = collective(
    "all_gather",
    infer=_gathered_type,
    lower=_lower_all_gather,
    across_lanes=lambda x, *, axis, invariant: (merge_axes(move_axis(x, 0, axis), axis), None),
    linear=True,
    transpose=_transpose_all_gather,
)


def _scattered_type(x: ShapedArray, *, team: Team, axis: int) -> ShapedArray:
    if x.kind not in "iufc":
        raise TypeError(f"psum_scatter does not accept dtype {x.dtype}.")
    return team.varying(x.update(replaced(x.shape, axis, x.shape[axis] // team.group_size)))


def _lower_reduce_scatter(
    ctx: Emitter, out: ShapedArray, x: Value, rows: np.ndarray, *, axis: int
) -> Value:
    if rows.shape[1] == 1:
        return x
    attributes = f"scatter_dimension = {axis}, {spmd.replica_groups(rows)}"
    region = spmd.combining_region(ctx, out, "add")
    return ctx.op("stablehlo.reduce_scatter", [x], out, attributes, [region])


# Sums the members' arrays, and deals the blocks along `axis` out to them.
reduce_scatter_p: Primitive = collective(
    "reduce_scatter",
    infer=_scattered_type,
    lower=_lower_reduce_scatter,
    across_lanes=lambda x, *, axis: (
        split_axis(reduce_sum_p.bind(x, axes=(0,)), axis, x.shape[0]),
        axis,
    ),
    linear=True,
    transpose=lambda ct, x, **params: [all_gather_p.bind(ct, **params, invariant=False)],
)


def _lower_all_to_all(
    ctx: Emitter, out: ShapedArray, x: Value, rows: np.ndarray, *, axis: int
) -> Value:
    if rows.shape[1] == 1:
        return x
    attributes = (
        f"split_dimension = {axis}, concat_dimension = {axis}, split_count = {rows.shape[1]}, "
        + spmd.replica_groups(rows, global_ids=False)
    )
    return ctx.op("stablehlo.all_to_all", [x], out, attributes)


def _swap_with_lanes(x: Array, *, axis: int) -> tuple[Array, int]:
    return transpose(x, replaced(replaced(range(x.ndim), 0, axis + 1), axis + 1, 0)), 0


# Swaps the named axis with `axis`, which is as long.
all_to_all_p: Primitive = collective(
    "all_to_all",
    infer=lambda x, *, team, axis: team.varying(x),
    lower=_lower_all_to_all,
    across_lanes=_swap_with_lanes,
    linear=True,
    transpose=lambda ct, x, **params: [all_to_all_p.bind(ct, **params)],
)


def _lower_ppermute(
    ctx: Emitter, out: ShapedArray, x: Value, rows: np.ndarray, *, perm: Permutation
) -> Value:
    if not perm:
        return ctx.constant(0, out)
    if rows.shape[1] == 1:
        return x
    pairs = spmd.table_attribute("source_target_pairs", rows[:, np.array(perm)].reshape(-1, 2))
    return ctx.op("stablehlo.collective_permute", [x], out, f"{spmd.CHANNEL}, {pairs}")


def _permute_lanes(x: Array, *, perm: Permutation) -> tuple[Array, int]:
    size, sources = x.shape[0], {target: source for source, target in perm}
    if len(perm) < size:
        x = concatenate([x, filled(x.aval.update((1, *x.shape[1:])), 0)], 0)
    return regrouped(x, [sources.get(lane, size) for lane in range(size)]), 0


ppermute_p: Primitive = collective(
    "ppermute",
    infer=lambda x, *, team, perm: team.varying(x),
    lower=_lower_ppermute,
    across_lanes=_permute_lanes,
    linear=True,
    transpose=lambda ct, x, *, team, perm: [
        ppermute_p.bind(ct, team=team, perm=tuple([pair[::-1] for pair in perm]))
    ],
)
