"""Comparisons, and bitwise operations."""

from typing import Any

import numpy as np

from xlafront._src.backend.emit import Emitter, Value
from xlafront._src.core.primitive import Primitive
from xlafront._src.ops.elementwise import (
    BOOL,
    FLOAT,
    INTEGER,
    NUMBER,
    binary,
    elementwise,
    unary,
)
from xlafront._src.values import dtypes
from xlafront._src.values.types import ShapedArray


def _comparison(name: str, kinds: str, ufunc: Any) -> Primitive:
    def lower(ctx: Emitter, out: ShapedArray, x: Value, y: Value) -> Value:
        x, y = ctx.broadcast(x, out.shape), ctx.broadcast(y, out.shape)
        signature = f"({x.aval.mlir}, {y.aval.mlir}) -> {out.mlir}"
        return ctx.emit(f"stablehlo.compare {name.upper()}, {x.name}, {y.name} : {signature}", out)

    return elementwise(name, kinds, ufunc, lower, result_dtype=lambda _: dtypes.bool_)


_ORDERED = BOOL + INTEGER + FLOAT
eq_p = _comparison("eq", BOOL + NUMBER + "k", np.equal)
ne_p = _comparison("ne", BOOL + NUMBER + "k", np.not_equal)
lt_p = _comparison("lt", _ORDERED, np.less)
le_p = _comparison("le", _ORDERED, np.less_equal)
gt_p = _comparison("gt", _ORDERED, np.greater)
ge_p = _comparison("ge", _ORDERED, np.greater_equal)
and_p = elementwise("and", BOOL + INTEGER, np.bitwise_and, "and")
or_p = elementwise("or", BOOL + INTEGER, np.bitwise_or, "or")
xor_p = elementwise("xor", BOOL + INTEGER, np.bitwise_xor, "xor")
not_p = elementwise("not", BOOL + INTEGER, np.invert, "not")

eq = binary(eq_p, "Elementwise `x == y`.")
ne = binary(ne_p, "Elementwise `x != y`.")
lt = binary(lt_p, "Elementwise `x < y`.")
le = binary(le_p, "Elementwise `x <= y`.")
gt = binary(gt_p, "Elementwise `x > y`.")
ge = binary(ge_p, "Elementwise `x >= y`.")
bitwise_and = binary(and_p, "Elementwise `x & y`.")
bitwise_or = binary(or_p, "Elementwise `x | y`.")
bitwise_xor = binary(xor_p, "Elementwise `x ^ y`.")
bitwise_not = unary(not_p, "Elementwise `~x`.")
