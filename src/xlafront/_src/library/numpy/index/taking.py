"""Reading along one axis."""

from typing import Any

from xlafront._src.api.staging.fused import fused
from xlafront._src.base.config import local
from xlafront._src.core.trace import concrete_value
from xlafront._src.library.numpy.index.expressions import index_array
from xlafront._src.library.numpy.index.reads import read_nothing
from xlafront._src.library.numpy.promotion import along, operand, refuse_out
from xlafront._src.ops.index.gather import gather, gather_along
from xlafront._src.ops.index.index_checks import check_indices
from xlafront._src.ops.index.index_maps import (
    CLIP,
    EXPECTS_IN_BOUNDS,
    GatherDimensionNumbers,
    GatherScatterMode,
    Mode,
    as_index,
    index_dtype,
)
from xlafront._src.ops.parallel.placement import place
from xlafront._src.ops.shape.broadcasting import broadcast_shapes
from xlafront._src.ops.shape.shapes import reshape
from xlafront._src.ops.shape.slicing import replaced
from xlafront._src.values.array import Array, ArrayLike


def wrapped(indices: Array, size: int) -> Array:
    """Indices modulo `size`. Large unsigned ones wrap before they become signed."""
    dtype = index_dtype((size,), [indices])
    unsigned = indices.aval.kind == "u" and indices.itemsize == dtype.itemsize
    return as_index((indices if unsigned else as_index(indices, dtype)) % max(size, 1), dtype)


def positions(name: str, indices: Any, size: int, mode: Mode) -> tuple[Array, GatherScatterMode]:
    """Indices into an axis, and the gather's mode, for a mode that may be one of NumPy's."""
    indices = index_array(indices)
    dtype = index_dtype((size,), [indices])
    if mode == "clip":
        return as_index(indices, dtype), CLIP
    if mode == "wrap":
        return wrapped(indices, size), CLIP
    if mode == "raise":
        values = concrete_value(indices, f"{name} with mode='raise'", "Choose another mode.")
        if values.size and not -size <= int(values.min()) <= int(values.max()) < size:
            raise IndexError(f"{name}: an index is out of bounds for an axis of size {size}.")
        mode = CLIP
    return as_index(indices, dtype, size), GatherScatterMode.from_any(mode)


@fused("a", "indices")
def take(
    a: ArrayLike,
    indices: ArrayLike,
    axis: int | None = None,
    out: None = None,
    mode: str | None = None,
    unique_indices: bool = False,
    indices_are_sorted: bool = False,
    fill_value: ArrayLike | None = None,
    *,
    out_sharding: Any = None,
) -> Array:
    """Take elements along an axis. By default, an index out of bounds reads NaN or `fill_value`."""
    refuse_out("take", out)
    x, axis = along("take", a, axis)
    where, how = positions("take", indices, x.shape[axis], mode)
    if local.settings.debug_indices and mode in EXPECTS_IN_BOUNDS and fill_value is None:
        check_indices("take", [(where, axis, x.shape[axis], 1, True)])
    shape = (*x.shape[:axis], *where.shape, *x.shape[axis + 1 :])
    if not x.size:
        return place(read_nothing(x, shape, how, fill_value), out_sharding)
    offsets = (*range(axis), *range(axis + where.ndim, len(shape)))
    return gather(
        x,
        reshape(where, (*where.shape, 1)),
        GatherDimensionNumbers(offsets, (axis,), (axis,)),
        replaced(x.shape, axis, 1),
        unique_indices=unique_indices,
        indices_are_sorted=indices_are_sorted,
        mode=how,
        fill_value=fill_value,
        out_sharding=out_sharding,
    )


def along_axis_shape(name: str, x: Array, indices: Array, axis: int) -> tuple[int, ...]:
    """The shape of what `indices` selects along an axis."""
    if indices.ndim != x.ndim:
        raise ValueError(
            f"{name}: indices and arr must have the same number of dimensions, got shapes "
            f"{indices.shape} and {x.shape}."
        )
    return broadcast_shapes(replaced(x.shape, axis, 1), indices.shape)


@fused("arr", "indices")
def take_along_axis(
    arr: ArrayLike,
    indices: ArrayLike,
    axis: int | None = -1,
    mode: Mode = None,
    fill_value: ArrayLike | None = None,
    *,
    wrap_negative_indices: bool = True,
    out_sharding: Any = None,
) -> Array:
    """Take one element per index along an axis. By default, one out of bounds reads NaN."""
    x, axis = along("take_along_axis", arr, axis)
    where, how = operand("take_along_axis", indices), GatherScatterMode.from_any(mode)
    shape = along_axis_shape("take_along_axis", x, where, axis)
    where = as_index(where, index_dtype(x.shape, [where]), x.shape[axis] * wrap_negative_indices)
    if local.settings.debug_indices and mode in EXPECTS_IN_BOUNDS and fill_value is None:
        check_indices("take_along_axis", [(where, axis, x.shape[axis], 1, wrap_negative_indices)])
    if not x.size or not where.size:
        return place(read_nothing(x, shape, how, fill_value), out_sharding)
    return gather_along(x, where, axis, mode=how, fill_value=fill_value, out_sharding=out_sharding)
