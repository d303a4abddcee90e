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
from xlafront._src.library.numpy.shapes import moveaxis
from xlafront._src.library.numpy.transcendental import sqrt
from xlafront._src.ops.pointwise.elementwise import convert, select
from xlafront._src.ops.shape.shapes import expand_dims
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.types import Shape, as_axes


@fused("x")
def norm(x: ArrayLike, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Array:
    """A vector norm over one axis or a matrix norm over two; by default the 2-norm of it all."""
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


def _length(x: Array, axes: Shape, keepdims: bool) -> Array:
    squares = (x * x.conj()).real if x.aval.kind == "c" else x * x
    return sqrt(squares.sum(axes, keepdims=keepdims))


def _vector_norm(x: Array, ord: Any, axes: Shape, keepdims: bool) -> Array:
    if isinstance(ord, str):
        raise ValueError(f"Invalid order {ord!r} for a vector norm: it takes a number or inf.")
    if ord == 2:
        return _length(x, axes, bool(keepdims))
    sizes = abs(x)
    if ord == math.inf:
        return sizes.max(axes, keepdims=keepdims, initial=None if x.size else 0)
    if ord == -math.inf:
        return sizes.min(axes, keepdims=keepdims)
    if ord in (0, 1):
        return (sizes if ord else convert(x != 0, sizes.dtype)).sum(axes, keepdims=keepdims)
    return (sizes ** float(ord)).sum(axes, keepdims=keepdims) ** (1 / float(ord))


def _matrix_norm(x: Array, ord: Any, axes: Shape, keepdims: bool) -> Array:
    if ord in ("f", "fro"):
        return _vector_norm(x, 2, axes, keepdims)
    x = moveaxis(x, axes, (-2, -1))
    if ord in ("nuc", 2, -2):
        sizes = svdvals(x)
    elif ord in (1, -1, math.inf, -math.inf):
        sizes = abs(x).sum(-2 if abs(ord) == 1 else -1)
    else:
        raise ValueError(f"Invalid order {ord!r} for a matrix norm.")
    if ord == "nuc":
        result = sizes.sum(-1)
    else:
        result = sizes.max(-1, initial=None if sizes.size else 0) if ord > 0 else sizes.min(-1)
    return expand_dims(result, axes) if keepdims else result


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
