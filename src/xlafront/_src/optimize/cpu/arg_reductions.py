"""`argmax` in two steps, of which the first is a vectorized maximum. XLA's own is a scalar loop."""

import functools

from xlafront._src.backend.emit import Emitter, Value
from xlafront._src.core.primitive import Primitive, Rule
from xlafront._src.ops.index.gather import gather
from xlafront._src.ops.index.index_maps import GatherDimensionNumbers
from xlafront._src.ops.pointwise.elementwise import convert, select
from xlafront._src.ops.reduce.arg_reductions import argmax_p, argmin_p
from xlafront._src.ops.reduce.reductions import highest, lowest, reduce_max_p, reduce_min_p
from xlafront._src.ops.shape.creation import broadcasted_iota
from xlafront._src.ops.shape.shapes import expand_dims, reshape
from xlafront._src.ops.shape.slicing import pad, replaced
from xlafront._src.optimize.cpu.variants import Variant, lower_variant
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array
from xlafront._src.values.dtypes import DType
from xlafront._src.values.types import Shape, ShapedArray

FEWEST_ELEMENTS, SHORTEST_AXIS = 1 << 14, 128  # For blocks.
SHORTEST_SIDE = 16  # For two passes: of the axis, and of the result.
_BLOCKS = range(16, 257)
_SAVED_PER_ELEMENT = 7e-10  # Seconds.


def _block_size(length: int) -> int:
    """Near the square root, and if possible a divisor, which needs no padding."""
    sizes = [size for size in _BLOCKS if length % size == 0 and 4 * size <= length] or _BLOCKS
    return min(sizes, key=lambda size: abs(size**2 - 4 * length))


def _by_blocks(x: Array, *, largest: bool, dtype: DType) -> list[Array]:
    """The best block, and then the place in it. A NaN is its block's extremum, and so wins."""
    extremum, locate = (reduce_max_p, argmax_p) if largest else (reduce_min_p, argmin_p)
    *rows, length = x.shape
    size, axis = _block_size(length), len(rows)
    if length % size:
        padding = replaced([(0, 0, 0)] * x.ndim, axis, (0, -length % size, 0))
        x = pad(x, lowest(x.aval) if largest else highest(x.aval), padding)
    blocks = reshape(x, (*rows, x.shape[-1] // size, size))
    first = functools.partial(locate.bind, axes=(axis,), index_dtype=dtypes.int32)
    number = first(extremum.bind(blocks, axes=(axis + 1,)))
    batch = tuple(range(axis))
    numbers = GatherDimensionNumbers((axis,), (axis,), (axis,), batch, batch)
    sizes = (1,) * (axis + 1) + (size,)
    block = gather(blocks, expand_dims(number, [axis]), numbers, sizes, mode="promise_in_bounds")
    return [convert(number * size + first(block), dtype)]


def _in_two_passes(x: Array, *, largest: bool, dtype: DType, axis: int) -> list[Array]:
    """The extremum, and then the least position that has it."""
    best = (reduce_max_p if largest else reduce_min_p).bind(x, axes=(axis,))
    is_best = (x == expand_dims(best, [axis])) | (x != x)
    positions = broadcasted_iota(dtypes.int32, x.shape, axis)
    candidates = select(is_best, positions, x.shape[axis])
    return [convert(reduce_min_p.bind(candidates, axes=(axis,)), dtype)]


def _lower(
    largest: bool, ctx: Emitter, out: ShapedArray, x: Value, *, axes: Shape, **_: DType
) -> Value | None:
    """The price is the operand, which XLA's own loop may fuse, and the first step's arrays."""
    aval, (axis,) = x.aval, axes
    length, saving = aval.shape[axis], _SAVED_PER_ELEMENT * aval.size
    if ctx.device_count > 1 or aval.dtype != dtypes.float32 or length >= 1 << 30:
        return None
    price, params = (x not in ctx.arguments) * aval.nbytes, {"largest": largest, "dtype": out.dtype}
    if axis == aval.ndim - 1 and length >= SHORTEST_AXIS and aval.size >= FEWEST_ELEMENTS:
        price += bool(length % _block_size(length)) * aval.nbytes + aval.nbytes // 3
        results = lower_variant(ctx, Variant(_by_blocks, price, saving), [out], [x], **params)
    elif min(length, out.size) >= SHORTEST_SIDE:
        variant = Variant(_in_two_passes, price + aval.nbytes, saving)
        results = lower_variant(ctx, variant, [out], [x], axis=axis, **params)
    else:
        return None
    return results[0] if results else None


LOWERINGS: dict[Primitive, Rule] = {
    argmax_p: functools.partial(_lower, True),
    argmin_p: functools.partial(_lower, False),
}
