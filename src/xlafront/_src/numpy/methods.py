"""Attaches NumPy's array methods to `Array`."""

from collections.abc import Callable
from typing import Any

from xlafront._src.numpy import conversion, diagonals, shapes
from xlafront._src.values.array import Array
from xlafront._src.values.dtypes import DTypeLike


def _reshape(self: Array, *args: Any, order: str = "C", out_sharding: Any = None) -> Array:
    """The same elements in another shape, given as one tuple or as separate sizes."""
    shape = args[0] if len(args) == 1 else args
    return shapes.reshape(self, shape, order, out_sharding=out_sharding)


def _transpose(self: Array, *args: Any) -> Array:
    """Permute the axes, given as one tuple or separately; by default, reverse them."""
    return shapes.transpose(self, args[0] if len(args) == 1 else args or None)


def _astype(self: Array, dtype: DTypeLike, copy: bool = False, device: Any = None) -> Array:
    """Cast to a dtype."""
    return conversion.astype(self, dtype, copy=copy, device=device)


# These take the array first, and then what the method of the same name takes.
_FUNCTIONS: list[Callable[..., Any]] = [
    *[conversion.copy, diagonals.diagonal, shapes.ravel, shapes.squeeze, shapes.swapaxes],
]
_METHODS: dict[str, Callable[..., Any]] = {
    **{function.__name__: function for function in _FUNCTIONS},
    "astype": _astype,
    "flatten": shapes.ravel,
    "reshape": _reshape,
    "transpose": _transpose,
}
_PROPERTIES: dict[str, Callable[..., Any]] = {"T": shapes.transpose, "mT": shapes.matrix_transpose}


def install() -> None:
    for name, method in _METHODS.items():
        setattr(Array, name, method)
    for name, getter in _PROPERTIES.items():
        setattr(Array, name, property(getter))
