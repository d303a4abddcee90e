"""Gather, and scatter-add, which is its transpose."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from xlafront._src.backend.emit import Emitter, Value, integers
from xlafront._src.base.config import local
from xlafront._src.base.naming import named
from xlafront._src.core.primitive import Primitive, is_undefined_primal
from xlafront._src.ops.index.index_checks import check_indices
from xlafront._src.ops.index.index_maps import (
    CLIP,
    EXPECTS_IN_BOUNDS,
    FILL_OR_DROP,
    ONE_HOT,
    PROMISE_IN_BOUNDS,
    GatherDimensionNumbers,
    GatherScatterMode as Modes,
    Mode,
    ScatterDimensionNumbers,
    addressed_shape,
    along_axis,
    as_index,
    clamped,
    fill_outside,
    gather_tiling,
    host_positions,
    in_bounds,
    index_dtype,
    index_vectors,
    last_starts,
    normalized,
    scatter_tiling,
    scatter_window,
)
from xlafront._src.ops.parallel.placement import place
from xlafront._src.ops.pointwise.elementwise import add_p, common_dtype, convert, operands, select
from xlafront._src.ops.reduce.reductions import highest, lowest
from xlafront._src.ops.shape.broadcasting import batch_at, batch_size, filled
from xlafront._src.ops.shape.shapes import Batched, move_axis, past, reshape
from xlafront._src.ops.shape.slicing import slice_in_dim
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import as_array, literal, scalar_like
from xlafront._src.values.sizes.dims import min_dim
from xlafront._src.values.types import Shape, ShapedArray, as_axes, as_shape


def _indices_for(x: Array, indices: ArrayLike) -> Array:
    indices = as_array(indices)
    return as_index(indices, index_dtype(x.aval.shape, [indices]))


def _check_vectors(what: str, x: Array, indices: Array, numbers: Any, sizes: Shape) -> None:
    addressed_shape(what, x.aval, indices.aval, numbers, sizes)
    column = lambda k: reshape(slice_in_dim(indices, k, k + 1, axis=-1), indices.shape[:-1])
    check_indices(
        what, ((column(k), d, x.shape[d], sizes[d], False) for k, d in enumerate(numbers[2]))
    )


def default_fill(dtype: Any) -> Any:
    """What an out-of-bounds read gives: NaN, or else the dtype's most conspicuous value."""
    aval = ShapedArray((), dtype)
    if aval.kind in "fc":
        return np.nan
    if aval.kind == "k":
        return 2**64 - 1
    return lowest(aval) if aval.kind == "i" else highest(aval)


def gather(
    operand: ArrayLike,
    start_indices: ArrayLike,
    dimension_numbers: GatherDimensionNumbers,
    slice_sizes: Sequence[int],
    *,
    unique_indices: bool = False,
    indices_are_sorted: bool = False,
    mode: Mode = None,
    fill_value: ArrayLike | None = None,
    out_sharding: Any = None,
) -> Array:
    """XLA's gather: read a window of the operand at each index vector.

    Indexing, as in `x[indices]`, is a simpler way to most gathers.

    Args:
        operand: the array to read.
        start_indices: integers, whose last axis holds the index vectors. Negative ones are out of
            bounds.
        dimension_numbers: a `GatherDimensionNumbers`, which gives each axis its role.
        slice_sizes: the window's size along each axis of the operand.
        unique_indices, indices_are_sorted: promises that no windows overlap, and that the indices
            ascend. If one is false, the result or its gradient may be wrong.
        mode: a `GatherScatterMode` or its name, for windows that are out of bounds. By default they
            are moved inside.
        fill_value: the scalar that such a window holds in the mode "fill". By default it is NaN,
            the least signed integer, the greatest unsigned one, or True.
        out_sharding: how the result is laid out over devices.

    Returns:
        An array with the window's axes at `offset_dims`, and the leading axes of `start_indices` in
        the other places.

    Example:
        >>> x = xnp.arange(12).reshape(4, 3)
        >>> rows = xf.lax.GatherDimensionNumbers(
        ...     offset_dims=(1,), collapsed_slice_dims=(0,), start_index_map=(0,)
        ... )
        >>> print(xf.lax.gather(x, xnp.array([[2], [0]]), rows, slice_sizes=(1, 3)))
        [[6 7 8]
         [0 1 2]]
    """
    x = as_array(operand)
    indices, sizes = _indices_for(x, start_indices), as_shape(slice_sizes)
    numbers = normalized(GatherDimensionNumbers, dimension_numbers)
    if local.settings.debug_indices and mode in EXPECTS_IN_BOUNDS:
        _check_vectors("gather", x, indices, numbers, sizes)
    mode = PROMISE_IN_BOUNDS if mode is None else Modes.from_any(mode)
    if mode is ONE_HOT:
        mode, fill_value = FILL_OR_DROP, 0
    # The primitive fills with the default or with zero. Other values, which may be traced, follow.
    result = gather_p.bind(
        x,
        indices,
        dimension_numbers=numbers,
        slice_sizes=sizes,
        unique_indices=bool(unique_indices),
        indices_are_sorted=bool(indices_are_sorted),
        mode=mode,
        fill_value=None if fill_value is None else 0,
    )
    is_zero = type(fill_value) is int and fill_value == 0
    if mode is FILL_OR_DROP and fill_value is not None and not is_zero:
        fill = convert(operands(x, fill_value)[1], x.dtype, x.weak_type)
        if fill.ndim:
            raise ValueError(f"fill_value must be a scalar, got {fill.aval}.")
        inside = in_bounds(indices, last_starts(x.shape, numbers, sizes))
        result = fill_outside(result, inside, numbers, fill)
    return place(result, out_sharding)


