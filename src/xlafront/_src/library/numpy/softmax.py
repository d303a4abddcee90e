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
    INEXACT,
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
from xlafront._src.values.convert import scalar_like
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

# Its first operand, whose derivative is multiplied by the second.
_steepened_p = elementwise(
    "steepened",
    INEXACT,
    None,
    None,
    lambda t, out, x, by: t * by,
    None,
    expand=lambda x, by: broadcast_to(x, broadcast_shapes(x.shape, by.shape)),
)


def _peak(x: Array, axes: Shape) -> Array:
    return expand_dims(reduce_max(stop_gradient_p.bind(arithmetic.real(x)), axes), axes)


def below_peak(x: Array, peak: Array) -> Array:
    return x - convert(peak, x.dtype, True) if x.aval.kind == "c" else _below_peak_p.bind(x, peak)


def _shifted(x: Array, axes: Shape) -> Array:
    return below_peak(widened(x), widened(_peak(x, axes)))


def _total(x: Array, axes: Shape) -> Array:
    return convert(expand_dims(reduce_sum(x, axes), axes), x.dtype)


def _masked(name: str, x: Any, axis: Any, where: Any) -> tuple[Array, Shape]:
    (x,) = promote_inexact(name, x)
    if where is not None:
        x = select(truth(name, where), x, lowest(x.aval))
    return x, as_axes(axis, x.ndim)


@fused("x", "where")
def softmax(x: ArrayLike, axis: Any = -1, where: ArrayLike | None = None) -> Array:
    """`exp(x)`, scaled to sum to one. Elements that `where` leaves out give zero."""
    scores, axes = _masked("softmax", x, axis, where)
    weights = exp(_shifted(scores, axes))
    result = convert(weights / _total(weights, axes), scores.dtype)
    return result if where is None else select(truth("softmax", where), result, 0)


@fused("x", "where")
def log_softmax(x: ArrayLike, axis: Any = -1, where: ArrayLike | None = None) -> Array:
    """The logarithm of `softmax`. Elements that `where` leaves out give minus infinity."""
    scores, axes = _masked("log_softmax", x, axis, where)
    shifted = _shifted(scores, axes)
    result = convert(shifted - log(_total(exp(shifted), axes)), scores.dtype)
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
    axes, dtype = as_axes(axis, x.ndim), x.dtype
    largest = widened(
        _peak(x if weights is None else select(weights == 0, lowest(x.aval), x), axes)
    )
    shifted = below_peak(widened(x), select(is_finite(largest), largest, 0))
    is_empty = largest == -math.inf
    if weights is None:
        total = _total(exp(shifted), axes)
    else:
        # A term of weight zero stays in the sum, for its derivative, but must not overflow.
        limit = math.floor(math.log(dtypes.finfo(shifted.dtype).max))
        shifted = select((weights == 0) & ~(arithmetic.real(shifted) < limit), limit, shifted)
        # Where nothing counts, any weight on a finite exponent would lift the result from -inf.
        is_steep = is_empty & (arithmetic.real(x) > -math.inf)
        steepness = select(is_steep, math.inf, scalar_like(shifted, 1))
        weights = _steepened_p.bind(widened(weights), steepness)
        total = _total(weights * exp(shifted), axes)
    # A sum without terms does not depend on the exponents, and `largest` makes the result -inf.
    size = abs(total) if return_sign else total
    size = log(size + convert(is_empty, size.dtype, True)) + convert(largest, size.dtype, True)
    results = [convert(size, dtypes.to_real(dtype) if return_sign else dtype)]
    if return_sign:
        results.append(convert(arithmetic.sign(total), dtype))
    if not keepdims:
        shape = tuple(size for i, size in enumerate(x.shape) if i not in axes)
        results = [reshape(result, shape) for result in results]
    return tuple(results) if return_sign else results[0]
