"""The variants of a convolution that XLA's CPU compiler runs well.

It has fast kernels only for dense convolutions with channels last, and inside loops it does not
bring the others into that layout. The thresholds are in docs/compilation.md.
"""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

from xlafront._src.base.lists import inverse_permutation
from xlafront._src.control.counted import count_up
from xlafront._src.ops.index.dynamic_slicing import dynamic_index_in_dim, dynamic_slice
from xlafront._src.ops.pointwise.arithmetic import div, rem
from xlafront._src.ops.pointwise.elementwise import add
from xlafront._src.ops.products.convolution_layout import ConvDimensionNumbers, channels_last
from xlafront._src.ops.products.dot import contract
from xlafront._src.ops.reduce.pooling_taps import sum_from_zero
from xlafront._src.ops.reduce.window import Window
from xlafront._src.ops.shape import slicing
from xlafront._src.ops.shape.broadcasting import filled, reduce_sum
from xlafront._src.ops.shape.shapes import expand_dims, move_axis, reshape, squeeze, transpose
from xlafront._src.ops.shape.slicing import dilated, interleave
from xlafront._src.values.array import Array

Dense = Callable[[Array, Array, Window, ConvDimensionNumbers], Array]

MAX_TERMS = 64  # Multiply-adds per result element, unrolled.
MAX_DENSE_TERMS = 16  # The same, where a dense kernel is the alternative.
MAX_UNROLLED_GROUPS = 4
MAX_PHASES = 16
_FOLD = 8


