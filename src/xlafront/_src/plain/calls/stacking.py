"""Arrays from nested lists, and the layout that NumPy would give a new array."""

import itertools
from typing import Any

import numpy as np

from xlafront._src.library.numpy import joining
from xlafront._src.ops.pointwise.elementwise import convert
from xlafront._src.plain.state.reading import has_traced, load, mapped
from xlafront._src.plain.state.values import Mutable, Row, Wide, constant, kind_of, raw, wrap
from xlafront._src.values.array import Array
from xlafront._src.values.convert import as_array


def _row(x: Any) -> tuple[Any, int] | None:
    """The stack that it is a row of, and its position."""
    if type(x) is Row:
        return x.stack, x.position
    index = x.steps[0].items if type(x) is Mutable and len(x.steps) == 1 else None
    if index and len(index) == 1 and type(index[0]) is int and isinstance(x.cell.value, Array):
        return x.cell.value, index[0]
    return None


def stacked(x: Any) -> Array:
    """`np.array(x)`. A run of known values, or of rows of one array, costs one operation."""
    x = load(x)
    if not isinstance(x, (list, tuple, range)):
        return as_array(raw(x))
    if not has_traced(x):
        return constant(np.array(mapped(lambda y: y, x)))
    items = [load(y) for y in x]

    def run_of(numbered: tuple[int, Any]) -> object:
        position, y = numbered
        if found := _row(y):
            return id(found[0]), found[1] - position
        return position if has_traced(y) else None

    pieces = []
    for key, group in itertools.groupby(enumerate(items), run_of):
        run = [y for _, y in group]
        if key is None:
            pieces.append(stacked(run))
        elif found := _row(run[0]):
            pieces.append(found[0][found[1] : found[1] + len(run)])
        elif type(run[0]) is Wide and any(kind_of(y) == "f" for y in items):
            pieces.append(run[0].as_float()[None])
        else:
            pieces.append(stacked(run[0])[None])
    if len({piece.shape[1:] for piece in pieces}) > 1:
        raise ValueError("setting an array element with a sequence. The shape is inhomogeneous.")
    result = joining.concatenate(pieces)
    return convert(result, result.dtype)


def as_value(x: Any) -> Any:
    """A list as the array that NumPy takes it for. Anything else stays as it is."""
    return wrap(stacked(x)) if isinstance(x, (list, tuple, range)) else x


def with_layout(result: Any, *operands: Any) -> Any:
    """NumPy keeps the order in memory of the operands, and then `reshape` may have to copy."""
    if type(result) is Mutable and result.cell.value.ndim > 1 and not result.steps:
        result.cell.is_in_order = all(map(_is_row_major, operands))
    return result


def _is_row_major(x: Any) -> bool:
    if type(x) is Mutable:
        return x.cell.is_in_order and all(step.items is not None for step in x.steps)
    return not isinstance(x, np.ndarray) or list(x.strides) == sorted(x.strides, reverse=True)
