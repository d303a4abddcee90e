"""Making keys, deriving keys from keys, and drawing raw bits.

Every function takes typed keys, or the raw data of the default generator's, and derives keys of
that form.
"""

import math
from typing import Any, cast

import numpy as np

from xlafront._src.base.config import local
from xlafront._src.base.tracebacks import with_line
from xlafront._src.library.numpy.promotion import operand
from xlafront._src.library.random import rbg
from xlafront._src.library.random.threefry import (
    random_seed_p,
    random_unwrap_p,
    random_wrap_p,
    threefry2x32_p,
)
from xlafront._src.ops.key_use import clone_p, consume_p
from xlafront._src.ops.pointwise.bits import shift_left, shift_right_logical
from xlafront._src.ops.pointwise.elementwise import convert, select
from xlafront._src.ops.pointwise.logic import bitwise_or
from xlafront._src.ops.shape.creation import broadcasted_iota, iota_p
from xlafront._src.ops.shape.shapes import reshape
from xlafront._src.ops.shape.slicing import slice_in_dim
from xlafront._src.ops.wide_keys import wide_key
from xlafront._src.values import dtypes
from xlafront._src.values.aliases import aliased
from xlafront._src.values.array import Array, ArrayLike, from_host
from xlafront._src.values.convert import literal, typeof
from xlafront._src.values.dtypes import DType, uint32, uint64
from xlafront._src.values.sizes.dims import surely_above, surely_at_least
from xlafront._src.values.types import Shape, ShapedArray, as_shape

_DTYPES = {
    "threefry2x32": dtypes.key_dtype,
    "rbg": dtypes.rbg_dtype,
    "unsafe_rbg": dtypes.unsafe_rbg_dtype,
}
_KEY = ShapedArray((), dtypes.key_dtype)


def key_dtype(impl_spec: Any = None) -> DType:
    """The dtype of a generator's keys.

    Args:
        impl_spec: "threefry2x32", "rbg", "unsafe_rbg" or a key dtype. By default, the option
            `default_prng_impl`.

    Returns:
        The dtype of the arrays that `key` makes.
    """
    if type(impl_spec) is dtypes.KeyDType:
        return cast(DType, impl_spec)
    name = local.settings.default_prng_impl if impl_spec is None else impl_spec
    if not isinstance(name, str) or name not in _DTYPES:
        raise ValueError(
            f"Unsupported PRNG implementation {impl_spec!r}; there are {', '.join(_DTYPES)}."
        )
    return _DTYPES[name]


def _chosen_dtype(impl: Any, dtype: Any) -> DType:
    if impl is not None and dtype is not None:
        raise ValueError("Give either impl or dtype, not both.")
    return key_dtype(dtype if impl is None else impl)


def _generator(keys: Array) -> DType:
    """The key dtype of typed keys, or the one that raw keys stand for."""
    return keys.dtype if keys.aval.kind == "k" else key_dtype()


def is_threefry(key: Array) -> bool:
    """For a key from `single_key`."""
    return key.aval.dtype is dtypes.key_dtype


def key(seed: ArrayLike, *, impl: Any = None, dtype: Any = None) -> Array:
    """Make a random key from an integer.

    A sampler gives the same numbers whenever it gets the same key. Derive a new key for each use,
    with `split` or `fold_in`.

    Args:
        seed: a scalar integer, which may be traced. Without x64, only its low 32 bits count.
        impl, dtype: the generator, by name or by key dtype; give at most one. See `key_dtype`.

    Returns:
        A scalar array of the key dtype.

    Example:
        >>> key = xf.random.key(42)
        >>> print(key.shape, xf.random.key_data(key))
        () [ 0 42]
    """
    chosen, seeded = _chosen_dtype(impl, dtype), _threefry_key(seed)
    return seeded if chosen is dtypes.key_dtype else wide_key([seeded, seeded], chosen)


def _threefry_key(seed: ArrayLike) -> Array:
    if isinstance(seed, (np.ndarray, np.integer)) and seed.dtype.kind in "iu" and not seed.ndim:
        seed = int(seed) % 2 ** max(32, 8 * seed.itemsize)
    if isinstance(seed, int):
        if not -(2**63) <= seed < 2**64:
            raise OverflowError(f"The seed {seed} does not fit in 64 bits.")
        kept = seed % 2 ** (64 if local.settings.enable_x64 else 32)
        return from_host(np.array(kept, uint64), _KEY)
    seed = operand("key", seed)
    if seed.ndim:
        raise TypeError(f"key accepts a scalar seed, but got {seed.aval}. Use vmap for several.")
    return random_seed_p.bind(seed)