def gather_along(x: Array, indices: Array, axis: int, **options: Any) -> Array:
    """`take_along_axis` for non-negative indices, with the options of `gather`."""
    shape, numbers, sizes = along_axis(x.shape, indices.shape, axis)
    return gather(x, reshape(indices, shape), numbers, sizes, **options)


def index_take(src: ArrayLike, idxs: Any, axes: Sequence[int]) -> Array:
    """Read at one vector of indices per axis.

    Args:
        src: the array to read.
        idxs: integer vectors of one length, one for each of `axes`. Indices wrap around.
        axes: the axes to index.

    Returns:
        An array whose first axis runs over the indices, followed by the other axes of `src`.
    """
    x = as_array(src)
    axes, columns = as_axes(axes, x.ndim), [as_array(i) for i in idxs]
    dtype = index_dtype(x.shape, columns)
    wrapped = [as_index(i, dtype) % x.shape[d] for i, d in zip(columns, axes, strict=True)]
    offsets = tuple(range(1, x.ndim - len(axes) + 1))
    sizes = [1 if d in axes else size for d, size in enumerate(x.shape)]
    numbers = GatherDimensionNumbers(offsets, tuple(sorted(axes)), axes)
    return gather(x, index_vectors(wrapped), numbers, sizes)


def _gather_type(
    x: ShapedArray, indices: ShapedArray, *, dimension_numbers: Any, slice_sizes: Shape, **_: Any
) -> ShapedArray:
    return x.update(addressed_shape("gather", x, indices, dimension_numbers, slice_sizes))


def _gather_numpy(
    x: np.ndarray,
    indices: np.ndarray,
    *,
    dimension_numbers: Any,
    slice_sizes: Shape,
    mode: Modes,
    fill_value: Any,
    **_: Any,
) -> np.ndarray:
    positions, inside = host_positions(x.shape, indices, dimension_numbers, slice_sizes)
    windows = np.asarray(x[positions]) if x.ndim else np.full(inside.shape, x)
    if mode is FILL_OR_DROP and not inside.all():
        windows[~inside] = default_fill(x.dtype) if fill_value is None else fill_value
    offsets = dimension_numbers.offset_dims
    return np.moveaxis(windows, range(-len(offsets), 0), offsets) if offsets else windows


def _spelled(numbers: Any, indices: Value) -> str:
    fields = [f"{name} = {integers(axes)}" for name, axes in numbers._asdict().items() if axes]
    return ", ".join([*fields, f"index_vector_dim = {indices.aval.ndim - 1}"])


