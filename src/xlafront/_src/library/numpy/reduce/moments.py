"""Means and variances over axes."""

import math
from typing import Any, Protocol

import numpy as np

from xlafront._src.api.staging.fused import fused
from xlafront._src.base.naming import named
from xlafront._src.core.primitive import ONE_PASS
from xlafront._src.library.numpy.arithmetic import imag, real
from xlafront._src.library.numpy.promotion import operand
from xlafront._src.library.numpy.reduce.reductions import (
    Axes,
    as_mask,
    cast,
    fold,
    keep_dims,
    start_reduction,
    sum,
    widened_integer,
)
from xlafront._src.ops.pointwise.arithmetic import div_p
from xlafront._src.ops.pointwise.elementwise import (
    FLOAT,
    add_p,
    convert,
    elementwise,
    mul_p,
    select,
    sub_p,
)
from xlafront._src.ops.shape.broadcasting import broadcast_to, reduce_sum_p
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import literal
from xlafront._src.values.dtypes import DType, DTypeLike, accumulator
from xlafront._src.values.sizes.dims import is_symbolic_dim
from xlafront._src.values.types import Shape


def _root_partial(t: Array, out: Array, squares: Array) -> Array:
    return t * select(out == 0, 0, 0.5 / select(out == 0, 1, out))


# The square root of a sum of squares. It has a cone at zero, whose smallest subgradient is zero.
root_of_squares_p = elementwise(
    "root_of_squares", FLOAT, np.sqrt, "sqrt", _root_partial, numpy_limit=ONE_PASS, exact=True
)


def _count(name: str, shape: Shape, axes: Shape, where: Any, dtype: DType) -> Array:
    """How many elements each result of a reduction takes in."""
    if where is None:
        return literal(math.prod([shape[axis] for axis in axes]), dtype)
    return convert(sum(broadcast_to(as_mask(name, where, shape), shape), axes), dtype)


def _average(name: str, x: Array, axes: Shape, where: Any) -> Array:
    aval = x.aval
    total = fold(name, reduce_sum_p, x, axes, where, 0)
    return div_p.bind(total, _count(name, aval.shape, axes, where, aval.dtype))


@fused("a", "where")
def mean(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike = None,
    out: None = None,
    keepdims: bool = False,
    *,
    where: ArrayLike | None = None,
) -> Array:
    """The arithmetic mean over axes. Integers give floats of the same width, at least 32."""
    x, axes = start_reduction("mean", a, axis, out)
    if dtype is None:
        dtype = dtypes.to_inexact(x.aval.dtype)
    else:
        dtype = dtypes.requested_dtype(dtype, "mean")
    wide = accumulator(widened_integer(dtype))
    result = convert(_average("mean", cast(x, wide), axes, where), dtype)
    return keep_dims(result, x.aval.shape, axes) if keepdims else result


def _variance(
    name: str,
    x: Array,
    axes: Shape,
    dtype: DTypeLike,
    ddof: Any,
    where: Any,
    centre: Any,
    correction: Any,
) -> tuple[Array, DType]:
    """The variance in the dtype of its accumulator, and the dtype that the result should have."""
    if correction is not None:
        if not (type(ddof) is int and ddof == 0):
            raise ValueError(f"{name} takes ddof or correction, not both.")
        ddof = correction
    aval = x.aval
    wide = accumulator(dtypes.to_inexact(aval.dtype))
    if dtype is None:
        dtype = dtypes.to_real(dtypes.to_inexact(aval.dtype))
    else:
        dtype = dtypes.requested_dtype(dtype, name)
        if name == "std" and dtypes.KINDS[dtype] not in "fc":
            raise ValueError(f"std needs an inexact dtype, got {dtype}.")
        if dtypes.KINDS[dtype] in "fc":
            wide = dtypes.join((wide, False), (accumulator(dtype), False))[0]
    x = convert(x, wide)
    if centre is None:
        centre = keep_dims(_average(name, x, axes, where), aval.shape, axes)
    deviation = sub_p.bind(x, convert(operand(name, centre), wide))
    if where is not None:
        deviation = select(where, deviation, 0)
    parts = [real(deviation), imag(deviation)] if dtypes.KINDS[wide] == "c" else [deviation]
    squares = [mul_p.bind(part, part) for part in parts]
    total = sum(add_p.bind(*squares) if len(squares) > 1 else squares[0], axes)
    size = math.prod([aval.shape[axis] for axis in axes])
    if where is None and type(ddof) in (int, float) and not is_symbolic_dim(size):
        freedom = size - ddof
        return div_p.bind(total, literal(freedom if freedom > 0 else math.nan, total.dtype)), dtype
    count = _count(name, aval.shape, axes, where, total.dtype)
    freedom = count - convert(operand(name, ddof), total.dtype)
    return select(freedom > 0, total / freedom, math.nan), dtype


class _Spread(Protocol):
    def __call__(
        self,
        a: ArrayLike,
        axis: Axes = None,
        dtype: DTypeLike = None,
        out: None = None,
        ddof: ArrayLike = 0,
        keepdims: bool = False,
        *,
        where: ArrayLike | None = None,
        mean: ArrayLike | None = None,
        correction: ArrayLike | None = None,
    ) -> Array: ...


def _spread(name: str, doc: str) -> _Spread:
    def function(
        a: ArrayLike,
        axis: Axes = None,
        dtype: DTypeLike = None,
        out: None = None,
        ddof: ArrayLike = 0,
        keepdims: bool = False,
        *,
        where: ArrayLike | None = None,
        mean: ArrayLike | None = None,
        correction: ArrayLike | None = None,
    ) -> Array:
        x, axes = start_reduction(name, a, axis, out)
        variance, dtype = _variance(name, x, axes, dtype, ddof, where, mean, correction)
        result = convert(root_of_squares_p.bind(variance) if name == "std" else variance, dtype)
        return keep_dims(result, x.aval.shape, axes) if keepdims else result

    return named(fused("a", "where", "mean", name=name)(function), name, doc)


var = _spread("var", "The variance over axes. It is NaN without degrees of freedom.")
std = _spread("std", "The standard deviation over axes. Where it is zero, so is its derivative.")
