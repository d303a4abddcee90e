"""The scatter that applies a function to the elements that it selects."""

from collections.abc import Callable
from typing import Any

from xlafront._src.api.flow.while_loop import while_loop
from xlafront._src.api.vmap import vmap
from xlafront._src.ops.index.gather import gather, scatter_add
from xlafront._src.ops.index.index_maps import (
    CLIP,
    GatherDimensionNumbers,
    Mode,
    ScatterDimensionNumbers,
    normalized,
    scatter_window,
)
from xlafront._src.ops.index.scatter import scatter
from xlafront._src.ops.parallel.placement import place
from xlafront._src.ops.pointwise.elementwise import convert, select
from xlafront._src.ops.reduce.reductions import reduce_or
from xlafront._src.ops.shape.broadcasting import filled
from xlafront._src.ops.shape.shapes import reshape
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import as_array
from xlafront._src.values.types import ShapedArray, as_shape


def _each(func: Callable[[Array], Any], x: Array) -> Array:
    result = as_array(vmap(func)(reshape(x, (x.size,))))
    if result.ndim != 1:
        raise TypeError(
            f"The function to apply must return a scalar, got shape {result.shape[1:]}."
        )
    return convert(reshape(result, x.shape), x.dtype, x.weak_type)


def _repeatedly(func: Callable[[Array], Any], x: Array, times: Array) -> Array:
    def once_more(state: tuple[Array, Array]) -> tuple[Array, Array]:
        x, times = state
        return select(times > 0, _each(func, x), x), times - 1

    unfinished = lambda state: reduce_or(state[1] > 0, range(x.ndim))
    return while_loop(unfinished, once_more, (x, times))[0]


def scatter_apply(
    operand: ArrayLike,
    scatter_indices: ArrayLike,
    func: Callable[[Array], Any],
    dimension_numbers: ScatterDimensionNumbers,
    *,
    update_shape: Any = (),
    indices_are_sorted: bool = False,
    unique_indices: bool = False,
    mode: Mode = None,
    out_sharding: Any = None,
) -> Array:
    """Apply a scalar function to each element of each window, once per window that holds it.

    Args:
        operand, scatter_indices, dimension_numbers, indices_are_sorted, mode, out_sharding: as for
            `scatter`.
        func: takes a scalar and returns one, which is cast to the operand's dtype.
        update_shape: the shape that the updates of that `scatter` would have.
        unique_indices: a promise that no windows overlap. Reverse-mode derivatives need it.

    Returns:
        A copy of `operand` with those elements replaced.
    """
    x, indices, shape = as_array(operand), as_array(scatter_indices), as_shape(update_shape)
    options: dict[str, Any] = {
        "dimension_numbers": dimension_numbers,
        "indices_are_sorted": indices_are_sorted,
        "unique_indices": unique_indices,
        "mode": mode,
    }
    sizes = scatter_window(dimension_numbers, x.shape, shape)
    numbers = normalized(GatherDimensionNumbers, dimension_numbers)
    read = lambda y: gather(y, indices, numbers, sizes, mode=CLIP)
    if unique_indices or indices.ndim == 1:
        return place(scatter(x, indices, _each(func, read(x)), **options), out_sharding)
    ones = filled(ShapedArray(shape, dtypes.int32), 1)
    zeros = filled(ShapedArray(x.shape, dtypes.int32), 0)
    times = scatter_add(zeros, indices, ones, **options)
    # The loop runs over the operand or over the windows, whichever is smaller.
    if x.size <= ones.size:
        return place(_repeatedly(func, x, times), out_sharding)
    values = _repeatedly(func, read(x), read(times))
    return place(scatter(x, indices, values, **options), out_sharding)
