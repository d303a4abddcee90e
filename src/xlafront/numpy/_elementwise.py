"""Elementwise functions."""

from xlafront._src.numpy.arithmetic import add, multiply, negative, subtract, true_divide
from xlafront._src.numpy.comparisons import (
    bitwise_and,
    bitwise_or,
    bitwise_xor,
    equal,
    greater,
    greater_equal,
    invert,
    less,
    less_equal,
    not_equal,
)
