"""Joining arrays, and splitting them."""

import itertools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from xlafront._src.api.staging.composite import composite
from xlafront._src.core.trace import concrete_value
from xlafront._src.library.numpy.conversion import astype
from xlafront._src.library.numpy.promotion import is_large, operand, promote, refuse_out
from xlafront._src.library.numpy.shapes import atleast_1d, atleast_2d, atleast_3d, ravel, reshape
from xlafront._src.ops.shape import layout, slicing
from xlafront._src.ops.shape.shapes import move_axis
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.dtypes import DTypeLike
from xlafront._src.values.exports import checks_as
from xlafront._src.values.sizes.dims import any_symbolic, max_dim, min_dim, surely_at_least
from xlafront._src.values.types import as_axis

Arrays = Sequence[ArrayLike] | Array | np.ndarray


def _in_one_dtype(name: str, arrays: Any, dtype: DTypeLike) -> list[Array]:
    if not len(arrays):
        raise ValueError(f"Need at least one array to {name}.")
    if dtype is None:
        return promote(name, *arrays)
    return [astype(operand(name, x), dtype) for x in arrays]


def _rows(name: str, arrays: Arrays) -> Sequence[Any]:
    return unstack(operand(name, arrays)) if isinstance(arrays, (Array, np.ndarray)) else arrays


def concatenate(arrays: Arrays, axis: int | None = 0, dtype: DTypeLike = None) -> Array:
    """Join arrays along an existing axis, or flattened if `axis` is None."""
    if isinstance(arrays, (Array, np.ndarray)):
        x = operand("concatenate", arrays) if dtype is None else astype(arrays, dtype)
        if axis is None:
            return ravel(x)
        axis = as_axis(axis, max(x.ndim - 1, 0))
        return layout.collapse(move_axis(x, 0, axis), axis, axis + 2)
    xs = _in_one_dtype("concatenate", arrays, dtype)
    if axis is None:
        return slicing.concatenate([ravel(x) for x in xs], 0)
    if not xs[0].aval.ndim:
        raise ValueError("Zero-dimensional arrays cannot be concatenated. Use stack.")
    return slicing.concatenate(xs, axis)


@checks_as("concatenate")
def concat(arrays: Arrays, /, *, axis: int | None = 0) -> Array:
    """The Array API's name for `concatenate`."""
    return concatenate(arrays, axis)


def stack(arrays: Arrays, axis: int = 0, out: None = None, dtype: DTypeLike = None) -> Array:
    """Join arrays of one shape along a new axis."""
    refuse_out("stack", out)
    if isinstance(arrays, (Array, np.ndarray)):
        x = operand("stack", arrays) if dtype is None else astype(arrays, dtype)
        return move_axis(x, 0, as_axis(axis, x.ndim))
    parts = _in_one_dtype("stack", arrays, dtype)
    return (_stack_in_one_pass if any(map(is_large, parts)) else layout.stack)(parts, axis)


_stack_in_one_pass = composite("axis")(layout.stack)


def unstack(x: ArrayLike, /, *, axis: int = 0) -> tuple[Array, ...]:
    """The slices along an axis, without that axis."""
    return layout.unstack(operand("unstack", x), axis)


@checks_as("concatenate")
def vstack(tup: Arrays, dtype: DTypeLike = None) -> Array:
    """Join along the first axis. Vectors count as rows."""
    return concatenate([atleast_2d(x) for x in _rows("vstack", tup)], 0, dtype)


@checks_as("concatenate")
def hstack(tup: Arrays, dtype: DTypeLike = None) -> Array:
    """Join along the second axis, or vectors end to end."""
    xs = [atleast_1d(x) for x in _rows("hstack", tup)]
    return concatenate(xs, 1 if xs and xs[0].ndim > 1 else 0, dtype)


@checks_as("concatenate")
def dstack(tup: Arrays, dtype: DTypeLike = None) -> Array:
    """Join along the third axis."""
    return concatenate([atleast_3d(x) for x in _rows("dstack", tup)], 2, dtype)


