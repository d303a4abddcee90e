"""`x.at[index]`, and its updates."""

import math
from collections.abc import Callable
from typing import Any

from xlafront._src.base.config import local
from xlafront._src.base.naming import named
from xlafront._src.base.source import warn
from xlafront._src.library.numpy.conversion import asarray
from xlafront._src.library.numpy.index.applying import scatter_apply
from xlafront._src.library.numpy.index.expressions import Index, parse, window, windows
from xlafront._src.library.numpy.index.reads import has_no_steps, read
from xlafront._src.library.numpy.promotion import promote
from xlafront._src.library.numpy.selections.indexing import read_selection, selects, write_selection
from xlafront._src.ops.index.dynamic_slicing import dynamic_slice, dynamic_update_slice
from xlafront._src.ops.index.gather import scatter_add
from xlafront._src.ops.index.index_checks import check_indices
from xlafront._src.ops.index.index_maps import (
    CLIP,
    EXPECTS_IN_BOUNDS,
    GatherScatterMode,
    Mode,
    ScatterDimensionNumbers,
)
from xlafront._src.ops.index.scatter import (
    scatter,
    scatter_max,
    scatter_min,
    scatter_mul,
    scatter_sub,
)
from xlafront._src.ops.parallel.placement import place
from xlafront._src.ops.pointwise import arithmetic
from xlafront._src.ops.pointwise.elementwise import convert, select
from xlafront._src.ops.shape.broadcasting import broadcast_to, filled
from xlafront._src.ops.shape.shapes import reshape, rev
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import PYTHON_SCALARS, literal
from xlafront._src.values.exports import library_function
from xlafront._src.values.types import Shape

Scatter = Callable[..., Array]

# What each scatter does to one element.
_COMBINE: dict[Scatter, Callable[[Array, Array], Array]] = {
    scatter_add: lambda old, new: old + new,
    scatter_sub: lambda old, new: old - new,
    scatter_mul: lambda old, new: old * new,
    scatter_max: arithmetic.max,
    scatter_min: arithmetic.min,
}


def fit(values: Array, shape: Shape) -> Array:
    """Broadcast as NumPy's assignment does, which also drops leading axes of size one."""
    have = values.aval.shape
    if have == shape:
        return values
    while len(have) > len(shape) and have[0] == 1:
        have = have[1:]
    pairs = zip(have[::-1], shape[::-1], strict=False)
    if len(have) > len(shape) or any(size not in (1, wanted) for size, wanted in pairs):
        raise ValueError(
            f"Incompatible shapes for broadcasting: cannot write values of shape {values.shape} "
            f"to a selection of shape {shape}."
        )
    return broadcast_to(reshape(values, have), shape)


def _common(x: Array, values: Any, overwrites: bool) -> tuple[Array, Array]:
    """The array and the values in the dtype in which they are combined."""
    aval = x.aval
    if type(values) in PYTHON_SCALARS:
        holds = aval.kind in "fc" and type(values) is not complex
        if holds or (type(values) is int and (aval.kind != "b" or values in (0, 1))):
            return x, literal(values, aval.dtype, aval.weak_type)
    values = asarray(values)
    if values.aval.dtype != aval.dtype:
        types = (aval.dtype, aval.weak_type), (values.dtype, values.weak_type)
        dtype, _ = dtypes.join(*types, by="at[]")
        if dtype != aval.dtype and not (aval.weak_type and dtypes.KINDS[dtype] == aval.kind):
            warn(
                f"An indexed update cannot safely cast values from {values.dtype} to {x.dtype}. "
                "Convert them with astype.",
                FutureWarning,
            )
            if not overwrites:
                x, values = promote("An indexed update", x, values)
    return x, convert(values, x.aval.dtype, x.aval.weak_type)


def update(
    x: Array, index: Index, values: Any, how: Scatter, mode: Mode = None, **flags: bool
) -> Array:
    """Combine values into the selected elements. The result has the type of `x`."""
    mode = GatherScatterMode.from_any(mode)
    wide, values = _common(x, values, how is scatter)
    result = _update_window(wide, index, values, how, mode)
    if result is None:
        indices, numbers, _, shape, final_shape = windows(index)
        values = reshape(fit(values, final_shape), shape)
        if not x.aval.size or not math.prod(shape):
            return x
        result = how(
            reshape(wide, index.shape),
            indices,
            values,
            ScatterDimensionNumbers(*numbers),
            unique_indices=flags.get("unique_indices") or index.unique,
            indices_are_sorted=flags.get("indices_are_sorted") and has_no_steps(index),
            mode=mode,
        )
    result = reshape(result, x.aval.shape)
    if wide is x or x.aval.kind not in "iu":
        return convert(result, x.aval.dtype, x.aval.weak_type)
    # The way through another dtype must not round the elements that stay as they are.
    return select(result == wide, x, convert(result, x.aval.dtype, x.aval.weak_type))


def _update_window(
    x: Array, index: Index, values: Array, how: Scatter, mode: GatherScatterMode
) -> Array | None:
    """The update, if it is of one contiguous window that cannot be dropped.

    A traced position that may be out of bounds stays a scatter, whose derivative touches only the
    window. It is lowered to the same slices.
    """
    if index.arrays and not (index.is_window and how is scatter and mode is CLIP and x.size):
        return None
    starts, sizes, strides, reversed_axes, shape = window(index)
    if strides.count(1) < len(strides):
        return None
    values = rev(reshape(fit(values, shape), sizes), reversed_axes)
    whole = sizes == x.aval.shape
    if how is not scatter:
        values = _COMBINE[how](x if whole else dynamic_slice(x, starts, sizes), values)
    if whole:
        return values
    return dynamic_update_slice(x, values, starts, allow_negative_indices=False)


