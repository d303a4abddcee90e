"""Counting values in bins."""

import math
from collections.abc import Sequence
from typing import Any

from xlafront._src.api.staging.composite import composite
from xlafront._src.library.numpy.calculus import diff
from xlafront._src.library.numpy.conversion import asarray
from xlafront._src.library.numpy.creation import zeros
from xlafront._src.library.numpy.joining import stack, unstack
from xlafront._src.library.numpy.promotion import operand, promote_inexact
from xlafront._src.library.numpy.ranges import linspace
from xlafront._src.library.numpy.reduce import reductions
from xlafront._src.library.numpy.searching import searchsorted
from xlafront._src.library.numpy.shapes import ravel
from xlafront._src.ops.parallel.placement import place
from xlafront._src.ops.pointwise.elementwise import convert, select
from xlafront._src.ops.shape.shapes import reshape
from xlafront._src.ops.shape.slicing import replaced
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.sizes.dims import as_size


@composite("count")
def _even_edges(low: Array, high: Array, count: int) -> Array:
    margin = convert(low == high, low.dtype) / 2
    return linspace(low - margin, high + margin, count + 1, dtype=low.dtype)


def histogram_bin_edges(
    a: ArrayLike, bins: Any = 10, range: Any = None, weights: ArrayLike | None = None
) -> Array:
    """The edges that `histogram` uses. `bins` is a number or the edges, never a method's name."""
    if isinstance(bins, str):
        raise NotImplementedError(
            f"bins={bins!r} would make a shape depend on values. Give a number."
        )
    (x,) = promote_inexact("histogram_bin_edges", a)
    if x.aval.kind == "c":
        raise TypeError(f"Histograms need real values, got dtype {x.dtype}.")
    if asarray(bins).ndim == 1:
        return asarray(bins, x.dtype)
    if as_size(bins) < 1:
        raise ValueError(f"bins must be positive, got {bins}.")
    if range is None:
        range = (reductions.min(x), reductions.max(x)) if x.size else (0, 1)
    if len(range) != 2 or (
        all(isinstance(end, (int, float)) for end in range) and range[0] > range[1]
    ):
        raise ValueError(f"range must be a pair (low, high), got {range}.")
    return _even_edges(asarray(range[0], x.dtype), asarray(range[1], x.dtype), as_size(bins))


@composite("density", discards=True)
def _counts(columns: Sequence[Array], edges: Sequence[Array], weights: Any, density: bool) -> Array:
    shape = [max(bounds.size - 1, 0) for bounds in edges]
    cell: Any = 0
    inside: Any = True
    for x, bounds, size in zip(columns, edges, shape, strict=True):
        # The last bin holds its right edge as well.
        cell = cell * size + searchsorted(bounds[1:-1], x, side="right")
        inside = inside & (bounds[0] <= x) & (x <= bounds[-1])
    total = math.prod(shape)
    dtype = dtypes.default_int() if weights is None else weights.dtype
    wide = dtypes.default_int() if dtype == dtypes.bool_ else dtypes.accumulator(dtype)
    amounts = 1 if weights is None else convert(weights, wide)
    counts = zeros(total, wide).at[select(inside, cell, total)].add(amounts, mode="drop")
    counts = reshape(counts, shape)
    if not density:
        return counts if dtype == dtypes.bool_ else convert(counts, dtype)
    counts = counts / reductions.sum(counts)
    for axis, bounds in enumerate(edges):
        counts = counts / reshape(diff(bounds), replaced([1] * len(shape), axis, shape[axis]))
    return counts


def histogram(
    a: ArrayLike,
    bins: Any = 10,
    range: Any = None,
    weights: ArrayLike | None = None,
    density: bool | None = None,
    out_sharding: Any = None,
) -> tuple[Array, Array]:
    """The count in each bin, and the bins' edges. Unlike in NumPy, the counts are floats."""
    x, *rest = promote_inexact("histogram", *([a] if weights is None else [a, weights]))
    if rest and rest[0].shape != x.shape:
        raise ValueError(f"histogram: weights of shape {rest[0].shape} do not fit shape {x.shape}.")
    values = promote_inexact("histogram", a)[0] if x.aval.kind == "c" else x
    edges = histogram_bin_edges(values, bins, range)
    counts = _counts([ravel(values)], [edges], ravel(rest[0]) if rest else None, bool(density))
    return place(convert(counts, x.dtype), out_sharding), edges


def histogramdd(
    sample: ArrayLike,
    bins: Any = 10,
    range: Any = None,
    weights: ArrayLike | None = None,
    density: bool | None = None,
) -> tuple[Array, list[Array]]:
    """The histogram of points, which are the rows of `sample`, and its edges along each axis."""
    (points,) = promote_inexact("histogramdd", sample)
    if points.ndim not in (1, 2):
        raise ValueError(f"histogramdd needs a row per point, got shape {points.shape}.")
    columns = [points] if points.ndim == 1 else list(unstack(points, axis=1))
    weights = None if weights is None else operand("histogramdd", weights)
    if weights is not None and weights.shape != points.shape[:1]:
        raise ValueError(f"histogramdd needs a weight per point, got shape {weights.shape}.")
    all_bins = bins if _length(bins) is not None else [bins] * len(columns)
    ranges = [None] * len(columns) if range is None else range
    if not len(columns) == len(all_bins) == len(ranges):
        raise ValueError(f"histogramdd needs bins and a range for each of {len(columns)} axes.")
    edges = list(map(histogram_bin_edges, columns, all_bins, ranges))
    return _counts(columns, edges, weights, bool(density)), edges


def _length(bins: Any) -> int | None:
    is_sequence = isinstance(bins, Sequence) and not isinstance(bins, str)
    return len(bins) if is_sequence or len(getattr(bins, "shape", ())) else None


def histogram2d(
    x: ArrayLike,
    y: ArrayLike,
    bins: Any = 10,
    range: Any = None,
    weights: ArrayLike | None = None,
    density: bool | None = None,
) -> tuple[Array, Array, Array]:
    """The histogram of points in the plane, and its edges along each axis."""
    points = stack([operand("histogram2d", x), operand("histogram2d", y)], 1)
    both = bins if _length(bins) == 2 else [bins, bins]
    counts, (x_edges, y_edges) = histogramdd(points, both, range, weights, density)
    return counts, x_edges, y_edges