@checks_as("concatenate")
def column_stack(tup: Arrays) -> Array:
    """Join along the second axis. Vectors count as columns."""
    xs = [operand("column_stack", x) for x in _rows("column_stack", tup)]
    return concatenate([x if x.ndim > 1 else reshape(x, (x.size, 1)) for x in xs], 1)


@checks_as("concatenate")
def append(arr: ArrayLike, values: ArrayLike, axis: int | None = None) -> Array:
    """`arr` followed by `values`; both are flattened if `axis` is None."""
    return concatenate([arr, values], axis)


def _block(nest: Any) -> tuple[Array, int]:
    """The assembled array, and the depth of its lists."""
    if isinstance(nest, tuple) or (isinstance(nest, list) and not nest):
        raise ValueError(f"block arranges arrays in lists that are not empty, got {nest!r:.60}.")
    if not isinstance(nest, list):
        return operand("block", nest), 0
    parts, depths = zip(*map(_block, nest), strict=True)
    if len(set(depths)) > 1:
        raise ValueError("block needs all its arrays at the same depth of nesting.")
    depth = depths[0] + 1
    rank = max(depth, *(x.ndim for x in parts))
    return concatenate([layout.broadcast_to_rank(x, rank) for x in parts], -depth), depth


@checks_as("concatenate")
def block(arrays: Any) -> Array:
    """Assemble nested lists of blocks. The innermost lists run along the last axis."""
    return _block(arrays)[0]


def _split(name: str, ary: ArrayLike, where: Any, axis: int, rank: int = 1) -> list[Array]:
    x = operand(name, ary)
    if x.ndim < rank:
        raise ValueError(f"{name} needs at least {rank} axes, got shape {x.shape}.")
    length = x.shape[as_axis(axis, x.ndim)]
    known = lambda value: concrete_value(value, name) if isinstance(value, Array) else value
    where = known(where)
    if isinstance(where, (list, tuple, range)) or np.ndim(where):
        cuts = [cut if any_symbolic(cut) else int(known(cut)) for cut in where]
        cuts = [max_dim(length + cut, 0) if cut < 0 else min_dim(cut, length) for cut in cuts]
        spans = list(itertools.pairwise([0, *cuts, length]))
        if not all(surely_at_least(b, a) for a, b in spans):  # The pieces may overlap.
            return [slicing.slice_in_dim(x, a, max_dim(a, b), axis=axis) for a, b in spans]
        return slicing.split(x, [b - a for a, b in spans], axis)
    count = operator.index(where)
    if count < 1:
        raise ValueError(f"{name} needs at least one section, got {count}.")
    size, longer = divmod(length, count)
    if longer and name != "array_split":
        raise ValueError(f"array split does not result in an equal division: {length} by {count}.")
    if not any_symbolic(length):
        return slicing.split(x, [size + 1] * longer + [size] * (count - longer), axis)
    cuts = [i * size + min_dim(i, longer) for i in range(count)]
    return slicing.split(x, [b - a for a, b in itertools.pairwise([*cuts, length])], axis)


def split(ary: ArrayLike, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    """Cut into equal sections, or at the given indices."""
    return _split("split", ary, indices_or_sections, axis)


def array_split(ary: ArrayLike, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    """`split`, but the first sections may be one element longer than the rest."""
    return _split("array_split", ary, indices_or_sections, axis)


def vsplit(ary: ArrayLike, indices_or_sections: Any) -> list[Array]:
    """`split` along the first axis."""
    return _split("vsplit", ary, indices_or_sections, 0)


def hsplit(ary: ArrayLike, indices_or_sections: Any) -> list[Array]:
    """`split` along the second axis, or the only one."""
    x = operand("hsplit", ary)
    return _split("hsplit", x, indices_or_sections, int(x.ndim > 1))


def dsplit(ary: ArrayLike, indices_or_sections: Any) -> list[Array]:
    """`split` along the third axis."""
    return _split("dsplit", ary, indices_or_sections, 2, rank=3)