def _method(name: str, doc: str, how: Scatter, finish: Any = None) -> Callable[..., Array]:
    """With `finish`, the values are multiplied together first, and `finish(x, product)` follows."""

    def method(
        self: "Selection",
        values: ArrayLike,
        *,
        indices_are_sorted: bool = False,
        unique_indices: bool = False,
        mode: Mode = None,
        out_sharding: Any = None,
        wrap_negative_indices: bool = True,
    ) -> Array:
        x = self.array
        try:
            index = self._parse(f"at[].{name}", mode, False, wrap_negative_indices)
        except IndexError:
            if not selects(self.index):
                raise
            combine = finish or _COMBINE.get(how, lambda old, new: new)
            combined = lambda old, new: combine(*_common(old, new, how is scatter))
            return place(write_selection(x, self.index, values, combined), out_sharding)
        result = update(
            x if finish is None else filled(x.aval, 1),
            index,
            values,
            how,
            mode,
            indices_are_sorted=indices_are_sorted,
            unique_indices=unique_indices,
        )
        return place(result if finish is None else finish(x, result), out_sharding)

    return library_function(named(method, name, doc), "at[]")


class Selection:
    """`x.at[index]`. An update returns a new array, and applies once per repeated index.

    By default an update out of bounds is dropped. `mode` may be "clip", "drop" (or "fill") or
    "promise_in_bounds". `indices_are_sorted` and `unique_indices` are promises to the compiler.
    """

    __slots__ = ("array", "index")

    def __init__(self, array: Array, index: Any) -> None:
        self.array, self.index = array, index

    def __repr__(self) -> str:
        return f"{self.array!r}.at[{self.index!r}]"

    def _parse(self, what: str, mode: Mode, strict: bool, wrap: bool) -> Index:
        index = parse(self.index, self.array.aval.shape, strict, wrap)
        if local.settings.debug_indices and mode in EXPECTS_IN_BOUNDS:
            check_indices(what, index.array_entries(wrap))
        return index

    @library_function
    def get(
        self,
        *,
        indices_are_sorted: bool = False,
        unique_indices: bool = False,
        mode: Mode = None,
        fill_value: ArrayLike | None = None,
        out_sharding: Any = None,
        wrap_negative_indices: bool = True,
        strategy: str = "auto",
    ) -> Array:
        """`x[index]`. With a `mode`, an integer out of bounds follows it instead of raising."""
        x = self.array
        if mode is None and selects(self.index):
            return read_selection(x, self.index)
        index = self._parse("at[].get", mode, mode is None, wrap_negative_indices)
        possible = {"static_slice": not index.arrays, "dynamic_slice": index.is_window}
        if not (strategy in ("auto", "gather") or possible.get(strategy)):
            raise ValueError(f"The strategy {strategy!r} cannot read the index {self.index!r}.")
        mode = None if mode is None else GatherScatterMode.from_any(mode)
        by_gather = strategy == "gather" and x.ndim > 0
        result = read(x, index, mode, fill_value, unique_indices, indices_are_sorted, by_gather)
        return place(result, out_sharding)

    @library_function
    def apply(
        self,
        func: Callable[[Array], Any],
        *,
        indices_are_sorted: bool = False,
        unique_indices: bool = False,
        mode: Mode = None,
        wrap_negative_indices: bool = True,
    ) -> Array:
        """`func.at(x, index)`, for a function of one scalar."""
        x = self.array
        index = self._parse("at[].apply", mode, False, wrap_negative_indices)
        indices, numbers, _, shape, _ = windows(index)
        if not x.aval.size or not math.prod(shape):
            return x
        result = scatter_apply(
            reshape(x, index.shape),
            indices,
            func,
            ScatterDimensionNumbers(*numbers),
            update_shape=shape,
            unique_indices=unique_indices or index.unique,
            indices_are_sorted=indices_are_sorted and has_no_steps(index),
            mode=mode,
        )
        return reshape(result, x.aval.shape)

    set = _method("set", "`x[index] = values`.", scatter)
    add = _method("add", "`x[index] += values`.", scatter_add)
    subtract = _method("subtract", "`x[index] -= values`.", scatter_sub)
    multiply = mul = _method("multiply", "`x[index] *= values`.", scatter_mul)
    divide = _method("divide", "`x[index] /= values`.", scatter_mul, lambda x, y: x / y)
    power = _method("power", "`x[index] **= values`.", scatter_mul, lambda x, y: x**y)
    min = _method("min", "`x[index] = minimum(x[index], values)`.", scatter_min)
    max = _method("max", "`x[index] = maximum(x[index], values)`.", scatter_max)


class At:
    """`x.at`: index it to read or to make an updated copy, as in `x.at[i].set(y)`."""

    __slots__ = ("array",)

    def __init__(self, array: Array) -> None:
        self.array = array

    def __getitem__(self, index: Any) -> Selection:
        return Selection(self.array, index)
