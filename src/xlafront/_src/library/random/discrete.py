"""Integers, booleans, categories and orderings."""

import math
from typing import Any

import numpy as np

from xlafront._src.api.flow.scan import scan
from xlafront._src.api.staging.composite import composite
from xlafront._src.library.numpy.arithmetic import maximum, minimum
from xlafront._src.library.numpy.index.taking import take
from xlafront._src.library.numpy.promotion import operand, promote_inexact
from xlafront._src.library.random.keys import fold_in, random_bits, single_key, split
from xlafront._src.library.random.sampler import BFLOAT16, check_option, sample_shape, sampler
from xlafront._src.library.random.uniform import unit_uniform, unsigned
from xlafront._src.library.random.weighted import by_weight, noisy_scores, precise_enough
from xlafront._src.ops.index.sort import sort_key_val, top_k
from xlafront._src.ops.parallel.placement import place
from xlafront._src.ops.pointwise.arithmetic import rem
from xlafront._src.ops.pointwise.bits import mulhi
from xlafront._src.ops.pointwise.elementwise import convert, select, widened
from xlafront._src.ops.pointwise.rounding import floor
from xlafront._src.ops.pointwise.transcendental import log, log1p
from xlafront._src.ops.reduce.arg_reductions import argmax
from xlafront._src.ops.shape.broadcasting import filled
from xlafront._src.ops.shape.creation import iota
from xlafront._src.ops.shape.shapes import move_axis, reshape
from xlafront._src.ops.shape.slicing import slice_in_dim
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import literal, typeof
from xlafront._src.values.dtypes import DType
from xlafront._src.values.sizes.dims import any_symbolic, as_size, min_dim
from xlafront._src.values.types import Shape, ShapedArray, as_axis, as_shape, without_axis

# Below these chances of success, `geometric` has more likely counts than 16 bits can tell apart.
_LEAST_COARSE_CHANCE = {dtypes.bfloat16: 0.5, dtypes.float16: 0.2}


def _saturate(x: Array, low: int, high: int, dtype: DType) -> Array:
    """Clip integers of any dtype to a range that `dtype` holds."""
    limits = dtypes.iinfo(x.dtype)
    if limits.min < low:
        x = maximum(x, low)
    if limits.max > high:
        x = minimum(x, high)
    return convert(x, dtype)


def _is_lopsided(span: Array) -> Array:
    """Whether the remainder of one word by `span` is over 1% from uniform, in total variation."""
    favoured, count = (convert(x, dtypes.float32) for x in (rem(-span, span), span))
    return favoured * (1 - favoured / maximum(count, 1)) > 0.01 * 2.0 ** (8 * span.itemsize)


