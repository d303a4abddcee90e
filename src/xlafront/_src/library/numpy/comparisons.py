"""Comparisons, and logical and bitwise functions."""

from collections.abc import Callable
from typing import Any

from xlafront._src.api.staging.fused import fused
from xlafront._src.core.primitive import Primitive
from xlafront._src.library.numpy.promotion import (
    binary_function,
    check_arguments,
    operand,
    promote,
    to_numeric,
    twos_complement,
    unary_function,
)
from xlafront._src.ops.pointwise import arithmetic, bits, logic
from xlafront._src.ops.pointwise.complex_parts import precedes
from xlafront._src.ops.pointwise.elementwise import convert
from xlafront._src.ops.shape.broadcasting import filled
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import as_array, literal


def _by_sign(x: Any, y: Any) -> tuple[Any, Any]:
    """An int that a dtype cannot hold compares with each of its values as it does with zero."""

    def stand_in(value: Any) -> Array:
        if type(value) is int:
            return literal(1 if value > 0 else -1, dtypes.int8)
        return filled(as_array(value).aval.update(dtype=dtypes.int8, weak_type=False), 0)

    return stand_in(x), stand_in(y)


def _comparison(
    name: str, symbol: str, primitive: Primitive, on_complex: Any = None
) -> Callable[[Any, Any], Array]:
    kinds = "biufck0" if on_complex is None else "biufk"
    doc = f"Elementwise `x {symbol} y`."
    return binary_function(name, doc, primitive, kinds, on_complex, on_overflow=_by_sign)


equal = _comparison("equal", "==", logic.eq_p)
not_equal = _comparison("not_equal", "!=", logic.ne_p)
less = _comparison("less", "<", logic.lt_p, precedes)
less_equal = _comparison("less_equal", "<=", logic.le_p, lambda x, y: precedes(x, y, True))
greater = _comparison("greater", ">", logic.gt_p, lambda x, y: precedes(y, x))
greater_equal = _comparison("greater_equal", ">=", logic.ge_p, lambda x, y: precedes(y, x, True))

bitwise_and = binary_function(
    "bitwise_and", "Elementwise `x & y`.", logic.and_p, "biu", on_overflow=twos_complement
)
bitwise_or = binary_function(
    "bitwise_or", "Elementwise `x | y`.", logic.or_p, "biu", on_overflow=twos_complement
)
bitwise_xor = binary_function(
    "bitwise_xor", "Elementwise `x ^ y`.", logic.xor_p, "biu", on_overflow=twos_complement
)
invert = unary_function("invert", "Elementwise `~x`.", logic.not_p, "biu", logic.not_p.bind)
left_shift = binary_function(
    "left_shift", "Elementwise `x << y`.", bits.shift_left_p, "iu", to=to_numeric
)
right_shift = binary_function(
    "right_shift",
    "Elementwise `x >> y`.",
    bits.shift_right_arithmetic_p,
    "i",
    bits.shift_right_logical,
    to=to_numeric,
)


def bitwise_count(x: ArrayLike, /) -> Array:
    """The number of set bits in the absolute value."""
    (x,) = promote("bitwise_count", x, to=to_numeric)
    magnitude = arithmetic.abs(x) if x.aval.kind == "i" else x
    return convert(bits.population_count(magnitude), dtypes.uint8)


def truth(name: str, x: Any) -> Array:
    """An argument of the function `name`, as booleans."""
    return convert(operand(name, x), dtypes.bool_)


def _logical(name: str, primitive: Primitive, x: Any, y: Any) -> Array:
    check_arguments(name, x, y)
    return primitive.bind(truth(name, x), truth(name, y))


@fused("x", "y")
def logical_and(x: ArrayLike, y: ArrayLike, /) -> Array:
    """Whether both are nonzero."""
    return _logical("logical_and", logic.and_p, x, y)


@fused("x", "y")
def logical_or(x: ArrayLike, y: ArrayLike, /) -> Array:
    """Whether either is nonzero."""
    return _logical("logical_or", logic.or_p, x, y)


@fused("x", "y")
def logical_xor(x: ArrayLike, y: ArrayLike, /) -> Array:
    """Whether exactly one is nonzero."""
    return _logical("logical_xor", logic.xor_p, x, y)


def logical_not(x: ArrayLike, /) -> Array:
    """Whether each element is zero."""
    return logic.not_p.bind(truth("logical_not", x))
