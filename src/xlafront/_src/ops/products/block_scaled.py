"""Products of operands that are stored with a scale for each block, or with most zeros left out.

The operands are restored first, so these take the time and memory of a plain product.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from xlafront._src.ops.index.gather import gather_along
from xlafront._src.ops.pointwise.elementwise import convert, select
from xlafront._src.ops.products.dot import DotDimensionNumbers, dot_general
from xlafront._src.ops.products.precision import PrecisionLike
from xlafront._src.ops.shape.creation import broadcasted_iota
from xlafront._src.ops.shape.shapes import reshape
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import as_array
from xlafront._src.values.dtypes import DType, DTypeLike


@dataclasses.dataclass(frozen=True)
class BlockScaling:
    """An element of an operand stands for `(element - zero_point) * scale_factor` of its block.

    The last three attributes have an entry for each contracted axis.

    Attributes:
        scale_factor, zero_point: like the operand, with one element for each block along the
            contracted axes.
        block_stride, block_steps: a block consists of runs of `block_steps` elements that start
            `block_stride` apart, with those of the next blocks between them. By default it is one
            run.
        block_sizes: the elements in a block. By default, the scales divide the axis evenly.
    """

    scale_factor: ArrayLike
    zero_point: ArrayLike | None = None
    block_stride: Sequence[int] | None = None
    block_steps: Sequence[int] | None = None
    block_sizes: Sequence[int] | None = None


@dataclasses.dataclass(frozen=True)
class StructuredSparsity:
    """An operand that stores `n` of every `m` elements along an axis. The others are zero.

    Attributes:
        indices: like the stored operand: each element's place in its group.
        n: must be 1.
        m: the size of a group.
        stride: how far apart a group's elements are. That many groups interleave.
        dimension: the axis, a contracted one.
    """

    indices: ArrayLike
    n: int
    m: int
    stride: int = 1
    dimension: int = 0


def _block_of_each(length: int, count: int, scaling: BlockScaling, which: int) -> np.ndarray:
    """For each position on the contracted axis number `which`, its block among `count`."""
    pick = lambda given, default: default if given is None else given[which]
    size = pick(scaling.block_sizes, length // count if count and not length % count else 0)
    step, stride = pick(scaling.block_steps, size), pick(scaling.block_stride, size)
    if min(size, step, stride) < 1 or size % step or stride % step:
        raise ValueError(
            f"{count} scales do not fit an axis of size {length}, in blocks of {size} elements "
            f"with runs of {step} that are {stride} apart."
        )
    place = np.arange(length, dtype=np.int32)
    blocks = place // (size // step * stride) * (stride // step) + place % stride // step
    if blocks.max(initial=0) >= count:
        raise ValueError(f"An axis of size {length} has more than {count} blocks of {size}.")
    return blocks


def _dequantized(x: Array, scaling: BlockScaling, contracted: Sequence[int]) -> Array:
    if (scaling.block_steps is None) != (scaling.block_stride is None):
        raise ValueError("block_steps and block_stride go together.")

    def for_each_element(given: ArrayLike) -> Array:
        y = convert(as_array(given), x.dtype)
        outside = lambda z: [n for axis, n in enumerate(z.shape) if axis not in contracted]
        if y.ndim != x.ndim or outside(y) != outside(x):
            raise ValueError(f"Scales of shape {y.shape} do not fit an operand of {x.shape}.")
        for which, axis in enumerate(contracted):
            blocks = _block_of_each(x.shape[axis], y.shape[axis], scaling, which)
            shape = [len(blocks) if d == axis else 1 for d in range(x.ndim)]
            y = gather_along(y, as_array(blocks.reshape(shape)), axis)
        return y

    centred = x if scaling.zero_point is None else x - for_each_element(scaling.zero_point)
    return centred * for_each_element(scaling.scale_factor)


def _with_zeros(x: Array, sparsity: StructuredSparsity, contracted: Sequence[int]) -> Array:
    places, axis, stride = as_array(sparsity.indices), sparsity.dimension, sparsity.stride
    fits = sparsity.n == 1 and axis in contracted and places.shape == x.shape
    if not (fits and stride > 0 and x.shape[axis] % stride == 0):
        raise ValueError(
            "A StructuredSparsity needs n=1, a contracted dimension that its stride divides, and "
            f"indices of the operand's shape {x.shape}."
        )
    with_axes = lambda *sizes: (*x.shape[:axis], *sizes, *x.shape[axis + 1 :])
    grouped = lambda y: reshape(y, with_axes(x.shape[axis] // stride, 1, stride))
    slots = [sparsity.m if d == axis + 1 else 1 for d in range(x.ndim + 2)]
    is_kept = grouped(convert(places, dtypes.int32)) == broadcasted_iota("int32", slots, axis + 1)
    return reshape(select(is_kept, grouped(x), 0), with_axes(x.shape[axis] * sparsity.m))


def _restored(
    x: Array,
    dtype: DType,
    contracted: Sequence[int],
    scaling: BlockScaling | None,
    sparsity: StructuredSparsity | None,
) -> Array:
    x = convert(x, dtype)
    x = x if scaling is None else _dequantized(x, scaling, contracted)
    return x if sparsity is None else _with_zeros(x, sparsity, contracted)


def dot_general_ext(
    lhs: ArrayLike,
    rhs: ArrayLike,
    dimension_numbers: DotDimensionNumbers,
    precision: PrecisionLike = None,
    preferred_element_type: DTypeLike = None,
    *,
    out_sharding: Any = None,
    lhs_block_scaling: BlockScaling | None = None,
    rhs_block_scaling: BlockScaling | None = None,
    lhs_sparsity: StructuredSparsity | None = None,
    rhs_sparsity: StructuredSparsity | None = None,
) -> Array:
    """`dot_general` of operands that are first scaled by blocks, and then given their zeros.

    Args:
        lhs, rhs: the stored operands.
        dimension_numbers, precision, preferred_element_type, out_sharding: as for `dot_general`.
        lhs_block_scaling, rhs_block_scaling: a `BlockScaling` of each, if any.
        lhs_sparsity, rhs_sparsity: a `StructuredSparsity` of each, if any.

    Returns:
        The product. The dtypes of the scales do not affect its dtype.
    """
    x, y = as_array(lhs), as_array(rhs)
    given = preferred_element_type
    out = dtypes.result_type(x, y) if given is None else dtypes.canonicalize_dtype(given)
    is_scaled = lhs_block_scaling is not None or rhs_block_scaling is not None
    wide = dtypes.accumulator(dtypes.to_inexact(out) if is_scaled else out)
    (x_axes, y_axes), _ = dimension_numbers
    x = _restored(x, wide, x_axes, lhs_block_scaling, lhs_sparsity)
    y = _restored(y, wide, y_axes, rhs_block_scaling, rhs_sparsity)
    return convert(dot_general(x, y, dimension_numbers, precision, out_sharding=out_sharding), out)


def scaled_dot(
    lhs: ArrayLike,
    rhs: ArrayLike,
    *,
    lhs_scale: ArrayLike | None = None,
    rhs_scale: ArrayLike | None = None,
    dimension_numbers: DotDimensionNumbers | None = None,
    preferred_element_type: DTypeLike = None,
) -> Array:
    """The product of `lhs * lhs_scale` and `rhs * rhs_scale`, with a scale for each block.

    Args:
        lhs, rhs: the stored operands.
        lhs_scale, rhs_scale: like their operands, with sizes that divide the contracted axes.
        dimension_numbers: as for `dot_general`. By default, those of `matmul`.
        preferred_element_type: that of the result; by default bfloat16.

    Returns:
        The product.
    """
    batch = tuple(range(as_array(lhs).ndim - 2))
    numbers = dimension_numbers or (((len(batch) + 1,), (len(batch),)), (batch, batch))
    out = dtypes.bfloat16 if preferred_element_type is None else preferred_element_type
    x, y = (None if scale is None else BlockScaling(scale) for scale in (lhs_scale, rhs_scale))
    return dot_general_ext(lhs, rhs, numbers, None, out, lhs_block_scaling=x, rhs_block_scaling=y)
