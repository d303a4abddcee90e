"""Norms and condition numbers."""

import math
from typing import Any

from xlafront._src.api.staging.composite import composite
from xlafront._src.api.staging.fused import fused
from xlafront._src.library.linalg.matrices import matrix_operand
from xlafront._src.library.linalg.numpy_factors import svdvals
from xlafront._src.library.linalg.numpy_solvers import inv
from xlafront._src.library.numpy.floats import isnan
from xlafront._src.library.numpy.promotion import promote_inexact
from xlafront._src.library.numpy.reduce.moments import root_of_squares_p
from xlafront._src.library.numpy.shapes import moveaxis
from xlafront._src.ops.pointwise.elementwise import convert, select, stop_gradient_p, widened
from xlafront._src.ops.reduce.reductions import reduce_max, reduce_min
from xlafront._src.ops.shape.shapes import expand_dims, squeeze
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.types import Shape, as_axes


@fused("x")
def norm(x: ArrayLike, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Array:
    """A vector norm over one axis or a matrix norm over two; by default the 2-norm of it all.

    Where a norm has a corner, as at zero, its derivative is the smallest subgradient.
    """
    (x,) = promote_inexact("norm", x)
    axes = as_axes(axis, x.ndim)
    if ord is None and (axis is None or len(axes) in (1, 2)):
        return _length(x, axes, bool(keepdims))
    if len(axes) not in (1, 2):
        raise ValueError(f"norm works over one axis or two, got axes {axes}.")
    return (_vector_norm if len(axes) == 1 else _matrix_norm)(x, ord, axes, keepdims)


@fused("x")
def vector_norm(
    x: ArrayLike, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2
) -> Array:
    """The vector norm of the elements along any number of axes."""
    (x,) = promote_inexact("vector_norm", x)
    return _vector_norm(x, 2 if ord is None else ord, as_axes(axis, x.ndim), keepdims)


def matrix_norm(x: ArrayLike, /, *, keepdims: bool = False, ord: Any = "fro") -> Array:
    """The matrix norm over the last two axes."""
    return norm(matrix_operand("matrix_norm", x), ord, (-2, -1), keepdims)


def _like(result: Array, x: Array) -> Array:
    """A norm that was computed in at least 32 bits, in the precision of its operand."""
    return convert(result, dtypes.to_real(x.dtype), result.weak_type)


def _length(x: Array, axes: Shape, keepdims: bool) -> Array:
    wide = widened(x)
    squares = (x * x.conj()).real if x.aval.kind == "c" else wide * wide
    return _like(root_of_squares_p.bind(squares.sum(axes, keepdims=keepdims)), x)


def _flat_at_zero(sizes: Array) -> Array:
    """Absolute or singular values, with their smallest subgradient where they are zero."""
    return select(sizes == 0, 0, sizes)


def _power_norm(sizes: Array, order: float, axes: Shape, keepdims: bool) -> Array:
    """The powers are taken relative to the dominant element, and so stay in range."""
    scale = (reduce_max if order > 0 else reduce_min)(stop_gradient_p.bind(sizes), axes)
    scale = expand_dims(scale, axes)
    is_regular = (scale > 0) & (scale < math.inf)  # Otherwise the norm is that element.
    ratios = sizes / select(is_regular, scale, 1)
    # Below order one, the slope of a power is infinite at zero.
    counts = is_regular & (ratios != 0) if order < 1 else is_regular
    total = select(counts, select(counts, ratios, 1) ** order, 0).sum(axes, keepdims=True)
    result = select(is_regular, total, 1) ** (1 / order) * scale
    return result if keepdims else squeeze(result, axes)


def _vector_norm(x: Array, ord: Any, axes: Shape, keepdims: bool) -> Array:
    if isinstance(ord, str):
        raise ValueError(f"Invalid order {ord!r} for a vector norm: it takes a number or inf.")
    if ord == 2:
        return _length(x, axes, bool(keepdims))
    sizes = _flat_at_zero(abs(x))
    if ord == math.inf:
        return sizes.max(axes, keepdims=keepdims, initial=None if x.size else 0)
    if ord == -math.inf:
        return sizes.min(axes, keepdims=keepdims)
    if ord in (0, 1):
        return (sizes if ord else convert(x != 0, sizes.dtype)).sum(axes, keepdims=keepdims)
    return _like(_power_norm(widened(sizes), float(ord), axes, keepdims), x)


def _matrix_norm(x: Array, ord: Any, axes: Shape, keepdims: bool) -> Array:
    if ord in ("f", "fro"):
        return _vector_norm(x, 2, axes, keepdims)
    x = moveaxis(x, axes, (-2, -1))
    if ord in ("nuc", 2, -2):
        sizes = _flat_at_zero(svdvals(widened(x)))
    elif ord in (1, -1, math.inf, -math.inf):
        sizes = _flat_at_zero(abs(x)).sum(-2 if abs(ord) == 1 else -1)
    else:
        raise ValueError(f"Invalid order {ord!r} for a matrix norm.")
    if ord == "nuc":
        result = sizes.sum(-1)
    else:
        result = sizes.max(-1, initial=None if sizes.size else 0) if ord > 0 else sizes.min(-1)
    return _like(expand_dims(result, axes) if keepdims else result, x)


@composite("p")
def cond(x: ArrayLike, p: Any = None) -> Array:
    """The condition number in the matrix norm `p`, by default the 2-norm."""
    x = matrix_operand("cond", x)
    if 0 in x.shape[-2:]:
        raise ValueError(f"cond is not defined for empty matrices, got shape {x.shape}.")
    if p in (None, 2, -2):
        s = svdvals(x)
        ratio = s[..., -1] / s[..., 0] if p == -2 else s[..., 0] / s[..., -1]
    else:
        ratio = matrix_norm(x, ord=p) * matrix_norm(inv(x), ord=p)
    return select(isnan(ratio) & ~isnan(x).any((-2, -1)), math.inf, ratio)
