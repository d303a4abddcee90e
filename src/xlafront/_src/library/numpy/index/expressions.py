"""From what stands between square brackets to a window or to the operands of a gather."""

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from xlafront._src.base.errors import NonConcreteBooleanIndexError
from xlafront._src.base.source import describe, user_source
from xlafront._src.base.tracebacks import with_line
from xlafront._src.core.sizes import size_value_p
from xlafront._src.core.trace import Tracer
from xlafront._src.library.numpy.conversion import asarray
from xlafront._src.ops.index.index_maps import GatherDimensionNumbers, as_index, index_dtype
from xlafront._src.ops.shape.broadcasting import broadcast_in_dim, broadcast_shapes, filled
from xlafront._src.ops.shape.creation import iota_p
from xlafront._src.ops.shape.slicing import concatenate, dilated
from xlafront._src.values.array import Array
from xlafront._src.values.convert import as_array, from_numpy, is_array_like
from xlafront._src.values.sizes.dims import (
    Dim,
    Size,
    any_symbolic,
    as_size,
    max_dim,
    min_dim,
    steps_between,
    surely_above,
    surely_at_least,
)
from xlafront._src.values.types import INDEX, Shape, ShapedArray


class Span(NamedTuple):
    """What a slice selects along one axis. Unlike a `range`, it may have symbolic sizes."""

    start: Size
    length: Size
    step: int


class Index(NamedTuple):
    """An index expression, checked against a shape.

    Attributes:
        items: per axis a `Span`, an `int` in bounds or an integer `Array` whose negative values
            have been wrapped. Between them stand None for a new axis, and `...` as a separator.
        shape: the indexed array's shape, with an axis of one for each scalar boolean.
        arrays: the items that are arrays.
        unique: no element is selected twice.
    """

    items: list[Any]
    shape: Shape
    arrays: list[Array]
    unique: bool

    @property
    def is_window(self) -> bool:
        return not any(x.aval.ndim for x in self.arrays)

    def array_entries(self, wrapped: bool = True) -> list[tuple[Array, int, int, int, bool]]:
        """Its arrays, as `check_indices` takes them."""
        items = enumerate(item for item in self.items if item is not None and item is not ...)
        return [(x, d, self.shape[d], 1, wrapped) for d, x in items if isinstance(x, Array)]


class Box(NamedTuple):
    """The box around what an index without array axes selects, and the selection's shape."""

    starts: list[Any]
    sizes: Shape
    strides: Shape
    reversed_axes: Shape
    shape: Shape


class Windows(NamedTuple):
    """A gather that reads any index. `shape` is its result's; `final_shape` adds the new axes."""

    indices: Array
    numbers: GatherDimensionNumbers
    sizes: Shape
    shape: Shape
    final_shape: Shape


def index_array(item: Any) -> Array:
    """An array from one, or from nested sequences that may hold traced values."""
    if not isinstance(item, (list, tuple, range)):
        return as_array(item)
    x = asarray(item)
    return x if x.size else from_numpy(np.zeros(x.shape, int))


def _invalid(item: Any) -> Exception:
    return IndexError(
        "Only integers, slices, `...`, None and integer or boolean arrays are valid indices, got "
        f"{item!r:.60}."
    )


def _classify(item: Any) -> Any:
    """An `int`, a NumPy mask or an integer `Array`."""
    if isinstance(item, (bool, np.bool_)):
        return np.asarray(item)
    if isinstance(item, (int, np.integer)):
        return int(item)
    if not is_array_like(item) and not isinstance(item, (list, tuple, range)):
        if hasattr(item, "__array__"):
            return _classify(np.asarray(item))
        if hasattr(item, "__index__"):
            return operator.index(item)
        raise _invalid(item)
    x = index_array(item)
    if x.aval.kind in "iu":
        return x
    if x.aval.kind != "b":
        raise with_line(
            TypeError(
                f"An indexer must have integer or boolean type, got {x.aval}. Use astype(int)."
            )
        )
    mask = x._known()
    if mask is None:
        raise NonConcreteBooleanIndexError(
            f"Array boolean indices must be concrete, since they decide the result's shape. At "
            f"{describe(user_source())}, {cast(Tracer, x)._status()}\n"
            "Use xlafront.numpy.where(mask, x, y), or nonzero with size=."
        )
    return mask


def _whole(size: Size) -> Span:
    return Span(0, size, 1)


