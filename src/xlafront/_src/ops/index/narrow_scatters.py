"""Scatters that add or multiply narrow floats, as an embedding's gradient does in bfloat16.

XLA rounds after each update, so a count in bfloat16 stops at 256. Here the updates of an element
meet in float32. The price is a float32 copy of the operand, or of the updates if those are fewer.
"""

import math
from collections.abc import Sequence
from typing import Any

from xlafront._src.backend.emit import Emitter, Value
from xlafront._src.core.primitive import Primitive, Rule
from xlafront._src.ops.index.gather import scatter_add
from xlafront._src.ops.index.index_maps import (
    CLIP,
    FILL_OR_DROP,
    ScatterDimensionNumbers,
    clamped,
    index_dtype,
    index_vectors,
    last_starts,
    scatter_window,
)
from xlafront._src.ops.index.sort import sort
from xlafront._src.ops.pointwise.elementwise import convert, select, widened
from xlafront._src.ops.shape.broadcasting import filled
from xlafront._src.ops.shape.creation import iota_p
from xlafront._src.ops.shape.shapes import reshape
from xlafront._src.ops.shape.slicing import pad, split
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array
from xlafront._src.values.sizes.dims import surely_at_least
from xlafront._src.values.types import ShapedArray

_FEW_UPDATES = 2  # So many round no more often than their total does on its way into the operand.
_SMALL_OPERAND = 1 << 14  # Elements. Copying them takes less time than a sort.
_INDEPENDENT = {"mode": FILL_OR_DROP, "indices_are_sorted": False, "unique_indices": False}


def rounding_once(primitive: Primitive, unit: int) -> Rule:
    """The primitive's lowering, extended to narrow floats. `unit` is what changes no element."""
    plain = primitive.lower
    assert plain is not None

    def lower(
        ctx: Emitter, out: ShapedArray, x: Value, indices: Value, updates: Value, **params: Any
    ) -> Value:
        numbers, wide = params["dimension_numbers"], dtypes.accumulator(out.dtype)
        paired = numbers.scatter_indices_batching_dims
        rivals = [size for axis, size in enumerate(indices.aval.shape[:-1]) if axis not in paired]
        rounds_little = params["unique_indices"] or surely_at_least(_FEW_UPDATES, math.prod(rivals))
        if wide == out.dtype or rounds_little or not (indices.aval.size and updates.aval.size):
            return plain(ctx, out, x, indices, updates, **params)
        # Sorting would bring all devices' indices together, and needs to know how many there are.
        can_sort = ctx.device_count == 1 and not (out.is_symbolic or updates.aval.is_symbolic)
        if not can_sort or out.size <= max(2 * updates.aval.size, _SMALL_OPERAND):
            operands = ctx.convert(x, wide), indices, ctx.convert(updates, wide)
            return ctx.convert(plain(ctx, out.update(dtype=wide), *operands, **params), out.dtype)
        if params["mode"] is CLIP:
            sizes = scatter_window(numbers, out.shape, updates.aval.shape)
            indices = ctx.call(clamped, indices, limits=last_starts(out.shape, numbers, sizes))
        merged = ctx.call(_merged, indices, updates, numbers=numbers, how=primitive, unit=unit)
        return plain(ctx, out, x, *merged, dimension_numbers=_listed(numbers), **_INDEPENDENT)

    return lower


def _listed(numbers: ScatterDimensionNumbers) -> ScatterDimensionNumbers:
    """The numbers for a plain list of windows, whose index vectors end in their batch's place."""
    windows, inserted, indexed, paired, _ = numbers
    return ScatterDimensionNumbers(
        tuple(range(1, len(windows) + 1)), tuple(sorted([*inserted, *paired])), (*indexed, *paired)
    )


def _rows(ndim: int) -> ScatterDimensionNumbers:
    return ScatterDimensionNumbers(tuple(range(1, ndim)), (0,), (0,))


def _runs(columns: Sequence[Array]) -> tuple[Array, Array]:
    """For vectors given by component: a number that equal ones share, and each number's vector.

    There are as many numbers as vectors. Those that are left over get a vector out of bounds.
    """
    shape = columns[0].shape
    positions = iota_p.bind(dtype=index_dtype(shape), shape=shape, dimension=0)
    *ordered, origins = sort([*columns, positions], num_keys=len(columns), is_stable=False)
    vectors = index_vectors(ordered)
    is_new = pad((vectors[1:] != vectors[:-1]).any(1), True, [(1, 0, 0)])
    runs = is_new.cumsum(dtype=positions.dtype) - 1
    numbers = scatter_add(filled(runs.aval, 0), origins[:, None], runs, _rows(1))
    firsts = select(is_new[:, None], vectors + 1, 0)
    return numbers, scatter_add(filled(vectors.aval, -1), runs[:, None], firsts, _rows(2))


def _merged(
    indices: Array, updates: Array, *, numbers: ScatterDimensionNumbers, how: Primitive, unit: int
) -> list[Array]:
    """The indices and updates of the same scatter under `_listed`, with no index vector twice."""
    batch, depth, windows = indices.shape[:-1], indices.shape[-1], numbers.update_window_dims
    count = math.prod(batch)
    places = [
        iota_p.bind(dtype=indices.dtype, shape=batch, dimension=axis)
        for axis in numbers.scatter_indices_batching_dims
    ]
    slots, vectors = _runs([reshape(x, count) for x in (*split(indices, [1] * depth, -1), *places)])
    order = [*(axis for axis in range(updates.ndim) if axis not in windows), *windows]
    rows = widened(reshape(updates, (count, *[updates.shape[axis] for axis in windows]), order))
    start = filled(rows.aval, unit)
    totals = how.bind(
        start, slots[:, None], rows, dimension_numbers=_rows(rows.ndim), **_INDEPENDENT
    )
    return [vectors, convert(totals, updates.dtype)]
