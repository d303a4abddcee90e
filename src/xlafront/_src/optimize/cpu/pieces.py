"""Doing one large operation piece by piece, so that only one piece's scratch is ever held."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from xlafront._src.control.counted import count_up
from xlafront._src.core.primitive import Params
from xlafront._src.ops.index.dynamic_slicing import (
    dynamic_slice,
    dynamic_slice_in_dim,
    dynamic_update_slice,
)
from xlafront._src.ops.pointwise.arithmetic import div, max_p, min_p, rem
from xlafront._src.ops.pointwise.elementwise import add_p, convert, select
from xlafront._src.ops.reduce.window import Window
from xlafront._src.ops.shape.broadcasting import broadcast_to, filled
from xlafront._src.ops.shape.creation import broadcasted_iota
from xlafront._src.ops.shape.shapes import reshape
from xlafront._src.ops.shape.slicing import pad, replaced, slice
from xlafront._src.optimize.allowance import PASSING_BYTES
from xlafront._src.values.array import Array
from xlafront._src.values.convert import scalar_like
from xlafront._src.values.types import ShapedArray

_LONGEST_AXIS = 1 << 30  # Offsets are 32-bit integers.


class Division(NamedTuple):
    """An axis along which an operation falls into pieces.

    Attributes:
        take: `(start, count, operands, params)`, the operands and parameters of one piece.
        result_axis: where the pieces' results go side by side. With None they are added up.
    """

    size: int
    take: Callable[[Array, int, Sequence[Array], Params], tuple[Sequence[Array], Params]]
    result_axis: int | None


def piece_sizes(divisions: Sequence[Division], scratch: int) -> list[tuple[Division, int]] | None:
    """The fewest divisions that make the scratch of one piece passing, each with a piece's size."""
    counts = []
    for division in divisions:
        if not 1 < division.size < _LONGEST_AXIS:
            continue
        most = max(division.size * PASSING_BYTES // scratch, 1)
        if division.result_axis is None:  # Terms of a sum must not overlap.
            count = next(n for n in range(most, 0, -1) if division.size % n == 0)
        else:
            count = _divided_up(division.size, _divided_up(division.size, most))
        counts.append((division, count))
        scratch = scratch * count // division.size
        if scratch <= PASSING_BYTES:
            return counts
    return None


def _divided_up(total: int, part: int) -> int:
    return -(-total // part)


def loop_over_pieces(
    function: Callable[..., list[Array]],
    counts: Sequence[tuple[Division, int]],
    overwrites: Sequence[int],
    outs: Sequence[ShapedArray],
    /,
    *operands: Array,
    **params: Any,
) -> list[Array]:
    """`function(*operands, **params)`, whose first results replace the operands in `overwrites`.

    The last piece along a division overlaps the one before it, so that all have one size.
    """
    lengths = [_divided_up(division.size, count) for division, count in counts]
    is_sum = counts[0][0].result_axis is None

    def step(number: Array, *wholes: Array) -> list[Array]:
        current = dict(zip(overwrites, wholes, strict=False))
        parts: Sequence[Array] = [current.get(i, x) for i, x in enumerate(operands)]
        own_params, corner, overlaps = params, {}, {}
        for i, (division, count) in enumerate(counts):
            due = rem(div(number, math.prod(lengths[i + 1 :])), lengths[i]) * count
            start = min_p.bind(due, scalar_like(due, division.size - count))
            parts, own_params = division.take(start, count, parts, own_params)
            if division.result_axis is not None:
                corner[division.result_axis] = start
                if division.size % count:
                    overlaps[division.result_axis] = due - start
        results = function(*parts, **own_params)
        if is_sum:
            return list(map(add_p.bind, wholes, results))
        return [
            _put(whole, part, corner, overlaps if overwrites else {})
            for whole, part in zip(wholes, results, strict=True)
        ]

    # XLA allocates what depends on nothing at the start of the program, so zeros would not do.
    any_value = reshape(slice(operands[0], [0] * operands[0].ndim, [1] * operands[0].ndim), ())
    initial = [operands[i] for i in overwrites] + [
        filled(aval, 0) if is_sum else broadcast_to(convert(any_value, aval.dtype), aval.shape)
        for aval in outs[len(overwrites) :]
    ]
    return count_up(step, math.prod(lengths), initial)


def _put(whole: Array, part: Array, corner: dict[int, Array], done: dict[int, Array]) -> Array:
    """Write a piece, less the first `done` positions along some axes, which are done already."""
    starts = [corner.get(axis, 0) for axis in range(whole.ndim)]
    for axis, count in done.items():
        earlier = dynamic_slice(whole, starts, part.shape, allow_negative_indices=False)
        part = select(broadcasted_iota(count.dtype, part.shape, axis) < count, earlier, part)
    return dynamic_update_slice(whole, part, starts, allow_negative_indices=False)


def stretch(x: Array, start: Array, count: int, axis: int) -> Array:
    return dynamic_slice_in_dim(x, start, count, axis, allow_negative_indices=False)


def across(size: int, operand_axes: Sequence[int | None], result_axis: int | None) -> Division:
    """The division along a batch axis. An operand whose axis is None goes whole to each piece."""

    def take(
        start: Array, count: int, operands: Sequence[Array], params: Params
    ) -> tuple[list[Array], Params]:
        pairs = zip(operands, operand_axes, strict=True)
        return [x if at is None else stretch(x, start, count, at) for x, at in pairs], params

    return Division(size, take, result_axis)


def across_batch(shape: Sequence[int], axes: Sequence[int], operands: int) -> list[Division]:
    """The divisions along axes that all operands and results have at the same positions."""
    return [across(shape[axis], [axis] * operands, axis) for axis in axes]


def under_windows(
    x: Array, axis: int, window: Window, along: int, start: Array, count: int, fill: Any
) -> Array:
    """The part of the padded `x` that `count` windows cover, from number `start` on.

    `along` is the axis of the window that slides over `axis`, where `x` must not be dilated.
    """
    stride, (before, after) = window.strides[along], window.padding[along]
    length, first = (count - 1) * stride + window.spans[along], start * stride - before
    inside = min(length, x.shape[axis])
    nearest = max_p.bind(first, scalar_like(first, 0))
    nearest = min_p.bind(nearest, scalar_like(first, x.shape[axis] - inside))
    edges = max(before, 0), max(after, 0), 0
    padded = pad(
        stretch(x, nearest, inside, axis), fill, replaced([(0, 0, 0)] * x.ndim, axis, edges)
    )
    return stretch(padded, first - nearest + edges[0], length, axis)
