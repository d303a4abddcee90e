"""The generators "rbg" and "unsafe_rbg", whose bits come from XLA's `rng_bit_generator`.

Their keys are four words. "rbg" derives keys by threefry, on each half of them, and "unsafe_rbg" by
drawing them. Raw keys stay raw in here, since a TPU cannot hold the typed ones.
"""

import math
from collections.abc import Callable, Sequence

from xlafront._src.library.random.threefry import random_unwrap_p, random_wrap_p
from xlafront._src.ops.bit_generator import RandomAlgorithm, rng_bit_generator_p
from xlafront._src.ops.pointwise.logic import bitwise_xor
from xlafront._src.ops.shape.shapes import reshape
from xlafront._src.ops.shape.slicing import concatenate, slice_in_dim, split
from xlafront._src.ops.wide_keys import halves_of, wide_key
from xlafront._src.values.array import Array
from xlafront._src.values.dtypes import DType, uint32
from xlafront._src.values.types import Shape

_STRIDE = 10  # Of the rows that it draws, "unsafe_rbg" keeps one in this many as a key.


def check_data(data: Array, generator: str) -> Array:
    if data.dtype != uint32 or data.shape[-1:] != (4,):
        raise TypeError(
            f"Expected a PRNG key, or the data of a key of {generator} as uint32[..., 4], but got "
            f"{data.aval}. Make a key with random.key(seed)."
        )
    return data


def _halves(keys: Array) -> list[Array]:
    """Two arrays of threefry keys, from typed or raw keys."""
    if keys.aval.kind == "k":
        return halves_of(keys)
    return [random_wrap_p.bind(words) for words in split(keys, (2, 2), keys.ndim - 1)]


def data_from(halves: Sequence[Array]) -> Array:
    return concatenate([random_unwrap_p.bind(half) for half in halves], halves[0].ndim)


def data_of(keys: Array) -> Array:
    return data_from(halves_of(keys)) if keys.aval.kind == "k" else keys


def wrapped(data: Array, dtype: DType) -> Array:
    return wide_key(_halves(data), dtype)


def _like(key: Array, data: Array) -> Array:
    return wrapped(data, key.dtype) if key.aval.kind == "k" else data


def by_halves(key: Array, derive: Callable[[Array], Array]) -> Array:
    """Apply a function of threefry keys to each half."""
    halves = list(map(derive, _halves(key)))
    return wide_key(halves, key.dtype) if key.aval.kind == "k" else data_from(halves)


def bits(key: Array, shape: Shape, dtype: DType) -> Array:
    """Samplers ask for uint64 even where 64-bit types are off."""
    default = RandomAlgorithm.RNG_DEFAULT
    return rng_bit_generator_p.bind(data_of(key), shape=shape, dtype=dtype, algorithm=default)[1]


def unsafe_split(key: Array, shape: Shape) -> Array:
    rows = bits(key, (_STRIDE * math.prod(shape), 4), uint32)
    return _like(key, reshape(slice_in_dim(rows, None, None, _STRIDE), (*shape, 4)))


def unsafe_fold_in(key: Array, seeded: Array) -> Array:
    """`seeded` is the threefry key whose seed is the number to fold in."""
    rows = bits(data_from([seeded, seeded]), (_STRIDE, 4), uint32)
    last = reshape(slice_in_dim(rows, _STRIDE - 1, _STRIDE), (4,))
    return _like(key, bitwise_xor(data_of(key), last))
