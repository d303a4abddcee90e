"""Comparisons, choices, and logical operations."""

from typing import Any

import numpy as np

from xlafront._src.backend.emit import Emitter, Value
from xlafront._src.core.primitive import ONE_PASS, Primitive
from xlafront._src.ops.pointwise.elementwise import (
    BOOL,
    INTEGER,
    NUMBER,
    ORDERED,
    binary,
    common_shape,
    elementwise,
    operands,
    select_n_p,
    unary,
)
from xlafront._src.ops.shape.broadcasting import broadcast_to
from xlafront._src.ops.wide_keys import emit_half
from xlafront._src.values import dtypes
from xlafront._src.values.aliases import aliased
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import as_array
from xlafront._src.values.types import ShapedArray


def _comparison(name: str, kinds: str, ufunc: Any) -> Primitive:
    def lower(ctx: Emitter, out: ShapedArray, x: Value, y: Value) -> Value:
        if x.aval.dtype in dtypes.WIDE_KEYS:
            halves = [lower(ctx, out, emit_half(ctx, x, i), emit_half(ctx, y, i)) for i in (0, 1)]
            return ctx.op("stablehlo.and" if name == "eq" else "stablehlo.or", halves, out)
        return ctx.compare(name.upper(), ctx.broadcast(x, out.shape), ctx.broadcast(y, out.shape))

    return elementwise(name, kinds, ufunc, lower, result_dtype=lambda _: dtypes.bool_, cheap=True)


eq_p = _comparison("eq", BOOL + NUMBER + "k0", np.equal)
ne_p = _comparison("ne", BOOL + NUMBER + "k0", np.not_equal)
lt_p = _comparison("lt", ORDERED, np.less)
le_p = _comparison("le", ORDERED, np.less_equal)
gt_p = _comparison("gt", ORDERED, np.greater)
ge_p = _comparison("ge", ORDERED, np.greater_equal)
and_p = elementwise("and", BOOL + INTEGER, np.bitwise_and, "and", cheap=True)
or_p = elementwise("or", BOOL + INTEGER, np.bitwise_or, "or", cheap=True)
xor_p = elementwise("xor", BOOL + INTEGER, np.bitwise_xor, "xor", numpy_limit=ONE_PASS)
not_p = elementwise("not", BOOL + INTEGER, np.invert, "not", cheap=True)

eq = binary(eq_p, "Elementwise `x == y`.")
ne = binary(ne_p, "Elementwise `x != y`.")
lt = binary(lt_p, "Elementwise `x < y`.")
le = binary(le_p, "Elementwise `x <= y`.")
gt = binary(gt_p, "Elementwise `x > y`.")
ge = binary(ge_p, "Elementwise `x >= y`.")
bitwise_and = binary(and_p, "Elementwise `x & y`.", "bitwise_and")
bitwise_or = binary(or_p, "Elementwise `x | y`.", "bitwise_or")
bitwise_xor = binary(xor_p, "Elementwise `x ^ y`.", "bitwise_xor")
bitwise_not = unary(not_p, "Elementwise `~x`.", "bitwise_not")


def select_n(which: ArrayLike, *cases: ArrayLike) -> Array:
    """Choose among several arrays elementwise.

    Args:
        which: integers, which are clamped to the range of the cases. For two cases they may be
            booleans, of which False takes the first.
        *cases: arrays of one dtype, which broadcast with each other and with `which`.

    Returns:
        At each position, the element of `cases[which]`.
    """
    index, options = as_array(which), operands(*cases)
    if not options:
        raise ValueError("select_n needs at least one case.")
    if index.aval.kind not in ("biu" if len(options) <= 2 else "iu"):
        raise TypeError(f"select_n cannot choose among {len(options)} cases by {index.aval}.")
    if len(options) == 1:
        shape = common_shape("select_n", [index.aval, options[0].aval])
        return aliased(broadcast_to(options[0], shape))
    if index.aval.kind == "b":
        return select_n_p.bind(index, *options)

    def among(start: int, stop: int) -> Array:
        if stop - start == 1:
            return options[start]
        middle = (start + stop) // 2
        return select_n_p.bind(ge(index, middle), among(start, middle), among(middle, stop))

    return among(0, len(options))
