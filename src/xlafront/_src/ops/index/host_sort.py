"""Stable sorting on NumPy, in the order of `ordering.py`.

NumPy's unstable sort is vectorized, and about ten times as fast as its stable one.
"""

import numpy as np

from xlafront._src.ops.index.ordering import host_key, infinity_bits
from xlafront._src.values import dtypes

_FEW = 512  # Up to this many elements, the stable sort is done before the other is set up.


def sort_numpy(*xs: np.ndarray, dimension: int, is_stable: bool, num_keys: int) -> list[np.ndarray]:
    rows = [x.swapaxes(dimension, -1) for x in xs]
    if len(xs) == 1 and xs[0].dtype.kind in "biuf":
        return [_sorted(rows[0]).swapaxes(dimension, -1)]
    order = _order(rows[:num_keys])
    if order.ndim == 1:
        return [x.take(order) for x in rows]
    return [np.take_along_axis(x, order, -1).swapaxes(dimension, -1) for x in rows]


def _sorted(x: np.ndarray) -> np.ndarray:
    if x.size <= _FEW or x.itemsize < 4:
        return np.sort(x, kind="stable")
    result = np.sort(x)
    if x.dtype.kind == "f":  # Only zeros, and NaNs, tie without having the same bits.
        if (zeros := x == 0).any():
            result[result == 0] = x[zeros]
        if np.isnan(result[..., -1]).any():
            result[np.isnan(result)] = x[np.isnan(x)]
    return result


def _order(keys: list[np.ndarray]) -> np.ndarray:
    key = keys[0]
    if len(keys) > 1 or key.itemsize != 4 or key.size <= _FEW or key.shape[-1] > 1 << 32:
        parts = lambda x: [x.real, x.imag] if x.dtype.kind == "c" else [host_key(x)]
        return np.lexsort([part for x in keys for part in parts(x)][::-1])
    # With its position in the low half, no element ties with another.
    packed = _as_int32(key).astype(np.int64)
    packed <<= 32
    packed |= np.arange(key.shape[-1])
    packed.sort()
    packed &= 0xFFFFFFFF
    return packed


def _as_int32(x: np.ndarray) -> np.ndarray:
    """Integers that sort as the 32-bit numbers `x` do."""
    bits, limits = x.view(np.int32), np.iinfo(np.int32)
    if x.dtype.kind != "f":
        return bits if x.dtype.kind == "i" else bits ^ limits.min
    magnitude, infinity = bits & limits.max, infinity_bits(dtypes.float32)
    return np.where(magnitude > infinity, infinity + 1, magnitude * (bits >> 31 | 1))
