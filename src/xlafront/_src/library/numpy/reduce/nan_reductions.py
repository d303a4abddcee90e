"""Reductions that skip NaNs."""

import math
from collections.abc import Callable
from typing import Any, Protocol

from xlafront._src.api.staging.fused import fused
from xlafront._src.base.naming import named
from xlafront._src.library.numpy.promotion import operand
from xlafront._src.library.numpy.reduce import moments, reductions, running
from xlafront._src.library.numpy.reduce.reductions import Axes
from xlafront._src.ops.pointwise.elementwise import select
from xlafront._src.ops.reduce.reductions import highest, lowest
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.dtypes import DTypeLike


def _filled(name: str, a: ArrayLike, value: float) -> Array:
    x = operand(name, a)
    return select(x != x, value, x) if x.aval.kind in "fc" else x


def _present(name: str, a: ArrayLike, where: Any) -> Any:
    """`where`, less the NaNs."""
    x = operand(name, a)
    if x.aval.kind not in "fc":
        return where
    return x == x if where is None else (x == x) & reductions.as_mask(name, where, x.shape)


@fused("a", "initial", "where")
def nansum(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike = None,
    out: None = None,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike | None = None,
) -> Array:
    """`sum`, with NaNs as zeros."""
    return reductions.sum(_filled("nansum", a, 0), axis, dtype, out, keepdims, initial, where)


@fused("a", "initial", "where")
def nanprod(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike = None,
    out: None = None,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike | None = None,
) -> Array:
    """`prod`, with NaNs as ones."""
    return reductions.prod(_filled("nanprod", a, 1), axis, dtype, out, keepdims, initial, where)


class _Extremum(Protocol):
    def __call__(
        self,
        a: ArrayLike,
        axis: Axes = None,
        out: None = None,
        keepdims: bool = False,
        initial: ArrayLike | None = None,
        where: ArrayLike | None = None,
    ) -> Array: ...


def _extremum(name: str, plain: Callable[..., Array], worst: Callable[..., Any]) -> _Extremum:
    def function(
        a: ArrayLike,
        axis: Axes = None,
        out: None = None,
        keepdims: bool = False,
        initial: ArrayLike | None = None,
        where: ArrayLike | None = None,
    ) -> Array:
        x = operand(name, a)
        if x.aval.kind not in "fc":
            return plain(x, axis, out, keepdims, initial, where)
        result = plain(_filled(name, x, worst(x.aval)), axis, out, keepdims, initial, where)
        if initial is not None:
            return result
        return select(reductions.all(x != x, axis, keepdims=keepdims), math.nan, result)

    doc = f"`{plain.__name__}` of the elements that are not NaN, or NaN if none is."
    return named(fused("a", "initial", "where", name=name)(function), name, doc)


nanmax = _extremum("nanmax", reductions.max, lowest)
nanmin = _extremum("nanmin", reductions.min, highest)


@fused("a", "where")
def nanmean(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike = None,
    out: None = None,
    keepdims: bool = False,
    where: ArrayLike | None = None,
) -> Array:
    """`mean` of the elements that are not NaN."""
    return moments.mean(a, axis, dtype, out, keepdims, where=_present("nanmean", a, where))


class _Spread(Protocol):
    def __call__(
        self,
        a: ArrayLike,
        axis: Axes = None,
        dtype: DTypeLike = None,
        out: None = None,
        ddof: ArrayLike | None = None,
        keepdims: bool = False,
        where: ArrayLike | None = None,
        mean: ArrayLike | None = None,
        *,
        correction: ArrayLike | None = None,
    ) -> Array: ...


def _spread(name: str, plain: Callable[..., Array]) -> _Spread:
    def function(
        a: ArrayLike,
        axis: Axes = None,
        dtype: DTypeLike = None,
        out: None = None,
        ddof: ArrayLike | None = None,
        keepdims: bool = False,
        where: ArrayLike | None = None,
        mean: ArrayLike | None = None,
        *,
        correction: ArrayLike | None = None,
    ) -> Array:
        options = {"where": _present(name, a, where), "mean": mean, "correction": correction}
        return plain(a, axis, dtype, out, 0 if ddof is None else ddof, keepdims, **options)

    return named(
        fused("a", "where", name=name)(function),
        name,
        f"`{plain.__name__}` of the elements that are not NaN.",
    )


nanvar = _spread("nanvar", moments.var)
nanstd = _spread("nanstd", moments.std)


@fused("a")
def nancumsum(
    a: ArrayLike, axis: int | None = None, dtype: DTypeLike = None, out: None = None
) -> Array:
    """`cumsum`, with NaNs as zeros."""
    return running.cumsum(_filled("nancumsum", a, 0), axis, dtype, out)


@fused("a")
def nancumprod(
    a: ArrayLike, axis: int | None = None, dtype: DTypeLike = None, out: None = None
) -> Array:
    """`cumprod`, with NaNs as ones."""
    return running.cumprod(_filled("nancumprod", a, 1), axis, dtype, out)
