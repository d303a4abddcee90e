"""The scatters other than addition, whose derivatives depend on how repeated indices meet."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from xlafront._src.backend.emit import Emitter, Value
from xlafront._src.base.lists import inverse_permutation
from xlafront._src.core.primitive import LINEAR, Primitive, Zero, is_undefined_primal
from xlafront._src.ops.index.gather import (
    gather_along,
    lower_scatter,
    read_back,
    scatter_add_p,
    scatter_function,
    scatter_primitive,
)
from xlafront._src.ops.index.index_maps import (
    CLIP,
    FILL_OR_DROP,
    along_axis,
    clamped,
    in_bounds,
    index_dtype,
    last_starts,
    scatter_window,
)
from xlafront._src.ops.index.narrow_scatters import rounding_once
from xlafront._src.ops.index.sort import sort
from xlafront._src.ops.pointwise import arithmetic
from xlafront._src.ops.pointwise.elementwise import convert, mul_p, neg_p, select
from xlafront._src.ops.shape.broadcasting import filled, instantiate
from xlafront._src.ops.shape.creation import iota_p
from xlafront._src.ops.shape.shapes import reshape
from xlafront._src.ops.shape.slicing import pad, slice_in_dim, split
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array
from xlafront._src.values.types import Shape, ShapedArray

# A table of last writes replaces a sort while it takes no more memory than a radix sort would.
_TABLE_ENTRIES_PER_INDEX = 4
_SMALL_TABLE = 1 << 18


def _are_unique(indices: Array, params: dict[str, Any]) -> bool:
    return params["unique_indices"] or math.prod(indices.shape[:-1]) <= 1


def _written_last(shape: Shape, indices: Array, updates_shape: Shape, **params: Any) -> Array:
    """Which updates are not overwritten by a later one."""
    count = math.prod(updates_shape)
    dtype = index_dtype((count,))
    order = iota_p.bind(dtype=dtype, shape=(count,), dimension=0)
    # Windows are written one after another, wherever their axes lie in the updates.
    windows = params["dimension_numbers"].update_window_dims
    axes = [d for d in range(len(updates_shape)) if d not in windows] + list(windows)
    order = reshape(order, [updates_shape[d] for d in axes])
    order = reshape(order, updates_shape, [axes.index(d) for d in range(len(axes))])
    latest = scatter_max_p.bind(filled(ShapedArray(shape, dtype), 0), indices, order, **params)
    return read_back(latest, indices, updates_shape, **params) == order


def _jvp_scatter(primals: Sequence[Array], tangents: Sequence[Any], **params: Any) -> Any:
    (x, indices, updates), (x_t, _, updates_t) = primals, tangents
    if type(updates_t) is Zero or _are_unique(indices, params):
        write = lambda x, updates: scatter_p.bind(x, indices, updates, **params)
    else:
        # XLA does not say which of several writes stays, so the value and the tangent both get
        # the last one by addition. Negative zero is what leaves every number as it is.
        stays = _written_last(x.shape, indices, updates.shape, **params)
        zero = complex(-0.0, -0.0) if x.aval.kind == "c" else -0.0

        def write(x: Array, updates: Array) -> Array:  # type: ignore[misc]
            cleared = scatter_p.bind(x, indices, filled(updates.aval, zero), **params)
            return scatter_add_p.bind(cleared, indices, select(stays, updates, zero), **params)

    return write(x, updates), write(instantiate(x_t), instantiate(updates_t))


def _transpose_scatter(ct: Array, x: Any, indices: Array, updates: Any, **params: Any) -> Any:
    x_ct = updates_ct = None
    shape = updates.aval.shape
    if is_undefined_primal(x):
        x_ct = scatter_p.bind(ct, indices, filled(updates.aval, 0), **params)
    if is_undefined_primal(updates):
        updates_ct = read_back(ct, indices, shape, **params)
        if not _are_unique(indices, params):
            updates_ct = select(_written_last(ct.shape, indices, shape, **params), updates_ct, 0)
    return [x_ct, None, updates_ct]


def _superseded_by_sorting(columns: Sequence[Array]) -> Array:
    """In each row of these matrices, the positions whose values in all of them come again later."""
    shape = columns[0].shape
    positions = iota_p.bind(dtype=index_dtype(shape), shape=shape, dimension=1)
    *ranked, positions = sort([*columns, positions], num_keys=len(columns))
    equal = [slice_in_dim(x, 0, -1, axis=1) == slice_in_dim(x, 1, None, axis=1) for x in ranked]
    repeated = pad(functools.reduce(operator.and_, equal), False, [(0, 0, 0), (0, 1, 0)])
    index_shape, numbers, _ = along_axis(shape, shape, 1)
    blank, positions = filled(repeated.aval, False), reshape(positions, index_shape)
    return scatter(blank, positions, repeated, numbers, unique_indices=True, mode=FILL_OR_DROP)


def _superseded_by_table(keys: Array, key_count: int) -> Array:
    """The same for one matrix of keys below `key_count`, from the last position of each key."""
    positions = iota_p.bind(dtype=index_dtype(keys.shape), shape=keys.shape, dimension=1)
    table = filled(positions.aval.update((len(keys), key_count)), 0)
    index_shape, numbers, _ = along_axis(table.shape, keys.shape, 1)
    last = scatter_max(table, reshape(keys, index_shape), positions, numbers, mode=FILL_OR_DROP)
    return gather_along(last, keys, 1, mode=CLIP) != positions


def _without_superseded(indices: Array, *, paired: Shape, limits: Sequence[int]) -> Array:
    """Index vectors, moved out of bounds if an equal one follows in the same batch.

    The price is a table or a sort, with scratch memory in proportion to the number of vectors.
    """
    *batch, depth = indices.shape
    order = (*paired, *[axis for axis in range(len(batch)) if axis not in paired])
    rows = math.prod(batch[axis] for axis in paired)
    shape = rows, math.prod(batch) // rows
    columns = [reshape(x, shape, (*order, len(batch))) for x in split(indices, [1] * depth, -1)]
    key_count = math.prod(limit + 1 for limit in limits)
    if not 0 < key_count <= dtypes.iinfo(indices.dtype).max:
        superseded = _superseded_by_sorting(columns)
    else:  # Only a single key gets a GPU's radix sort.
        keys = columns[0]
        for column, limit in zip(columns[1:], limits[1:], strict=True):
            keys = keys * (limit + 1) + column
        keys = select(reshape(in_bounds(indices, limits), shape, order), keys, -1)
        if rows * key_count <= max(_TABLE_ENTRIES_PER_INDEX * keys.size, _SMALL_TABLE):
            superseded = _superseded_by_table(keys, key_count)
        else:
            superseded = _superseded_by_sorting([keys])
    superseded = reshape(superseded, [batch[axis] for axis in order])
    return select(reshape(superseded, (*batch, 1), inverse_permutation(order)), -1, indices)


def _overwrite(old: Array, new: Array) -> Array:
    return new


def _lower_in_order(
    ctx: Emitter, out: ShapedArray, x: Value, indices: Value, updates: Value, **params: Any
) -> Value:
    """An accelerator writes all updates at once. The last has to stay, as on a CPU and in NumPy."""
    numbers = params["dimension_numbers"]
    paired = numbers.scatter_indices_batching_dims
    rivals = math.prod(n for axis, n in enumerate(indices.aval.shape[:-1]) if axis not in paired)
    may_collide = rivals not in (0, 1) and indices.aval.size and not params["unique_indices"]
    if ctx.platform != "cpu" and may_collide:
        sizes = scatter_window(numbers, out.shape, updates.aval.shape)
        limits = tuple(last_starts(out.shape, numbers, sizes))
        if params["mode"] is CLIP:
            indices = ctx.call(clamped, indices, limits=limits)
        indices = ctx.call(_without_superseded, indices, paired=paired, limits=limits)
        params |= {"mode": FILL_OR_DROP, "indices_are_sorted": False}
    return lower_scatter(_overwrite, ctx, out, x, indices, updates, **params)


scatter_p: Primitive = scatter_primitive(
    "scatter",
    "biufck0",
    None,
    _overwrite,
    lower=_lower_in_order,
    jvp=_jvp_scatter,
    transpose=_transpose_scatter,
)
# For lowering only: any one of several writes to an element may stay.
unordered_scatter_p = scatter_primitive("unordered_scatter", "biufck0", None, _overwrite)


def _factor_partial(
    t: Array, out: Array, x: Array, indices: Array, factors: Array, **params: Any
) -> Array:
    """Each factor's tangent, times the operand and the other factors of the same element."""
    zeros = filled(x.aval, 0)
    read = lambda y: read_back(y, indices, factors.shape, **params)
    if _are_unique(indices, params):
        return scatter_add_p.bind(zeros, indices, t * read(x), **params)
    # Zero factors cannot be divided out, so they are counted. One other zero stays in the product
    # as itself, because the second derivative depends on it.
    sum_of_others = lambda y: read(scatter_add_p.bind(zeros, indices, y, **params)) - y
    is_zero = factors == 0
    nonzero = select(is_zero, 1, factors)
    others = read(scatter_mul_p.bind(x, indices, nonzero, **params)) / nonzero
    other_zeros = sum_of_others(convert(is_zero, x.dtype))
    lone_zero = select(other_zeros == 1, sum_of_others(select(is_zero, factors, 0)), 0)
    coefficient = others * select(other_zeros == 0, 1, lone_zero)
    return scatter_add_p.bind(zeros, indices, t * coefficient, **params)