def convolve(
    x: Array,
    kernel: Array,
    window: Window,
    numbers: ConvDimensionNumbers,
    group_counts: tuple[int, int],
    dense: Dense,
) -> Array:
    """Any convolution of operands that are not empty. `dense` applies XLA's own."""
    lhs, rhs, out = numbers
    groups, rank = math.prod(group_counts), x.ndim
    x = transpose(x, (lhs[0], *lhs[2:], lhs[1]))
    kernel = transpose(kernel, (*rhs[2:], rhs[1], rhs[0]))
    if group_counts[1] > 1:
        x = move_axis(reshape(x, (groups, x.shape[0] // groups, *x.shape[1:])), 0, rank - 1)
    else:
        x = reshape(x, (*x.shape[:-1], groups, x.shape[-1] // groups))
    kernel = reshape(kernel, (*kernel.shape[:-1], groups, kernel.shape[-1] // groups))
    result = _grouped(x, kernel, window, dense)
    result = reshape(result, (*result.shape[:-2], math.prod(result.shape[-2:])))
    return transpose(result, inverse_permutation((out[0], *out[2:], out[1])))


# From here on, the input is [batch, spatial..., group, input], the kernel is [taps..., input,
# group, output], and the result is [batch, positions..., group, output].


def _grouped(x: Array, kernel: Array, window: Window, dense: Dense) -> Array:
    (batch, *spatial, groups, inputs), outputs = x.shape, kernel.shape[-1]
    if _has_phases(window):
        return _by_phases(x, kernel, window, dense)
    if _has_few_terms(window, groups, inputs, outputs):
        return _by_taps(x, kernel, window)
    has_few_positions = math.prod(window.positions(tuple(spatial))) < window.tap_count
    if batch == 1 and _is_narrow(groups, outputs) and has_few_positions:
        return _by_positions(x, kernel, window)
    return _by_groups(x, kernel, window, dense)


def _is_narrow(groups: int, outputs: int) -> bool:
    """Whether a group has too few output features for a dense kernel to be efficient."""
    return outputs == 1 or (groups > 1 and outputs <= 4)


def _has_few_terms(window: Window, groups: int, inputs: int, outputs: int) -> bool:
    most = MAX_TERMS if _is_narrow(groups, outputs) else MAX_DENSE_TERMS
    return inputs * window.tap_count <= most


def only_shifts(window: Window, groups: int, inputs: int, outputs: int) -> bool:
    """Whether `convolve` gives one sum of shifted inputs, which XLA computes in one pass."""
    return not _has_phases(window) and _has_few_terms(window, groups, inputs, outputs)


def stays_dense(window: Window, groups: int, inputs: int, outputs: int) -> bool:
    """Whether `convolve` only rearranges the axes around one operation of XLA's."""
    is_plain = groups == 1 and outputs > 1 and not _has_phases(window)
    return is_plain and not _has_few_terms(window, groups, inputs, outputs)


def _over_all_axes(window: Window) -> Window:
    rank = len(window.sizes)
    return window.with_axis(rank).with_axis(rank).with_axis(0)


def _by_groups(x: Array, kernel: Array, window: Window, dense: Dense) -> Array:
    """One dense convolution per group."""

    def one(group: int | Array) -> Array:
        part, weights = (_pick(y, group, y.ndim - 2) for y in (x, kernel))
        return _ungrouped(part, weights, window, dense)

    groups = x.shape[-2]
    if groups > MAX_UNROLLED_GROUPS:
        return move_axis(count_up(lambda group: [one(group)], groups)[0], 0, x.ndim - 2)
    return slicing.concatenate([expand_dims(one(g), [-2]) for g in range(groups)], -2)


def _ungrouped(x: Array, kernel: Array, window: Window, dense: Dense) -> Array:
    """A dense convolution, which is a matrix product if it has one tap or one position."""
    rank, positions = len(window.sizes), window.positions(x.shape[1:-1])
    everywhere = window.with_axis(rank).with_axis(0)
    if window.tap_count == 1:
        weights = reshape(kernel, kernel.shape[-2:])
        return contract(next(everywhere.taps(x)), weights, (((rank + 1,), (0,)), ((), ())))
    if math.prod(positions) > 1:
        return dense(x, kernel, window, channels_last(x.ndim))
    limits, steps = (x.shape[0], *window.spans, x.shape[-1]), everywhere.window_dilation
    patch = slicing.slice(everywhere.pad(x, 0), [0] * x.ndim, limits, steps)
    # In the gradient of a kernel, this undoes the transpositions that made the operands.
    patch, kernel = transpose(patch, (rank + 1, *range(1, rank + 1), 0)), move_axis(kernel, rank, 0)
    summed = tuple(range(rank + 1))
    product = contract(patch, kernel, ((summed, summed), ((), ())))
    return reshape(product, (x.shape[0], *positions, kernel.shape[-1]))


def by_products(x: Array, kernel: Array, window: Window, _: ConvDimensionNumbers) -> Array:
    """A `Dense` that needs no convolution from XLA: one matrix product for each tap."""
    rank = len(window.sizes)
    matrices = reshape(kernel, (window.tap_count, *kernel.shape[-2:]))
    return sum_from_zero(
        contract(tap, _pick(matrices, i, 0), (((rank + 1,), (0,)), ((), ())))
        for i, tap in enumerate(window.with_axis(rank).with_axis(0).taps(x))
    )


def _pick(x: Array, index: Any, axis: int) -> Array:
    if isinstance(index, int):
        return squeeze(slicing.slice_in_dim(x, index, index + 1, axis=axis), [axis])
    return dynamic_index_in_dim(x, index, axis, keepdims=False)


def _by_taps(x: Array, kernel: Array, window: Window) -> Array:
    """One multiply-add of a shifted input for each weight of an output feature."""
    rows = reshape(kernel, (math.prod(kernel.shape[:-2]), *kernel.shape[-2:]))
    columns = [
        slicing.slice_in_dim(tap, i, i + 1, axis=-1)
        for tap in _over_all_axes(window).taps(x)
        for i in range(x.shape[-1])
    ]
    return sum_from_zero(column * _pick(rows, i, 0) for i, column in enumerate(columns))


def _by_positions(x: Array, kernel: Array, window: Window) -> Array:
    """A loop with one sum of products per position, for the gradient of a depthwise kernel."""
    rank, positions = len(window.sizes), window.positions(x.shape[1:-2])
    # The input axis goes first: it is the batch of the convolution that this one differentiates.
    x = _over_all_axes(window).pad(transpose(x, (rank + 2, *range(1, rank + 2), 0)), 0)
    kernel = move_axis(kernel, rank, 0)
    steps = (1, *window.window_dilation, 1, 1)
    # A few blocks are added while they are multiplied, so that less is written to memory.
    blocks, axis = max(
        (count, axis)
        for axis in range(rank)
        for count in range(1, _FOLD + 1)
        if kernel.shape[axis] % count == 0
    )
    height = kernel.shape[axis] // blocks
    extent = (*map(dilated, slicing.replaced(kernel.shape, axis, height), steps[:-1]), 1)

    def total(position: Array) -> list[Array]:
        corner: list[Any] = [0] * x.ndim
        for i in range(rank):
            index = rem(div(position, math.prod(positions[i + 1 :])), positions[i])
            corner[i + 1] = index * window.strides[i]
        products = []
        for first in range(0, kernel.shape[axis], height):
            start = slicing.replaced(corner, axis, corner[axis] + first * steps[axis])
            patch = slicing.slice(dynamic_slice(x, start, extent), [0] * x.ndim, extent, steps)
            products.append(patch * slicing.slice_in_dim(kernel, first, first + height, axis=axis))
        # A product with ones is faster than a reduction, which would also absorb the additions.
        terms = functools.reduce(add, products)
        rows = reshape(terms, (math.prod(terms.shape[:rank]), math.prod(terms.shape[rank:])))
        sums = contract(filled(rows.aval.update(rows.shape[:1]), 1), rows, (((0,), (0,)), ((), ())))
        return [reduce_sum(reshape(sums, terms.shape[rank:]), [0])]

    (totals,) = count_up(total, math.prod(positions))
    return reshape(totals, (1, *positions, *kernel.shape[-2:]))


def _has_phases(window: Window) -> bool:
    return (
        1 < math.prod(window.base_dilation) <= MAX_PHASES
        and max(*window.strides, *window.window_dilation) == 1
    )


def _by_phases(x: Array, kernel: Array, window: Window, dense: Dense) -> Array:
    """Over an input dilated by `d`, every `d`th result is a plain convolution with every `d`th
    tap. The gradient of a strided convolution thus never multiplies the gaps.
    """
    spatial, dilation = x.shape[1:-2], window.base_dilation
    positions = window.positions(spatial)
    counts = [-(-count // d) for count, d in zip(positions, dilation, strict=True)]
    shape = (x.shape[0], *counts, *kernel.shape[-2:])
    parts = []
    for phase in itertools.product(*map(range, dilation)):
        first_taps, padding = [], []
        for axis, (before, _) in enumerate(window.padding):
            lead, first = divmod(before - phase[axis], dilation[axis])
            taps = len(range(first, window.sizes[axis], dilation[axis]))
            first_taps.append(min(first, window.sizes[axis]))
            padding.append((lead, counts[axis] + taps - 1 - spatial[axis] - lead))
        weights = slicing.slice(kernel, (*first_taps, 0, 0, 0), kernel.shape, (*dilation, 1, 1, 1))
        plain = window.unpadded()._replace(sizes=weights.shape[:-3], padding=tuple(padding))
        parts.append(
            _grouped(x, weights, plain, dense) if weights.size else filled(x.aval.update(shape), 0)
        )
    for axis in reversed(range(len(spatial))):
        d = dilation[axis]
        parts = [interleave(parts[i : i + d], axis + 1) for i in range(0, len(parts), d)]
    return slicing.slice(parts[0], [0] * x.ndim, (shape[0], *positions, *shape[-2:]))
