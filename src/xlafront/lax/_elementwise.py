"""Elementwise operations."""

from xlafront._src.ops.arithmetic import div, max, min
from xlafront._src.ops.elementwise import add, convert_element_type, mul, neg, select, sub
from xlafront._src.ops.logic import (
    bitwise_and,
    bitwise_not,
    bitwise_or,
    bitwise_xor,
    eq,
    ge,
    gt,
    le,
    lt,
    ne,
)
from xlafront._src.ops.transcendental import cos, exp, log, sin, sqrt, tanh
