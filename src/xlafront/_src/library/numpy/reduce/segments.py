"""Reducing the elements that share a label."""

import operator
from collections.abc import Callable
from typing import Any, Protocol

from xlafront._src.base.naming import named
from xlafront._src.core.trace import concrete_value
from xlafront._src.library.numpy.index.expressions import parse
from xlafront._src.library.numpy.index.updates import Scatter, update
from xlafront._src.library.numpy.promotion import operand
from xlafront._src.library.numpy.reduce import reductions
from xlafront._src.ops.index.gather import scatter_add
from xlafront._src.ops.index.index_maps import Mode
from xlafront._src.ops.index.scatter import scatter_max, scatter_min, scatter_mul
from xlafront._src.ops.parallel.placement import place
from xlafront._src.ops.pointwise.arithmetic import max_p
from xlafront._src.ops.pointwise.elementwise import convert
from xlafront._src.ops.reduce.reductions import highest, lowest
from xlafront._src.ops.shape.broadcasting import filled
from xlafront._src.ops.shape.creation import broadcasted_iota
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import literal, scalar_like
from xlafront._src.values.sizes.dims import as_size, max_dim
from xlafront._src.values.types import ShapedArray


def _label_count(name: str, labels: Array, given: int | None, argument: str) -> int:
    if given is None:
        values = concrete_value(labels, name, f"Pass `{argument}`, which fixes the result's size.")
        return max(int(values.max()) + 1, 0) if values.size else 0
    if as_size(given) < 0:
        raise ValueError(f"{name}: {argument} cannot be negative, got {given}.")
    return as_size(given)


class _SegmentReduction(Protocol):
    def __call__(
        self,
        data: ArrayLike,
        segment_ids: ArrayLike,
        num_segments: int | None = None,
        indices_are_sorted: bool = False,
        unique_indices: bool = False,
        bucket_size: int | None = None,
        mode: Mode = None,
        out_sharding: Any = None,
    ) -> Array: ...


def _segment_function(
    name: str, how: Scatter, reduce: Callable[..., Array], identity: Any, doc: str
) -> _SegmentReduction:
    def function(
        data: ArrayLike,
        segment_ids: ArrayLike,
        num_segments: int | None = None,
        indices_are_sorted: bool = False,
        unique_indices: bool = False,
        bucket_size: int | None = None,
        mode: Mode = None,
        out_sharding: Any = None,
    ) -> Array:
        x, labels = operand(name, data), operand(name, segment_ids)
        if labels.aval.kind not in "iu":
            raise TypeError(f"{name}: segment_ids must be integers, got {labels.aval}.")
        if x.aval.kind == "b" and how is scatter_add:
            x = convert(x, dtypes.default_int())
        shape = (_label_count(name, labels, num_segments, "num_segments"), *x.shape[labels.ndim :])
        index: tuple[Array, ...] = (labels,)
        if bucket_size is not None:
            if bucket_size < 1:
                raise ValueError(f"{name}: bucket_size must be positive, got {bucket_size}.")
            shape = (max_dim(-(-labels.shape[0] // bucket_size), 1), *shape)
            index = (broadcasted_iota(int, labels.shape, 0) // bucket_size, labels)
        flags = {"indices_are_sorted": indices_are_sorted, "unique_indices": unique_indices}
        start = filled(ShapedArray(shape, x.dtype), identity(x.aval))
        result = update(start, parse(index, shape, False, False), x, how, mode, **flags)
        if bucket_size is not None:
            result = convert(reduce(result, 0), x.dtype)
        return place(result, out_sharding)

    doc = f"""{doc} of the rows of `data` that have each id.

    Args:
        data: an array.
        segment_ids: an integer for each row; or, with more axes, for each slice along as many
            leading axes of `data`.
        num_segments: the number of ids. The default, one more than the largest, needs concrete ids.
        indices_are_sorted, unique_indices: promises that the ids ascend, and that none repeats.
        bucket_size: reduce that many rows at a time, which limits rounding error.
        mode: as for `lax.scatter`. By default, ids that are negative or too large are dropped.
        out_sharding: how the result is laid out over devices.

    Returns:
        An array with one row per id. An id without rows gets the reduction's identity.
    """
    return named(function, name, doc)


segment_sum = _segment_function("segment_sum", scatter_add, reductions.sum, lambda _: 0, "The sum")
segment_prod = _segment_function(
    "segment_prod", scatter_mul, reductions.prod, lambda _: 1, "The product"
)
segment_max = _segment_function("segment_max", scatter_max, reductions.max, lowest, "The maximum")
segment_min = _segment_function("segment_min", scatter_min, reductions.min, highest, "The minimum")


def bincount(
    x: ArrayLike,
    weights: ArrayLike | None = None,
    minlength: int = 0,
    *,
    length: int | None = None,
    out_sharding: Any = None,
) -> Array:
    """How often each integer occurs. Negative ones count as zero. To trace it, pass `length`."""
    labels = operand("bincount", x)
    if labels.aval.kind not in "biu":
        raise TypeError(f"bincount needs integers, got {labels.aval}.")
    if labels.ndim != 1:
        raise ValueError(f"bincount needs a 1-dimensional array, got {labels.aval}.")
    count = _label_count("bincount", labels, length, "length")
    if length is None:
        count = max(count, operator.index(minlength), min(labels.size, 1))
    if weights is None:
        amounts: Array = literal(1, dtypes.default_int())
    elif (amounts := operand("bincount", weights)).shape != labels.shape:
        raise ValueError(f"bincount needs weights of shape {labels.shape}, got {amounts.shape}.")
    labels = convert(labels, dtypes.int32) if labels.aval.kind == "b" else labels
    labels = max_p.bind(labels, scalar_like(labels, 0))
    return segment_sum(amounts, labels, count, out_sharding=out_sharding)
