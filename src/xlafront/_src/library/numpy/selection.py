"""Choosing between values elementwise."""

from typing import Any

from xlafront._src.api.staging.fused import fused
from xlafront._src.base.config import local
from xlafront._src.library.numpy.arithmetic import maximum, minimum
from xlafront._src.library.numpy.comparisons import truth
from xlafront._src.library.numpy.promotion import check_arguments, is_large, operand, promote
from xlafront._src.ops.pointwise.elementwise import select_n_p
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike


def where(condition: ArrayLike, x: ArrayLike, y: ArrayLike, /) -> Array:
    """`x` where the condition holds, and else `y`. The other side's derivative is ignored."""
    return (_where_in_one_pass if is_large(condition) else _where)(condition, x, y)


def _where(condition: ArrayLike, x: ArrayLike, y: ArrayLike) -> Array:
    return select_n_p.bind(truth("where", condition), *promote("where", y, x))


_where_in_one_pass = fused("condition", "x", "y")(_where)


@fused("arr", "min", "max")
def clip(
    arr: ArrayLike | None = None, /, min: ArrayLike | None = None, max: ArrayLike | None = None
) -> Array:
    """Limit values to an interval. A bound that no value of the dtype can pass is dropped."""
    x = operand("clip", arr)
    low: Any = min
    high: Any = max
    if x.aval.kind in "iu":
        limits = dtypes.iinfo(x.dtype)
        low = None if type(low) is int and low < limits.min else low
        high = None if type(high) is int and high > limits.max else high
    if local.settings.is_strict:
        check_arguments("clip", x, *[bound for bound in (low, high) if bound is not None])
    if low is not None:
        x = maximum(low, x)
    if high is not None:
        x = minimum(high, x)
    if x.aval.kind == "c":
        raise ValueError("clip does not accept complex numbers, which have no order.")
    return x