@sampler("iu", "minval", "maxval")
def _randint(
    key: Array,
    shape: Shape,
    minval: Array,
    maxval: Array,
    is_short: bool,
    dtype: Any = None,
    out_sharding: Any = None,
) -> Array:
    minval, maxval = (
        x if x.aval.kind in "iu" else convert(x, dtypes.default_int()) for x in (minval, maxval)
    )
    least, most = int(dtypes.iinfo(dtype).min), int(dtypes.iinfo(dtype).max)
    if dtype.itemsize < 4:  # Drawing 32 bits keeps the modulo bias small.
        minval = _saturate(minval, least, most, dtypes.int32)
        maxval = _saturate(maxval, least, most + 1, dtypes.int32)
        return convert(_randint(key, shape, minval, maxval, True, dtypes.int32), dtype)
    width = 8 * dtype.itemsize
    word = unsigned(width)
    start, stop = _saturate(minval, least, most, dtype), _saturate(maxval, least, most, dtype)
    span = convert(stop - start, word)
    if dtypes.iinfo(maxval.dtype).max > most:
        # The whole range wraps to a span of zero, and `rem` by zero changes nothing.
        span = span + convert(maxval > most, word)
    span = select(stop > start, span, 1)
    # The remainder of a number of two words, without forming it. For a span of over half a word,
    # `root * root` wraps to zero, and only the low word counts.
    high, low = (random_bits(subkey, shape, word) for subkey in split(key))
    root = rem(literal(2 ** (width // 2), word), span)
    offset = rem(rem(high, span) * rem(root * root, span) + rem(low, span), span)
    if not is_short:  # The whole part of `span` times a fraction of one and a half words.
        carry = high * span > ~((low >> width // 2) * (span >> width // 2))
        offset = select(_is_lopsided(span), mulhi(high, span) + convert(carry, word), offset)
    return start + convert(offset, dtype)


def randint(
    key: Any, shape: Any, minval: Any, maxval: Any, dtype: Any = None, *, out_sharding: Any = None
) -> Array:
    """Sample integers uniformly from [minval, maxval).

    Args:
        key: a single key.
        shape: of the result.
        minval, maxval: the bounds, which must broadcast to `shape`. They are clipped to the range
            of `dtype`.
        dtype: an integer dtype; by default int32, or int64 with x64.
        out_sharding: how the result is laid out over devices.

    Returns:
        An array of `shape` and `dtype`. Where the range is empty, it holds `minval`.

    Example:
        >>> dice = xf.random.randint(xf.random.key(0), (100,), 1, 7)
        >>> print(xnp.unique(dice))
        [1 2 3 4 5 6]
    """
    # Plain numbers spare a program the test for a lopsided range.
    is_plain = isinstance(minval, (int, np.integer)) and isinstance(maxval, (int, np.integer))
    is_short = is_plain and int(maxval) - int(minval) <= 2**27
    return _randint(key, shape, minval, maxval, is_short, dtype, out_sharding)


@sampler("", "p")
def bernoulli(
    key: Any, p: Any = 0.5, shape: Any = None, mode: str = "low", *, out_sharding: Any = None
) -> Array:
    """Sample booleans that are true with probability `p`.

    Args:
        key: a single key.
        p: a float, or an array of floats.
        shape: of the result. Parameters must broadcast to it; by default it is their common shape.
        mode: "low", or "high" for a `p` that is not well above its dtype's epsilon.
        out_sharding: how the result is laid out over devices.

    Returns:
        A boolean array of `shape`.

    Example:
        >>> print(xf.random.bernoulli(xf.random.key(0), xnp.array([0.0, 1.0])))
        [False  True]
    """
    check_option("mode", mode, "low", "high")
    if p.aval.kind != "f":
        raise TypeError(f"The probability p of bernoulli must be a float, got {p.aval}.")
    if dtypes.finfo(p.dtype).nmant < BFLOAT16:
        p = widened(p)
    if mode == "low":
        return unit_uniform(key, shape, p.dtype) < p
    coarse, fine = unit_uniform(key, (2, *shape), p.dtype)
    return fine * float(dtypes.finfo(p.dtype).eps) < p - coarse


def _failures(key: Array, p: Array, shape: Shape, dtype: DType) -> Array:
    u = unit_uniform(key, shape, dtype)
    return floor(log(select(u == 0, 1, u)) / log1p(-p))


@sampler("iu", "p")
def geometric(
    key: Any, p: Any, shape: Any = None, dtype: Any = None, *, out_sharding: Any = None
) -> Array:
    """Sample the number of trials up to and including the first success.

    Args:
        key: a single key.
        p: the probability of each success.
        shape: of the result. Parameters must broadcast to it; by default it is their common shape.
        dtype: an integer dtype; by default int32, or int64 with x64.
        out_sharding: how the result is laid out over devices.

    Returns:
        An array of `shape` and `dtype`, from one upward.
    """
    p = convert(p, dtypes.to_inexact(p.dtype))
    count = _failures(key, widened(p), shape, dtypes.accumulator(p.dtype))
    if p.dtype in _LEAST_COARSE_CHANCE:
        coarse = widened(_failures(key, p, shape, p.dtype))
        count = select(p >= _LEAST_COARSE_CHANCE[p.dtype], coarse, count)
    # Among millions of likely counts, a float reaches only some. The last digits are all but
    # uniform, so they are drawn anew.
    p, wide = widened(p), dtype if dtype.itemsize >= 4 else dtypes.int32
    most = int(dtypes.iinfo(dtype).max)
    is_rare = (p < 200 * float(dtypes.finfo(p.dtype).eps)) & (count < float(most))
    stride = convert(select(is_rare, 2**-10 / p, 1), wide)
    digits = convert(random_bits(fold_in(key, 1), shape, unsigned(8 * wide.itemsize)) >> 1, wide)
    failures = convert(count, wide)
    failures = failures - rem(failures, stride)
    failures = failures + minimum(rem(digits, stride), most - 1 - minimum(failures, most - 1))
    return convert(minimum(failures, most - 1) + 1, dtype)


@sampler("", "logits", align=False)
def categorical(
    key: Any,
    logits: Any,
    axis: int = -1,
    shape: Any = None,
    replace: bool = True,
    mode: str | None = None,
    *,
    out_sharding: Any = None,
) -> Array:
    """Sample indices with the probabilities `softmax(logits, axis)`.

    Args:
        key: a single key.
        logits: log-probabilities, up to a constant. Minus infinity excludes a category.
        axis: the axis of the categories.
        shape: of the result. The other axes of `logits` must broadcast to it, and are the default.
        replace: if False, the draws along the extra leading axes of `shape` are distinct.
        mode: how finely the tails are drawn, as for `gumbel`.
        out_sharding: how the result is laid out over devices.

    Returns:
        An integer array of `shape`.

    Example:
        >>> logits = xnp.log(xnp.array([0.0, 1.0, 0.0]))
        >>> print(xf.random.categorical(xf.random.key(0), logits, shape=(4,)))
        [1 1 1 1]
    """
    logits = convert(logits, dtypes.to_inexact(logits.dtype))
    axis = as_axis(axis, logits.ndim)
    classes, batch = logits.shape[axis], without_axis(logits.aval, axis).shape
    shape = sample_shape("categorical", shape, batch)
    extra = len(shape) - len(batch)
    at = extra + axis
    full = (*shape[:at], classes, *shape[at:])
    if replace:
        return argmax(noisy_scores(key, logits, axis, full, mode), at, dtypes.default_int())
    draws = math.prod(shape[:extra])
    if draws > classes:
        raise ValueError(f"Cannot draw {draws} of {classes} categories without replacement.")
    scores = noisy_scores(key, logits, axis, full[extra:], mode)
    _, indices = top_k(move_axis(scores, axis, len(batch)), draws)
    return reshape(move_axis(indices, len(batch), 0), shape)


@composite("axis", same_bits=True)
def _shuffle(key: Array, x: Array, axis: int) -> Array:
    """Sort by random words, often enough that ties are unlikely to survive every round."""

    def once(key: Array, x: Array) -> tuple[Array, Array]:
        key, subkey = split(key)
        return key, sort_key_val(random_bits(subkey, x.shape, dtypes.uint32), x, axis)[1]

    # A round is added each time that the size passes a power of the cube root of a word's range.
    thresholds = [int((2**32 - 1) ** (power / 3)) + 1 for power in range(4)]
    rounds = sum(min_dim(x.size // threshold, 1) for threshold in thresholds)
    if any_symbolic(rounds):
        return scan(lambda state, _: (once(*state), None), (key, x), length=rounds)[0][1]
    for _ in range(rounds):
        key, x = once(key, x)
    return x


def _population(name: str, x: Any) -> tuple[Array | None, int]:
    """An array to draw from, or None and the length of the range that an integer stands for."""
    if isinstance(x, (Array, np.ndarray)) and x.ndim:
        return operand(name, x), 0
    if not isinstance(x, int) and operand(name, x).aval.kind not in "iu":
        raise TypeError(f"{name} takes an integer or an array with at least one axis, got {x!r}.")
    return None, as_size(x)


def permutation(
    key: ArrayLike,
    x: ArrayLike,
    axis: int = 0,
    independent: bool = False,
    *,
    out_sharding: Any = None,
) -> Array:
    """Shuffle an array, or a range of integers.

    Args:
        key: a single key.
        x: an array, or a concrete integer that stands for `arange(x)`.
        axis: the axis to shuffle along.
        independent: shuffle each vector along `axis` on its own. Otherwise whole slices move.
        out_sharding: how the result is laid out over devices.

    Returns:
        A shuffled copy.

    Example:
        >>> order = xf.random.permutation(xf.random.key(0), 5)
        >>> print(xnp.sort(order))
        [0 1 2 3 4]
    """
    key = single_key("permutation", key)
    items, count = _population("permutation", x)
    if items is None:
        items = iota(dtypes.default_int(), count)
    axis = as_axis(axis, items.ndim)
    if independent or (items.ndim == 1 and items.aval.kind in "biuf"):
        return place(_shuffle(key, items, axis), out_sharding)
    order = _shuffle(key, iota(dtypes.int32, items.shape[axis]), 0)
    return place(take(items, order, axis, mode="clip"), out_sharding)


@composite("shape", "replace", "mode", same_bits=True)
def _weighted_indices(key: Array, p: Array, shape: Shape, replace: bool, mode: str | None) -> Array:
    if not replace:
        return categorical(
            key, log(precise_enough(p, p.size)), shape=shape, replace=False, mode=mode
        )
    return by_weight(key, p, shape)


def choice(
    key: ArrayLike,
    a: ArrayLike,
    shape: Any = (),
    replace: bool = True,
    p: ArrayLike | None = None,
    axis: int = 0,
    mode: str | None = None,
) -> Array:
    """Sample from the slices of an array, or from a range of integers.

    Args:
        key: a single key.
        a: an array, or a concrete integer that stands for `arange(a)`.
        shape: of the draws.
        replace: whether an item may be drawn more than once.
        p: a weight for each item; they need not sum to one. By default all are equal.
        axis: the axis of `a` along which the items lie.
        mode: as for `gumbel`. It matters only with `p` and without `replace`.

    Returns:
        An array like `a`, with the axes of `shape` in place of `axis`.

    Example:
        >>> rows = xnp.arange(12).reshape(4, 3)
        >>> xf.random.choice(xf.random.key(0), rows, (2,), replace=False).shape
        (2, 3)
    """
    check_option("mode", mode, None, "low", "high", "highest")
    key, shape = single_key("choice", key), as_shape(shape)
    items, count = _population("choice", a)
    if items is not None:
        axis = as_axis(axis, items.ndim)
        count = items.shape[axis]
    draws = math.prod(shape)
    if draws and count <= 0:
        raise ValueError("choice cannot draw from an empty population.")
    if not replace and draws > count:
        raise ValueError(f"choice cannot draw {draws} of {count} items without replacement.")
    if not draws:
        indices = filled(ShapedArray(shape, dtypes.default_int()), 0)
    elif p is not None:
        (weights,) = promote_inexact("choice", p)
        if weights.shape != (count,):
            raise ValueError(f"p must have shape {(count,)}, one weight each, got {weights.shape}.")
        indices = _weighted_indices(key, weights, shape, bool(replace), mode)
    elif replace:
        indices = randint(key, shape, 0, count)
    else:
        indices = reshape(slice_in_dim(permutation(key, count), 0, draws), shape)
    if items is None:
        return convert(indices, typeof(a).dtype)
    return take(items, indices, axis, mode="clip")
