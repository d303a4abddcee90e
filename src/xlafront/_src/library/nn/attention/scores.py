"""The operands of attention, and the scores of some targets against some sources.

Shapes have any number of batch axes, T targets, S sources, N heads and a width H. Each of the K
key heads serves a group of G heads. Scores have the shape (..., K, G, T, S) from the first product
to the last, since a reshape in between stops a GPU from fusing the softmax.
"""

import functools
import operator
from collections.abc import Sequence
from typing import NamedTuple

from xlafront._src.ops.pointwise.elementwise import convert, select
from xlafront._src.ops.products.dot import dot_general
from xlafront._src.ops.products.precision import PrecisionLike
from xlafront._src.ops.shape.creation import broadcasted_iota
from xlafront._src.ops.shape.shapes import move_axis, reshape
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array
from xlafront._src.values.dtypes import DType

# By name: a "query" of shape (..., T, N, H), and a "key" and a "value" of shape (..., S, K, H).
# Under `vmap` the value, and so the result, may be wider than that.
# The rest are optional, and have the axes (..., N, T, S), of which any may have size one.
# Where all scores are formed at once, a "scale" may stand in for that of the `Spec`.
Operands = dict[str, Array]
SEQUENCES = "query", "key", "value"
LENGTHS = "query_lengths", "key_lengths"
PER_SCORE = "bias", "mask", *LENGTHS


class Spec(NamedTuple):
    """What is settled while tracing.

    Attributes:
        least_lag, most_lag: the bounds, if any, on a target's position minus its source's.
        precision: of the matrix products.
    """

    scale: float
    least_lag: int | None
    most_lag: int | None
    precision: PrecisionLike


def score_dtype(dtype: DType) -> DType:
    return dtypes.promote_types(dtype, dtypes.float32)


def excluded_score(dtype: DType) -> float:
    """It is finite, so that a target with no source weighs them all alike, and gives no NaN."""
    return -0.7 * float(dtypes.finfo(dtype).max)


class Heads(NamedTuple):
    """How the heads are grouped, and the operations that depend on it."""

    key_heads: int
    group: int

    @classmethod
    def of(cls, operands: Operands) -> "Heads":
        key_heads = operands["key"].shape[-2]
        return cls(key_heads, operands["query"].shape[-2] // key_heads)

    @property
    def shape(self) -> tuple[int, ...]:
        """(K, G), without a G of one, which would stop the CPU from fusing around the products."""
        return (self.key_heads,) if self.group == 1 else (self.key_heads, self.group)

    def by_group(self, rows: Array) -> Array:
        """From (..., T, N, H) to (..., K, G, T, H)."""
        *batch, targets, _, width = rows.shape
        grouped = reshape(rows, (*batch, targets, *self.shape, width))
        return move_axis(grouped, len(batch), grouped.ndim - 2)

    def by_target(self, grouped: Array) -> Array:
        """The inverse of `by_group`."""
        axis = self._axis_in(grouped)
        rows = move_axis(grouped, grouped.ndim - 2, axis)
        return reshape(rows, (*rows.shape[: axis + 1], self.key_heads * self.group, rows.shape[-1]))

    def split(self, x: Array) -> Array:
        """From (..., N, T, S) to (..., K, G, T, S). What the heads share stays shared."""
        *batch, heads, targets, sources = x.shape
        groups = [1] * len(self.shape) if heads == 1 else self.shape
        return reshape(x, (*batch, *groups, targets, sources))

    def over_width(self, rows: Array, keys: Array, precision: PrecisionLike) -> Array:
        """(..., T, N, H) times (..., S, K, H) gives (..., K, G, T, S), in the scores' dtype."""
        row_lanes, key_lanes = _lanes(keys)
        if self.group == 1:  # A transpose of the rows would be a launch of its own on a GPU.
            row_lanes = key_lanes
        else:
            rows = self.by_group(rows)
        axes = ([rows.ndim - 1], [keys.ndim - 1]), (row_lanes, key_lanes)
        return dot_general(rows, keys, axes, precision, score_dtype(rows.dtype))

    def scaled_products(
        self, rows: Array, keys: Array, scale: Array | float, precision: PrecisionLike
    ) -> Array:
        """`scale * over_width(...)`. The rows, being fewer, take the scale if that is as exact."""
        if rows.dtype == score_dtype(rows.dtype) and not getattr(scale, "ndim", 0):
            return self.over_width(rows * scale, keys, precision)
        return self.over_width(rows, keys, precision) * scale

    def over_targets(self, weights: Array, rows: Array, precision: PrecisionLike) -> Array:
        """(..., K, G, T, S) times (..., K, G, T, H) gives (..., S, K, H), in the weights' dtype."""
        axis = self._axis_in(rows)
        lanes, summed = range(axis + 1), range(axis + 1, rows.ndim - 1)
        # With the rows first, the CPU transposes those, and not the weights, which are larger.
        factors, axes = (rows, convert(weights, rows.dtype)), ((summed, summed), (lanes, lanes))
        return move_axis(dot_general(*factors, axes, precision, weights.dtype), axis + 2, axis)

    def _axis_in(self, grouped: Array) -> int:
        return grouped.ndim - 2 - len(self.shape)


def _lanes(columns: Array) -> tuple[Sequence[int], Sequence[int]]:
    """The batch axes and the axis K, of a grouped array and of one like the key."""
    batch = range(columns.ndim - 3)
    return [*batch, len(batch)], [*batch, columns.ndim - 2]


def over_sources(
    weights: Array, values: Array, precision: PrecisionLike, dtype: DType | None
) -> Array:
    """(..., K, G, T, S) times (..., S, K, H) gives (..., K, G, T, H)."""
    axes = ([weights.ndim - 1], [values.ndim - 3]), _lanes(values)
    return dot_general(convert(weights, values.dtype), values, axes, precision, dtype)


def positions(scores: Array, axis: int) -> Array:
    """0, 1, 2, ... along the targets (-2) or the sources (-1), to broadcast against scores."""
    shape = [1] * scores.ndim
    shape[axis] = scores.shape[axis]
    return broadcasted_iota(dtypes.int32, shape, scores.ndim + axis)


def adjusted(
    scores: Array,
    given: Operands,
    spec: Spec,
    targets: Array,
    sources: Array,
    excluded: float,
    conditions: Sequence[Array] = (),
) -> Array:
    """The scaled products of queries and keys, with the bias and the masks.

    Args:
        given: those of `PER_SCORE` that there are, grouped and cut as the scores are.
        targets, sources: the positions of those in the whole sequences.
        excluded: the score of a pair that takes no part.
        conditions: further masks.
    """
    if "bias" in given:
        scores = scores + convert(given["bias"], scores.dtype)
    allowed = list(conditions)
    if "mask" in given:
        allowed.append(given["mask"])
    if spec.least_lag is not None:
        allowed.append(targets - spec.least_lag >= sources)
    if spec.most_lag is not None:
        allowed.append(targets - spec.most_lag <= sources)
    if "query_lengths" in given:
        allowed.append(targets < given["query_lengths"])
    if "key_lengths" in given:
        allowed.append(sources < given["key_lengths"])
    if not allowed:
        return scores
    return select(functools.reduce(operator.and_, allowed), scores, excluded)
