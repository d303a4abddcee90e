"""The product of groups of rows, each with a matrix of its own."""

from typing import Any

from xlafront._src.ops.pointwise.elementwise import convert, select
from xlafront._src.ops.products.dot import dot_general
from xlafront._src.ops.products.precision import PrecisionLike
from xlafront._src.ops.reduce.cumulative import cumsum
from xlafront._src.ops.shape.creation import broadcasted_iota
from xlafront._src.ops.shape.shapes import expand_dims
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import as_array, scalar_like
from xlafront._src.values.dtypes import DTypeLike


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
    sizes = expand_dims(convert(sizes, dtypes.int32), (1, 2))
    ends, row = cumsum(sizes), broadcasted_iota(dtypes.int32, (1, x.shape[0], 1), 1)
    per_group = select((ends - sizes <= row) & (row < ends), x, scalar_like(x, 0))
    return dot_general(
        per_group,
        y,
        (((0, 2), (0, 1)), ((), ())),
        precision,
        preferred_element_type,
        out_sharding=out_sharding,
        reduction_order=reduction_order,
    )
