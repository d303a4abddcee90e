"""Comparisons, and logical and bitwise functions."""

from xlafront._src.numpy.promotion import binary_function, operand
from xlafront._src.ops import logic
from xlafront._src.values.array import Array, ArrayLike

equal = binary_function("equal", logic.eq_p, "biufck", logic.eq)
not_equal = binary_function("not_equal", logic.ne_p, "biufck", logic.ne)
less = binary_function("less", logic.lt_p, "biuf", logic.lt)
less_equal = binary_function("less_equal", logic.le_p, "biuf", logic.le)
greater = binary_function("greater", logic.gt_p, "biuf", logic.gt)
greater_equal = binary_function("greater_equal", logic.ge_p, "biuf", logic.ge)
bitwise_and = binary_function("bitwise_and", logic.and_p, "biu", logic.bitwise_and)
bitwise_or = binary_function("bitwise_or", logic.or_p, "biu", logic.bitwise_or)
bitwise_xor = binary_function("bitwise_xor", logic.xor_p, "biu", logic.bitwise_xor)


def invert(x: ArrayLike, /) -> Array:
    """Elementwise `~x`."""
    return logic.not_p.bind(operand("invert", x))
