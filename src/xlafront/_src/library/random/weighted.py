"""Drawing one of many items, by weight or by logit.

A uniform float takes one of `1 / eps` values, so each item's chance may be off by about `eps / 2`.
Where the items together could be off by 1%, the draw uses more bits.
"""

import math

from xlafront._src.api.flow.cond import cond
from xlafront._src.library.numpy.arithmetic import absolute, maximum, minimum
from xlafront._src.library.numpy.index.taking import take
from xlafront._src.library.numpy.searching import searchsorted
from xlafront._src.library.random.continuous import gumbel_noise
from xlafront._src.library.random.keys import split
from xlafront._src.library.random.uniform import unit_uniform
from xlafront._src.ops.pointwise.elementwise import select, stop_gradient_p, widened
from xlafront._src.ops.reduce.arg_reductions import argmax
from xlafront._src.ops.reduce.cumulative import cummax, cumsum
from xlafront._src.ops.reduce.reductions import reduce_max
from xlafront._src.ops.shape.creation import iota
from xlafront._src.ops.shape.shapes import expand_dims
from xlafront._src.ops.shape.slicing import pad
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array
from xlafront._src.values.sizes.dims import surely_above, surely_at_least
from xlafront._src.values.types import Shape

_MOST_COARSE_ITEMS = {dtypes.bfloat16: 3, dtypes.float16: 21}
# With more items than these, one float32 is 1% off even if they are all equally likely.
_MOST_LOGITS, _MOST_WEIGHTS = 1 << 19, 1 << 18
_BLOCK_BITS = 10


def precise_enough(x: Array, count: int) -> Array:
    """Weights or logits, in a dtype whose noise tells `count` items apart."""
    return x if surely_at_least(_MOST_COARSE_ITEMS.get(x.dtype, 0), count) else widened(x)


def noisy_scores(key: Array, logits: Array, axis: int, shape: Shape, mode: str | None) -> Array:
    """Logits plus Gumbel noise of `shape`. Along `axis`, the largest is a draw from the softmax."""
    count = logits.shape[axis]
    logits = precise_enough(stop_gradient_p.bind(logits), count)
    if mode is None and logits.dtype == dtypes.float32 and surely_above(count, _MOST_LOGITS):
        mode = "high"
    # Beside huge logits the noise would be rounded away, and the first of equals would always win.
    peak = expand_dims(reduce_max(logits, (axis,)), (axis,))
    size = absolute(peak)
    is_huge = (size >= 1 / (32 * float(dtypes.finfo(logits.dtype).eps))) & (size < math.inf)
    return gumbel_noise(key, shape, logits.dtype, mode) + (logits - select(is_huge, peak, 0))


def by_weight(key: Array, weights: Array, shape: Shape) -> Array:
    """Independent indices into a vector of weights, never of a weight that is zero."""
    weights = precise_enough(stop_gradient_p.bind(weights), weights.size)
    if weights.dtype == dtypes.float16:  # Their sum may leave its range.
        total = weights.sum()
        weights = select((total > 2**-4) & (total < math.inf), weights, weights / weights.max())
    if weights.dtype == dtypes.float32 and surely_above(weights.size, _MOST_WEIGHTS):
        drawn = _block_by_block(key, weights, shape)
    else:
        totals = cumsum(weights)
        drawn = searchsorted(totals, totals[-1] * (1 - unit_uniform(key, shape, weights.dtype)))
    # Running totals are rounded in a tree, so they may step up at a zero.
    has_weight = weights > 0

    def moved() -> Array:
        """Each draw at the last item up to it that has weight, or else at the first one."""
        latest = cummax(select(has_weight, iota(drawn.dtype, weights.size), 0))
        return maximum(take(latest, drawn, mode="clip"), argmax(has_weight, 0, drawn.dtype))

    return cond(has_weight.all(), lambda: drawn, moved)


def _block_by_block(key: Array, weights: Array, shape: Shape) -> Array:
    """Draw a block by its total, and then bisect the running totals within that block."""
    block_key, item_key = split(key)
    length = 1 << _BLOCK_BITS
    totals = cumsum(pad(weights, 0, [(0, -weights.size % length, 0)]).reshape(-1, length), 1)
    block = by_weight(block_key, totals[:, -1], shape)
    target = totals[block, -1] * (1 - unit_uniform(item_key, shape, weights.dtype))
    drawn = block * length
    for bit in reversed(range(_BLOCK_BITS)):
        beyond = drawn + (1 << bit)
        drawn = select(take(totals, beyond - 1, mode="clip") < target, beyond, drawn)
    return minimum(drawn, weights.size - 1)
