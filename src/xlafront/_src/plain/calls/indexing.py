"""Reading and writing arrays by index, with NumPy's views and NumPy's errors."""

from typing import Any, NamedTuple

import numpy as np

from xlafront._src.library.numpy.index.updates import fit
from xlafront._src.library.numpy.selections.extents import Inside, Require
from xlafront._src.library.numpy.selections.indexing import read_selection, selects, write_selection
from xlafront._src.library.numpy.selections.origins import difference
from xlafront._src.library.numpy.selections.selected import Selected, laid_out
from xlafront._src.ops.pointwise.elementwise import convert, select
from xlafront._src.plain.calls.arithmetic import raise_like
from xlafront._src.plain.calls.stacking import stacked
from xlafront._src.plain.state.failures import fail, require
from xlafront._src.plain.state.reading import frozen, has_traced, load, mapped
from xlafront._src.plain.state.session import current, refuse, root_of
from xlafront._src.plain.state.values import (
    Cell,
    Mutable,
    Scalar,
    Step,
    Wide,
    bounds_of,
    data_of,
    is_traced,
    kind_of,
    raw,
    wrap,
)
from xlafront._src.plain.state.views import perhaps_shared, shadow
from xlafront._src.values.array import Array
from xlafront._src.values.convert import as_array, literal

_NOT_AN_INDEX = (
    "only integers, slices (`:`), ellipsis (`...`), numpy.newaxis (`None`) and integer or boolean "
    "arrays are valid indices"
)


class Index(NamedTuple):
    """An index whose integers lie in their axes, unless an error has been recorded.

    Attributes:
        is_basic: NumPy gives a view for it.
        require: how its selections check their sizes.
    """

    items: tuple[Any, ...]
    is_basic: bool
    require: Require = require

    def read(self, x: Any) -> Any:
        if selects(self.items):
            return read_selection(x, self.items, self.require)
        if any(isinstance(item, Array) for item in self.items):
            return x.at[self.items].get(mode="clip", wrap_negative_indices=False)
        return x[self.items]

    def write(self, x: Any, values: Any) -> Array:
        if selects(self.items):
            return write_selection(x, self.items, values, lambda _, new: new, self.require)
        return x.at[self.items].set(values, mode="clip", wrap_negative_indices=False)  # type: ignore[no-any-return]

    def on_numpy(self, x: np.ndarray) -> np.ndarray:
        def at_start(item: Any) -> Any:
            return slice(item.length) if type(item) is Inside else 0 if is_traced(item) else item

        return x[tuple(map(at_start, self.items))]  # type: ignore[no-any-return]

    def step(self) -> Step:
        return Step(self.read, self.write, self.on_numpy, self.items)


def _out_of_bounds(axis: int, size: int) -> Any:
    return lambda i: IndexError(f"index {i} is out of bounds for axis {axis} with size {size}")


def checked_position(item: Any, axis: int, size: int) -> Any:
    """Checked, and counted from the start."""
    error = _out_of_bounds(axis, size)
    if not is_traced(item):
        item = np.asarray(item)
        if (outside := item[(item < -size) | (item >= size)]).size:
            raise error(outside[0])
        item = np.where(item < 0, item.astype(np.intp) + size, item)
        return item if item.ndim else int(item)
    low, high = bounds_of(item) or (-size - 1, size)
    value = raw(item)
    data = data_of(value)
    data = convert(data, np.dtype(np.int32)) if data.dtype.itemsize < 4 else data
    if (low < -size or high >= size) and data.size:
        outside = (
            data >= size
            if low >= -size or data.aval.kind == "u"
            else (data < -size) | (data >= size)
        )
        outside = outside & value.mask() if type(value) is Selected else outside
        if data.ndim:
            fail(IndexError, outside.any(), error, data.ravel()[outside.ravel().argmax()])
        else:
            fail(IndexError, outside, error, data)
    if not size and data.size:
        refuse("An empty array is indexed by a traced value.")
    data = select(data < 0, data + size, data) if low < 0 and data.aval.kind == "i" else data
    return Selected(data, value.extents) if type(value) is Selected else data


def _must_unroll(*_: Any) -> None:
    refuse("This slice is shorter at the end of its axis.")


def _slice(item: slice, size: int) -> tuple[Any, bool]:
    """Also says whether it has one length, except that it is known to reach beyond its axis."""
    start, stop = bounds_of(item.start), bounds_of(item.stop)
    found = frozen(item)
    if start and stop and item.step is None and is_traced(item.start) and is_traced(item.stop):
        length = difference(found.stop, found.start)
        if length is not None and length >= 0:
            is_inside = start[0] >= 0 and stop[1] <= size and length <= size
            return (Inside(found.start, length), False) if is_inside else (found, True)
    return found, False


def _classified(item: Any) -> Any:
    item = load(item)
    if isinstance(item, (list, tuple, range)):
        item = (
            wrap(stacked(item)) if has_traced(item) else np.array(item, None if len(item) else int)
        )
    elif isinstance(item, Array) and not is_traced(item):
        item = np.asarray(item)
    elif item is not None and item is not ... and not is_traced(item) and type(item) is not slice:
        item = np.asarray(
            item.__index__() if isinstance(item, int) and type(item) is not bool else item
        )
    return item


