"""Attention and its first derivatives, one block of scores at a time.

The forward pass keeps a running maximum and total for each target, and the derivatives recompute
the weights from those (Dao et al., "FlashAttention", 2022). Sums are in the scores' dtype.

A target with no source has weights of zero in every block. The formula gives it the mean of all
the values, so each function here adds that afterwards.
"""

from collections.abc import Sequence

from xlafront._src.library.nn.attention.scores import (
    Heads,
    Operands,
    Spec,
    excluded_score,
    over_sources,
    score_dtype,
)
from xlafront._src.library.nn.attention.sweep import Block, Plan, sweep
from xlafront._src.library.nn.attention.whole import Attended
from xlafront._src.library.numpy.arithmetic import maximum, minimum
from xlafront._src.library.numpy.softmax import below_peak
from xlafront._src.ops.pointwise.elementwise import convert, select
from xlafront._src.ops.pointwise.transcendental import exp
from xlafront._src.ops.shape.broadcasting import broadcast_to
from xlafront._src.ops.shape.creation import full
from xlafront._src.ops.shape.shapes import reshape
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array


def _may_lack_sources(operands: Operands, spec: Spec) -> bool:
    targets, sources = operands["query"].shape[-3], operands["key"].shape[-3]
    if spec.least_lag is not None and spec.least_lag > 0:
        return True
    if spec.most_lag is not None and spec.most_lag < max(targets - sources, 0):
        return True
    return len(operands) > 3


def _mean_for_each_head(value: Array, like: Array) -> Array:
    """The mean over the sources, of shape (..., 1, N, H)."""
    *batch, _, key_heads, width = value.shape
    heads = like.shape[-2]
    mean = reshape(convert(value, like.dtype).mean(-3), (*batch, 1, key_heads, 1, width))
    repeated = broadcast_to(mean, (*batch, 1, key_heads, heads // key_heads, width))
    return reshape(repeated, (*batch, 1, heads, width))


def _weights(block: Block, saved: Attended) -> Array:
    # Huge scores that are rounded otherwise than in the forward pass must not overflow.
    below = minimum(below_peak(block.scores(), block.rows(saved.top)), 0)
    return exp(below) * (1 / maximum(block.rows(saved.total), 1))


def forward(operands: Operands, spec: Spec, plan: Plan) -> Attended:
    query, value = operands["query"], operands["value"]
    wide, per_target = score_dtype(query.dtype), (*query.shape[:-1], 1)

    def step(block: Block, state: Attended) -> Attended:
        scores, (out, old_top, total) = block.scores(), map(block.rows, state)
        top = maximum(old_top, scores.max(-1, keepdims=True))
        weights, decay = exp(below_peak(scores, top)), exp(old_top - top)
        values = block.column_factor(value)
        out = out * decay + over_sources(weights, values, spec.precision, wide)
        total = total * decay + weights.sum(-1, keepdims=True)
        return Attended(*map(block.with_rows, state, (out, top, total)))

    lowest = full(per_target, dtypes.finfo(wide).min, wide)
    start = Attended(
        full((*query.shape[:-1], value.shape[-1]), 0, wide), lowest, full(per_target, 0, wide)
    )
    out, top, total = sweep(operands, spec, plan, step, start)
    if _may_lack_sources(operands, spec):
        is_empty = total == 0
        top = select(is_empty, excluded_score(wide), top)
        out = select(is_empty, _mean_for_each_head(value, out), out / total)
    else:
        out = out / total
    return Attended(convert(out, query.dtype), top, total)


def push_forward(
    operands: Operands, saved: Attended, tangents: Operands, spec: Spec, plan: Plan
) -> Array:
    """The tangent of the result."""
    query, key, value = operands["query"], operands["key"], operands["value"]
    wide, precision = saved.top.dtype, spec.precision

    def step(block: Block, state: tuple[Array, Array]) -> tuple[Array, Array]:
        columns, weights = block.column_factor, _weights(block, saved)
        slopes = full(weights.shape, 0, wide)
        if "query" in tangents:
            slopes += block.products(tangents["query"], key, spec.scale)
        if "key" in tangents:
            slopes += block.products(query, tangents["key"], spec.scale)
        if "bias" in tangents:
            slopes += convert(block.tile(tangents["bias"]), wide)
        slopes *= weights
        change = over_sources(slopes, columns(value), precision, wide)
        if "value" in tangents:
            change += over_sources(weights, columns(tangents["value"]), precision, wide)
        mean_slope = slopes.sum(-1, keepdims=True)
        return block.plus_rows(state[0], change), block.plus_rows(state[1], mean_slope)

    start = full(saved.out.shape, 0, wide), full(saved.top.shape, 0, wide)
    change, mean_slope = sweep(operands, spec, plan, step, start)
    change -= mean_slope * convert(saved.out, wide)
    if "value" in tangents and _may_lack_sources(operands, spec):
        mean = _mean_for_each_head(tangents["value"], change)
        change = select(saved.total == 0, mean, change)
    return convert(change, query.dtype)


def pull_back(
    operands: Operands, saved: Attended, ct: Array, wanted: Sequence[str], spec: Spec, plan: Plan
) -> list[Array]:
    """The cotangents of the `wanted` operands."""
    query, key, value = operands["query"], operands["key"], operands["value"]
    wide, precision = saved.top.dtype, spec.precision
    mean_slope = (convert(ct, wide) * convert(saved.out, wide)).sum(-1, keepdims=True)

    def step(block: Block, sums: Operands) -> Operands:
        rows, columns, weights = block.row_factor, block.column_factor, _weights(block, saved)
        slopes = weights * (block.products(ct, value, 1) - block.rows(mean_slope))
        sums = dict(sums)
        if "query" in sums:
            part = spec.scale * over_sources(slopes, columns(key), precision, wide)
            sums["query"] = block.plus_rows(sums["query"], part)
        if "key" in sums:
            part = spec.scale * block.heads.over_targets(slopes, rows(query), precision)
            sums["key"] = block.plus_columns(sums["key"], part)
        if "value" in sums:
            part = block.heads.over_targets(weights, rows(ct), precision)
            sums["value"] = block.plus_columns(sums["value"], part)
        if "bias" in sums:
            sums["bias"] = block.plus_tile(sums["bias"], slopes)
        return sums

    sums = sweep(operands, spec, plan, step, {n: full(operands[n].shape, 0, wide) for n in wanted})
    if "value" in sums and _may_lack_sources(operands, spec):
        spread = select(saved.total == 0, convert(ct, wide), 0).sum(-3) / value.shape[-3]
        *batch, _, width = spread.shape
        sums["value"] += reshape(spread, (*batch, 1, *Heads.of(operands), width)).sum(-2)
    return [convert(sums[name], operands[name].dtype) for name in wanted]
