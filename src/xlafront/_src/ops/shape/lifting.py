"""Small functions of `lax` that make arrays of other things, or are another's under a new name."""

from collections.abc import Sequence

from xlafront._src.ops.index.dynamic_slicing import dynamic_slice, dynamic_update_slice
from xlafront._src.ops.pointwise.elementwise import (
    convert,
    convert_element_type_p,
)
from xlafront._src.ops.shape.broadcasting import filled
from xlafront._src.ops.shape.shapes import reshape
from xlafront._src.ops.shape.slicing import concatenate
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import as_array
from xlafront._src.values.types import ShapedArray, as_shape


def stage(x: ArrayLike, /) -> Array:
    """`x` as an array of the current trace: under `jit`, a traced one even if it is a constant."""
    x = as_array(x)
    return convert_element_type_p.bind(x, new_dtype=x.dtype, weak_type=x.weak_type)


def shape_as_value(shape: Sequence[int]) -> Array:
    """A `shape`, whose sizes may be symbolic, as a vector of integers."""
    dtype = dtypes.default_int()
    sizes = [reshape(convert(as_array(size), dtype), (1,)) for size in as_shape(shape)]
    return concatenate(sizes, 0) if sizes else filled(ShapedArray((0,), dtype), 0)


def block_slice(
    src: ArrayLike,
    block_shape: Sequence[int],
    index: Sequence[ArrayLike],
    *,
    revisits_tile: bool = True,
) -> Array:
    """`dynamic_slice`, with a hint for a TPU's pipelines.

    Args:
        src: the array to read.
        block_shape: the size of the window.
        index: its first element.
        revisits_tile: the hint, which has no effect here.

    Returns:
        The window.
    """
    return dynamic_slice(src, index, block_shape)


def block_update(
    dst: ArrayLike, tile: ArrayLike, index: Sequence[ArrayLike], *, disjoint: bool = True
) -> Array:
    """`dynamic_update_slice`, with a hint for a TPU's pipelines.

    Args:
        dst: the array to start from.
        tile: the window to write.
        index: where its first element goes.
        disjoint: the hint, which has no effect here.

    Returns:
        An updated copy of `dst`.
    """
    return dynamic_update_slice(dst, tile, index)
