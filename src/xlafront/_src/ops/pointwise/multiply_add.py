"""`a * b + c`, with one rounding or with whatever is fastest."""

from xlafront._src.backend.emit import Emitter, Value
from xlafront._src.ops.pointwise.bits import bitcast_convert_type
from xlafront._src.ops.pointwise.elementwise import (
    FLOAT,
    add_p,
    common_dtype,
    convert,
    elementwise,
    hlo,
    mul_p,
    operands,
    select,
    unchanged,
    widened,
)
from xlafront._src.ops.pointwise.rounding import is_finite, nextafter, reduce_precision
from xlafront._src.runtime import xla
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.types import ShapedArray


def _exact_sum(x: Array, y: Array) -> tuple[Array, Array]:
    """Knuth's two-sum: the rounded sum, and what it lacks."""
    total = x + y
    from_y = total - x
    return total, (x - (total - from_y)) + (y - from_y)


def _odd_sum(x: Array, y: Array) -> Array:
    """An inexact sum goes to its odd neighbour, which a second rounding then treats rightly."""
    total, error = _exact_sum(x, y)
    bits = bitcast_convert_type(total, f"int{8 * total.dtype.itemsize}")
    is_odd_or_exact = ((bits & 1) == 1) | (error == 0)
    return select(is_odd_or_exact, total, nextafter(total, error * float("inf")))


def _halves(x: Array) -> tuple[Array, Array]:
    """Two parts so short that their products are exact, whether or not XLA fuses them."""
    info = dtypes.finfo(x.dtype)
    high = reduce_precision(x, info.nexp, (info.nmant + 1) // 2 - 1)
    return high, x - high


def _emulated(a: Array, b: Array, c: Array) -> Array:
    """Dekker's product, and then the sum of three numbers of Boldo and Melquiond (2008)."""
    x, y, z = map(widened, (a, b, c))
    if x.dtype != a.dtype:  # The product is exact.
        result = _odd_sum(x * y, z)
    else:
        (x_high, x_low), (y_high, y_low) = _halves(x), _halves(y)
        product, rest = _exact_sum(x_high * y_high, x_high * y_low + x_low * y_high)
        product, rest = _exact_sum(product, rest + x_low * y_low)
        total, error = _exact_sum(z, product)
        result = total + _odd_sum(error, rest)
    plain = x * y + z
    has_no_digits = ~is_finite(result) | ((result == 0) & (plain == 0))  # Zeros have signs.
    return convert(select(has_no_digits, plain, result), a.dtype)


def _lower(ctx: Emitter, out: ShapedArray, *args: Value) -> Value:
    if xla.HAS_FUSED_MULTIPLY_ADD and out.dtype.itemsize >= 4:
        return hlo("stablehlo.fma")(ctx, out, *args)
    return Value(ctx.call(_emulated, *args).name, out)


fma_p = elementwise(
    "fma",
    FLOAT,
    None,
    _lower,
    lambda t, out, a, b, c: t * b,
    lambda t, out, a, b, c: a * t,
    unchanged,
)


def fma(a: ArrayLike, b: ArrayLike, c: ArrayLike) -> Array:
    """`a * b + c` for real floats of one dtype, rounded only once.

    For narrow floats, and before jaxlib 0.12.2, it is emulated in up to some 50 operations. It then
    overflows if `a * b` does in float32 or float64.
    """
    return fma_p.bind(*operands(a, b, c))


def fmuladd(a: ArrayLike, b: ArrayLike, c: ArrayLike) -> Array:
    """`a * b + c` for real floats of one dtype, rounded once or twice as the compiler chooses."""
    x, y, z = operands(a, b, c)
    common_dtype("fmuladd", [x.aval, y.aval, z.aval], FLOAT)
    return add_p.bind(mul_p.bind(x, y), z)
