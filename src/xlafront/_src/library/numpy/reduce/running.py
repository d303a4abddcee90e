"""Running sums and products."""

from typing import Any

from xlafront._src.library.numpy.promotion import operand, refuse_out
from xlafront._src.library.numpy.reduce.reductions import cast, widened_integer
from xlafront._src.ops.pointwise.elementwise import convert
from xlafront._src.ops.reduce import cumulative
from xlafront._src.ops.shape.shapes import reshape
from xlafront._src.ops.shape.slicing import pad, replaced
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import scalar_like
from xlafront._src.values.dtypes import DTypeLike
from xlafront._src.values.types import as_axis


def _running(name: str, a: ArrayLike, axis: int | None, dtype: DTypeLike, out: Any) -> Array:
    refuse_out(name, out)
    x = operand(name, a)
    if axis is None or not x.ndim:
        x, axis = reshape(x, (x.size,)), axis or 0
    if dtype is not None:
        x = cast(x, dtypes.requested_dtype(dtype, name))
    elif x.aval.kind == "b":
        x = convert(x, dtypes.default_int())
    if x.aval.kind == "b":
        return (cumulative.cummax if name.endswith("sum") else cumulative.cummin)(x, axis)
    function = cumulative.cumsum if name.endswith("sum") else cumulative.cumprod
    return function(convert(x, x.dtype), axis)


def cumsum(
    a: ArrayLike, axis: int | None = None, dtype: DTypeLike = None, out: None = None
) -> Array:
    """The running sum. Unlike NumPy, it keeps the dtype of small integers."""
    return _running("cumsum", a, axis, dtype, out)


def cumprod(
    a: ArrayLike, axis: int | None = None, dtype: DTypeLike = None, out: None = None
) -> Array:
    """The running product. Unlike NumPy, it keeps the dtype of small integers."""
    return _running("cumprod", a, axis, dtype, out)


def _standard_running(
    name: str, a: ArrayLike, axis: int | None, dtype: DTypeLike, first: int | None
) -> Array:
    x = operand(name, a)
    if not x.ndim or (axis is None and x.ndim > 1):
        raise ValueError(f"{name} needs a vector, or an array and an axis; got shape {x.shape}.")
    axis = as_axis(axis or 0, x.ndim)
    result = _running(name, x, axis, widened_integer(x.dtype) if dtype is None else dtype, None)
    if first is None:
        return result
    return pad(result, scalar_like(result, first), replaced([(0, 0, 0)] * x.ndim, axis, (1, 0, 0)))


def cumulative_sum(
    x: ArrayLike,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike = None,
    include_initial: bool = False,
) -> Array:
    """The running sum, as the Array API standard defines it."""
    return _standard_running("cumulative_sum", x, axis, dtype, 0 if include_initial else None)


def cumulative_prod(
    x: ArrayLike,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike = None,
    include_initial: bool = False,
) -> Array:
    """The running product, as the Array API standard defines it."""
    return _standard_running("cumulative_prod", x, axis, dtype, 1 if include_initial else None)