def _lower_gather(
    ctx: Emitter,
    out: ShapedArray,
    x: Value,
    indices: Value,
    *,
    dimension_numbers: Any,
    slice_sizes: Shape,
    indices_are_sorted: bool,
    mode: Modes,
    fill_value: Any,
    **_: Any,
) -> Value:
    if not out.size:
        return ctx.constant(0, out)
    attributes = (
        f"dimension_numbers = #stablehlo.gather<{_spelled(dimension_numbers, indices)}>, "
        f"indices_are_sorted = {str(indices_are_sorted).lower()}"
    )
    windows = ctx.sized_op(
        "stablehlo.gather", [x, indices], out, {"slice_sizes": slice_sizes}, attributes
    )
    if mode is not FILL_OR_DROP:
        return windows
    limits = last_starts(x.aval.shape, dimension_numbers, slice_sizes)
    fill = scalar_like(out, default_fill(out.dtype) if fill_value is None else fill_value)
    mask = lambda windows, i: fill_outside(windows, in_bounds(i, limits), dimension_numbers, fill)
    return ctx.call(mask, windows, indices)


def _gather_partial(t: Array, out: Array, x: Array, indices: Array, **params: Any) -> Array:
    return gather_p.bind(t, indices, **params | {"fill_value": 0})


def _transpose_gather(
    ct: Array,
    x: Any,
    indices: Array,
    *,
    dimension_numbers: Any,
    slice_sizes: Shape,
    fill_value: Any,
    **options: Any,
) -> list[Any]:
    numbers = ScatterDimensionNumbers(*dimension_numbers)
    zeros = filled(x.aval, 0)
    return [scatter_add_p.bind(zeros, indices, ct, dimension_numbers=numbers, **options), None]


def _with_batch_axis(numbers: Any, in_operand: bool, in_indices: bool) -> Any:
    """The dimension numbers once the windows, and the operand or the indices, lead with a batch."""
    offsets, collapsed, indexed, paired, index_paired = numbers
    offsets = past(offsets, 0)
    if in_operand:
        collapsed, indexed, paired = past(collapsed, 0), past(indexed, 0), past(paired, 0)
    if in_indices:
        index_paired = past(index_paired, 0)
    else:
        offsets = (0, *offsets)
    if in_operand and in_indices:
        paired, index_paired = (0, *paired), (0, *index_paired)
    return type(numbers)(offsets, collapsed, indexed, paired, index_paired)


def _batch_gather(args: Sequence[Array], axes: Sequence[Any], **params: Any) -> Batched:
    x, indices = (a if d is None else move_axis(a, d, 0) for a, d in zip(args, axes, strict=True))
    in_operand, in_indices = (axis is not None for axis in axes)
    params["dimension_numbers"] = _with_batch_axis(
        params["dimension_numbers"], in_operand, in_indices
    )
    if in_operand:
        size = min_dim(x.shape[0], 1) if in_indices else x.shape[0]
        params["slice_sizes"] = (size, *params["slice_sizes"])
    else:
        params["unique_indices"] = params["indices_are_sorted"] = False
    return gather_p.bind(x, indices, **params), 0


gather_p: Primitive = Primitive(
    "gather",
    infer=_gather_type,
    tiling=gather_tiling,
    numpy=_gather_numpy,
    reads_little=True,
    lower=_lower_gather,
    partials=[_gather_partial, None],
    transpose=_transpose_gather,
    batch=_batch_gather,
)


def read_back(x: Array, indices: Array, updates_shape: Shape, **params: Any) -> Array:
    """The elements of `x` that a scatter with these parameters writes; zero where it drops."""
    numbers = params["dimension_numbers"]
    changes = {
        "dimension_numbers": GatherDimensionNumbers(*numbers),
        "slice_sizes": scatter_window(numbers, x.shape, updates_shape),
        "mode": CLIP if params["mode"] is CLIP else FILL_OR_DROP,
        "fill_value": 0,
    }
    return gather_p.bind(x, indices, **params | changes)