def PRNGKey(seed: ArrayLike, *, impl: Any = None) -> Array:
    """Make a key in the form of raw data, which every function here accepts too.

    Args:
        seed: a scalar integer, as for `key`.
        impl: as for `key`. Other functions take raw keys to be of `default_prng_impl`.

    Returns:
        `key_data(key(seed))`, a uint32 array of shape (2,), or (4,) for the rbg generators.
    """
    seeded = _threefry_key(seed)
    if key_dtype(impl) is dtypes.key_dtype:
        return random_unwrap_p.bind(seeded)
    return rbg.data_from([seeded, seeded])


def _checked(name: str, keys: Any) -> Array:
    """Typed keys, or the raw keys of an rbg generator."""
    keys = operand(name, keys)
    if keys.aval.kind == "k":
        return keys
    generator = local.settings.default_prng_impl
    return (
        random_wrap_p.bind(keys) if generator == "threefry2x32" else rbg.check_data(keys, generator)
    )


def _is_watched(key: Any) -> bool:
    """Whether `debug_key_reuse` follows this key. Raw data may have other uses."""
    return local.settings.debug_key_reuse and typeof(key).kind == "k"


def single_key(name: str, key: Any, consumes: bool = True) -> Array:
    """The key argument of the function `name`, as a typed scalar or as rbg's four words."""
    given, key = key, _checked(name, key)
    if consumes and _is_watched(given):
        key = consume_p.bind(key)
    if key.aval.ndim > (key.aval.kind != "k"):
        raise with_line(
            ValueError(
                f"{name} accepts a single key, but was given a key array of shape {key.shape}. "
                "Use vmap for several."
            )
        )
    return key


def _in_form_of(original: Any, keys: Array) -> Array:
    return keys if typeof(original).kind == "k" else _data_of(keys)


def _data_of(keys: Array) -> Array:
    return random_unwrap_p.bind(keys) if is_threefry(keys) else rbg.data_of(keys)


def key_data(keys: ArrayLike) -> Array:
    """The raw data of `keys`: a uint32 array with the words of each along a new last axis."""
    return aliased(_data_of(_checked("key_data", keys)))


def wrap_key_data(key_bits_array: ArrayLike, *, impl: Any = None, dtype: Any = None) -> Array:
    """Make typed keys from raw data: the inverse of `key_data`.

    Args:
        key_bits_array: uint32, of shape (..., 2), or (..., 4) for the rbg generators.
        impl, dtype: as for `key`.

    Returns:
        Keys of shape (...).
    """
    chosen, data = _chosen_dtype(impl, dtype), operand("wrap_key_data", key_bits_array)
    if chosen is dtypes.key_dtype:
        return random_wrap_p.bind(data)
    return rbg.wrapped(rbg.check_data(data, _name_of(chosen)), chosen)


def _name_of(dtype: DType) -> str:
    return cast(dtypes.KeyDType, dtype).generator


def key_impl(keys: ArrayLike) -> str:
    """The name of the generator that `keys` belong to, such as "threefry2x32"."""
    return _name_of(_generator(_checked("key_impl", keys)))


def clone(key: ArrayLike) -> Array:
    """Return `key` unchanged, to say that using it again is deliberate."""
    keys = _checked("clone", key)
    return clone_p.bind(keys) if _is_watched(key) else _in_form_of(key, keys)


def fold_in(key: ArrayLike, data: ArrayLike) -> Array:
    """Derive a new key from a key and an integer, such as the number of a step.

    Args:
        key: a single key.
        data: a scalar integer, which may be traced. It is cast to uint32.

    Returns:
        A key in the form of `key`: typed, or raw data.

    Example:
        >>> key = xf.random.key(0)
        >>> print(xf.random.fold_in(key, 1) == xf.random.fold_in(key, 2))
        False
    """
    parent = single_key("fold_in", key, consumes=False)
    if isinstance(data, (np.ndarray, np.generic)):
        data = np.asarray(data).astype(uint32)
    counter = literal(data, uint32) if type(data) is int else operand("fold_in", data)
    if counter.ndim:
        raise TypeError(f"fold_in accepts a scalar, but got {counter.aval}. Use vmap for several.")
    word = convert(counter, uint32)
    derive = lambda half: threefry2x32_p.bind(half, word, dtype=dtypes.key_dtype)
    if is_threefry(parent):
        return _in_form_of(key, derive(parent))
    if _generator(parent) is dtypes.rbg_dtype:
        return rbg.by_halves(parent, derive)
    return rbg.unsafe_fold_in(parent, random_seed_p.bind(word))


