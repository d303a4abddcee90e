"""Medians, quantiles and percentiles."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from xlafront._src.api.staging.composite import composite
from xlafront._src.base.naming import named
from xlafront._src.core.trace import Tracer
from xlafront._src.library.numpy.arithmetic import maximum
from xlafront._src.library.numpy.conversion import asarray
from xlafront._src.library.numpy.floats import ceil, floor, rint
from xlafront._src.library.numpy.index.taking import take_along_axis
from xlafront._src.library.numpy.promotion import operand, promote_inexact, refuse_out
from xlafront._src.library.numpy.reduce import reductions, running
from xlafront._src.library.numpy.reduce.reductions import Axes
from xlafront._src.library.numpy.reduce.statistics import aligned_weights
from xlafront._src.library.numpy.selection import clip
from xlafront._src.library.numpy.sorting import argsort, sort
from xlafront._src.ops.parallel.placement import place
from xlafront._src.ops.pointwise.elementwise import convert, select
from xlafront._src.ops.shape.broadcasting import broadcast_to, filled
from xlafront._src.ops.shape.shapes import expand_dims, move_axis, reshape
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.dtypes import accumulator
from xlafront._src.values.types import Shape, as_axes

_METHODS = ("linear", "lower", "higher", "midpoint", "nearest", "inverted_cdf")


def _snapped(rank: Array) -> Array:
    """Undo the rounding of `q`, which would make 0.3 of 100 elements a little more than 30."""
    halves = rint(2 * rank) / 2
    return select(
        abs(rank - halves) <= 2 * float(dtypes.finfo(rank.dtype).eps) * rank, halves, rank
    )


def _interpolate(at: Callable[[Array], Array], q: Array, count: Any, method: str) -> Array:
    """`at(rank)` is the element with that many before it."""
    if method == "inverted_cdf":
        return at(ceil(_snapped(q * count)) - 1)
    rank = q * (count - 1) if method == "linear" else _snapped(q * (count - 1))
    if method not in ("linear", "midpoint"):
        return at({"lower": floor, "higher": ceil, "nearest": rint}[method](rank))
    low, high, fraction = at(floor(rank)), at(ceil(rank)), rank - floor(rank)
    share = convert(fraction, low.dtype) if method == "linear" else 0.5
    return select(fraction == 0, low, low * (1 - share) + high * share)  # Avoids 0 * inf.


@composite("axes", "method", "skip_nans")
def _quantiles(
    x: Array, q: Array, weights: Any, axes: Shape, method: str, skip_nans: bool
) -> Array:
    """The result has the axes of `q`, then the other axes of `x`."""
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    lanes, size = [x.shape[axis] for axis in kept], math.prod(x.shape[axis] for axis in axes)
    if not size:
        return filled(x.aval.update((*q.shape, *lanes), weak_type=False), math.nan)
    as_rows = lambda v: reshape(broadcast_to(v, x.shape), (*lanes, size), (*kept, *axes))
    rows = convert(as_rows(x), accumulator(x.dtype))
    if weights is None:
        rows = sort(rows, stable=False)  # NaNs come last. With no other reader, it is in place.
    present = rows == rows
    exact = dtypes.default_float()
    count = convert(reductions.sum(present, -1, keepdims=True), exact) if skip_nans else size
    levels = reshape(convert(q, exact), [1] * len(lanes) + [q.size])

    def at(rank: Array) -> Array:
        index = convert(clip(rank, 0, maximum(count - 1, 0)), dtypes.int32)
        return take_along_axis(ordered, index, -1, mode="clip")

    if weights is None:
        ordered = rows
        result = _interpolate(at, levels, count, method)
    else:
        order = argsort(rows)
        ordered = take_along_axis(rows, order, -1)
        masses = select(present, convert(as_rows(weights), exact), 0)
        below = expand_dims(running.cumsum(take_along_axis(masses, order, -1), -1), [-2])
        short = (below < _snapped(expand_dims(levels, [-1]) * below[..., -1:])) | (below == 0)
        result = at(reductions.sum(short, -1, exact))
    valid = levels == levels
    if not skip_nans:
        valid &= reductions.all(present, -1, keepdims=True)
    result = convert(select(valid, result, math.nan), x.dtype)
    return reshape(move_axis(result, len(lanes), 0), (*q.shape, *lanes))


class _Quantile(Protocol):
    def __call__(
        self,
        a: ArrayLike,
        q: ArrayLike | Sequence[float],
        axis: Axes = None,
        out: None = None,
        overwrite_input: bool = False,
        method: str = "linear",
        keepdims: bool = False,
        *,
        weights: ArrayLike | None = None,
        out_sharding: Any = None,
    ) -> Array: ...


def _is_outside(levels: Any, whole: int) -> bool:
    return any(level < 0 or level > whole for level in levels.ravel().tolist())


def _quantile_function(name: str, whole: int) -> _Quantile:
    def function(
        a: ArrayLike,
        q: ArrayLike | Sequence[float],
        axis: Axes = None,
        out: None = None,
        overwrite_input: bool = False,
        method: str = "linear",
        keepdims: bool = False,
        *,
        weights: ArrayLike | None = None,
        out_sharding: Any = None,
    ) -> Array:
        refuse_out(name, out)
        (x,) = promote_inexact(name, a)
        if overwrite_input:
            raise ValueError(
                f"{name} does not support overwrite_input, since arrays are immutable."
            )
        if x.aval.kind == "c":
            raise ValueError(f"{name} needs real input, got dtype {x.dtype}.")
        if method not in _METHODS:
            raise ValueError(f"{name}: method must be one of {_METHODS}, got {method!r}.")
        levels = operand(name, q) if type(q) is float else asarray(q)
        if not isinstance(levels, Tracer) and _is_outside(levels._known(), whole):
            raise ValueError(f"{name}: q must lie between 0 and {whole}, got {q}.")
        axes = as_axes(axis, x.ndim)
        if weights is not None:
            if method != "inverted_cdf":
                raise NotImplementedError(f"{name} takes weights only with method='inverted_cdf'.")
            weights = aligned_weights(name, operand(name, weights), x.shape, axis)
        levels = levels if whole == 1 else levels / whole
        result = _quantiles(x, levels, weights, axes, method, name.startswith("nan"))
        if keepdims:
            result = expand_dims(result, [levels.ndim + axis for axis in axes])
        return place(result, out_sharding)

    doc = f"The values below which a share `q`, out of {whole}, of the elements lie."
    return named(function, name, f"{doc} NaNs are skipped." if name.startswith("nan") else doc)


quantile, nanquantile = _quantile_function("quantile", 1), _quantile_function("nanquantile", 1)
percentile = _quantile_function("percentile", 100)
nanpercentile = _quantile_function("nanpercentile", 100)


def median(
    a: ArrayLike,
    axis: Axes = None,
    out: None = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> Array:
    """The middle element, or the mean of the middle two."""
    return quantile(operand("median", a), 0.5, axis, out, overwrite_input, "midpoint", keepdims)


def nanmedian(
    a: ArrayLike,
    axis: Axes = None,
    out: None = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> Array:
    """`median` of the elements that are not NaN."""
    x = operand("nanmedian", a)
    return nanquantile(x, 0.5, axis, out, overwrite_input, "midpoint", keepdims)
