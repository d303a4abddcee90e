"""Normalised exponentials, which `nn` and `scipy.special` share."""

import math
from typing import Any, Literal, overload

import numpy as np

from xlafront._src.api.staging.fused import fused
from xlafront._src.core.primitive import ONE_PASS
from xlafront._src.library.numpy import arithmetic
from xlafront._src.library.numpy.comparisons import truth
from xlafront._src.library.numpy.promotion import promote_inexact, promote_together
from xlafront._src.ops.pointwise.elementwise import (
    FLOAT,
    convert,
    elementwise,
    select,
    stop_gradient_p,
    unchanged,
    widened,
)
from xlafront._src.ops.pointwise.rounding import is_finite
from xlafront._src.ops.pointwise.transcendental import exp, log
from xlafront._src.ops.reduce.reductions import lowest, reduce_max
from xlafront._src.ops.shape.broadcasting import broadcast_shapes, broadcast_to, reduce_sum
from xlafront._src.ops.shape.shapes import expand_dims, reshape
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.types import Shape, as_axes

# `x - peak`, where `peak` is a constant. XLA may fuse the subtraction with a product that made `x`,
# and skip the rounding that `peak` went through. For large scores the leftover overflows `exp`.
_below_peak_p = elementwise(
    "below_peak",
    FLOAT,
    np.subtract,
    None,
    unchanged,
    None,
    expand=lambda x, peak: select(x == peak, peak * 0, x - peak),
    numpy_limit=ONE_PASS,
)


def _peak(x: Array, axes: Shape) -> Array:
    return expand_dims(reduce_max(stop_gradient_p.bind(arithmetic.real(x)), axes), axes)


def below_peak(x: Array, peak: Array) -> Array:
    return x - convert(peak, x.dtype, True) if x.aval.kind == "c" else _below_peak_p.bind(x, peak)


def _total(x: Array, axes: Shape) -> Array:
    return convert(expand_dims(reduce_sum(widened(x), axes), axes), x.dtype)


def _masked(name: str, x: Any, axis: Any, where: Any) -> tuple[Array, Shape]:
    (x,) = promote_inexact(name, x)
    if where is not None:
        x = select(truth(name, where), x, lowest(x.aval))
    return x, as_axes(axis, x.ndim)


@fused("x", "where")
def softmax(x: ArrayLike, axis: Any = -1, where: ArrayLike | None = None) -> Array:
    """`exp(x)`, scaled to sum to one. Elements that `where` leaves out give zero."""
    scores, axes = _masked("softmax", x, axis, where)
    weights = exp(below_peak(scores, _peak(scores, axes)))
    result = weights / _total(weights, axes)
    return result if where is None else select(truth("softmax", where), result, 0)


@fused("x", "where")
def log_softmax(x: ArrayLike, axis: Any = -1, where: ArrayLike | None = None) -> Array:
    """The logarithm of `softmax`. Elements that `where` leaves out give minus infinity."""
    scores, axes = _masked("log_softmax", x, axis, where)
    shifted = below_peak(scores, _peak(scores, axes))
    result = shifted - log(_total(exp(shifted), axes))
    if where is None:
        return result
    return select(truth("log_softmax", where), result, lowest(result.aval))


@overload
def logsumexp(
    a: ArrayLike,
    axis: Any = None,
    b: ArrayLike | None = None,
    keepdims: bool = False,
    return_sign: Literal[False] = False,
    where: ArrayLike | None = None,
) -> Array: ...
@overload
def logsumexp(
    a: ArrayLike,
    axis: Any = None,
    b: ArrayLike | None = None,
    keepdims: bool = False,
    *,
    return_sign: Literal[True],
    where: ArrayLike | None = None,
) -> tuple[Array, Array]: ...
@overload
def logsumexp(
    a: ArrayLike,
    axis: Any = None,
    b: ArrayLike | None = None,
    keepdims: bool = False,
    return_sign: bool = False,
    where: ArrayLike | None = None,
) -> Any: ...
@fused("a", "b", "where")
def logsumexp(
    a: ArrayLike,
    axis: Any = None,
    b: ArrayLike | None = None,
    keepdims: bool = False,
    return_sign: bool = False,
    where: ArrayLike | None = None,
) -> Any:
    """`log(sum(b * exp(a)))`, without overflow.

    Args:
        a: the exponents. Integers become floats.
        axis: the axis or axes to sum over; None means all.
        b: weights that broadcast against `a`; by default one.
        keepdims: keep the summed axes, with size one.
        return_sign: allow for a negative sum, which otherwise gives NaN.
        where: a mask of the elements that count.

    Returns:
        An array. With `return_sign`, the logarithm of the sum's absolute value, and the sum's sign.
    """
    if b is None:
        (x,), weights = promote_inexact("logsumexp", a), None
    else:
        x, weights = promote_together("logsumexp", a, b, to=dtypes.to_inexact)
        x = broadcast_to(x, broadcast_shapes(x.shape, weights.shape))
    if where is not None:
        x = select(truth("logsumexp", where), x, lowest(x.aval))
    axes = as_axes(axis, x.ndim)
    peak = _peak(x if weights is None else select(weights == 0, lowest(x.aval), x), axes)
    peak = select(is_finite(peak), peak, 0)
    shifted = below_peak(x, peak)
    if weights is None:
        total = _total(exp(shifted), axes)
    else:
        # A term of weight zero stays in the sum, for its derivative, but must not overflow.
        limit = math.floor(math.log(dtypes.finfo(x.dtype).max))
        shifted = select((weights == 0) & ~(arithmetic.real(shifted) < limit), limit, shifted)
        total = _total(weights * exp(shifted), axes)
    if not keepdims:
        shape = tuple(size for i, size in enumerate(x.shape) if i not in axes)
        total, peak = reshape(total, shape), reshape(peak, shape)
    if return_sign:
        return log(abs(total)) + peak, arithmetic.sign(total)
    return log(total) + convert(peak, total.dtype, True)