def _lower_one_window(
    ctx: Emitter,
    x: Value,
    index: Value,
    update: Value,
    numbers: Any,
    mode: Modes,
    combine: Callable[[Array, Array], Array],
) -> Value:
    """A scatter at one index, as slices: XLA runs those in place and fuses them inside loops."""
    sizes = scatter_window(numbers, x.aval.shape, update.aval.shape)
    limits = last_starts(x.aval.shape, numbers, sizes)

    def corner(index: Array) -> list[Array]:
        starts: list[Array] = [literal(0, index.dtype)] * len(sizes)
        for component, axis in enumerate(numbers[2]):
            starts[axis] = reshape(slice_in_dim(index, component, component + 1), ())
        return starts

    def merge(old: Array, update: Array, index: Array) -> Array:
        new = combine(old, reshape(update, sizes))
        return new if mode is CLIP else select(in_bounds(index, limits), new, old)

    starts, window = ctx.call(corner, index), x.aval.update(sizes)
    old = ctx.dynamic_slice(x, starts, window)
    new = ctx.call(merge, old, update, index)
    return ctx.op("stablehlo.dynamic_update_slice", [x, new, *starts], x.aval)


def lower_scatter(
    combine: Callable[[Array, Array], Array],
    ctx: Emitter,
    out: ShapedArray,
    x: Value,
    indices: Value,
    updates: Value,
    *,
    dimension_numbers: Any,
    mode: Modes,
    **flags: bool,
) -> Value:
    if not updates.aval.size:
        return Value(x.name, out)
    if indices.aval.ndim == 1 and out.ndim:
        return _lower_one_window(ctx, x, indices, updates, dimension_numbers, mode, combine)
    if mode is CLIP:
        sizes = scatter_window(dimension_numbers, out.shape, updates.aval.shape)
        limits = last_starts(out.shape, dimension_numbers, sizes)
        indices = ctx.call(clamped, indices, limits=limits)
    axes = _spelled(dimension_numbers, indices).replace("operand_batching", "input_batching")
    attributes = [f"{flag} = {str(value).lower()}" for flag, value in flags.items()]
    attributes.append(f"scatter_dimension_numbers = #stablehlo.scatter<{axes}>")
    region = ctx.traced_region([out.update(())] * 2, combine)
    inputs = [x, indices, updates]
    return ctx.op("stablehlo.scatter", inputs, out, ", ".join(attributes), [region])


def scatter_primitive(
    name: str, kinds: str, ufunc: Any, combine: Callable[[Array, Array], Array], **rules: Any
) -> Primitive:
    """A scatter that merges by `combine(old, update)`; `ufunc` is None if it overwrites."""

    def infer(
        x: ShapedArray,
        indices: ShapedArray,
        updates: ShapedArray,
        *,
        dimension_numbers: Any,
        **_: Any,
    ) -> ShapedArray:
        common_dtype(name, [x, updates], kinds)
        sizes = scatter_window(dimension_numbers, x.shape, updates.shape)
        shape = addressed_shape(name, x, indices, dimension_numbers, sizes)
        if shape != updates.shape:
            raise TypeError(f"{name}: the updates must have shape {shape}, got {updates.shape}.")
        return x

    def numpy(
        x: Any, indices: Any, updates: Any, *, dimension_numbers: Any, mode: Modes, **_: Any
    ) -> np.ndarray:
        sizes = scatter_window(dimension_numbers, x.shape, updates.shape)
        positions, inside = host_positions(x.shape, indices, dimension_numbers, sizes)
        offsets = dimension_numbers.update_window_dims
        updates = np.moveaxis(updates, offsets, range(-len(offsets), 0)) if offsets else updates
        flat = np.ravel_multi_index(positions, x.shape) if x.ndim and updates.size else 0
        flat = np.broadcast_to(flat, updates.shape)
        if mode is not CLIP and not inside.all():
            flat, updates = flat[inside], updates[inside]
        result = x.flatten()
        if ufunc in (np.add, np.multiply) and (wide := dtypes.accumulator(x.dtype)) != x.dtype:
            places, slots = np.unique(flat.ravel(), return_inverse=True)
            totals = result[places].astype(wide)
            ufunc.at(totals, slots, updates.ravel().astype(wide))
            result[places] = totals
            return result.reshape(x.shape)
        (np.put if ufunc is None else ufunc.at)(result, flat.ravel(), updates.ravel())
        return result.reshape(x.shape)

    def batch(args: Sequence[Array], axes: Sequence[Any], **params: Any) -> Batched:
        size, in_indices = batch_size(args, axes), axes[1] is not None
        x, updates = batch_at(args[0], axes[0], size), batch_at(args[2], axes[2], size)
        indices = move_axis(args[1], axes[1], 0) if in_indices else args[1]
        numbers = _with_batch_axis(params["dimension_numbers"], True, in_indices)
        return primitive.bind(x, indices, updates, **params | {"dimension_numbers": numbers}), 0

    rules.setdefault("lower", functools.partial(lower_scatter, combine))
    primitive = Primitive(
        name, infer=infer, tiling=scatter_tiling, numpy=numpy, batch=batch, **rules
    )
    return primitive


