"""`x[index]`."""

import functools
import math
import operator
from typing import Any

import numpy as np

from xlafront._src.base.config import local
from xlafront._src.core.stage import evaluates_eagerly
from xlafront._src.library.numpy.index.expressions import Index, Span, parse, window, windows
from xlafront._src.library.numpy.selections.indexing import read_selection, selects
from xlafront._src.ops.index.dynamic_slicing import dynamic_slice
from xlafront._src.ops.index.gather import default_fill, gather
from xlafront._src.ops.index.index_checks import check_indices
from xlafront._src.ops.index.index_maps import FILL_OR_DROP, ONE_HOT, GatherScatterMode
from xlafront._src.ops.pointwise.elementwise import convert, operands, select
from xlafront._src.ops.shape.broadcasting import broadcast_to, filled
from xlafront._src.ops.shape.shapes import reshape, reshape_p, rev
from xlafront._src.ops.shape.slicing import slice_p
from xlafront._src.run.eager import EVAL
from xlafront._src.run.host import is_at_hand, numpy_is_allowed
from xlafront._src.transforms.jvp import JVPTracer
from xlafront._src.values.aliases import aliased
from xlafront._src.values.array import SMALL, Array, ConcreteArray, from_host
from xlafront._src.values.convert import from_numpy
from xlafront._src.values.exports import library_function

_BASIC = frozenset([int, slice, type(None), type(...)])


def getitem(x: Array, index: Any) -> Array:
    """NumPy's indexing. An integer out of bounds raises; an array of them is clamped."""
    if type(x) is ConcreteArray and local.trace is EVAL and is_at_hand(x):
        basic = _BASIC.issuperset(map(type, index if type(index) is tuple else (index,)))
        if basic and numpy_is_allowed():
            return _read_on_host(x, index)
    if local.settings.is_strict:
        return _read_strictly(x, index)
    try:
        parsed = parse(index, x.aval.shape)
    except IndexError:
        if not selects(index):
            raise
        return read_selection(x, index)
    part = read(_without_rows(x, index) if type(x) is not ConcreteArray else x, parsed)
    return aliased(x) if part is x else part


def _without_rows(x: Array, index: Any) -> Array:
    """What a known mask leaves out cannot poison a gradient, as if the mask were traced."""
    is_mask = isinstance(index, (Array, np.ndarray)) and index.dtype == bool and index.ndim > 0
    if not is_mask or type(x) is not JVPTracer or index.shape != x.shape[: index.ndim]:
        return x
    return select(reshape(index, (*index.shape, *[1] * (x.ndim - index.ndim))), x, 0)


@functools.partial(library_function, name="a read")
def _read_strictly(x: Array, index: Any) -> Array:
    if selects(index):
        return read_selection(x, index)
    parsed = parse(index, x.aval.shape)
    if local.settings.debug_indices:
        check_indices("a read", parsed.array_entries())
    return read(x, parsed)


def _read_on_host(x: ConcreteArray, index: Any) -> Array:
    """Every position would otherwise be planned, or even compiled, as an operation of its own."""
    aval, part = x.aval, np.asarray(x._known()[index])
    if part.size > SMALL and aval.kind != "0":
        return from_numpy(part, aval.dtype, aval.weak_type)
    return from_host(part.copy(), aval.update(part.shape))


def read(
    x: Array,
    index: Index,
    mode: GatherScatterMode | None = None,
    fill_value: Any = None,
    unique_indices: bool = False,
    indices_are_sorted: bool = False,
    by_gather: bool = False,
) -> Array:
    fills = mode is FILL_OR_DROP or mode is ONE_HOT
    if not index.arrays and not by_gather:
        return _read_window(x, index)
    if index.is_window and x.aval.size and not fills and not by_gather:
        return _read_window(x, index)
    indices, numbers, sizes, shape, final_shape = windows(index)
    if not x.aval.size or not math.prod(shape):
        return read_nothing(x, final_shape, mode, fill_value)
    result = gather(
        reshape(x, index.shape),
        indices,
        numbers,
        sizes,
        unique_indices=unique_indices or index.unique,
        indices_are_sorted=indices_are_sorted and has_no_steps(index),
        mode=mode,
        fill_value=fill_value,
    )
    return reshape(result, final_shape)


def has_no_steps(index: Index) -> bool:
    """Whether sorted arrays make sorted index vectors: a slice with a step adds indices."""
    return all(item.step == 1 for item in index.items if type(item) is Span)


def read_nothing(x: Array, shape: Any, mode: GatherScatterMode | None, fill_value: Any) -> Array:
    """The result of a read that finds no element, since it wants none or there is none."""
    if not math.prod(shape) or mode is ONE_HOT:
        return filled(x.aval.update(shape), 0)
    if mode is not FILL_OR_DROP:
        raise IndexError(f"Every index is out of bounds for an axis of size 0, in {x.aval}.")
    if fill_value is None:
        return filled(x.aval.update(shape), default_fill(x.dtype))
    return broadcast_to(convert(operands(x, fill_value)[1], x.dtype, x.weak_type), shape)


def _read_window(x: Array, index: Index) -> Array:
    starts, sizes, strides, reversed_axes, shape = window(index)
    # Evaluated eagerly, a large slice compiles once for all positions if they are operands.
    if index.arrays or (any(starts) and evaluates_eagerly() and x.aval.size > SMALL):
        x = dynamic_slice(x, starts, sizes, allow_negative_indices=False)
        starts = [0] * len(starts)
    if sizes != x.aval.shape or strides.count(1) < len(strides):
        limits = tuple(map(operator.add, starts, sizes))
        x = slice_p.bind(x, start_indices=tuple(starts), limit_indices=limits, strides=strides)
    if reversed_axes:
        x = rev(x, reversed_axes)
    return x if x.aval.shape == shape else reshape_p.bind(x, new_sizes=shape)
