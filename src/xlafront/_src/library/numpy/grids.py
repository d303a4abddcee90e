"""Coordinate grids, and the objects that build arrays from slice notation."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, overload

from xlafront._src.api.vmap import vmap
from xlafront._src.core.trace import concrete_value
from xlafront._src.library.numpy.conversion import array, asarray
from xlafront._src.library.numpy.joining import concatenate, stack
from xlafront._src.library.numpy.promotion import operand
from xlafront._src.library.numpy.ranges import arange, linspace
from xlafront._src.library.numpy.shapes import moveaxis, reshape
from xlafront._src.ops.shape.creation import broadcasted_iota, full
from xlafront._src.ops.shape.layout import broadcast_in_dim
from xlafront._src.ops.shape.slicing import replaced
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.dtypes import DTypeLike
from xlafront._src.values.exports import library_function
from xlafront._src.values.types import as_shape


def meshgrid(
    *xi: ArrayLike, copy: bool = True, sparse: bool = False, indexing: str = "xy"
) -> tuple[Array, ...]:
    """Spread each vector along its own axis of a common grid. No result is a view."""
    vectors = [operand("meshgrid", x) for x in xi]
    if not copy:
        raise ValueError("meshgrid cannot return views, so it needs copy=True.")
    if indexing not in ("xy", "ij"):
        raise ValueError(f"meshgrid: indexing must be 'xy' or 'ij', got {indexing!r}.")
    if any(x.ndim != 1 for x in vectors):
        raise ValueError(f"meshgrid takes vectors, got shapes {[x.shape for x in vectors]}.")
    axes = list(range(len(vectors)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    shape = [vectors[axis].size for axis in axes]
    return tuple(
        broadcast_in_dim(x, replaced([1] * len(axes), axis, x.size) if sparse else shape, (axis,))
        for x, axis in zip(vectors, axes, strict=True)
    )


def ix_(*args: ArrayLike) -> tuple[Array, ...]:
    """Indices that select the cross product of some vectors. A mask must be known while tracing."""
    vectors = []
    for x in [operand("ix_", arg) for arg in args]:
        if x.aval.kind == "b" and x.ndim == 1:
            x = asarray(concrete_value(x, "A mask in ix_").nonzero()[0])
        vectors.append(x if x.size else x.astype(int))
    return meshgrid(*vectors, sparse=True, indexing="ij")


@overload
def indices(
    dimensions: Sequence[int], dtype: DTypeLike = None, sparse: Literal[False] = False
) -> Array: ...
@overload
def indices(
    dimensions: Sequence[int], dtype: DTypeLike = None, *, sparse: Literal[True]
) -> tuple[Array, ...]: ...
@overload
def indices(dimensions: Sequence[int], dtype: DTypeLike = None, sparse: bool = False) -> Any: ...
def indices(dimensions: Sequence[int], dtype: DTypeLike = None, sparse: bool = False) -> Any:
    """For each axis of a grid, the index of every point along it."""
    shape = as_shape(dimensions)
    dtype = dtypes.requested_dtype(int if dtype is None else dtype, "indices")
    grids = tuple(
        broadcasted_iota(dtype, replaced([1] * len(shape), axis, size) if sparse else shape, axis)
        for axis, size in enumerate(shape)
    )
    return grids if sparse else stack(grids) if grids else full((0,), 0, dtype)


def fromfunction(
    function: Callable[..., Any], shape: Any, *, dtype: DTypeLike = float, **kwargs: Any
) -> Array:
    """`function` of the indices of each element. It gets scalars, and is vectorized by `vmap`."""
    shape = as_shape(shape)
    mapped = lambda *point: function(*point, **kwargs)
    for axis in reversed(range(len(shape))):
        mapped = vmap(mapped, replaced([None] * len(shape), axis, 0))
    return mapped(*[arange(size, dtype=dtype) for size in shape])


def _range(span: slice) -> Array:
    """The numbers that a slice stands for. An imaginary step is a count that includes the end."""
    start = 0 if span.start is None else span.start
    if span.step is not None and dtypes.KINDS[dtypes.result_type(span.step)] == "c":
        return linspace(start, span.stop, int(abs(span.step)))
    return arange(start, span.stop, span.step)


class _Grid:
    """Index it with slices to get a coordinate grid."""

    def __init__(self, sparse: bool) -> None:
        self._sparse = sparse

    @library_function
    def __getitem__(self, key: slice | tuple[slice, ...]) -> Any:
        if isinstance(key, slice):
            return _range(key)
        if not key:
            return [] if self._sparse else arange(0)
        vectors = [_range(span) for span in key]
        dtype = dtypes.result_type(*vectors)
        grids = meshgrid(*[x.astype(dtype) for x in vectors], sparse=self._sparse, indexing="ij")
        return list(grids) if self._sparse else stack(grids)


class _Concatenator:
    """Index it with arrays, scalars and slices to join them.

    A first item "axis,ndmin,position" sets the axis to join along, the least number of axes, and
    where the axes of an item that has fewer go. "r" and "c" ask for a row and a column.
    """

    def __init__(self, axis: int, ndmin: int, position: int) -> None:
        self._defaults = (axis, ndmin, position)

    def _options(self, directive: str) -> tuple[int, ...]:
        parts = [] if directive in ("", "r", "c") else directive.split(",")
        if len(parts) > 3 or not all(part.strip().lstrip("-").isdigit() for part in parts):
            raise ValueError(f"Expected 'r', 'c' or up to three integers, got {directive!r}.")
        return (*map(int, parts), *self._defaults[len(parts) :])

    def __getitem__(self, key: Any) -> Array:
        items = list(key) if isinstance(key, tuple) else [key]
        directive = items.pop(0) if items and isinstance(items[0], str) else ""
        axis, ndmin, position = self._options(directive)
        pieces = []
        for item in items:
            if isinstance(item, str):
                raise ValueError(f"The directive {item!r} must come first.")
            x = _range(item) if isinstance(item, slice) else asarray(item)
            padded = array(x, copy=False, ndmin=ndmin)
            if 0 < x.ndim < ndmin:
                first = position if position >= 0 else position + ndmin - x.ndim + 1
                padded = moveaxis(padded, range(-x.ndim, 0), range(first, first + x.ndim))
            pieces.append(padded)
        joined = concatenate(pieces, axis)
        if directive in ("r", "c") and joined.ndim == 1:
            return reshape(joined, (1, joined.size) if directive == "r" else (joined.size, 1))
        return joined


mgrid, ogrid = _Grid(sparse=False), _Grid(sparse=True)
r_, c_ = _Concatenator(0, 1, -1), _Concatenator(-1, 2, 0)
