"""How indices address the windows of an array: what gather and scatter have in common.

A scatter is described by the gather that would read the elements that it writes.
"""

import enum
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from xlafront._src.backend.emit import Emitter, Value
from xlafront._src.core.primitive import Primitive
from xlafront._src.core.tiling_rules import AMBIGUOUS, Claim, claims
from xlafront._src.ops.pointwise.arithmetic import max_p, min_p
from xlafront._src.ops.pointwise.elementwise import convert, select
from xlafront._src.ops.reduce.reductions import reduce_and
from xlafront._src.ops.shape.shapes import expand_dims, reshape
from xlafront._src.ops.shape.slicing import concatenate
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import as_array, literal, scalar_like
from xlafront._src.values.dtypes import DType
from xlafront._src.values.sizes.dims import Dim, min_dim
from xlafront._src.values.types import Shape, ShapedArray, as_shape

_INT32_MAX = 2**31 - 1


class GatherDimensionNumbers(NamedTuple):
    """The roles of a gather's axes, as in XLA. Index vectors lie along the indices' last axis.

    Attributes:
        offset_dims: the result's axes that run over a window, in ascending order.
        collapsed_slice_dims: the operand's axes of window size one that the result leaves out.
        start_index_map: the operand's axis for each component of an index vector.
        operand_batching_dims, start_indices_batching_dims: axes that are matched in pairs, so
            that each slice of the indices reads its own slice of the operand.
    """

    offset_dims: tuple[int, ...]
    collapsed_slice_dims: tuple[int, ...]
    start_index_map: tuple[int, ...]
    operand_batching_dims: tuple[int, ...] = ()
    start_indices_batching_dims: tuple[int, ...] = ()


class ScatterDimensionNumbers(NamedTuple):
    """The roles of a scatter's axes, as in XLA. Index vectors lie along the indices' last axis.

    Attributes:
        update_window_dims: the updates' axes that run over a window, in ascending order.
        inserted_window_dims: the operand's axes of window size one that the updates leave out.
        scatter_dims_to_operand_dims: the operand's axis for each component of an index vector.
        operand_batching_dims, scatter_indices_batching_dims: axes that are matched in pairs, so
            that each slice of the indices writes its own slice of the operand.
    """

    update_window_dims: Sequence[int]
    inserted_window_dims: Sequence[int]
    scatter_dims_to_operand_dims: Sequence[int]
    operand_batching_dims: Sequence[int] = ()
    scatter_indices_batching_dims: Sequence[int] = ()


class GatherScatterMode(enum.Enum):
    """What happens to a window that is out of bounds.

    `CLIP` moves it inside. `FILL_OR_DROP` reads a fill value and writes nothing.
    `PROMISE_IN_BOUNDS` reads like the first and writes like the second. `ONE_HOT` reads zero.
    """

    CLIP = enum.auto()
    FILL_OR_DROP = enum.auto()
    PROMISE_IN_BOUNDS = enum.auto()
    ONE_HOT = enum.auto()

    @staticmethod
    def from_any(s: "str | GatherScatterMode | None") -> "GatherScatterMode":
        if isinstance(s, GatherScatterMode):
            return s
        if s not in _MODES:
            raise ValueError(f"Unknown gather mode {s!r}; expected one of {list(_MODES)}.")
        return _MODES[s]


CLIP, FILL_OR_DROP, PROMISE_IN_BOUNDS, ONE_HOT = GatherScatterMode
Mode = str | GatherScatterMode | None
EXPECTS_IN_BOUNDS = (None, "promise_in_bounds", PROMISE_IN_BOUNDS)  # `debug_indices` checks these.
_MODES = {
    None: FILL_OR_DROP,
    "clip": CLIP,
    "fill": FILL_OR_DROP,
    "drop": FILL_OR_DROP,
    "promise_in_bounds": PROMISE_IN_BOUNDS,
    "one_hot": ONE_HOT,
}


def index_dtype(shape: Shape, indices: Sequence[Any] = ()) -> DType:
    """The signed dtype that holds both these indices and every position in `shape`."""
    wide = any(isinstance(i, Array) and i.aval.dtype.itemsize == 8 for i in indices)
    longest = max([size for size in shape if type(size) is not Dim], default=0)
    return dtypes.int64 if wide or longest > _INT32_MAX else dtypes.int32