def split(key: ArrayLike, num: int | tuple[int, ...] = 2) -> Array:
    """Derive several independent keys from one.

    Args:
        key: a single key. Do not also sample with it.
        num: how many keys, or their shape.

    Returns:
        An array of keys in the form of `key`: typed, or raw data with its words along a last axis.

    Example:
        >>> key, subkey = xf.random.split(xf.random.key(0))
        >>> xf.random.split(key, (4, 3)).shape
        (4, 3)
    """
    parent, shape = single_key("split", key), as_shape(num)
    if is_threefry(parent):
        return _in_form_of(key, _threefry_split(parent, shape))
    if _generator(parent) is dtypes.rbg_dtype:
        return rbg.by_halves(parent, lambda half: _threefry_split(half, shape))
    return rbg.unsafe_split(parent, shape)


def _threefry_split(key: Array, shape: Shape) -> Array:
    if local.settings.threefry_partitionable:
        return _blocks(key, shape, dtypes.key_dtype)
    words = _legacy_words(key, 2 * math.prod(shape))
    return random_wrap_p.bind(reshape(words, (*shape, 2)))


def random_bits(key: Array, shape: Shape, dtype: DType) -> Array:
    """Uniform unsigned integers from what `single_key` gave."""
    if not is_threefry(key):
        return rbg.bits(key, shape, dtype)
    if local.settings.threefry_partitionable:
        return _blocks(key, shape, dtype)
    width, size = 8 * dtype.itemsize, math.prod(shape)
    words = _legacy_words(key, -(-width * size // 32))
    if width == 64:
        return reshape(_paired_halves(words), shape)
    shifts = broadcasted_iota(uint32, (words.size, 32 // width), 1) * width
    pieces = convert(reshape(words, (words.size, 1)) >> shifts, dtype)
    return reshape(slice_in_dim(reshape(pieces, pieces.size), 0, size), shape)


def word_pairs(key: Array, shape: Shape) -> list[Array]:
    """Two arrays of 32 random bits for the price of one."""
    block = random_bits(key, shape, uint64)
    high = shift_right_logical(block, literal(32, uint64))
    return [convert(high, uint32), convert(block, uint32)]


def _blocks(key: Array, shape: Shape, dtype: DType) -> Array:
    """Each element encrypts its own flat position, so any shard can be computed alone."""
    size = ShapedArray(shape, dtype).size
    counter: Array = literal(0, uint32)
    if shape:
        wide = uint64 if surely_above(size, 2**32) else uint32
        counter = reshape(iota_p.bind(dtype=wide, shape=(size,), dimension=0), shape)
    return threefry2x32_p.bind(key, counter, dtype=dtype)


def _legacy_words(key: Array, count: int) -> Array:
    """The stream without `threefry_partitionable`: word i shares a block with word i + count/2."""
    if surely_at_least(count, 2**32):
        raise NotImplementedError("Drawing 2**32 words at once needs jax_threefry_partitionable.")
    half = -(-count // 2)
    positions = broadcasted_iota(uint32, (2 * half,), 0)
    positions = select(positions < literal(count, uint32), positions, 0)
    return slice_in_dim(encrypt_words(key, positions), 0, count)


def encrypt_words(key: Array, words: Array) -> Array:
    """For an even number of uint32. The two halves of the vector give the halves of the blocks."""
    blocks = threefry2x32_p.bind(key, _paired_halves(words), dtype=dtypes.key_dtype)
    return reshape(random_unwrap_p.bind(blocks), words.shape, (1, 0))


def _paired_halves(words: Array) -> Array:
    high, low = convert(reshape(words, (2, words.size // 2)), uint64)
    return bitwise_or(shift_left(high, literal(32, uint64)), low)