def _symbolic_span(item: slice, size: Size) -> Span:
    """Python's rules for slices. The sign of each bound must be known."""
    step = 1 if item.step is None else as_size(item.step)
    if step == 0:
        raise ValueError("slice step cannot be zero")
    first, last = (0, size) if step > 0 else (-1, size - 1)

    def bound(given: Any, default: Size) -> tuple[Size, Size, Size]:
        """The position; then that, limited only from below, and only from above."""
        if given is None:
            return default, default, default
        given = as_size(given)
        if given < 0:
            return max_dim(given + size, first), max_dim(given + size, first), given + size
        return min_dim(given, last), given, min_dim(given, last)

    start, stop = map(bound, (item.start, item.stop), (first, last) if step > 0 else (last, first))
    # Without the limits that cannot matter, `x[2:]` and `x[:-2]` get the same length.
    ends = (start[1], stop[2]) if step > 0 else (start[2], stop[1])
    return Span(start[0], steps_between(*ends, step), step)


def _position(item: Size, size: Size, wrap: bool, strict: bool) -> Any:
    """An integer where it or its axis is symbolic. If it may be out of bounds, it is an array."""
    if wrap and item < 0:
        item += size
    if type(item) is int and item >= 0 and surely_above(size, item):
        return item
    if strict and (surely_at_least(item, size) or surely_above(0, item)):
        raise IndexError(f"index {item} is out of bounds for an axis with size {size}")
    return size_value_p.bind(size=item, aval=INDEX, below=size if strict else None)


def _span(item: slice, size: Size) -> Span:
    try:
        start, stop, step = item.indices(size)
        return Span(start, len(range(start, stop, step)), step)
    except TypeError:
        for part in (item.start, item.stop, item.step):
            if isinstance(part, Tracer):
                raise IndexError(
                    "Array slice indices must have static start/stop/step. At "
                    f"{describe(user_source())}, {part._status()}\nFor a window of fixed size at "
                    "a traced position, use lax.dynamic_slice or dynamic_update_slice."
                ) from None
        if any_symbolic(size, item.start, item.stop, item.step):
            return _symbolic_span(item, size)
        raise


def _mask_positions(mask: np.ndarray, shape: list[int], axis: int) -> list[Array]:
    """The integer arrays that stand for a mask. A scalar one inserts its axis in `shape`."""
    if not mask.ndim:
        shape.insert(axis, 1)
        mask = mask[None]
    expected = tuple(shape[axis : axis + mask.ndim])
    if any(size not in (0, wanted) for size, wanted in zip(mask.shape, expected, strict=True)):
        raise IndexError(
            f"boolean index did not match shape of indexed array at axis {axis}: got "
            f"{mask.shape}, expected {expected}"
        )
    return [from_numpy(positions, index_dtype(expected)) for positions in mask.nonzero()]


def _selects_once(item: int | Array, size: int, shapes: Sequence[Shape]) -> bool:
    """Whether a constant among index arrays of these shapes keeps all their selections apart."""
    if isinstance(item, int) or type(size) is Dim or any(shape != item.shape for shape in shapes):
        return False
    values = np.sort(np.asarray(item), axis=None)
    return bool(((values >= 0) & (values < size)).all() and (values[1:] != values[:-1]).all())