def as_index(index: ArrayLike, dtype: DType, wrap: int = 0) -> Array:
    """Indices in a signed dtype, with `wrap` added to the negative ones.

    XLA compares an index with its bound in the index's dtype, so narrow ones must be widened.
    """
    if isinstance(index, np.ndarray):
        index = index[()]
    if isinstance(index, (int, np.integer)) and type(index) is not bool:
        limit, value = 2 ** (8 * dtype.itemsize - 1) - 1, int(index)
        value += wrap * (value < 0)
        return literal(value if type(value) is Dim else max(-limit, min(value, limit)), dtype)
    x = as_array(index)
    aval = x.aval
    if aval.kind not in "iu":
        raise TypeError(f"Indices must have an integer dtype, got {aval}.")
    if aval.dtype != dtype:
        if aval.kind == "u" and aval.dtype.itemsize == dtype.itemsize:
            x = min_p.bind(x, scalar_like(x, int(np.iinfo(dtype).max)))
        x = convert(x, dtype)
    return wrap_index_p.bind(x, size=wrap) if wrap and aval.kind == "i" else x


def _lower_wrap(ctx: Emitter, out: ShapedArray, x: Value, *, size: int) -> Value:
    zero, shift = ctx.constant(0, out), ctx.constant(size, out)
    negative = ctx.compare("LT", x, zero)
    return ctx.op("stablehlo.select", [negative, ctx.op("stablehlo.add", [x, shift], out), x], out)


# Nearly every traced index needs this, and one equation traces faster than three.
wrap_index_p = Primitive(
    "wrap_index",
    infer=lambda x, *, size: x,
    numpy=lambda x, *, size: np.where(x < 0, x + size, x),
    lower=_lower_wrap,
    elementwise=True,
)


def index_vectors(components: Sequence[Array]) -> Array:
    """Stack index arrays of one shape along a new last axis."""
    return concatenate([reshape(x, (*x.aval.shape, 1)) for x in components], -1)


def along_axis(shape: Shape, index_shape: Shape, axis: int) -> tuple[Shape, Any, Shape]:
    """The indices' shape, dimension numbers and slice sizes of a `take_along_axis`."""
    others = [d for d in range(len(shape)) if d != axis]
    offsets = tuple(d for d in others if index_shape[d] == 1 != shape[d])
    paired = tuple(d for d in others if index_shape[d] == shape[d])
    looped = [d for d in range(len(shape)) if d not in offsets]
    collapsed = tuple(d for d in looped if d not in paired)
    numbers = GatherDimensionNumbers(
        offsets, collapsed, (axis,), paired, tuple(map(looped.index, paired))
    )
    sizes = tuple(size if d in offsets else min_dim(size, 1) for d, size in enumerate(shape))
    return (*[index_shape[d] for d in looped], 1), numbers, sizes


def window_axes(numbers: Any, ndim: int) -> list[int]:
    """The operand's axes that remain in a window."""
    return [d for d in range(ndim) if d not in numbers[1] and d not in numbers[3]]


def scatter_window(numbers: Any, shape: Shape, updates_shape: Shape) -> Shape:
    """A scatter's slice sizes."""
    sizes = [min_dim(size, 1) if d in numbers[3] else 1 for d, size in enumerate(shape)]
    for axis, position in zip(window_axes(numbers, len(shape)), numbers[0], strict=False):
        if 0 <= position < len(updates_shape):
            sizes[axis] = updates_shape[position]
    return tuple(sizes)


def gather_tiling(
    out: ShapedArray, x: ShapedArray, indices: ShapedArray, *, dimension_numbers: Any, **_: object
) -> Iterator[Claim]:
    """Indices that are split give a result that is split alike, though JAX would ask."""
    offsets, _, _, x_batch, index_batch = dimension_numbers
    lanes = [axis for axis in range(out.ndim) if axis not in offsets]
    destinations = dict(zip(window_axes(dimension_numbers, x.ndim), offsets, strict=True))
    destinations |= {axis: lanes[i] for axis, i in zip(x_batch, index_batch, strict=True)}
    yield from claims(indices, lanes)
    yield from claims(x, [destinations.get(axis, AMBIGUOUS) for axis in range(x.ndim)])
    yield from claims(indices, [None if i in index_batch else AMBIGUOUS for i in range(len(lanes))])


def scatter_tiling(
    out: ShapedArray, x: ShapedArray, indices: ShapedArray, updates: ShapedArray, **params: Any
) -> Iterator[Claim]:
    windows, inserted, _, x_batch, index_batch = numbers = params["dimension_numbers"]
    lanes = [axis for axis in range(updates.ndim) if axis not in windows]
    paired = dict(zip(index_batch, x_batch, strict=True))
    destinations = dict(zip(windows, window_axes(numbers, x.ndim), strict=True))
    destinations |= {lanes[i]: axis for i, axis in paired.items()}
    yield from claims(x, range(x.ndim))
    yield from claims(x, [AMBIGUOUS if axis in inserted else None for axis in range(x.ndim)])
    yield from claims(indices, [paired.get(i, AMBIGUOUS) for i in range(indices.ndim)])
    yield from claims(updates, [destinations.get(i, AMBIGUOUS) for i in range(updates.ndim)])


