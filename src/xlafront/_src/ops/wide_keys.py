"""Keys of 128 bits, as two halves that are each stored like a threefry key.

A wide key is stored as the bits of a complex128, so that it is one element, which every operation
that moves data handles. Arithmetic would change those bits: whatever looks into a key, or may be
lowered to a sum, works on its halves.
"""

from collections.abc import Sequence

from xlafront._src.backend.emit import Emitter, Value
from xlafront._src.core.primitive import Primitive
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array
from xlafront._src.values.dtypes import DType
from xlafront._src.values.types import ShapedArray


def _refuse_tpu(ctx: Emitter) -> None:
    if ctx.platform == "tpu":
        raise NotImplementedError(
            "Typed keys of rbg and unsafe_rbg are not supported on tpu, which has no element of "
            "128 bits. Set the option default_prng_impl, and make raw keys with random.PRNGKey."
        )


def emit_half(ctx: Emitter, key: Value, index: int) -> Value:
    _refuse_tpu(ctx)
    part = ctx.op(
        f"stablehlo.{('real', 'imag')[index]}", [key], key.aval.update(dtype=dtypes.float64)
    )
    return ctx.op("stablehlo.bitcast_convert", [part], key.aval.update(dtype=dtypes.key_dtype))


def _lower_joined(ctx: Emitter, out: ShapedArray, *halves: Value, dtype: DType) -> Value:
    _refuse_tpu(ctx)
    part = out.update(dtype=dtypes.float64)
    parts = [
        ctx.op("stablehlo.bitcast_convert", [ctx.broadcast(half, out.shape)], part)
        for half in halves
    ]
    return ctx.op("stablehlo.complex", parts, out)


key_half_p = Primitive(
    "key_half",
    infer=lambda key, *, index: ShapedArray(key.shape, dtypes.key_dtype),
    lower=lambda ctx, out, key, *, index: emit_half(ctx, key, index),
    elementwise=True,
    cheap=True,
)
wide_key_p = Primitive(
    "wide_key",
    infer=lambda first, second, *, dtype: ShapedArray(first.shape, dtype),
    lower=_lower_joined,
    elementwise=True,
    cheap=True,
)


def halves_of(key: Array) -> list[Array]:
    return [key_half_p.bind(key, index=index) for index in (0, 1)]


def wide_key(halves: Sequence[Array], dtype: DType) -> Array:
    return wide_key_p.bind(*halves, dtype=dtype)