def _transpose_scatter_mul(ct: Array, x: Any, indices: Array, factors: Any, **params: Any) -> Any:
    if is_undefined_primal(factors):
        raise TypeError("Cannot transpose scatter-mul in its updates: it is not linear in them.")
    return [scatter_mul_p.bind(ct, indices, factors, **params), None, None]


scatter_mul_p: Primitive = scatter_primitive(
    "scatter-mul",
    "biufc",
    np.multiply,
    lambda x, y: x & y if x.aval.kind == "b" else mul_p.bind(x, y),
    partials=[LINEAR, None, _factor_partial],
    transpose=_transpose_scatter_mul,
)

# This lowering needs a sort and a running sum, which are themselves built on `gather.py`.
scatter_add_p.lower = rounding_once(scatter_add_p, 0)
scatter_mul_p.lower = rounding_once(scatter_mul_p, 1)


def _extremum(name: str, ufunc: Any, combine: Any) -> Primitive:
    def jvp(primals: Sequence[Array], tangents: Sequence[Any], **params: Any) -> Any:
        """Ties share the derivative evenly."""
        (x, indices, updates), (x_t, _, updates_t) = primals, tangents
        out = primitive.bind(*primals, **params)
        x_wins = (x == out) | (x != x)
        update_wins = updates == read_back(out, indices, updates.shape, **params)
        total = lambda a, b: scatter_add_p.bind(a, indices, b, **params)
        winners = total(convert(x_wins, x.dtype), convert(update_wins, x.dtype))
        tangent = total(
            select(x_wins, instantiate(x_t), 0), select(update_wins, instantiate(updates_t), 0)
        )
        return out, tangent / select(winners == 0, 1, winners)

    primitive = scatter_primitive(name, "biufc", ufunc, combine, jvp=jvp)
    return primitive


scatter_max_p = _extremum("scatter-max", np.maximum, arithmetic.max)
scatter_min_p = _extremum("scatter-min", np.minimum, arithmetic.min)

scatter = scatter_function(scatter_p, "Write a window of updates at each index vector.")
scatter_mul = scatter_function(scatter_mul_p, "Multiply by a window at each index vector.")
scatter_max = scatter_function(scatter_max_p, "Take the maximum with a window at each index.")
scatter_min = scatter_function(scatter_min_p, "Take the minimum with a window at each index.")
scatter_sub = scatter_function(
    scatter_add_p, "Subtract a window at each index vector.", "scatter_sub", neg_p.bind
)