def normalized(kind: type, numbers: Any) -> Any:
    return kind(*map(as_shape, numbers))


def addressed_shape(
    name: str, x: ShapedArray, indices: ShapedArray, numbers: Any, sizes: Shape
) -> Shape:
    """The shape of all the windows together. It raises if the description is inconsistent."""
    offsets, collapsed, indexed, paired, index_paired = numbers
    batch = indices.shape[:-1]

    def require(condition: bool, rule: str) -> None:
        if not condition:
            raise TypeError(
                f"{name}: {rule}. Got operand {x}, indices {indices}, windows of shape {sizes} "
                f"and {numbers}."
            )

    def distinct(axes: Shape, ndim: int) -> bool:
        return len(set(axes)) == len(axes) and all(0 <= axis < ndim for axis in axes)

    require(indices.kind in "iu", "the indices must be integers")
    require(
        indices.shape[-1:] == (len(indexed),),
        "the last axis of the indices must have one element per indexed axis",
    )
    require(
        distinct(collapsed + paired, x.ndim)
        and distinct(indexed + paired, x.ndim)
        and distinct(index_paired, len(batch))
        and distinct(offsets, len(batch) + len(offsets)),
        "axes must be in range and not repeated, and a batching axis has no other role",
    )
    require(
        all(list(axes) == sorted(axes) for axes in (offsets, collapsed, paired)),
        "the window, collapsed and operand batching axes must be sorted",
    )
    require(
        [x.shape[d] for d in paired] == [batch[d] for d in index_paired],
        "the batching axes of the operand and of the indices must match",
    )
    require(
        len(sizes) == x.ndim and all(0 <= n <= m for n, m in zip(sizes, x.shape, strict=True)),
        "a window must fit in the operand",
    )
    require(
        all(sizes[d] == 1 for d in collapsed)
        and all(sizes[d] == min_dim(x.shape[d], 1) for d in paired),
        "a window must have size one along collapsed and batching axes",
    )
    kept = window_axes(numbers, x.ndim)
    require(len(kept) == len(offsets), "each operand axis must be a window, collapsed or batching")
    shape = list(batch)
    for position, axis in zip(offsets, kept, strict=True):
        shape.insert(position, sizes[axis])
    return tuple(shape)


def last_starts(shape: Shape, numbers: Any, sizes: Shape) -> list[int]:
    """The greatest index vector whose window is in bounds."""
    return [shape[d] - sizes[d] for d in numbers[2]]


def _bound_vector(indices: Array, limits: Sequence[int]) -> Array:
    bounds = [scalar_like(indices, limit) for limit in limits]
    return bounds[0] if len(set(limits)) == 1 else index_vectors(bounds)


def clamped(indices: Array, limits: Sequence[int]) -> Array:
    if not limits:
        return indices
    return min_p.bind(max_p.bind(indices, scalar_like(indices, 0)), _bound_vector(indices, limits))


def in_bounds(indices: Array, limits: Sequence[int]) -> Array:
    """Whether each index vector's window is in bounds."""
    inside = indices == clamped(indices, limits)
    if len(limits) == 1:
        return reshape(inside, indices.shape[:-1])
    return reduce_and(inside, [indices.ndim - 1])


def fill_outside(windows: Array, inside: Array, numbers: Any, fill: ArrayLike) -> Array:
    return select(expand_dims(inside, numbers[0]), windows, fill)


def host_positions(
    shape: Shape, indices: np.ndarray, numbers: Any, sizes: Shape
) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
    """A NumPy index of the clamped windows, with batch axes first, and which were in bounds."""
    _, _, indexed, paired, index_paired = numbers
    batch, kept = indices.shape[:-1], window_axes(numbers, len(shape))
    rank = len(batch) + len(kept)
    starts = np.minimum(np.maximum(indices, 0), np.array(last_starts(shape, numbers, sizes), int))

    def count(size: int, position: int) -> np.ndarray:
        return np.arange(size).reshape((size,) + (1,) * (rank - position - 1))

    unit = (1,) * len(kept)
    positions = [np.zeros(batch + unit, int)] * len(shape)
    for component, axis in enumerate(indexed):
        positions[axis] = starts[..., component].reshape(batch + unit)
    for axis, position in zip(paired, index_paired, strict=True):
        positions[axis] = positions[axis] + count(shape[axis], position)
    for position, axis in enumerate(kept, len(batch)):
        positions[axis] = positions[axis] + count(sizes[axis], position)
    return tuple(positions), (starts == indices).all(-1)
