"""XLA's own generator of random bits."""

import enum
from collections.abc import Sequence
from typing import Any

from xlafront._src.backend.emit import Emitter, Value
from xlafront._src.core.primitive import Primitive
from xlafront._src.core.tiling_rules import whole
from xlafront._src.ops.parallel.placement import place
from xlafront._src.ops.shape.broadcasting import filled
from xlafront._src.ops.shape.shapes import expand_dims, move_axis, squeeze
from xlafront._src.ops.shape.slicing import concatenate, split
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import as_array
from xlafront._src.values.dtypes import DType, DTypeLike, uint32, uint64
from xlafront._src.values.types import Shape, ShapedArray, as_shape


class RandomAlgorithm(enum.IntEnum):
    """An algorithm for `rng_bit_generator`. The default one depends on the platform."""

    RNG_DEFAULT = 0
    RNG_THREE_FRY = 1
    RNG_PHILOX = 2

    def __str__(self) -> str:
        return self.name


def _types(
    state: ShapedArray, *, shape: Shape, dtype: DType, algorithm: RandomAlgorithm
) -> list[ShapedArray]:
    if (state.shape, state.dtype) not in (((4,), uint32), ((2,), uint64)):
        raise TypeError(f"rng_bit_generator takes a key of uint32[4] or uint64[2], got {state}.")
    if dtype not in (dtypes.uint8, dtypes.uint16, uint32, uint64):
        raise TypeError(f"rng_bit_generator makes unsigned integers of 8 to 64 bits, not {dtype}.")
    return [ShapedArray(state.shape, state.dtype), ShapedArray(shape, dtype)]


def _lower(
    ctx: Emitter, outs: list[ShapedArray], state: Value, *, algorithm: RandomAlgorithm, **_: object
) -> list[Value]:
    """XLA's state is two uint64."""
    pairs, wide = ShapedArray((2, 2), uint32), ShapedArray((2,), uint64)
    is_narrow = state.aval.dtype == uint32
    if is_narrow:
        state = ctx.op("stablehlo.reshape", [state], pairs)
        state = ctx.op("stablehlo.bitcast_convert", [state], wide)
    choice = f"rng_algorithm = #stablehlo<rng_algorithm {algorithm.name.removeprefix('RNG_')}>"
    sizes = {"output_shape": outs[1].shape} if outs[1].is_symbolic else {}
    name = "stablehlo.rng_bit_generator"
    state, bits = ctx.sized_op(name, [state], [wide, outs[1]], sizes, choice)
    if is_narrow:
        state = ctx.op("stablehlo.bitcast_convert", [state], pairs)
        state = ctx.op("stablehlo.reshape", [state], outs[0])
    return [state, bits]


def _batch(
    args: Sequence[Array], axes: Sequence[int], *, shape: Shape, **params: Any
) -> tuple[list[Array], list[int]]:
    """One call makes the bits of all lanes, from the first lane's state, which alone advances."""
    states = move_axis(args[0], axes[0], 0)
    count = states.shape[0]
    if not count:
        return [states, filled(states.aval.update((0, *shape), params["dtype"]), 0)], [0, 0]
    first, rest = split(states, (1, count - 1), 0)
    first, bits = rng_bit_generator_p.bind(squeeze(first, [0]), shape=(count, *shape), **params)
    return [concatenate([expand_dims(first, [0]), rest], 0), bits], [0, 0]


rng_bit_generator_p: Primitive = Primitive(
    "rng_bit_generator",
    infer=_types,
    tiling=whole,
    multiple_results=True,
    lower=_lower,
    batch=_batch,
)


def rng_bit_generator(
    key: ArrayLike,
    shape: Sequence[int],
    dtype: DTypeLike = uint32,
    algorithm: RandomAlgorithm = RandomAlgorithm.RNG_DEFAULT,
    *,
    out_sharding: Any = None,
) -> tuple[Array, Array]:
    """Draw random bits with XLA's generator, whose numbers may differ between platforms.

    Under `vmap`, the bits of all lanes come from the first lane's key, as in JAX.

    Args:
        key: the generator's state, as uint32[4] or uint64[2].
        shape, dtype: of the bits. The dtype is unsigned.
        algorithm: a `RandomAlgorithm`.
        out_sharding: how the bits are laid out over devices.

    Returns:
        The next state, and the bits.
    """
    state, bits = rng_bit_generator_p.bind(
        as_array(key),
        shape=as_shape(shape),
        dtype=dtypes.requested_dtype(dtype, "rng_bit_generator"),
        algorithm=RandomAlgorithm(algorithm),
    )
    return state, place(bits, out_sharding)
