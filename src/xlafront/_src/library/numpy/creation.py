"""Constant arrays."""

from typing import Any

from xlafront._src.library.numpy.conversion import asarray, either_placement
from xlafront._src.library.numpy.promotion import operand
from xlafront._src.library.numpy.shapes import broadcast_to
from xlafront._src.ops.shape import creation
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array
from xlafront._src.values.convert import typeof
from xlafront._src.values.dtypes import DTypeLike


def _constant(name: str, shape: Any, value: int, dtype: DTypeLike, where: Any) -> Array:
    if type(dtype) is int:
        raise TypeError(f"{name} takes the shape as one tuple: {name}(({shape}, {dtype})).")
    dtype = dtypes.default_float() if dtype is None else dtypes.requested_dtype(dtype, name)
    return creation.full(shape, value, dtype, sharding=where)


def zeros(
    shape: Any, dtype: DTypeLike = None, *, device: Any = None, out_sharding: Any = None
) -> Array:
    """An array of zeros."""
    return _constant("zeros", shape, 0, dtype, either_placement(device, out_sharding))


def ones(
    shape: Any, dtype: DTypeLike = None, *, device: Any = None, out_sharding: Any = None
) -> Array:
    """An array of ones."""
    return _constant("ones", shape, 1, dtype, either_placement(device, out_sharding))


def empty(
    shape: Any, dtype: DTypeLike = None, *, device: Any = None, out_sharding: Any = None
) -> Array:
    """An array whose contents do not matter. They are zeros."""
    return _constant("empty", shape, 0, dtype, either_placement(device, out_sharding))


def _is_scalar(value: Any) -> bool:
    return not isinstance(value, (list, tuple)) and not getattr(value, "ndim", 0)


def full(
    shape: Any,
    fill_value: Any,
    dtype: DTypeLike = None,
    *,
    device: Any = None,
    out_sharding: Any = None,
) -> Array:
    """`fill_value`, broadcast to a shape."""
    where = either_placement(device, out_sharding)
    if _is_scalar(fill_value):
        return creation.full(shape, fill_value, dtype, sharding=where)
    return broadcast_to(asarray(fill_value, dtype), shape, out_sharding=where)


def full_like(
    a: Any,
    fill_value: Any,
    dtype: DTypeLike = None,
    shape: Any = None,
    *,
    device: Any = None,
    out_sharding: Any = None,
) -> Array:
    """`full`, with the shape and dtype of `a` as defaults."""
    where = either_placement(device, out_sharding)
    if not hasattr(a, "dtype"):
        a = operand("full_like", a)
    if _is_scalar(fill_value):
        return creation.full_like(a, fill_value, dtype, shape, where)
    like = typeof(a)
    dtype, shape = like.dtype if dtype is None else dtype, like.shape if shape is None else shape
    return full(shape, fill_value, dtype, out_sharding=where)


def zeros_like(
    a: Any,
    dtype: DTypeLike = None,
    shape: Any = None,
    *,
    device: Any = None,
    out_sharding: Any = None,
) -> Array:
    """Zeros, with the shape and dtype of `a` as defaults."""
    return full_like(a, 0, dtype, shape, device=device, out_sharding=out_sharding)


def ones_like(
    a: Any,
    dtype: DTypeLike = None,
    shape: Any = None,
    *,
    device: Any = None,
    out_sharding: Any = None,
) -> Array:
    """Ones, with the shape and dtype of `a` as defaults."""
    return full_like(a, 1, dtype, shape, device=device, out_sharding=out_sharding)


def empty_like(
    prototype: Any, dtype: DTypeLike = None, shape: Any = None, *, device: Any = None
) -> Array:
    """`empty`, with the shape and dtype of `prototype` as defaults."""
    return full_like(prototype, 0, dtype, shape, device=device)