def prepared(index: Any, shape: tuple[int, ...]) -> Index:
    given = index if isinstance(index, tuple) else (index,)
    items = [_classified(x) for x in given]
    is_array = lambda x: x is not None and x is not ... and type(x) is not slice
    kinds = [data_of(x).dtype.kind if is_array(x) else None for x in items]
    if any(kind and kind not in "iub" for kind in kinds):
        if any(isinstance(x, Scalar) and kind == "f" for x, kind in zip(items, kinds, strict=True)):
            refuse("This index is a float. An integer becomes one if it is a float on any path.")
        raise IndexError(_NOT_AN_INDEX)
    widths = [
        data_of(x).ndim if kind == "b" else int(x is not None and x is not ...)
        for x, kind in zip(items, kinds, strict=True)
    ]
    if (free := len(shape) - sum(widths)) < 0:
        raise IndexError(
            f"too many indices for array: array is {len(shape)}-dimensional, but {sum(widths)} "
            "were indexed"
        )
    axis, found = 0, []
    is_basic = not any(isinstance(x, (np.ndarray, Mutable)) for x in given)
    check: Require = require
    for item, kind, width in zip(items, kinds, widths, strict=True):
        is_basic = is_basic and kind != "b" and not (kind and data_of(item).ndim)
        if type(item) is slice:
            item, is_clipped = _slice(item, shape[axis])
            check = _must_unroll if is_clipped and current().may_unroll else check
        elif kind == "b":
            item = raw(item) if is_traced(item) else item
            if is_traced(item) and not item.ndim:
                refuse("A traced boolean scalar cannot be an index.")
        elif kind:
            item = checked_position(item, axis, shape[axis])
        found.append(item)
        axis += free if item is ... else width
    return Index(tuple(found), is_basic, check)


def row_of(cell: Cell, position: int) -> Mutable:
    return Mutable(cell, (Index((position,), True).step(),))


def _view(x: Mutable, index: Index) -> Mutable:
    """`a[i][j]` becomes `a[i, j]`, so that a write does not copy the row."""
    before = x.steps[-1].items if x.steps else None
    if before is not None and all(type(i) is int or isinstance(i, Array) for i in before):
        return Mutable(x.cell, (*x.steps[:-1], index._replace(items=before + index.items).step()))
    return Mutable(x.cell, (*x.steps, index.step()))


def read(x: Any, index: Any) -> Any:
    """`x[index]` for any array, if it or the index is traced."""
    x = shadow(x) if isinstance(x, np.ndarray) else x
    value = raw(x)
    if type(value) is Selected:
        part = value[frozen(index)]
        return perhaps_shared(x, part) if type(x) is Mutable else part
    found = prepared(index, value.shape)
    if type(x) is not Mutable:
        return found.read(value)
    if not found.is_basic:
        part = wrap(found.read(value))
        if type(part) is Mutable:
            part.cell.is_in_order = len(found.items) == 1 and x.cell.is_in_order and not x.steps
        return part
    if any(type(item) is slice and is_traced(item.step) for item in found.items):
        return perhaps_shared(x, found.read(value))
    view = _view(x, found)
    is_element = not view.read().ndim and not any(item is ... for item in found.items)
    return wrap(view.read()) if is_element else view


def writable(x: Any, *operands: Any) -> Any:
    """What to write to in place of an array. A real one serves if nothing has to be taken back."""
    if not isinstance(x, np.ndarray):
        return x
    session, root = current(), root_of(x)
    is_kept = session.is_older(root) or id(root) in session.borrowed
    return shadow(x) if is_kept or has_traced(operands) else x


def _check_fits(x: Scalar, dtype: np.dtype) -> None:
    limits, bounds = np.iinfo(dtype), bounds_of(x)
    if kind_of(x) == "f":
        raise_like(x.value != x.value, ValueError, int, x)
    elif x.is_python and kind_of(x) == "i" and limits.bits < 8 * x.value.itemsize:
        is_inside = bounds and limits.min <= bounds[0] and bounds[1] <= limits.max
        is_outside = False if is_inside else (x.value < limits.min) | (x.value > limits.max)
        raise_like(is_outside, OverflowError, dtype.type, x)


def cast(values: Any, dtype: Any) -> Any:
    """What an assignment makes of a value."""
    if type(values) is Wide and dtype.kind in "fc":
        values = values.as_float()
    elif isinstance(values, Scalar) and dtype.kind in "iu":
        _check_fits(values, dtype)
    elif type(values) is int and dtype.kind != "b":
        return literal(values, dtype)
    values = stacked(values) if isinstance(values, (list, tuple, range)) else raw(values)
    if type(values) is Selected:
        return Selected(convert(values.data, dtype), values.extents)
    return convert(as_array(values), dtype)


def overwrite(x: Mutable, values: Any, name: str) -> None:
    """`x[...] = values`."""
    old = x.read()
    values = cast(mapped(lambda y: y, values), old.dtype)
    if type(old) is not Selected:
        values = fit(as_array(values), old.shape)
    elif not x.steps:
        data = laid_out(values, old.extents)
        values = old.refuse() if data is None else Selected(fit(data, old.data.shape), old.extents)
    x.write(values, name)


def write(x: Mutable, index: Any, values: Any, name: str) -> None:
    """`x[index] = values`."""
    old = x.read()
    if type(old) is Selected:
        if index is ... or (type(index) is slice and index == slice(None)):
            return overwrite(x, values, name)
        old = as_array(old)
    found = prepared(index, old.shape)
    values = cast(mapped(lambda y: y, values), old.dtype)
    if found.is_basic and type(x.read()) is not Selected:
        return _view(x, found).write(values, name)
    return x.write(found.write(old, values), name)
