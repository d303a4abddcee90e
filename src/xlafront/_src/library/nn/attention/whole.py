"""Attention by its formula, in ordinary operations that every transformation knows."""

from typing import NamedTuple

from xlafront._src.api.derivatives.checkpoint import checkpoint
from xlafront._src.api.flow import loops
from xlafront._src.library.nn.attention.scores import (
    PER_SCORE,
    Heads,
    Operands,
    Spec,
    adjusted,
    excluded_score,
    over_sources,
    positions,
    score_dtype,
)
from xlafront._src.library.nn.normalization import softmax_p
from xlafront._src.library.numpy.arithmetic import maximum
from xlafront._src.library.numpy.softmax import below_peak
from xlafront._src.ops.pointwise.elementwise import convert, stop_gradient_p
from xlafront._src.ops.pointwise.transcendental import exp, log
from xlafront._src.ops.shape.creation import iota
from xlafront._src.ops.shape.shapes import move_axis, reshape
from xlafront._src.ops.shape.slicing import concatenate, slice_in_dim
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array

_STRIP = 128


class Attended(NamedTuple):
    """The result of attention, and what gives back its weights: `exp(scores - top) / total`.

    The two statistics have the shape (..., T, N, 1), and no derivative. They stay apart because
    `top + log(total)` would round `total` away beside a bias such as -1e9. The `total` is at least
    one, except that blocks give zero for a target with no source.
    """

    out: Array
    top: Array
    total: Array

    def logsumexp(self) -> Array:
        return self.top + log(maximum(self.total, 1))


def scores_of(operands: Operands, spec: Spec, first_target: Array | int = 0) -> Array:
    key, precision = operands["key"], spec.precision
    if precision is None and key.dtype == dtypes.bfloat16:
        precision = "BF16_BF16_F32"  # Otherwise the backward products would be in float32.
    heads = Heads.of(operands)
    scale: Array | float = spec.scale
    if "scale" in operands:
        scale = convert(operands["scale"], score_dtype(key.dtype))
        scale = reshape(scale, ()) if has_one_scale(operands) else heads.split(scale)
    scores = heads.scaled_products(operands["query"], key, scale, precision)
    given = {name: heads.split(x) for name, x in operands.items() if name in PER_SCORE}
    targets, sources = positions(scores, -2) + first_target, positions(scores, -1)
    return adjusted(scores, given, spec, targets, sources, excluded_score(scores.dtype))


def weighted_values(scores: Array, operands: Operands, spec: Spec) -> Array:
    weights = softmax_p.bind(scores, axes=(scores.ndim - 1,))
    out = over_sources(weights, operands["value"], spec.precision, None)
    return Heads.of(operands).by_target(out)


def has_one_scale(operands: Operands) -> bool:
    return "scale" not in operands or operands["scale"].size == 1


def at_once(operands: Operands, spec: Spec) -> Attended:
    scores = scores_of(operands, spec)
    fixed = stop_gradient_p.bind(scores)
    top = fixed.max(-1, keepdims=True)
    total = exp(below_peak(fixed, top)).sum(-1, keepdims=True)
    out = weighted_values(scores, operands, spec)
    return Attended(out, *map(Heads.of(operands).by_target, (top, total)))


def in_strips(operands: Operands, spec: Spec) -> Array:
    """The result, for a few targets at a time, so that derivatives of any order stay small.

    Every strip meets all the sources, and is recomputed by each backward pass.
    """
    query = operands["query"]
    axis, targets = query.ndim - 3, query.shape[-3]
    size = min(_STRIP, targets)
    count = targets // size
    # For each operand that varies with the target, the axis along which it does.
    axes = {name: axis + 1 for name in PER_SCORE if name in operands}
    axes = {"query": axis} | {n: at for n, at in axes.items() if operands[n].shape[at] > 1}

    @checkpoint
    def attend(strip: tuple[Operands, Array | int]) -> Array:
        parts, first_target = strip
        scores = scores_of(operands | parts, spec, first_target)
        return weighted_values(scores, operands, spec)

    def stacked(x: Array, at: int) -> Array:
        shape = (*x.shape[:at], count, size, *x.shape[at + 1 :])
        return move_axis(reshape(slice_in_dim(x, 0, count * size, axis=at), shape), at, 0)

    strips = {name: stacked(operands[name], at) for name, at in axes.items()}
    out = move_axis(loops.map(attend, (strips, iota(dtypes.int32, count) * size)), 0, axis)
    out = reshape(out, (*query.shape[:axis], count * size, *out.shape[-2:]))
    if count * size == targets:
        return out
    rest = {n: slice_in_dim(operands[n], count * size, targets, axis=at) for n, at in axes.items()}
    return concatenate([out, attend((rest, count * size))], axis)
