"""Differences, derivatives, integrals and interpolation of sampled functions."""

import math
import operator
from typing import Any, overload

from xlafront._src.api.staging.composite import composite
from xlafront._src.api.staging.fused import fused
from xlafront._src.library.numpy.joining import concatenate
from xlafront._src.library.numpy.promotion import operand, promote, promote_inexact
from xlafront._src.library.numpy.reduce.reductions import Axes, sum
from xlafront._src.library.numpy.reduce.running import cumsum
from xlafront._src.library.numpy.searching import searchsorted
from xlafront._src.library.numpy.selection import where
from xlafront._src.library.numpy.shapes import moveaxis, ravel
from xlafront._src.library.numpy.sorting import argsort
from xlafront._src.ops.pointwise.elementwise import convert, select, widened
from xlafront._src.ops.shape.broadcasting import broadcast_to
from xlafront._src.ops.shape.shapes import reshape
from xlafront._src.ops.shape.slicing import pad, replaced, slice_in_dim
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import scalar_like
from xlafront._src.values.sizes.dims import is_symbolic_dim, max_dim, min_dim, surely_above
from xlafront._src.values.types import as_axes, as_axis


def _neighbours(x: Array, axis: int) -> tuple[Array, Array]:
    """All but the last along an axis, and all but the first."""
    size = x.shape[axis]
    if not size:
        return x, x
    pairs = max_dim(size - 1, 0)
    return slice_in_dim(x, 0, pairs, axis=axis), slice_in_dim(x, size - pairs, size, axis=axis)


@fused("a", "prepend", "append")
def diff(
    a: ArrayLike,
    n: int = 1,
    axis: int = -1,
    prepend: ArrayLike | None = None,
    append: ArrayLike | None = None,
) -> Array:
    """The differences between neighbours along an axis, taken `n` times."""
    x = operand("diff", a)
    if operator.index(n) < 0:
        raise ValueError(f"diff: the order must be non-negative, got {n}.")
    if not n:
        return x
    axis = as_axis(axis, x.ndim)
    if prepend is not None or append is not None:
        parts = promote("diff", *[part for part in (prepend, x, append) if part is not None])
        edge = replaced(x.shape, axis, 1)
        x = concatenate([part if part.ndim else broadcast_to(part, edge) for part in parts], axis)
    for _ in range(x.shape[axis] if surely_above(n, x.shape[axis]) else n):
        before, after = _neighbours(x, axis)
        x = after != before if x.aval.kind == "b" else after - before
    return x


@fused("ary", "to_end", "to_begin")
def ediff1d(
    ary: ArrayLike, to_end: ArrayLike | None = None, to_begin: ArrayLike | None = None
) -> Array:
    """The differences between the flattened elements, between `to_begin` and `to_end`."""
    steps = diff(ravel(operand("ediff1d", ary)))
    parts = [operand("ediff1d", part) for part in (to_begin, steps, to_end) if part is not None]
    return concatenate([ravel(convert(part, steps.dtype)) for part in parts])


@composite("axis", "edge_order")
def _derivative(f: Array, spacing: Array, axis: int, edge_order: int) -> Array:
    """The slope, at each sample, of the parabola through it and its neighbours."""
    size = f.shape[axis]
    if size <= edge_order:
        raise ValueError(f"gradient needs more than {edge_order} samples along axis {axis}.")
    if spacing.shape not in [(), (size,)]:
        raise ValueError(
            f"gradient needs a scalar or {size} coordinates, got shape {spacing.shape}."
        )
    cut = lambda x, start, stop: slice_in_dim(x, start, stop, axis=axis) if x.ndim else x
    if spacing.ndim:
        steps = reshape(diff(spacing), replaced([1] * f.ndim, axis, size - 1))
    else:
        steps = spacing
    slopes = diff(f, axis=axis) / steps
    left, right = cut(steps, 0, -1), cut(steps, 1, None)
    bends = diff(slopes, axis=axis) / (left + right)
    if spacing.ndim:
        inner = cut(slopes, 0, -1) + bends * left
    else:
        inner = (cut(f, 2, None) - cut(f, 0, -2)) / (2 * spacing)
    first, last = cut(slopes, 0, 1), cut(slopes, -1, None)
    if edge_order == 2:
        first -= cut(bends, 0, 1) * cut(steps, 0, 1)
        last += cut(bends, -1, None) * cut(steps, -1, None)
    return convert(concatenate([first, inner, last], axis), f.dtype)


@overload
def gradient(
    f: ArrayLike, *varargs: ArrayLike, axis: int, edge_order: int | None = None
) -> Array: ...
@overload
def gradient(
    f: ArrayLike, *varargs: ArrayLike, axis: Axes = None, edge_order: int | None = None
) -> Any: ...
@fused("f")
def gradient(
    f: ArrayLike, *varargs: ArrayLike, axis: Axes = None, edge_order: int | None = None
) -> Any:
    """The derivative along each axis by central differences; a list if there are several."""
    if edge_order not in (None, 1, 2):
        raise ValueError(f"gradient: edge_order must be 1 or 2, got {edge_order}.")
    values, *spacings = promote_inexact("gradient", f, *varargs)
    spacings = spacings or [scalar_like(values, 1)]
    axes = as_axes(axis, values.ndim)
    if len(spacings) not in (1, len(axes)):
        raise TypeError(f"gradient needs one spacing, or one for each of {len(axes)} axes.")
    pairs = zip(spacings * len(axes), axes, strict=False)
    results = [_derivative(values, spacing, along, edge_order or 1) for spacing, along in pairs]
    return results[0] if len(results) == 1 else results


