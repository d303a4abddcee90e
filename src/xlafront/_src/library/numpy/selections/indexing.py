"""Reading and writing through an index that has a traced mask or a traced slice."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from xlafront._src.library.numpy.conversion import asarray
from xlafront._src.library.numpy.selections.extents import (
    Extent,
    Inside,
    Require,
    of_mask,
    of_slice,
)
from xlafront._src.library.numpy.selections.selected import Selected, laid_out, selected
from xlafront._src.ops.effects.callbacks import raise_when
from xlafront._src.ops.index.dynamic_slicing import dynamic_slice, dynamic_update_slice
from xlafront._src.ops.pointwise.elementwise import convert, select
from xlafront._src.ops.shape.broadcasting import broadcast_to
from xlafront._src.ops.shape.shapes import reshape
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array
from xlafront._src.values.types import Shape

_ALL = slice(None)


def _is_traced(x: Any) -> bool:
    return isinstance(x, Array) and x._known() is None


def _is_traced_slice(item: Any) -> bool:
    return type(item) is slice and any(map(_is_traced, (item.start, item.stop, item.step)))


def _is_traced_mask(item: Any) -> bool:
    return _is_traced(item) and item.aval.kind == "b" and item.ndim > 0


def _items(index: Any) -> list[Any]:
    return list(index) if type(index) is tuple else [index]


def selects(index: Any) -> bool:
    """Whether the size of what it reads depends on traced values."""
    is_one = lambda x: type(x) in (Inside, Selected) or _is_traced_slice(x) or _is_traced_mask(x)
    return any(map(is_one, _items(index)))


class _Plan(NamedTuple):
    """An ordinary index into an array of `shape`, then a window, and what is selected of that."""

    shape: Shape
    items: tuple[Any, ...]
    windows: dict[int, tuple[Array, int]]
    extents: tuple[Extent | None, ...]

    def corner(self, region: Array) -> list[Any]:
        whole = dtypes.default_int()
        starts = {axis: convert(start, whole) for axis, (start, _) in self.windows.items()}
        return [starts.get(axis, 0) for axis in range(region.ndim)]

    def window(self, region: Array) -> Array:
        if not self.windows:
            return region
        sizes = [self.windows.get(axis, (0, size))[1] for axis, size in enumerate(region.shape)]
        return dynamic_slice(region, self.corner(region), sizes, allow_negative_indices=False)


def _backwards(item: slice) -> slice:
    """The slice that selects the same from the reversed axis."""
    mirrored = lambda bound: None if bound is None else -1 - bound
    return slice(mirrored(item.start), mirrored(item.stop), -item.step)


def _plan(shape: Shape, index: Any, require: Require) -> _Plan:
    items = _items(index)
    width = lambda x: 0 if x is None or x is ... else x.ndim if _is_traced_mask(x) else 1
    at = next((i for i, x in enumerate(items) if x is ...), len(items))
    if (free := len(shape) - sum(map(width, items))) < 0:
        raise IndexError(f"Too many indices for an array of shape {shape}.")
    items[at : at + 1] = [_ALL] * free
    sizes, plain, windows = list(shape), [], {}
    extents: list[Extent | None] = []
    axis, picks = 0, []  # `picks` are the positions of what NumPy calls advanced indices.
    for position, item in enumerate(items):
        extent, replaced = None, _ALL
        if type(item) is Inside:
            windows[len(extents)] = item.start, item.length
        elif _is_traced_slice(item):
            item = slice(
                *(
                    x if _is_traced(x) or x is None else int(x)
                    for x in (item.start, item.stop, item.step)
                )
            )
            if type(item.step) is int and item.step <= 0:
                item, replaced = _backwards(item), slice(None, None, -1 if item.step else 0)
            extent, offset = of_slice(item, sizes[axis], require)
            if offset is not None:
                windows[len(extents)] = offset, len(extent)
        elif _is_traced_mask(item):
            if item.shape != (expected := tuple(sizes[axis : axis + item.ndim])):
                raise IndexError(
                    f"boolean index did not match shape of indexed array at axis {axis}: got "
                    f"{item.shape}, expected {expected}"
                )
            sizes[axis : axis + item.ndim] = [item.size]
            extent = of_mask(item, require)
            picks.append(position)
        else:
            replaced = item
            picks += [position] * (item is not None and type(item) is not slice)
        plain.append(replaced)
        axis += item is not None
        if replaced is None or type(replaced) is slice:
            extents.append(extent)
    is_scalar = lambda x: (
        np.ndim(x) == 0 and np.result_type(getattr(x, "dtype", type(x))).kind != "b"
    )
    arrays = [items[position] for position in picks if not is_scalar(items[position])]
    is_apart = bool(arrays) and picks[-1] - picks[0] >= len(picks)
    if len(arrays) > 1 or is_apart or not all(map(_is_traced_mask, arrays)):
        found = next((extent for extent in extents if extent is not None), None)
        raise (
            IndexError("A traced slice cannot stand beside index arrays.")
            if found is None
            else found.complaint()
        )
    return _Plan(tuple(sizes), tuple(plain), windows, tuple(extents))


def _by_selected_positions(index: Any) -> tuple[Selected, tuple[Any, ...]] | None:
    """If it begins with selections of integers, all alike: one of them, and its data."""
    items = _items(index)
    found = [x for x in items if type(x) is Selected]
    if not found:
        return None
    datas = [laid_out(x, found[0].extents) if type(x) is Selected else x for x in items]
    rest = items[len(found) :]
    is_plain = all(type(x) in (int, slice) and not _is_traced_slice(x) for x in rest)
    if found[0].dtype.kind == "b" or not is_plain or any(x is None for x in datas):
        found[0].refuse()
    return found[0], tuple(datas)


def read_selection(x: Array, index: Any, require: Require = raise_when) -> Any:
    if found := _by_selected_positions(index):
        data = x[found[1]]
        return Selected(data, found[0].extents + (None,) * (data.ndim - found[0].ndim))
    plan = _plan(x.shape, index, require)
    return selected(plan.window(reshape(x, plan.shape)[plan.items]), plan.extents)


def write_selection(
    x: Array,
    index: Any,
    values: Any,
    combine: Callable[[Array, Array], Array],
    require: Require = raise_when,
) -> Array:
    """`x`, with `combine(old, values)` in place of what the index selects."""
    old = read_selection(x, index, require) if _by_selected_positions(index) else None
    if old is None:
        plan = _plan(x.shape, index, require)
        whole = reshape(x, plan.shape)
        region = whole[plan.items]
        old = Selected(plan.window(region), plan.extents)
    new = laid_out(values if type(values) is Selected else asarray(values), old.extents)
    if new is None and type(values) is Selected:
        new = laid_out(values.__jax_array__(), old.extents)
    if new is None:
        raise old.complaint()
    if found := _by_selected_positions(index):
        new = convert(broadcast_to(combine(old.data, new), old.data.shape), x.dtype, x.weak_type)
        first = select(found[0].mask(), found[1][0], len(x))  # What is not selected is dropped.
        return x.at[(first, *found[1][1:])].set(new, mode="drop")
    new = convert(combine(old.data, new), x.dtype, x.weak_type)
    new = select(old.mask(), new, old.data) if any(e is not None for e in old.extents) else new
    if new.shape != old.data.shape:
        new = broadcast_to(old.data.at[...].set(new), old.data.shape)
    if plan.windows:
        new = dynamic_update_slice(region, new, plan.corner(region), allow_negative_indices=False)
    return reshape(whole.at[plan.items].set(new), x.shape)
