"""Weighted averages, covariances and correlations."""

import math
from typing import Any, Literal, overload

from xlafront._src.api.staging.composite import composite
from xlafront._src.api.staging.fused import fused
from xlafront._src.library.numpy.arithmetic import conjugate, imag, maximum, real
from xlafront._src.library.numpy.products import matmul, on_diagonal
from xlafront._src.library.numpy.promotion import operand, promote_inexact
from xlafront._src.library.numpy.reduce.moments import mean
from xlafront._src.library.numpy.reduce.reductions import Axes, sum
from xlafront._src.library.numpy.selection import clip
from xlafront._src.library.numpy.shapes import atleast_2d, squeeze
from xlafront._src.ops.pointwise.complex_parts import complex as make_complex
from xlafront._src.ops.pointwise.elementwise import convert, select
from xlafront._src.ops.pointwise.transcendental import sqrt
from xlafront._src.ops.shape.broadcasting import broadcast_to, filled
from xlafront._src.ops.shape.shapes import reshape, transpose
from xlafront._src.ops.shape.slicing import concatenate
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.dtypes import DTypeLike, accumulator
from xlafront._src.values.types import Shape, as_axes


def aligned_weights(name: str, weights: Array, shape: Shape, axis: Axes) -> Array:
    """Weights for every element, or for those along `axis`, in a shape that broadcasts."""
    if weights.shape == shape:
        return weights
    axes = as_axes(axis, len(shape))
    if weights.shape != tuple(shape[i] for i in axes):
        raise ValueError(
            f"{name}: weights of shape {weights.shape} fit neither shape {shape} nor its "
            f"axis={axis}."
        )
    order = [axes.index(i) for i in sorted(axes)]
    return reshape(weights, [size if i in axes else 1 for i, size in enumerate(shape)], order)


@overload
def average(
    a: ArrayLike,
    axis: Axes = None,
    weights: ArrayLike | None = None,
    returned: Literal[False] = False,
    keepdims: bool = False,
) -> Array: ...
@overload
def average(
    a: ArrayLike,
    axis: Axes = None,
    weights: ArrayLike | None = None,
    *,
    returned: Literal[True],
    keepdims: bool = False,
) -> tuple[Array, Array]: ...
@overload
def average(
    a: ArrayLike,
    axis: Axes = None,
    weights: ArrayLike | None = None,
    returned: bool = False,
    keepdims: bool = False,
) -> Any: ...
@fused("a", "weights")
def average(
    a: ArrayLike,
    axis: Axes = None,
    weights: ArrayLike | None = None,
    returned: bool = False,
    keepdims: bool = False,
) -> Any:
    """The weighted mean; with `returned`, also the sum of the weights."""
    if weights is None:
        x = operand("average", a)
        result = mean(x, axis, keepdims=keepdims)
        return (result, filled(result.aval, x.size // max(result.size, 1))) if returned else result
    x, w = promote_inexact("average", a, weights)
    dtype, w = x.dtype, aligned_weights("average", w, x.shape, axis)
    x, w = convert(x, accumulator(dtype)), convert(w, accumulator(dtype))
    total = sum(w, axis, keepdims=keepdims)
    result = convert(sum(x * w, axis, keepdims=keepdims) / total, dtype)
    return (result, broadcast_to(convert(total, dtype), result.shape)) if returned else result


def _variables(name: str, m: Any, y: Any, rowvar: bool, dtype: DTypeLike) -> Array:
    """A row of observations per variable."""
    arrays = promote_inexact(name, *([m] if y is None else [m, y]))
    if any(x.ndim > 2 for x in arrays):
        raise ValueError(f"{name} takes at most two dimensions, got {[x.shape for x in arrays]}.")
    rows = [transpose(x, (1, 0)) if x.ndim == 2 and not rowvar else atleast_2d(x) for x in arrays]
    dtype = arrays[0].dtype if dtype is None else dtypes.requested_dtype(dtype, name)
    if dtypes.KINDS[dtype] not in "fc":
        raise ValueError(f"{name} needs an inexact dtype, got {dtype}.")
    return convert(concatenate(rows, 0), dtype)


def _covariance(x: Array, ddof: Any, fweights: Any = None, aweights: Any = None) -> Array:
    count, weights = x.shape[1], None
    real_dtype = dtypes.to_real(x.dtype)
    for given in fweights, aweights:
        if given is not None:
            if operand("cov", given).shape != (count,):
                raise RuntimeError(f"cov needs a weight for each of {count} observations.")
            w = convert(abs(operand("cov", given)), real_dtype)
            weights = w if weights is None else weights * w
    centred = x - average(x, 1, weights, keepdims=True)
    adjoint = conjugate(transpose(centred, (1, 0)))
    if weights is None:
        return matmul(centred, adjoint) / maximum(count - ddof, 0)
    total = sum(weights)
    lost = ddof if aweights is None else ddof * sum(weights * w) / total
    return matmul(centred * reshape(weights, (1, count)), adjoint) / maximum(total - lost, 0)


@composite("rowvar", "bias", "ddof", "dtype")
def cov(
    m: ArrayLike,
    y: ArrayLike | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: ArrayLike | None = None,
    aweights: ArrayLike | None = None,
    dtype: DTypeLike = None,
) -> Array:
    """The covariance matrix of the variables in `m` and `y`."""
    if fweights is not None and operand("cov", fweights).aval.kind not in "iu":
        raise TypeError("cov: fweights must be integers.")
    x = _variables("cov", m, y, rowvar, dtype)
    lost = int(not bias) if ddof is None else ddof
    return _matrix_or_number(
        convert(_covariance(convert(x, accumulator(x.dtype)), lost, fweights, aweights), x.dtype)
    )


@composite("rowvar", "dtype")
def corrcoef(
    x: ArrayLike, y: ArrayLike | None = None, rowvar: bool = True, dtype: DTypeLike = None
) -> Array:
    """Pearson's correlation matrix of the variables in `x` and `y`."""
    rows = _variables("corrcoef", x, y, rowvar, dtype)
    c = _covariance(convert(rows, accumulator(rows.dtype)), 1)
    variances = sum(on_diagonal(c, 0, 1), 1, keepdims=True)
    # A constant variable has no correlations, which must not spoil the derivatives of the others.
    is_constant = variances == 0
    deviations = sqrt(select(is_constant, 1, variances))
    c = c / deviations / transpose(deviations, (1, 0))
    c = select(is_constant | transpose(is_constant, (1, 0)), math.nan, c)
    if c.aval.kind == "c":
        c = make_complex(clip(real(c), -1, 1), clip(imag(c), -1, 1))
    else:
        c = clip(c, -1, 1)
    return _matrix_or_number(convert(c, rows.dtype))


def _matrix_or_number(c: Array) -> Array:
    """One variable gives a scalar. A symbolic number of them gives a matrix, as in JAX."""
    return c if c.aval.is_symbolic else squeeze(c)
