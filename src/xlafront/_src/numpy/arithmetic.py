"""Arithmetic functions."""

from xlafront._src.numpy.promotion import binary_function, operand, promote_inexact
from xlafront._src.ops.arithmetic import div_p
from xlafront._src.ops.elementwise import NUMBER, add_p, mul_p, neg_p, sub_p
from xlafront._src.ops.logic import and_p, or_p
from xlafront._src.values.array import Array, ArrayLike

add = binary_function(
    "add", add_p, NUMBER, lambda x, y: (or_p if x.aval.kind == "b" else add_p).bind(x, y)
)
subtract = binary_function("subtract", sub_p, NUMBER, sub_p.bind)
multiply = binary_function(
    "multiply", mul_p, NUMBER, lambda x, y: (and_p if x.aval.kind == "b" else mul_p).bind(x, y)
)
true_divide = binary_function(
    "true_divide", div_p, "fc", lambda x, y: div_p.bind(*promote_inexact("true_divide", x, y))
)


def negative(x: ArrayLike, /) -> Array:
    """Elementwise `-x`."""
    return neg_p.bind(operand("negative", x))
