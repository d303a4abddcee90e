"""`argmax` in two steps: the block that has the maximum, and then the place within that block.

XLA's own `argmax` is a scalar loop. This way all but a few elements only meet a vectorized maximum.
"""

import functools

from xlafront._src.backend.emit import Emitter, Value
from xlafront._src.core.primitive import Primitive, Rule
from xlafront._src.ops.index.gather import gather
from xlafront._src.ops.index.index_maps import GatherDimensionNumbers
from xlafront._src.ops.pointwise.elementwise import convert
from xlafront._src.ops.reduce.arg_reductions import argmax_p, argmin_p
from xlafront._src.ops.reduce.reductions import highest, lowest, reduce_max_p, reduce_min_p
from xlafront._src.ops.shape.shapes import expand_dims, reshape
from xlafront._src.ops.shape.slicing import pad, replaced
from xlafront._src.optimize.cpu.variants import Variant, lower_variant
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array
from xlafront._src.values.dtypes import DType
from xlafront._src.values.types import Shape, ShapedArray

FEWEST_ELEMENTS, SHORTEST_AXIS = 1 << 14, 128
_BLOCKS = range(16, 257)
_SAVED_PER_ELEMENT = 7e-10  # Seconds.


def _block_size(length: int) -> int:
    """Near the square root, and if possible a divisor, which needs no padding."""
    sizes = [size for size in _BLOCKS if length % size == 0 and 4 * size <= length] or _BLOCKS
    return min(sizes, key=lambda size: abs(size**2 - 4 * length))


def _by_blocks(x: Array, *, largest: bool, dtype: DType) -> list[Array]:
    """A block that has a NaN has that as its extremum, so the first NaN still wins."""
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


def _lower(
    largest: bool, ctx: Emitter, out: ShapedArray, x: Value, *, axes: Shape, **_: DType
) -> Value | None:
    """The price is the operand, which XLA's own loop may fuse, its padded copy and the blocks."""
    aval, length = x.aval, x.aval.shape[axes[0]]
    if ctx.device_count > 1 or aval.dtype != dtypes.float32 or axes[0] != aval.ndim - 1:
        return None
    if aval.size < FEWEST_ELEMENTS or not SHORTEST_AXIS <= length < 1 << 30:
        return None
    copies = (x not in ctx.arguments) + bool(length % _block_size(length))
    price = copies * aval.nbytes + aval.nbytes // 3
    variant = Variant(_by_blocks, price, _SAVED_PER_ELEMENT * aval.size)
    results = lower_variant(ctx, variant, [out], [x], largest=largest, dtype=out.dtype)
    return results[0] if results else None


LOWERINGS: dict[Primitive, Rule] = {
    argmax_p: functools.partial(_lower, True),
    argmin_p: functools.partial(_lower, False),
}