class _Scatter(Protocol):
    def __call__(
        self,
        operand: ArrayLike,
        scatter_indices: ArrayLike,
        updates: ArrayLike,
        dimension_numbers: ScatterDimensionNumbers,
        *,
        indices_are_sorted: bool = False,
        unique_indices: bool = False,
        mode: Mode = None,
        out_sharding: Any = None,
    ) -> Array: ...


def scatter_function(
    primitive: Primitive, doc: str, name: str = "", prepare: Callable[[Array], Array] = as_array
) -> _Scatter:
    """The `lax` function of a scatter primitive, which gets `prepare(updates)`."""

    def function(
        operand: ArrayLike,
        scatter_indices: ArrayLike,
        updates: ArrayLike,
        dimension_numbers: ScatterDimensionNumbers,
        *,
        indices_are_sorted: bool = False,
        unique_indices: bool = False,
        mode: Mode = None,
        out_sharding: Any = None,
    ) -> Array:
        x, updates = operands(as_array(operand), updates)
        indices = _indices_for(x, scatter_indices)
        numbers = normalized(ScatterDimensionNumbers, dimension_numbers)
        if local.settings.debug_indices and mode in EXPECTS_IN_BOUNDS:
            sizes = scatter_window(numbers, x.shape, updates.shape)
            _check_vectors(function.__name__, x, indices, numbers, sizes)
        result = primitive.bind(
            x,
            indices,
            prepare(updates),
            dimension_numbers=numbers,
            indices_are_sorted=bool(indices_are_sorted),
            unique_indices=bool(unique_indices),
            mode=Modes.from_any(mode),
        )
        return place(result, out_sharding)

    doc = f"""{doc}

    `x.at[indices]` is a simpler way to most scatters.

    Args:
        operand: the array to start from. It is not changed.
        scatter_indices: integers, whose last axis holds the index vectors. Negative ones are out
            of bounds.
        updates: of the operand's dtype. The axes `update_window_dims` run over a window, and the
            others match the leading axes of `scatter_indices`.
        dimension_numbers: a `ScatterDimensionNumbers`, which gives each axis its role.
        indices_are_sorted, unique_indices: promises that the indices ascend, and that no windows
            overlap. If one is false, the result or its gradient may be wrong.
        mode: a `GatherScatterMode` or its name, for windows that are out of bounds. By default
            they are dropped.
        out_sharding: how the result is laid out over devices.

    Returns:
        An updated copy of `operand`.

    Example:
        All the scatters are called alike. This one adds to single elements.

        >>> elements = xf.lax.ScatterDimensionNumbers(
        ...     update_window_dims=(), inserted_window_dims=(0,), scatter_dims_to_operand_dims=(0,)
        ... )
        >>> indices, updates = xnp.array([[2], [0], [2]]), xnp.array([1, 5, 1])
        >>> print(xf.lax.scatter_add(xnp.zeros(4, int), indices, updates, elements))
        [5 0 2 0]
    """
    return named(function, name or primitive.name.replace("-", "_"), doc, "xlafront.lax")


def _transpose_scatter_add(ct: Array, x: Any, indices: Array, updates: Any, **params: Any) -> Any:
    if not is_undefined_primal(updates):
        return [ct, None, None]
    return [ct, None, read_back(ct, indices, updates.aval.shape, **params)]


scatter_add_p: Primitive = scatter_primitive(
    "scatter-add",
    "biufc",
    np.add,
    lambda x, y: x | y if x.aval.kind == "b" else add_p.bind(x, y),
    linear=True,
    transpose=_transpose_scatter_add,
)
scatter_add = scatter_function(scatter_add_p, "Add a window of updates at each index vector.")
