"""Arrays made from nothing but a shape."""

import math
import weakref
from typing import Any

import numpy as np

from xlafront._src.base.config import local
from xlafront._src.core.primitive import Primitive
from xlafront._src.ops.parallel.placement import device_put, place
from xlafront._src.ops.parallel.transfers import retype
from xlafront._src.ops.pointwise.elementwise import convert, convert_element_type
from xlafront._src.ops.shape.broadcasting import broadcast_to
from xlafront._src.values import dtypes
from xlafront._src.values.array import SMALL, Array, ArrayLike, ConcreteArray, Literal, from_host
from xlafront._src.values.convert import as_array, literal, typeof
from xlafront._src.values.dtypes import DType, DTypeLike
from xlafront._src.values.sharding import as_sharding
from xlafront._src.values.tilings import tiling_of
from xlafront._src.values.types import Shape, ShapedArray, as_axis, as_shape, with_tiling


def _iota_type(*, dtype: DType, shape: Shape, dimension: int) -> ShapedArray:
    if dtypes.KINDS[dtype] not in "iufc":
        raise TypeError(f"iota does not accept dtype {dtype}.")
    return ShapedArray(shape, dtype)


def _iota_numpy(*, dtype: DType, shape: Shape, dimension: int) -> np.ndarray:
    counts = np.arange(shape[dimension]).astype(dtype)
    return np.broadcast_to(counts.reshape(-1, *[1] * (len(shape) - dimension - 1)), shape)


iota_p = Primitive(
    "iota",
    infer=_iota_type,
    numpy=_iota_numpy,
    lower=lambda ctx, out, *, dimension, **_: ctx.iota(out, dimension),
    cheap=True,
)


def broadcasted_iota(
    dtype: DTypeLike, shape: Any, dimension: int, *, out_sharding: Any = None
) -> Array:
    """An array whose elements are their own index along one axis.

    Args:
        dtype, shape: of the result.
        dimension: the axis along which the elements count up from zero.
        out_sharding: how the result is laid out over devices.

    Returns:
        An array that is constant along all other axes.
    """
    shape = as_shape(shape)
    counts = iota_p.bind(
        dtype=dtypes.canonicalize_dtype(dtype),
        shape=shape,
        dimension=as_axis(dimension, len(shape)),
    )
    return place(counts, out_sharding)


def iota(dtype: DTypeLike, size: int) -> Array:
    """A vector of `dtype` that holds the numbers from 0 to `size - 1`."""
    return broadcasted_iota(dtype, (size,), 0)


def unshared(x: Array) -> Array:
    """A new array for a user to keep: outside a trace, on the default device and no `Literal`."""
    if local.trace.parent is not None:
        if type(x) is Literal and not hasattr(x, "made_under"):
            x = Literal(x.aval, x.aval, None, x._host)
            x.made_under = weakref.ref(local.trace)
        return x
    x = from_host(x._host, x.aval) if type(x) is Literal else x
    return x if local.settings.default_device is None else device_put(x)


def cast(value: ArrayLike, dtype: DType, weak_type: bool = False) -> Array:
    """A value in exactly this type. Python integers wrap only if they fit the default integer."""
    if type(value) is int or type(value) is bool:
        kind = dtypes.KINDS[dtype]
        if kind == "k":  # Each word of a key takes the value.
            return literal(value * (2**32 + 1), dtype)
        if kind not in "iu" or value in (0, 1) or _holds(dtype, value):
            return literal(value, dtype, weak_type)
        value = as_array(value)
    elif dtype == dtypes.float0:
        return literal(False, dtype)
    return convert(convert_element_type(value, dtype), dtype, weak_type)


def _holds(dtype: DType, value: int) -> bool:
    limits = dtypes.iinfo(dtype)
    return limits.min <= value <= limits.max


def _fill(name: str, shape: Shape, value: Array, sharding: Any) -> Array:
    if value.aval.ndim:
        raise TypeError(f"{name} needs a scalar fill_value, got shape {value.shape}.")
    if sharding is not None and local.trace.parent is None and math.prod(shape) > SMALL:
        sharding = as_sharding(sharding)
        if len(sharding._devices) > 1:
            return place(_blocks_p.bind(value, shape=shape, sharding=sharding), sharding)
    return place(unshared(broadcast_to(value, shape)), sharding)


# Outside a trace, this makes one program of both steps, so that no device holds the whole array.
_blocks_p = Primitive(
    "full",
    infer=lambda x, *, shape, sharding: with_tiling(x.update(shape), tiling_of(sharding, shape)),
    expand=lambda x, *, shape, sharding: place(broadcast_to(x, shape), sharding),
    placement=lambda *, shape, sharding: sharding,
)


def full(
    shape: Any, fill_value: ArrayLike, dtype: DTypeLike = None, *, sharding: Any = None
) -> Array:
    """An array whose elements are all one scalar.

    Args:
        shape: of the result.
        fill_value: a scalar, which may be traced.
        dtype: of the result; by default that of `fill_value`.
        sharding: how the result is laid out over devices.

    Returns:
        The filled array.
    """
    if dtype is None:
        return _fill("full", as_shape(shape), as_array(fill_value), sharding)
    value = cast(fill_value, dtypes.requested_dtype(dtype, "full"))
    return _fill("full", as_shape(shape), value, sharding)


def full_like(
    x: Any, fill_value: ArrayLike, dtype: DTypeLike = None, shape: Any = None, sharding: Any = None
) -> Array:
    """`full`, with the shape, dtype, weakness and placement of `x` as defaults.

    Args:
        x: the array to resemble. Its values are not read.
        fill_value: a scalar, which may be traced.
        dtype, shape, sharding: replace those of `x`. Under a transformation, only the
            sharding in its type is taken.

    Returns:
        The filled array.
    """
    like = typeof(x)
    if dtype is None:
        value = cast(fill_value, like.dtype, like.weak_type)
    else:
        value = cast(fill_value, dtypes.requested_dtype(dtype, "full_like"))
    shape = like.shape if shape is None else as_shape(shape)
    if sharding is None and type(x) is ConcreteArray and x.committed and local.trace.parent is None:
        sharding = x.sharding if shape == like.shape or x.sharding.num_devices == 1 else None
    result = _fill("full_like", shape, value, sharding)
    return retype(result, like.tiling) if sharding is None and shape == like.shape else result


def empty(shape: Any, dtype: DTypeLike, *, out_sharding: Any = None) -> Array:
    """An array whose contents do not matter.

    Args:
        shape, dtype: of the result.
        out_sharding: how the result is laid out over devices.

    Returns:
        An array of zeros.
    """
    return full(shape, 0, dtype, sharding=out_sharding)


def dtype(x: Any) -> DType:
    """The canonical dtype of `x`, which is a value or a dtype-like."""
    return dtypes.dtype_and_weakness(x)[0]


def _contents(data: bytes, aval: ShapedArray) -> np.ndarray:
    return np.frombuffer(data, aval.storage).reshape(aval.shape)


# An array that is part of the program, where making it an operand would not do.
constant_p = Primitive(
    "constant",
    infer=lambda *, data, aval: aval,
    opaque=True,
    impl=lambda *, data, aval: from_host(_contents(data, aval).copy(), aval),
    lower=lambda ctx, out, *, data, aval: ctx.constant(_contents(data, aval), aval),
)