def _sum_with_half_ends(x: Array) -> Array:
    """Along the last axis. XLA copies a slice before summing it, so several rows share weights."""
    count = x.shape[-1]
    if x.size == count:
        return sum(x[..., 1:-1], -1) + (x[..., 0] + x[..., -1]) / 2
    inner = broadcast_to(scalar_like(x, 1), (count - 2,))
    return sum(x * pad(inner, scalar_like(x, 0.5), [(1, 1, 0)]), -1)


@composite("axis")
def trapezoid(
    y: ArrayLike, x: ArrayLike | None = None, dx: ArrayLike = 1.0, axis: int = -1
) -> Array:
    """The integral along an axis by the trapezoidal rule."""
    if x is None:  # Integer samples are promoted to floats whatever the spacing.
        (y,) = promote_inexact("trapezoid", y)
    values, steps = promote_inexact("trapezoid", y, dx if x is None else x)
    values = moveaxis(values, axis, -1)
    if x is not None:
        steps = diff(steps if steps.ndim == 1 else moveaxis(steps, axis, -1))
    if not steps.ndim and surely_above(values.shape[-1], 1) and values.aval.kind == "f":
        total = widened(steps) * _sum_with_half_ends(widened(values))
        return convert(total, values.dtype)
    if steps.ndim:
        steps = reshape(steps, (1,) * (values.ndim - steps.ndim) + steps.shape)
        if x is None:  # `dx` broadcasts against `y` as it was given.
            steps = moveaxis(steps, as_axis(axis, values.ndim) - values.ndim, -1)
    before, after = _neighbours(values, values.ndim - 1)
    return sum(steps * (before + after), -1) / 2


@composite("extrapolate")
def _interpolate(
    x: Array,
    xp: Array,
    fp: Array,
    left: Any,
    right: Any,
    period: Any,
    extrapolate: tuple[bool, bool],
) -> Array:
    if period is not None:
        period = abs(period)
        x, order = x % period, argsort(xp % period)
        xp, fp = (xp % period)[order], fp[order]
        xp = concatenate([xp[-1:] - period, xp, xp[:1] + period])
        fp = concatenate([fp[-1:], fp, fp[:1]])
    if is_symbolic_dim(xp.size):  # There may be no inner points to search.
        start = (searchsorted(xp, x, side="right") - 1).clip(0, max_dim(xp.size - 2, 0))
    else:
        start = searchsorted(xp[1:-1], x, side="right")
    end = start + min_dim(xp.size - 1, 1)
    x0, x1, f0, f1 = xp[start], xp[end], fp[start], fp[end]
    # Dividing by a repeated point's zero width would put NaN in the derivative too.
    repeated = x0 == x1
    share = (x - x0) / select(repeated, 1, x1 - x0)
    result = where(repeated, f1, f0 + share * (f1 - f0))
    if period is None and not extrapolate[0]:
        result = where(x < xp[0], fp[0] if left is None else left, result)
    if period is None and not extrapolate[1]:
        result = where(x > xp[-1], fp[-1] if right is None else right, result)
    return result


def interp(
    x: ArrayLike,
    xp: ArrayLike,
    fp: ArrayLike,
    left: ArrayLike | str | None = None,
    right: ArrayLike | str | None = None,
    period: ArrayLike | None = None,
) -> Array:
    """Linear interpolation between sorted points. `left` and `right` may be "extrapolate"."""
    (x, xp), (fp,) = promote_inexact("interp", x, xp), promote_inexact("interp", fp)
    if xp.ndim != 1 or xp.shape != fp.shape or not xp.size:
        raise ValueError(
            f"interp needs nonempty vectors of one length, got {xp.shape} and {fp.shape}."
        )
    if x.aval.kind == "c":
        raise ValueError("interp needs real coordinates.")
    if period is not None and (
        operand("interp", period).ndim or (type(period) in (int, float) and not period)
    ):
        raise ValueError(f"interp: period must be a nonzero scalar, got {period}.")
    if any(isinstance(side, str) and side != "extrapolate" for side in (left, right)):
        raise ValueError("interp: the only string that left and right take is 'extrapolate'.")
    below, above = (None if isinstance(side, str) else side for side in (left, right))
    return _interpolate(
        x, xp, fp, below, above, period, (isinstance(left, str), isinstance(right, str))
    )


@composite("axis")
def unwrap(
    p: ArrayLike, discont: ArrayLike | None = None, axis: int = -1, period: ArrayLike = 2 * math.pi
) -> Array:
    """Remove the jumps of at least `discont` by adding multiples of `period`."""
    x, period = promote("unwrap", p, period)
    if x.aval.kind == "c":
        raise ValueError("unwrap needs real input.")
    axis = as_axis(axis, x.ndim)
    if not x.shape[axis]:
        return x
    steps, half = diff(x, axis=axis), period / 2 if x.aval.kind == "f" else period // 2
    wrapped = (steps + half) % period - half
    wrapped = where((wrapped == -half) & (steps > 0) & (2 * half == period), half, wrapped)
    jumps = where(abs(steps) < (period / 2 if discont is None else discont), 0, wrapped - steps)
    rest = slice_in_dim(x, 1, None, axis=axis) + cumsum(jumps, axis)
    return concatenate([slice_in_dim(x, 0, 1, axis=axis), rest], axis)
