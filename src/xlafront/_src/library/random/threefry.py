"""The Threefry-2x32 block cipher, and the primitives that make and take apart its keys.

Salmon et al., "Parallel random numbers: as easy as 1, 2, 3" (2011). Keys, counters and blocks are
pairs of 32-bit words; where a pair is held in 64 bits, the first word is the high one.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from xlafront._src.backend.emit import Emitter, Value, i64_array
from xlafront._src.backend.emit_control import NEVER_INLINE, emit_call
from xlafront._src.core.primitive import Primitive
from xlafront._src.core.stage import stage
from xlafront._src.ops.pointwise.elementwise import common_shape
from xlafront._src.ops.shape.shapes import Batched, move_axis, reshape
from xlafront._src.ops.shape.slicing import concatenate, split
from xlafront._src.runtime import xla
from xlafront._src.values.array import Array
from xlafront._src.values.dtypes import DType, key_dtype, uint32, uint64
from xlafront._src.values.types import Shape, ShapedArray

_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_PARITY = 0x1BD11BDA
_WORD = 0xFFFFFFFF
_WORD_BITS = np.uint64(32)
_FEW = 128  # Below this many blocks, NumPy's cost per call outweighs its speed.


class _Words(NamedTuple):
    """Arithmetic modulo 2**32 on some representation of an array of words."""

    constant: Callable[[int], Any]
    add: Callable[[Any, Any], Any]
    xor: Callable[[Any, Any], Any]
    rotate: Callable[[Any, int], Any]


def _encrypt(words: _Words, k0: Any, k1: Any, x0: Any, x1: Any) -> tuple[Any, Any]:
    constant, add, xor, rotate = words
    schedule = k0, k1, xor(xor(k0, k1), constant(_PARITY))
    x0, x1 = add(x0, k0), add(x1, k1)
    for step in range(1, 6):
        for distance in _ROTATIONS[(step - 1) % 2]:
            x0 = add(x0, x1)
            x1 = xor(rotate(x1, distance), x0)
        x0 = add(x0, schedule[step % 3])
        x1 = add(x1, add(schedule[(step + 1) % 3], constant(step)))
    return x0, x1


_NUMPY_WORDS = _Words(np.uint32, np.add, np.bitwise_xor, lambda x, n: x << n | x >> (32 - n))


def _encrypt_few(key: np.ndarray, counter: np.ndarray) -> np.ndarray:
    """All blocks at once, as the 64-bit lanes of Python integers."""
    lanes = np.empty((2, *np.broadcast(key, counter).shape), "<u8")
    lanes[0], lanes[1] = key, counter
    size = lanes.size // 2
    ones = int.from_bytes((1).to_bytes(8, "little") * size, "little")
    mask = ones * _WORD
    words = _Words(
        ones.__mul__,
        lambda x, y: (x + y) & mask,
        operator.xor,
        lambda x, n: (x << n | x >> (32 - n)) & mask,
    )
    k, x = (int.from_bytes(row.tobytes(), "little") for row in lanes.reshape(2, size))
    high, low = _encrypt(words, k >> 32 & mask, k & mask, x >> 32 & mask, x & mask)
    data = (high << 32 | low).to_bytes(8 * size, "little")
    return np.frombuffer(data, "<u8").reshape(lanes.shape[1:])


def _numpy_halves(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return (x >> _WORD_BITS).astype(uint32), x.astype(uint32)


def _numpy_pair(high: np.ndarray, low: np.ndarray) -> np.ndarray:
    return high.astype(uint64) << _WORD_BITS | low


def _threefry_numpy(key: np.ndarray, counter: np.ndarray, *, dtype: DType) -> np.ndarray:
    if np.broadcast(key, counter).size < _FEW:
        block = _encrypt_few(key, counter)
        return block if dtype.itemsize == 8 else (block >> _WORD_BITS ^ block).astype(dtype)
    high, low = _encrypt(_NUMPY_WORDS, *_numpy_halves(key), *_numpy_halves(counter.astype(uint64)))
    return _numpy_pair(high, low) if dtype.itemsize == 8 else (high ^ low).astype(dtype)


def _emit(ctx: Emitter, op: str, x: Value, y: Value | int) -> Value:
    if isinstance(y, int):
        if (y, x.aval) not in ctx.reusable:
            ctx.reusable[y, x.aval] = ctx.constant(y, x.aval)
        y = ctx.reusable[y, x.aval]
    return ctx.emit(f"stablehlo.{op} {x.name}, {y.name} : {x.aval.mlir}", x.aval)


def _emit_halves(ctx: Emitter, x: Value) -> tuple[Value, Value]:
    if x.aval.dtype == uint32:
        return ctx.constant(0, x.aval), x
    high = _emit(ctx, "shift_right_logical", x, 32)
    return ctx.convert(high, uint32), ctx.convert(x, uint32)


def _emit_pair(ctx: Emitter, high: Value, low: Value, dtype: DType) -> Value:
    high = _emit(ctx, "shift_left", ctx.convert(high, dtype), 32)
    return _emit(ctx, "or", high, ctx.convert(low, dtype))


def _materialize(ctx: Emitter, x: Value) -> Value:
    """End a fusion here.

    A chain of keys that is fused into its uses takes exponential time to compile, and rounds that
    are fused into a reduction are not vectorized on a CPU. An accelerator would only lose by
    writing bits to memory, so there only keys end a fusion.
    """
    if ctx.platform != "cpu" and x.aval.kind != "k":
        return x
    if ctx.platform != "cpu" or xla.CPU_KEEPS_BARRIERS:
        return ctx.op("stablehlo.optimization_barrier", [x], x.aval)
    return emit_call(ctx, stage(lambda x: [x], [x.aval]).jaxpr, [x], "materialize", NEVER_INLINE)[0]


def _emit_block(
    ctx: Emitter, dtype: DType, key: Value, counter: Value, shape: Shape = ()
) -> list[Value]:
    """The rounds are unrolled, so that XLA fuses them into one vectorized loop."""
    words = _Words(
        int,
        lambda x, y: _emit(ctx, "add", x, y),
        lambda x, y: _emit(ctx, "xor", x, y),
        lambda x, n: _emit(
            ctx, "or", _emit(ctx, "shift_left", x, n), _emit(ctx, "shift_right_logical", x, 32 - n)
        ),
    )
    halves = [*_emit_halves(ctx, key), *_emit_halves(ctx, counter)]
    high, low = _encrypt(words, *[ctx.broadcast(x, shape) for x in halves])
    if dtype.itemsize == 8:
        return [_emit_pair(ctx, high, low, dtype)]
    return [ctx.convert(words.xor(high, low), dtype)]


def _lower_threefry(
    ctx: Emitter, out: ShapedArray, key: Value, counter: Value, *, dtype: DType
) -> Value:
    block = functools.partial(_emit_block, ctx, dtype)
    if ctx.platform != "gpu":
        return _materialize(ctx, *block(key, counter, out.shape))
    # Given the rounds one by one, XLA's GPU compiler often ends a fusion after the first of them.
    inputs = [ctx.broadcast(x, out.shape) for x in (key, counter)]
    region = ctx.region([x.aval.update(()) for x in inputs], block)
    axes = f"dimensions = {i64_array(range(out.ndim))}"
    return _materialize(ctx, ctx.op("stablehlo.map", inputs, out, axes, [region]))


def _threefry_type(key: ShapedArray, counter: ShapedArray, *, dtype: DType) -> ShapedArray:
    if key.kind != "k" or counter.dtype not in (uint32, uint64):
        raise TypeError(f"threefry2x32 takes a key and an unsigned counter, got {key}, {counter}.")
    return ShapedArray(common_shape("threefry2x32", [key, counter]), dtype)


# (key, counter) -> the encrypted block. A `dtype` under 64 bits takes the xor of its two words.
threefry2x32_p = Primitive(
    "threefry2x32",
    infer=_threefry_type,
    numpy=_threefry_numpy,
    lower=_lower_threefry,
    elementwise=True,
)


def _seed_word(seed: Any) -> np.dtype:
    """A seed of up to 32 bits fills only the low word, whatever its sign."""
    return uint64 if seed.dtype.itemsize == 8 else uint32


def _seed_type(seed: ShapedArray) -> ShapedArray:
    if seed.kind not in "iu":
        raise TypeError(f"A PRNG key's seed must be an integer, got {seed}.")
    return ShapedArray(seed.shape, key_dtype)


random_seed_p = Primitive(
    "random_seed",
    infer=_seed_type,
    numpy=lambda seed: seed.astype(_seed_word(seed)),
    lower=lambda ctx, out, seed: ctx.convert(ctx.convert(seed, _seed_word(seed.aval)), key_dtype),
    elementwise=True,
)


def _batch_leading(get_primitive: Callable[[], Primitive]) -> Callable[..., Batched]:
    def batch(args: Sequence[Array], axes: Sequence[int]) -> Batched:
        return get_primitive().bind(move_axis(args[0], axes[0], 0)), 0

    return batch


def _wrap_type(data: ShapedArray) -> ShapedArray:
    if data.dtype != uint32 or data.shape[-1:] != (2,):
        raise TypeError(
            f"Expected a PRNG key, or its data as uint32[..., 2], but got {data}. Make a key "
            "with random.key(seed)."
        )
    return ShapedArray(data.shape[:-1], key_dtype)


def _lower_wrap(ctx: Emitter, out: ShapedArray, data: Value) -> Value:
    columns = lambda x: [reshape(word, out.shape) for word in split(x, (1, 1), out.ndim)]
    high, low = ctx.call(columns, data)
    return _emit_pair(ctx, high, low, key_dtype)


random_wrap_p: Primitive = Primitive(
    "random_wrap",
    infer=_wrap_type,
    numpy=lambda data: _numpy_pair(data[..., 0], data[..., 1]),
    lower=_lower_wrap,
    batch=_batch_leading(lambda: random_wrap_p),
)


def _lower_unwrap(ctx: Emitter, out: ShapedArray, key: Value) -> Value:
    stack = lambda *words: concatenate([reshape(x, (*x.shape, 1)) for x in words], key.aval.ndim)
    return ctx.call(stack, *_emit_halves(ctx, key))


random_unwrap_p: Primitive = Primitive(
    "random_unwrap",
    infer=lambda key: ShapedArray((*key.shape, 2), uint32),
    numpy=lambda key: key[..., None] >> np.array([32, 0], uint64) & np.uint64(_WORD),
    lower=_lower_unwrap,
    batch=_batch_leading(lambda: random_unwrap_p),
)
