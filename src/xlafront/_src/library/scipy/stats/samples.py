"""Statistics of samples: modes, ranks and standard errors."""

import math
from typing import NamedTuple

from xlafront._src.api.staging.composite import composite
from xlafront._src.library.numpy.index.taking import take_along_axis
from xlafront._src.library.numpy.joining import concatenate
from xlafront._src.library.numpy.promotion import along, operand, promote_inexact
from xlafront._src.library.numpy.reduce import moments, reductions
from xlafront._src.library.numpy.reduce.extrema import argmax
from xlafront._src.library.numpy.sorting import argsort, sort
from xlafront._src.library.numpy.transcendental import sqrt
from xlafront._src.ops.pointwise.elementwise import convert, select
from xlafront._src.ops.reduce.cumulative import cummax, cummin, cumsum
from xlafront._src.ops.shape.broadcasting import filled
from xlafront._src.ops.shape.shapes import move_axis
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.types import ShapedArray

_METHODS = "average", "min", "max", "dense", "ordinal"


class ModeResult(NamedTuple):
    """The most common values, and how often each occurs."""

    mode: Array
    count: Array  # type: ignore[assignment]  # SciPy's name hides `tuple.count`.


def _omits_nan(name: str, nan_policy: str) -> bool:
    if nan_policy == "raise":
        raise NotImplementedError(
            f"{name} does not support nan_policy='raise', since traced values are not known. Use "
            "'propagate' or 'omit'."
        )
    if nan_policy not in ("propagate", "omit"):
        raise ValueError(f"nan_policy must be 'propagate' or 'omit', got {nan_policy!r}.")
    return nan_policy == "omit"


def _runs(ordered: Array) -> tuple[Array, Array, Array]:
    """Along the last axis: each element's place, and those of the first and last equal to it.

    Places count from one, and NaNs are equal.
    """
    axis, left, right = ordered.ndim - 1, ordered[..., :-1], ordered[..., 1:]
    changes = (left != right) & ((left == left) | (right == right))
    edge = filled(ShapedArray((*ordered.shape[:-1], 1), dtypes.bool_), True)
    places = cumsum(filled(ShapedArray(ordered.shape, dtypes.default_int()), 1), axis)
    first = cummax(select(concatenate([edge, changes], axis), places, 0), axis)
    last = select(concatenate([changes, edge], axis), places, places[..., -1:])
    return places, first, cummin(last, axis, reverse=True)


@composite("axis", "nan_policy", "keepdims")
def mode(
    a: ArrayLike, axis: int | None = 0, nan_policy: str = "propagate", keepdims: bool = False
) -> ModeResult:
    """The most common value along an axis, as `scipy.stats.mode`. The least wins a tie."""
    omits, whole = _omits_nan("mode", nan_policy), operand("mode", a)
    x, along_axis = along("mode", whole, axis if whole.ndim else None)
    x = move_axis(x, along_axis, x.ndim - 1)
    if x.shape[-1] == 0:
        found = filled(ShapedArray(x.shape[:-1], dtypes.to_inexact(x.dtype)), math.nan)
        count = filled(ShapedArray(x.shape[:-1], dtypes.default_int()), 0)
    else:
        ordered = sort(x)
        _, first, last = _runs(ordered)
        counts = select(ordered == ordered, last - first + 1, 0) if omits else last - first + 1
        found = take_along_axis(ordered, argmax(counts, -1, keepdims=True), -1)[..., 0]
        count = reductions.max(counts, -1)
    if not keepdims:
        return ModeResult(found, count)
    kept = [1 if axis is None or i == along_axis else size for i, size in enumerate(whole.shape)]
    return ModeResult(found.reshape(kept), count.reshape(kept))


@composite("method", "axis", "nan_policy")
def rankdata(
    a: ArrayLike, method: str = "average", *, axis: int | None = None, nan_policy: str = "propagate"
) -> Array:
    """The ranks from one along an axis, as `scipy.stats.rankdata`. They are floats."""
    omits = _omits_nan("rankdata", nan_policy)
    if method not in _METHODS:
        raise ValueError(f"rankdata has the methods {_METHODS}, got {method!r}.")
    x, along_axis = along("rankdata", a, axis)
    if x.shape[along_axis] == 0:
        return filled(ShapedArray(x.shape, dtypes.default_float()), 0)
    x = move_axis(x, along_axis, x.ndim - 1)
    order = argsort(x)
    places, first, last = _runs(take_along_axis(x, order, -1))
    if method == "average":
        ranks = first + (last - first) / 2
    elif method == "dense":
        ranks = cumsum(convert(places == first, places.dtype), x.ndim - 1)
    else:
        ranks = {"min": first, "max": last, "ordinal": places}[method]
    ranks = take_along_axis(convert(ranks, dtypes.default_float()), argsort(order), -1)
    is_lost = x != x if omits else reductions.any(x != x, -1, keepdims=True)
    return move_axis(select(is_lost, math.nan, ranks), x.ndim - 1, along_axis)


@composite("axis", "nan_policy", "keepdims")
def sem(
    a: ArrayLike,
    axis: int | None = 0,
    ddof: int = 1,
    nan_policy: str = "propagate",
    *,
    keepdims: bool = False,
) -> Array:
    """The standard error of the mean, as `scipy.stats.sem`."""
    (x,) = promote_inexact("sem", a)
    present = x == x if _omits_nan("sem", nan_policy) else None
    counted = filled(ShapedArray(x.shape, dtypes.bool_), True) if present is None else present
    count = reductions.sum(counted, axis, keepdims=keepdims)
    known = x if present is None else select(present, x, 0)
    spread = moments.std(known, axis, ddof=ddof, keepdims=keepdims, where=present)
    return convert(spread / sqrt(convert(count, dtypes.accumulator(spread.dtype))), spread.dtype)
