"""Uniform bits and floats, from which every other sample is made."""

import math
from typing import Any, overload

import numpy as np

from xlafront._src.library.numpy.arithmetic import maximum
from xlafront._src.library.random.keys import random_bits, split, word_pairs
from xlafront._src.library.random.sampler import BFLOAT16, check_option, sampler
from xlafront._src.ops.pointwise.elementwise import convert, select, widened
from xlafront._src.ops.pointwise.rounding import nextafter
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array
from xlafront._src.values.dtypes import DType
from xlafront._src.values.types import Shape


def unsigned(bits: int) -> DType:
    return np.dtype(f"uint{bits}")


def bit_streams(key: Array, shape: Shape, dtype: DType, count: int) -> list[Array]:
    """`count` independent arrays of bits, from as few blocks as hold them."""
    if count == 1:
        return [random_bits(key, shape, dtype)]
    if dtype == dtypes.uint64:
        return [random_bits(subkey, shape, dtype) for subkey in split(key, count)]
    subkeys = [key] if count == 2 else split(key, count // 2)
    return [convert(words, dtype) for subkey in subkeys for words in word_pairs(subkey, shape)]


@overload
def bits(
    key: Any,
    shape: Any = (),
    dtype: Any = None,
    *,
    num_streams: None = None,
    out_sharding: Any = None,
) -> Array: ...
@overload
def bits(
    key: Any, shape: Any = (), dtype: Any = None, *, num_streams: int, out_sharding: Any = None
) -> tuple[Array, ...]: ...
@sampler("u")
def bits(
    key: Any,
    shape: Any = (),
    dtype: Any = None,
    *,
    num_streams: int | None = None,
    out_sharding: Any = None,
) -> Any:
    """Sample uniformly random bits.

    Args:
        key: a single key.
        shape: of the result.
        dtype: an unsigned dtype of 8 to 64 bits; by default uint32, or uint64 with x64.
        num_streams: 1, 2 or 4, to draw that many independent arrays at once.
        out_sharding: how the result is laid out over devices.

    Returns:
        An array of `shape` and `dtype`; with `num_streams`, a tuple of them.
    """
    check_option("num_streams", num_streams, None, 1, 2, 4)
    if dtype in dtypes.NARROW_INTS:
        raise ValueError(f"bits draws 8, 16, 32 or 64 bits, not {dtype}.")
    streams = bit_streams(key, shape, dtype, num_streams or 1)
    return tuple(streams) if num_streams else streams[0]


def unit_uniform(key: Array, shape: Shape, dtype: DType) -> Array:
    """Multiples of the dtype's epsilon in [0, 1)."""
    precision = dtypes.finfo(dtype).nmant
    width = 8 if precision < 8 else 8 * dtype.itemsize
    mantissa = random_bits(key, shape, unsigned(width)) >> (width - precision)
    return convert(mantissa, dtype) * 2.0**-precision


@sampler("f", "minval", "maxval", digits=0)
def uniform(
    key: Any,
    shape: Any = (),
    dtype: Any = None,
    minval: Any = 0.0,
    maxval: Any = 1.0,
    *,
    out_sharding: Any = None,
) -> Array:
    """Sample floats uniformly from [minval, maxval).

    Args:
        key: a single key.
        shape: of the result.
        dtype: a float dtype; by default float32, or float64 with x64.
        minval, maxval: the bounds, which must broadcast to `shape`.
        out_sharding: how the result is laid out over devices.

    Returns:
        An array of `shape` and `dtype`.

    Example:
        >>> x = xf.random.uniform(xf.random.key(0), (1000,), minval=2.0, maxval=3.0)
        >>> print(x.dtype, x.min() >= 2, x.max() < 3)
        float32 True True
    """
    if dtypes.finfo(dtype).nmant < BFLOAT16:
        fine = uniform(key, shape, dtypes.float32, minval, maxval)
        x = convert(fine, dtype)
        return select(widened(x) > fine, nextafter(x, minval), x)
    # The width of the bounds may overflow, but not that of their halves.
    scale = 1 + convert(maxval - minval == math.inf, dtype)
    low, high = minval / scale, maxval / scale
    x = (unit_uniform(key, shape, dtype) * (high - low) + low) * scale
    # Rounding gives each bound half the share of an inner number, so `minval` takes both halves.
    return select(x >= maxval, minval, x)


def positive_uniform(key: Array, shape: Shape, dtype: DType) -> Array:
    """Uniform in (0, 1), for taking logarithms."""
    return maximum(unit_uniform(key, shape, dtype), float(dtypes.finfo(dtype).tiny))


def centred_uniform(key: Array, shape: Shape, dtype: DType) -> Array:
    """Uniform in (-1, 1), and never zero."""
    return unit_uniform(key, shape, dtype) * 2 + (float(dtypes.finfo(dtype).epsneg) - 1)


def fraction(words: list[Array], dtype: DType) -> Array:
    """The number in [0, 1] whose binary digits are those of the words, most significant first."""
    scale = 2.0 ** (-8 * words[0].itemsize)
    value = convert(words[-1], dtype) * scale
    for word in reversed(words[:-1]):
        value = (convert(word, dtype) + value) * scale
    return value
