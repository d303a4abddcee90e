"""Functions on the bits and bytes in which elements are stored."""

from typing import Any

from xlafront._src.library.numpy.promotion import operand
from xlafront._src.library.numpy.shapes import moveaxis, ravel
from xlafront._src.ops.parallel.transfers import retype
from xlafront._src.ops.pointwise.bits import bitcast_convert_type
from xlafront._src.ops.pointwise.complex_parts import complex as make_complex, imag, real
from xlafront._src.ops.shape.broadcasting import reduce_sum
from xlafront._src.ops.shape.creation import broadcasted_iota, cast
from xlafront._src.ops.shape.layout import collapse, stack, unstack
from xlafront._src.ops.shape.shapes import expand_dims, reshape, rev
from xlafront._src.ops.shape.slicing import pad
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.dtypes import DType, DTypeLike
from xlafront._src.values.sizes.dims import as_size


def _bit_positions(bitorder: str, ndim: int) -> Array:
    """The position of each of a byte's bits, along the last of `ndim` axes."""
    if bitorder not in ("big", "little"):
        raise ValueError(f"bitorder must be 'big' or 'little', got {bitorder!r}.")
    positions = broadcasted_iota(dtypes.uint8, (*[1] * (ndim - 1), 8), ndim - 1)
    return 7 - positions if bitorder == "big" else positions


def _grouped(x: Array, size: int) -> Array:
    return reshape(x, (*x.shape[:-1], x.shape[-1] // size, size))


def _extended(x: Array, count: int) -> Array:
    """Add zeros to the last axis, or cut it if `count` is negative."""
    return pad(x, 0, [*[(0, 0, 0)] * (x.ndim - 1), (0, count, 0)]) if count else x


def packbits(a: ArrayLike, axis: int | None = None, bitorder: str = "big") -> Array:
    """Pack the truth values along an axis into bytes."""
    x = operand("packbits", a)
    if x.aval.kind not in "biu":
        raise TypeError(f"packbits takes integers or booleans, got {x.dtype}.")
    x, axis = (ravel(x), 0) if axis is None else (x, axis)
    bits = cast(moveaxis(x, axis, -1) != 0, dtypes.uint8)
    bits = _grouped(_extended(bits, (bits.shape[-1] + 7) // 8 * 8 - bits.shape[-1]), 8)
    return moveaxis(reduce_sum(bits << _bit_positions(bitorder, bits.ndim), (-1,)), -1, axis)


def unpackbits(
    a: ArrayLike, axis: int | None = None, count: int | None = None, bitorder: str = "big"
) -> Array:
    """Unpack bytes into bits along an axis. A negative `count` drops bits from the end."""
    x = operand("unpackbits", a)
    if x.dtype != dtypes.uint8:
        raise TypeError(f"unpackbits takes uint8, got {x.dtype}.")
    x, axis = (ravel(x), 0) if axis is None else (x, axis)
    x = expand_dims(moveaxis(x, axis, -1), (-1,))
    bits = collapse((x >> _bit_positions(bitorder, x.ndim)) & 1, -2)
    if count is not None:
        bits = _extended(bits, as_size(count) - (bits.shape[-1] if count >= 0 else 0))
    return moveaxis(bits, -1, axis)


def _view_vectors(x: Array, dtype: DType) -> Array:
    kind = dtypes.KINDS[dtype]
    if x.aval.kind in "bc":
        parts = (
            cast(x, dtypes.uint8)
            if x.aval.kind == "b"
            else collapse(stack([real(x), imag(x)], -1), -2)
        )
        return _view_vectors(parts, dtype)
    if kind == "b":
        return cast(_view_vectors(x, dtypes.uint8), dtype)
    if kind == "c":
        return make_complex(*unstack(_grouped(_view_vectors(x, dtypes.to_real(dtype)), 2), -1))
    old, new = dtypes.bit_width(x.dtype), dtypes.bit_width(dtype)
    result = bitcast_convert_type(_grouped(x, new // old) if new > old else x, dtype)
    return collapse(result, -2) if new < old else result


def view(self: Array, dtype: DTypeLike = None, type: Any = None) -> Array:
    """The same bytes as another dtype. The last axis changes size if the dtype's width does."""
    if type is not None:
        raise NotImplementedError("view: arrays have no subclasses, so `type` is not supported.")
    dtype = self.dtype if dtype is None else dtypes.requested_dtype(dtype, "view")
    if dtype == self.dtype:
        return self
    old, new = dtypes.bit_width(self.dtype), dtypes.bit_width(dtype)
    if self.shape[-1] * old % new if self.ndim else old != new:
        raise ValueError(
            f"Cannot view {self.aval} as {dtype}: its last axis does not divide evenly."
        )
    return (
        _view_vectors(self, dtype) if self.ndim else reshape(_view_vectors(ravel(self), dtype), ())
    )


def byteswap(self: Array) -> Array:
    """Reverse the bytes of each element, or of each part of a complex one."""
    width = dtypes.to_real(self.dtype).itemsize
    if width == 1:
        return self
    swapped = rev(_grouped(view(ravel(self), dtypes.uint8), width), (1,))
    return retype(reshape(view(ravel(swapped), self.dtype), self.shape), self.aval.tiling)
