"""The order in which arrays sort: NaN comes last, zeros tie, and complex numbers go by parts."""

import functools
from collections.abc import Sequence

import numpy as np

from xlafront._src.backend.emit import Emitter, Value
from xlafront._src.ops.pointwise.bits import float_bits
from xlafront._src.ops.pointwise.complex_parts import imag_p, real_p
from xlafront._src.ops.pointwise.elementwise import convert, select
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array
from xlafront._src.values.dtypes import DType


def infinity_bits(dtype: DType) -> int:
    return int(np.array(np.inf, dtype).view(f"i{dtype.itemsize}"))


def bits_and_magnitude(x: Array) -> tuple[Array, Array]:
    """A float's bits, with and without the sign. Magnitudes order as the absolute values do."""
    bits = float_bits(x)
    return bits, bits & int(np.iinfo(bits.dtype).max)


def integer_keys(x: Array) -> list[Array]:
    """Integers or booleans that sort as `x` does, the most significant first.

    Comparing the floats themselves would tie all subnormal numbers, which XLA flushes to zero.
    """
    if x.aval.kind == "c":
        return integer_keys(real_p.bind(x)) + integer_keys(imag_p.bind(x))
    if x.aval.kind != "f":
        return [x]
    x = x if x.itemsize >= 4 else convert(x, dtypes.float32)
    (bits, magnitude), infinity = bits_and_magnitude(x), infinity_bits(x.dtype)
    return [select(magnitude > infinity, infinity + 1, select(bits < 0, -magnitude, magnitude))]


def sorts_before(xs: Sequence[Array], ys: Sequence[Array]) -> Array:
    """Whether one tuple of keys comes strictly before another, elementwise."""
    left, right = ([key for x in side for key in integer_keys(x)] for side in (xs, ys))
    result = left.pop() < right.pop()
    for x, y in zip(left[::-1], right[::-1], strict=True):
        result = (x < y) | ((x == y) & result)
    return result


def host_key(x: np.ndarray) -> np.ndarray:
    """Values that NumPy sorts in this order. Its bfloat16 has no place for NaN."""
    return x.astype(np.float32) if x.dtype == dtypes.bfloat16 else x


def _radix_comparator(ctx: Emitter, x: Value, y: Value, *_: Value) -> list[Value]:
    """The same order on floats, in the one form for which XLA's GPU compiler uses a radix sort.

    A GPU does not flush subnormal numbers, so they are not taken for zeros here.
    """

    def canonical(x: Value) -> Value:
        zero, nan = ctx.constant(0, x.aval), ctx.constant(np.nan, x.aval)
        number = ctx.op("stablehlo.select", [ctx.compare("EQ", x, zero), zero, x], x.aval)
        return ctx.op("stablehlo.select", [ctx.compare("NE", x, x), nan, number], x.aval)

    attributes = (
        "comparison_direction = #stablehlo<comparison_direction LT>, "
        "compare_type = #stablehlo<comparison_type TOTALORDER>"
    )
    result = x.aval.update(dtype=dtypes.bool_)
    return [ctx.op("stablehlo.compare", [canonical(x), canonical(y)], result, attributes)]


def emit_sort(
    ctx: Emitter, operands: Sequence[Value], dimension: int, is_stable: bool, num_keys: int
) -> list[Value]:
    scalars = [x.aval.update(()) for x in operands for _ in range(2)]
    compare = lambda *xs: sorts_before(xs[0 : 2 * num_keys : 2], xs[1 : 2 * num_keys : 2])
    attributes = f"dimension = {dimension} : i64, is_stable = {str(is_stable).lower()}"
    key = operands[0].aval
    if ctx.platform == "gpu" and num_keys == 1 and key.kind == "f" and key.dtype.itemsize > 1:
        region = ctx.region(scalars, functools.partial(_radix_comparator, ctx))
    else:
        region = ctx.traced_region(scalars, compare)
    return ctx.op("stablehlo.sort", operands, [x.aval for x in operands], attributes, [region])