def parse(index: Any, shape: Shape, strict: bool = True, wrap: bool = True) -> Index:
    """Check an index. Unless `strict`, an integer out of bounds is left to the gather's mode."""
    given = list(index) if isinstance(index, tuple) else [index]
    free, ellipses, arrays = len(shape), 0, []
    for position, item in enumerate(given):
        if type(item) in (int, slice, Dim):
            free -= 1
        elif item is ...:
            ellipses += 1
        elif item is not None:
            item = given[position] = _classify(item)
            free -= item.ndim if type(item) is np.ndarray else 1
            if isinstance(item, Array):
                arrays.append(item)
    if ellipses > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    if free < 0:
        raise IndexError(
            f"Too many indices: array is {len(shape)}-dimensional, but {len(shape) - free} were "
            "indexed."
        )
    unique = not arrays or not any(x.aval.size not in (0, 1) for x in arrays)
    shapes = () if unique else [x.aval.shape for x in arrays if x.aval.size != 1]
    dtype = index_dtype(shape, arrays) if arrays else None
    items: list[Any] = []
    sizes, axis, arrays = list(shape), 0, []
    for item in given:
        if type(item) is slice:
            items.append(_span(item, sizes[axis]))
            axis += 1
        elif item is None:
            items.append(None)
        elif item is ...:
            items += [..., *map(_whole, sizes[axis : axis + free])]
            axis += free
        elif type(item) is Dim or (type(item) is int and type(sizes[axis]) is Dim):
            items.append(position := _position(item, sizes[axis], wrap, strict))
            arrays += [position] * (type(position) is not int)
            axis += 1
        elif type(item) is int and -sizes[axis] * wrap <= item < sizes[axis]:
            items.append(item % sizes[axis])
            axis += 1
        elif type(item) is int and strict:
            raise IndexError(
                f"index {item} is out of bounds for axis {axis} with size {sizes[axis]}"
            )
        else:
            dtype = dtype or index_dtype(shape)
            if type(item) is np.ndarray:
                new = [as_index(x, dtype) for x in _mask_positions(item, sizes, axis)]
            else:
                new = [as_index(item, dtype, sizes[axis] * wrap)]
                if not unique and isinstance(new[0], Tracer) and not isinstance(item, Tracer):
                    unique = _selects_once(item, sizes[axis], shapes)
            items += new
            arrays += new
            axis += len(new)
    items += map(_whole, sizes[axis:])
    return Index(items, tuple(sizes), arrays, unique)


def window(index: Index) -> Box:
    starts: list[Any] = []
    sizes, strides, shape = [], [], []
    reversed_axes: Shape = ()
    for item in index.items:
        if type(item) is Span:
            start, count, step = item
            shape.append(count)
            if count in (0, 1):
                start, step = start if count else 0, 1
            elif step < 0:
                start, step = start + 1 - dilated(count, -step), -step
                reversed_axes = (*reversed_axes, len(starts))
            starts.append(start)
            sizes.append(dilated(count, step))
            strides.append(step)
        elif item is None:
            shape.append(1)
        elif item is not ...:
            starts.append(item)
            sizes.append(1)
            strides.append(1)
    return Box(starts, tuple(sizes), tuple(strides), reversed_axes, tuple(shape))


def windows(index: Index) -> Windows:
    """Contiguous slices become windows. Arrays, and slices with steps, become indices."""
    items = index.items
    dtype = index_dtype(index.shape, index.arrays)
    try:
        block = broadcast_shapes(*[x.aval.shape for x in index.arrays])
    except ValueError:
        shapes = " ".join(str(x.shape) for x in index.arrays)
        raise IndexError(f"Incompatible shapes for broadcasting the indices: {shapes}") from None
    # The arrays' axes replace them if they stand together, and otherwise go first.
    advanced = [p for p, item in enumerate(items) if type(item) is int or isinstance(item, Array)]
    together = advanced and advanced[-1] - advanced[0] == len(advanced) - 1
    block_at = advanced[0] if together else 0

    shape: list[int] = []
    final_shape: list[int] = []
    batch: list[int] = []
    sizes: list[int] = []
    offsets, collapsed, block_end = [], [], 0
    components: dict[int, tuple[Array, int]] = {}  # And where its axes end in the batch.
    for position, item in enumerate(items):
        axis = len(sizes)
        if position == block_at:
            shape, final_shape, batch = [*shape, *block], [*final_shape, *block], [*batch, *block]
            block_end = len(batch)
        if item is None:
            final_shape.append(1)
        elif type(item) is Span:
            count = item.length
            if item.step == 1 or count in (0, 1):
                offsets.append(len(shape))
                sizes.append(count)
                if count and item.start:
                    components[axis] = as_index(item.start, dtype), 0
            else:
                batch.append(count)
                collapsed.append(axis)
                sizes.append(1)
                steps = iota_p.bind(dtype=dtype, shape=(count,), dimension=0) * item.step
                components[axis] = steps + item.start, len(batch)
            shape.append(count)
            final_shape.append(count)
        elif item is not ...:
            collapsed.append(axis)
            sizes.append(1)
            components[axis] = as_index(item, dtype), block_end
    columns = [
        broadcast_in_dim(x, (*batch, 1), range(end - x.aval.ndim, end))
        for x, end in components.values()
    ]
    numbers = GatherDimensionNumbers(tuple(offsets), tuple(collapsed), tuple(components))
    indices = concatenate(columns, -1) if columns else filled(ShapedArray((0,), dtype), 0)
    return Windows(indices, numbers, tuple(sizes), tuple(shape), tuple(final_shape))
