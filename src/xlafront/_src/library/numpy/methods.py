"""Attaches NumPy's array methods to `Array`."""

from collections.abc import Callable
from typing import Any

from xlafront._src.library.numpy import (
    arithmetic,
    conversion,
    diagonals,
    dtype_queries,
    floats,
    interop,
    products,
    rearranging,
    reinterpret,
    searching,
    selection,
    shapes,
    sorting,
)
from xlafront._src.library.numpy.index import masks, sets as index_sets, taking
from xlafront._src.library.numpy.reduce import extrema, moments, reductions, running
from xlafront._src.ops.parallel.placement import place
from xlafront._src.values.aliases import aliased
from xlafront._src.values.array import Array
from xlafront._src.values.dtypes import DTypeLike
from xlafront._src.values.exports import library_function


def _reshape(self: Array, *args: Any, order: str = "C", out_sharding: Any = None) -> Array:
    """The same elements in another shape, given as one tuple or as separate sizes."""
    shape = args[0] if len(args) == 1 else args
    result = shapes.reshape(self, shape, order, out_sharding=out_sharding)
    return aliased(result) if result is self and not result.ndim else result  # As `lax.reshape`.


def _transpose(self: Array, *args: Any) -> Array:
    """Permute the axes, given as one tuple or separately; by default, reverse them."""
    return shapes.transpose(self, args[0] if len(args) == 1 else args or None)


def _astype(self: Array, dtype: DTypeLike, copy: bool = False, device: Any = None) -> Array:
    """Cast to a dtype."""
    return conversion.astype(self, dtype, copy=copy, device=device)


def _to_device(self: Array, device: Any, *, stream: Any = None) -> Array:
    """The array on another device, or with another sharding."""
    if stream is not None:
        raise NotImplementedError("to_device does not support streams.")
    return place(self, device)


def _round(self: Array, ndigits: int | None = None) -> Array:
    """Python's `round`, which gives integers unless it is given a number of digits."""
    return floats.round(self).astype(int) if ndigits is None else floats.round(self, ndigits)


def _compress(
    self: Array,
    condition: Any,
    axis: int | None = None,
    *,
    out: None = None,
    size: int | None = None,
    fill_value: Any = 0,
) -> Array:
    """The slices along an axis for which `condition` holds."""
    return masks.compress(condition, self, axis, out=out, size=size, fill_value=fill_value)


# Functions that take the array first, and then what the method of the same name takes.
_FUNCTIONS: list[Any] = [
    *[conversion.copy, diagonals.diagonal, shapes.ravel, shapes.squeeze, shapes.swapaxes],
    *[rearranging.repeat, reinterpret.byteswap, reinterpret.view, selection.clip, floats.round],
    *[reductions.all, reductions.any, reductions.max, reductions.min, reductions.ptp],
    *[reductions.sum, reductions.prod, moments.mean, moments.std, moments.var],
    *[running.cumsum, running.cumprod, extrema.argmax, extrema.argmin],
    *[products.dot, products.trace, taking.take, index_sets.choose, searching.searchsorted],
    *[sorting.sort, sorting.argsort, sorting.argpartition, masks.nonzero],
]
_METHODS: dict[str, Callable[..., Any]] = {
    **{function.__name__: library_function(function) for function in _FUNCTIONS},
    "astype": _astype,
    "compress": library_function(_compress),
    "conj": arithmetic.conjugate,
    "conjugate": arithmetic.conjugate,
    "flatten": library_function(shapes.ravel),
    "reshape": _reshape,
    "to_device": _to_device,
    "transpose": _transpose,
    "__array_namespace__": dtype_queries.array_namespace,
    "__round__": library_function(_round),
    "__dlpack__": interop.to_dlpack,
    "__dlpack_device__": interop.dlpack_device,
}
_PROPERTIES: dict[str, Callable[..., Any]] = {
    "T": shapes.transpose,
    "mT": shapes.matrix_transpose,
    "real": arithmetic.real,
    "imag": arithmetic.imag,
}


def install() -> None:
    for name, method in _METHODS.items():
        setattr(Array, name, method)
    for name, getter in _PROPERTIES.items():
        setattr(Array, name, property(getter))
