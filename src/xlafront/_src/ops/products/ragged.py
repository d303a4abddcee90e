"""Products in which an axis is cut into groups of varying sizes, as in a mixture of experts."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from xlafront._src.ops.pointwise.elementwise import convert, select
from xlafront._src.ops.products.dot import Dimensions, DotDimensionNumbers, dot_general, free_axes
from xlafront._src.ops.products.precision import PrecisionLike
from xlafront._src.ops.reduce.cumulative import cumsum
from xlafront._src.ops.shape.creation import broadcasted_iota
from xlafront._src.ops.shape.shapes import expand_dims, past, transpose
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import as_array, scalar_like
from xlafront._src.values.dtypes import DTypeLike
from xlafront._src.values.types import Shape, as_shape


@dataclasses.dataclass(frozen=True, init=False)
class RaggedDotDimensionNumbers:
    """The roles of axes in `ragged_dot_general`.

    Args:
        dot_dimension_numbers: as for `dot_general`.
        lhs_ragged_dimensions: the one axis of `lhs` that is cut into groups.
        rhs_group_dimensions: the axis of `rhs` with a slice per group, if the ragged axis is free.
    """

    dot_dimension_numbers: Dimensions
    lhs_ragged_dimensions: Shape
    rhs_group_dimensions: Shape

    def __init__(
        self,
        dot_dimension_numbers: DotDimensionNumbers,
        lhs_ragged_dimensions: Sequence[int],
        rhs_group_dimensions: Sequence[int],
    ) -> None:
        vars(self).update(
            dot_dimension_numbers=tuple(
                tuple(map(as_shape, pair)) for pair in dot_dimension_numbers
            ),
            lhs_ragged_dimensions=as_shape(lhs_ragged_dimensions),
            rhs_group_dimensions=as_shape(rhs_group_dimensions),
        )


def ragged_dot(
    lhs: ArrayLike,
    rhs: ArrayLike,
    group_sizes: ArrayLike,
    precision: PrecisionLike = None,
    preferred_element_type: DTypeLike = None,
    group_offset: None = None,
    out_sharding: Any = None,
    *,
    reduction_order: Any = None,
) -> Array:
    """Multiply consecutive groups of the rows of `lhs` by the matrices of `rhs` in turn.

    It costs as much as a dense product per group.

    Args:
        lhs, rhs: of shapes (m, k) and (groups, k, n).
        group_sizes: how many rows each group has: integers, which may be traced.
        group_offset: must be None.
        precision, preferred_element_type, out_sharding, reduction_order: as for `dot_general`.

    Returns:
        An array of shape (m, n). Rows beyond the last group are zero.
    """
    if group_offset is not None:
        raise NotImplementedError("ragged_dot does not support group_offset.")
    x, y, sizes = as_array(lhs), as_array(rhs), as_array(group_sizes)
    if x.ndim != 2 or y.ndim != 3 or sizes.shape != y.shape[:1] or sizes.aval.kind not in "iu":
        raise TypeError(
            "ragged_dot needs shapes (m, k) and (groups, k, n), and an integer size per group; "
            f"got {x.aval}, {y.aval} and {sizes.aval}."
        )
    return ragged_dot_general(
        x,
        y,
        sizes,
        RaggedDotDimensionNumbers((((1,), (1,)), ((), ())), (0,), (0,)),
        precision,
        preferred_element_type,
        out_sharding=out_sharding,
        reduction_order=reduction_order,
    )


def ragged_dot_general(
    lhs: ArrayLike,
    rhs: ArrayLike,
    group_sizes: ArrayLike,
    ragged_dot_dimension_numbers: RaggedDotDimensionNumbers,
    precision: PrecisionLike = None,
    preferred_element_type: DTypeLike = None,
    group_offset: None = None,
    out_sharding: Any = None,
    *,
    reduction_order: Any = None,
) -> Array:
    """`dot_general` with one axis of `lhs` cut into consecutive groups.

    If that axis is free, each group meets its own slice of `rhs`. If it is summed, each group has
    its own sum. If it is a batch axis, the groups change nothing. The first two cost as much as a
    dense product per group, and leave out what lies beyond the last group.

    Args:
        lhs, rhs: the arrays to multiply.
        group_sizes: integers, which may be traced. To let them vary, give them leading axes: the
            batch axes of `lhs`, then its axes of the ragged one's kind that come before that.
        ragged_dot_dimension_numbers: a `RaggedDotDimensionNumbers`.
        group_offset: must be None.
        precision, preferred_element_type, out_sharding, reduction_order: as for `dot_general`.

    Returns:
        An array shaped as by `dot_general`, without the group axis of `rhs`. If the ragged axis is
        summed, an axis of groups comes first.
    """
    if group_offset is not None:
        raise NotImplementedError("ragged_dot_general does not support group_offset.")
    x, y, sizes = as_array(lhs), as_array(rhs), as_array(group_sizes)
    numbers = ragged_dot_dimension_numbers
    _check(x, y, sizes, numbers)
    (x_sum, y_sum), (x_batch, y_batch) = numbers.dot_dimension_numbers
    (ragged,) = numbers.lhs_ragged_dimensions
    outer = _outer_axes(x.ndim, ragged, x_sum, x_batch)
    expected = (*[x.shape[axis] for axis in outer], sizes.shape[-1])
    if sizes.ndim > 1 and sizes.shape != expected:
        raise TypeError(
            f"ragged_dot_general expected group_sizes to have shape {expected} or "
            f"{expected[-1:]}, got {sizes.shape}."
        )
    if ragged in x_sum:
        # Both sides are masked: zero times an infinity in another group would give NaN.
        y_ragged = y_sum[x_sum.index(ragged)]
        x = _per_group(x, ragged, sizes, outer)
        y = _per_group(y, y_ragged, sizes, _outer_axes(y.ndim, y_ragged, y_sum, y_batch))
        x_sum, x_batch = past(x_sum, 0), (0, *past(x_batch, 0))
        y_sum, y_batch = past(y_sum, 0), (0, *past(y_batch, 0))
    elif ragged not in x_batch:
        x = _per_group(x, ragged, sizes, outer)
        x_sum, x_batch = (0, *past(x_sum, 0)), past(x_batch, 0)
        y_sum = (*numbers.rhs_group_dimensions, *y_sum)
    return dot_general(
        x,
        y,
        ((x_sum, y_sum), (x_batch, y_batch)),
        precision,
        preferred_element_type,
        out_sharding=out_sharding,
        reduction_order=reduction_order,
    )


def _check(x: Array, y: Array, sizes: Array, numbers: RaggedDotDimensionNumbers) -> None:
    if not isinstance(numbers, RaggedDotDimensionNumbers):
        raise TypeError(f"ragged_dot_general takes RaggedDotDimensionNumbers, got {numbers!r:.60}.")
    (x_sum, y_sum), (x_batch, y_batch) = numbers.dot_dimension_numbers
    ragged, groups = numbers.lhs_ragged_dimensions, numbers.rhs_group_dimensions
    is_distinct = lambda axes, ndim: len(set(axes) & set(range(ndim))) == len(axes)
    if not (is_distinct(x_sum + x_batch, x.ndim) and is_distinct(y_sum + y_batch + groups, y.ndim)):
        need = "distinct, non-negative axes within each operand's rank"
    elif [x.shape[i] for i in x_sum + x_batch] != [y.shape[i] for i in y_sum + y_batch]:
        need = "equal sizes along the axes that are paired"
    elif len(ragged) != 1 or not is_distinct(ragged, x.ndim):
        need = "exactly one ragged axis of lhs"
    elif not sizes.ndim or sizes.aval.kind not in "iu":
        need = "group_sizes of integers, with at least one axis"
    elif len(groups) != (ragged[0] not in x_sum + x_batch):
        need = "one group axis of rhs if the ragged axis is free, and otherwise none"
    elif groups and y.shape[groups[0]] != sizes.shape[-1]:
        need = "a slice of rhs for each group"
    else:
        return
    raise TypeError(
        f"ragged_dot_general needs {need}; got {x.aval}, {y.aval} and {sizes.aval}, for {numbers}."
    )


def _outer_axes(ndim: int, ragged: int, summed: Shape, batch: Shape) -> Shape:
    """The axes along which the groups' sizes may vary."""
    order = batch + (summed if ragged in summed else free_axes(ndim, summed, batch))
    return order[: order.index(ragged)]


def _per_group(x: Array, ragged: int, sizes: Array, outer: Shape) -> Array:
    """Along a new first axis, a copy of `x` for each group, which is zero outside that group."""
    sizes = convert(sizes, dtypes.int32)
    ends = cumsum(sizes, sizes.ndim - 1)
    targets = [*past(outer, 0), 0][-sizes.ndim :]
    order = sorted(range(sizes.ndim), key=targets.__getitem__)
    others = [axis for axis in range(x.ndim + 1) if axis not in targets]
    starts, ends = (expand_dims(transpose(v, order), others) for v in (ends - sizes, ends))
    shape = [1, *[size if axis == ragged else 1 for axis, size in enumerate(x.shape)]]
    position = broadcasted_iota(dtypes.int32, shape, ragged + 1)
    return select((starts <= position) & (position < ends), x, scalar_like(x, 0))
