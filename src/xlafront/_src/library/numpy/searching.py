"""Looking values up in other arrays."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from xlafront._src.api.flow.loops import fori_loop
from xlafront._src.api.staging.composite import composite
from xlafront._src.backend.emit import Emitter, Value
from xlafront._src.core.primitive import Primitive
from xlafront._src.core.tiling_rules import by_position
from xlafront._src.library.numpy.index.taking import take
from xlafront._src.library.numpy.promotion import operand, promote
from xlafront._src.library.numpy.sorting import argsort, sort
from xlafront._src.ops.index.index_maps import index_dtype
from xlafront._src.ops.index.ordering import host_key, sorts_before
from xlafront._src.ops.pointwise.elementwise import convert, select
from xlafront._src.ops.reduce.cumulative import cumsum
from xlafront._src.ops.reduce.reductions import reduce_or
from xlafront._src.ops.shape.broadcasting import filled, reduce_sum
from xlafront._src.ops.shape.shapes import reshape, rev
from xlafront._src.ops.shape.slicing import concatenate
from xlafront._src.values.array import SMALL, Array, ArrayLike
from xlafront._src.values.sizes.dims import is_symbolic_dim, symbolic_dim_bounds, typical
from xlafront._src.values.types import ShapedArray

_ALWAYS_UNROLLED = 5  # So few steps compile faster than a loop.
_MOST_UNROLLED_QUERIES = 1 << 22  # With more, a step takes far longer than its launches.


def _ranks_type(a: ShapedArray, v: ShapedArray, **_: Any) -> ShapedArray:
    return ShapedArray(v.shape, index_dtype(a.shape))


def _passes(element: Array, v: Array, side: str) -> Array:
    """Whether `v` goes after the element."""
    return sorts_before([element], [v]) if side == "left" else ~sorts_before([v], [element])


def _bisect(a: Array, v: Array, side: str, unroll: bool = False) -> Array:
    def halve(_: Any, state: tuple[Array, Any]) -> tuple[Array, Any]:
        """Each answer lies from `low` to `low + width`. All queries share the width."""
        low, width = state
        half = width - (width >> 1)
        passed = _passes(take(a, low + (half - 1), mode="clip"), v, side)
        return select(passed, low + half, low), width - half

    # A step after the width has reached zero changes nothing.
    steps = int(
        min(symbolic_dim_bounds(a.size)[1], 2**31 - 1) if is_symbolic_dim(a.size) else a.size
    ).bit_length()
    state = filled(_ranks_type(a.aval, v.aval), 0), a.size
    if is_symbolic_dim(a.size) or (steps > _ALWAYS_UNROLLED and not unroll):
        return fori_loop(0, steps, halve, state)[0]
    for step in range(steps):
        state = halve(step, state)
    return state[0]


def _compare_all(a: Array, v: Array, side: str) -> Array:
    passed = _passes(reshape(a, (a.size,) + (1,) * v.ndim), v[None], side)
    return reduce_sum(convert(passed, index_dtype(a.shape)), [0])


def _merge(a: Array, v: Array, side: str) -> Array:
    """Sort both together, and count the elements of `a` that come before each query."""
    queries, left = reshape(v, (v.size,)), side == "left"
    order = argsort(concatenate([queries, a] if left else [a, queries], 0))
    from_a = order >= v.size if left else order < a.size
    counts = cumsum(convert(from_a, index_dtype(a.shape)))
    counts = counts.at[order].set(counts, unique_indices=True)
    return reshape(counts[: v.size] if left else counts[a.size :], v.shape)


_METHODS: dict[str, Callable[..., Array]] = {
    "scan": _bisect,
    "scan_unrolled": functools.partial(_bisect, unroll=True),
    "compare_all": _compare_all,
    "sort": _merge,
}


def _lower(ctx: Emitter, out: ShapedArray, a: Value, v: Value, *, side: str, method: str) -> Value:
    """On a GPU each step of a loop takes several launches, and an unrolled one at most one.

    The price is scratch memory for about five arrays like the result, where the loop needs one.
    """
    is_unrolled = method == "scan" and ctx.platform == "gpu" and out.size <= _MOST_UNROLLED_QUERIES
    return ctx.call(_METHODS["scan_unrolled" if is_unrolled else method], a, v, side=side)


searchsorted_p = Primitive(
    "searchsorted",
    infer=_ranks_type,
    tiling=lambda out, a, v, **_: by_position(out, v),
    numpy=lambda a, v, *, side, method: np.searchsorted(host_key(a), host_key(v), side),
    reads_little=True,
    lower=_lower,
    expand=lambda a, v, *, side, method: _METHODS[method](a, v, side),
    partials=[None, None],
)


def searchsorted(
    a: ArrayLike,
    v: ArrayLike,
    side: str = "left",
    sorter: ArrayLike | None = None,
    *,
    method: str = "scan",
) -> Array:
    """Where values would go in a sorted vector. NaN counts as the largest value."""
    a, v = promote("searchsorted", a, v)
    if a.ndim != 1:
        raise ValueError(f"searchsorted: a should be 1-dimensional, got {a.aval}.")
    if side not in ("left", "right"):
        raise ValueError(f"searchsorted: side must be 'left' or 'right', got {side!r}.")
    if method not in _METHODS:
        raise ValueError(f"searchsorted: method must be one of {list(_METHODS)}, got {method!r}.")
    if sorter is not None:
        a = a[operand("searchsorted", sorter)]
    return searchsorted_p.bind(a, v, side=side, method=method)


@composite("right", "method")
def digitize(
    x: ArrayLike, bins: ArrayLike, right: bool = False, *, method: str | None = None
) -> Array:
    """The bin of each value, for edges that rise or fall."""
    x, bins = promote("digitize", x, bins)
    if bins.ndim != 1:
        raise ValueError(f"digitize: bins must be 1-dimensional, got {bins.aval}.")
    rank = lambda edges: searchsorted(
        edges, x, "left" if right else "right", method=method or "scan"
    )
    if bins.size < 2:
        return rank(bins)
    falling = bins[-1] < bins[0]
    found = rank(select(falling, rev(bins, [0]), bins))
    return select(falling, bins.size - found, found)


@composite("assume_unique", "invert", "method", discards=True)
def isin(
    element: ArrayLike,
    test_elements: ArrayLike,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    method: str = "auto",
) -> Array:
    """Whether each element is among the test elements."""
    x, tests = promote("isin", element, test_elements)
    if method not in ("auto", "compare_all", "binary_search", "sort"):
        raise ValueError(f"isin does not know the method {method!r}.")
    few = typical(tests.size) <= 8 or typical(tests.size * x.size) <= SMALL
    if method == "compare_all" or not tests.size or (method == "auto" and few):
        found = reduce_or(reshape(tests, (tests.size,) + (1,) * x.ndim) == x[None], [0])
    else:
        tests = sort(tests, None)
        rank = searchsorted(tests, x, method="sort" if method == "sort" else "scan")
        found = take(tests, rank, mode="clip") == x
    return ~found if invert else found
