"""Operations on the bits of numbers."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from xlafront._src.core.primitive import Primitive
from xlafront._src.ops.pointwise.elementwise import (
    INTEGER,
    binary,
    convert,
    elementwise,
    select,
    unary,
)
from xlafront._src.ops.shape.shapes import Batched, move_axis
from xlafront._src.values import dtypes
from xlafront._src.values.aliases import aliased
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import as_array
from xlafront._src.values.dtypes import DType, DTypeLike
from xlafront._src.values.types import ShapedArray


def _viewed(kind: str, ufunc: Callable[..., Any]) -> Callable[..., np.ndarray]:
    """Apply a NumPy function to the operands' bits, read as signed ("i") or unsigned ("u")."""

    def apply(*args: np.ndarray) -> np.ndarray:
        dtype = args[0].dtype
        return ufunc(*[x.view(f"{kind}{dtype.itemsize}") for x in args]).astype(dtype)

    return apply


def _leading_zeros(x: np.ndarray) -> np.ndarray:
    for step in range(x.itemsize.bit_length() + 2):
        x = x | (x >> (1 << step))
    return np.bitwise_count(~x)


def _high_half(x: Array, y: Array) -> Array:
    """Long multiplication on half words, so that no wider dtype is needed."""
    half = dtypes.bit_width(x.dtype) // 2
    upper = lambda word: shift_right_logical(word, half)
    lower = lambda word: word & ((1 << half) - 1)
    middle = upper(x) * lower(y) + upper(lower(x) * lower(y))
    high = upper(x) * upper(y) + upper(middle) + upper(lower(x) * upper(y) + lower(middle))
    return high if x.aval.kind == "u" else high - select(x < 0, y, 0) - select(y < 0, x, 0)


shift_left_p = elementwise("shift_left", INTEGER, np.left_shift, "shift_left")
shift_right_logical_p = elementwise(
    "shift_right_logical", INTEGER, _viewed("u", np.right_shift), "shift_right_logical"
)
shift_right_arithmetic_p = elementwise(
    "shift_right_arithmetic", INTEGER, _viewed("i", np.right_shift), "shift_right_arithmetic"
)
population_count_p = elementwise(
    "population_count", INTEGER, _viewed("u", np.bitwise_count), "popcnt"
)
clz_p = elementwise("clz", INTEGER, _viewed("u", _leading_zeros), "count_leading_zeros")
mulhi_p = elementwise("mulhi", INTEGER, None, None, expand=_high_half)

shift_left = binary(shift_left_p, "Elementwise `x << y`.")
shift_right_logical = binary(shift_right_logical_p, "Shift right, filling with zeros.")
shift_right_arithmetic = binary(shift_right_arithmetic_p, "Shift right, repeating the top bit.")
population_count = unary(population_count_p, "The number of set bits in each element.")
clz = unary(clz_p, "The number of leading zero bits in each element.")
mulhi = binary(mulhi_p, "The upper half of the double-width product of two integers.")


def _bitcast_type(x: ShapedArray, *, new_dtype: DType) -> ShapedArray:
    if x.dtype == new_dtype:
        return ShapedArray(x.shape, new_dtype)
    if x.kind not in "iuf" or dtypes.KINDS[new_dtype] not in "iuf":
        raise TypeError(
            f"bitcast_convert_type takes integer and floating dtypes, got {x.dtype} to {new_dtype}."
        )
    old, new = dtypes.bit_width(x.dtype), dtypes.bit_width(new_dtype)
    if old >= new:
        return ShapedArray(x.shape if old == new else (*x.shape, old // new), new_dtype)
    if x.shape[-1:] != (new // old,):
        raise ValueError(
            f"bitcast_convert_type from {x} to {new_dtype} needs a last axis of size {new // old}."
        )
    return ShapedArray(x.shape[:-1], new_dtype)


def _bitcast_numpy(x: np.ndarray, *, new_dtype: DType) -> np.ndarray:
    if x.itemsize == new_dtype.itemsize:
        return x.view(new_dtype)
    if x.itemsize > new_dtype.itemsize:
        return np.ascontiguousarray(x[..., None]).view(new_dtype)
    return np.ascontiguousarray(x).view(new_dtype)[..., 0]


def _batch_bitcast(args: Sequence[Array], axes: Sequence[int], *, new_dtype: DType) -> Batched:
    return bitcast_convert_type_p.bind(move_axis(args[0], axes[0], 0), new_dtype=new_dtype), 0


bitcast_convert_type_p: Primitive = Primitive(
    "bitcast_convert_type",
    infer=_bitcast_type,
    numpy=_bitcast_numpy,
    lower=lambda ctx, out, x, **_: ctx.op("stablehlo.bitcast_convert", [x], out),
    partials=[None],
    batch=_batch_bitcast,
)


def bitcast_convert_type(operand: ArrayLike, new_dtype: DTypeLike) -> Array:
    """Reinterpret an array's bits as another dtype.

    Args:
        operand: an array. For a wider dtype, its last axis must hold exactly one new element.
        new_dtype: the dtype to read the bits as.

    Returns:
        An array of `new_dtype`. A narrower dtype adds a last axis, and a wider one consumes it.
    """
    x, dtype = as_array(operand), dtypes.canonicalize_dtype(new_dtype)
    if x.aval.dtype == dtype:
        return aliased(convert(x, dtype))
    return bitcast_convert_type_p.bind(x, new_dtype=dtype)


def float_bits(x: Array) -> Array:
    """The bits of floats, as signed integers of the same width."""
    return bitcast_convert_type_p.bind(x, new_dtype=np.dtype(f"int{dtypes.bit_width(x.dtype)}"))


def power_of_two(exponent: Array, dtype: DType) -> Array:
    """Exactly `2 ** exponent`, which must be a normal number."""
    info = dtypes.finfo(dtype)
    biased = convert(exponent + (info.maxexp - 1), np.dtype(f"int{info.bits}"))
    return bitcast_convert_type_p.bind(biased << info.nmant, new_dtype=dtype)
