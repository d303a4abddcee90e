"""When attention goes in blocks, and how large they are."""

import math

from xlafront._src.backend.annotations import takes_constraints
from xlafront._src.backend.emit import Emitter
from xlafront._src.library.nn.attention.devices import most_shares
from xlafront._src.library.nn.attention.scores import Spec, score_dtype
from xlafront._src.library.nn.attention.sweep import Plan
from xlafront._src.values import dtypes
from xlafront._src.values.sizes.dims import surely_above
from xlafront._src.values.tilings import axes_of
from xlafront._src.values.types import Shape, ShapedArray

# With a shorter side, the scores are hardly larger than the operands.
_MIN_SIDE = 128
# Of a CPU's block. A block copies its parts of the operands, so wide heads need a longer one.
_CPU_SIDE, _CPU_SIDE_PER_WIDTH = 512, 4
# A CPU's block takes several heads, up to this many scores. XLA gives a smaller one to one thread.
_CPU_BLOCK_SCORES = 1 << 19
_MIN_ROWS = 64
# Blocks have not been timed on an accelerator, and each is several launches there. So they are used
# only where memory is at stake: where a device's weights, in the operands' dtype, would pass this.
_ACCELERATOR_MAX_BYTES = 1 << 30
_ACCELERATOR_BLOCK_BYTES = 1 << 27


def _cpu_side(operand: ShapedArray) -> int:
    return max(_CPU_SIDE, _CPU_SIDE_PER_WIDTH * operand.shape[-1])


def _is_short(query: ShapedArray, key: ShapedArray) -> bool:
    targets, sources = query.shape[-3], key.shape[-3]
    if type(query.shape[-1]) is not int or surely_above(_cpu_side(query) ** 2, targets * sources):
        return True
    return surely_above(_MIN_SIDE, targets) or surely_above(_MIN_SIDE, sources)


def is_long(query: ShapedArray, key: ShapedArray) -> bool:
    """Whether blocks pay on some platform, for any batch that `vmap` may add."""
    if min(query.ndim, key.ndim) < 3:
        return False
    if _is_short(query, key) or not query.size:
        return False
    # The formula can be partitioned along a sequence, but a loop over that sequence cannot.
    is_split = any(axes_of(x.tiling, x.ndim)[-3] for x in (query, key))
    return query.kind == "f" and not is_split


def _even_side(length: int, most: int) -> int:
    """A side of about `most`, such that the last block repeats little of its neighbour."""
    side = math.ceil(length / math.ceil(length / most))
    return min(16 * math.ceil(side / 16), length)


def _part_of(lanes: Shape, most: int) -> Shape:
    """Extents that divide `lanes`, and hold at most `most` of them. The last axis fills first."""
    extents: list[int] = []
    for size in reversed(lanes):
        room = max(most // math.prod(extents), 1)
        extents.insert(0, max(n for n in range(1, min(size, room) + 1) if size % n == 0))
    return tuple(extents)


def plan_for(ctx: Emitter, out: ShapedArray, key: ShapedArray, spec: Spec) -> Plan | None:
    """For attention whose result has the type `out`. None means all the scores at once."""
    *batch, targets, heads, _ = out.shape
    sources, key_heads = key.shape[-3:-1]
    wide, lanes, group = score_dtype(out.dtype), (*batch, key_heads), heads // key_heads
    if not out.size:  # As under a `vmap` with no lanes.
        return None
    if out.is_symbolic or key.is_symbolic or _is_short(out, key):
        return None
    if ctx.platform == "cpu":
        # Smaller blocks follow a diagonal more closely.
        side = _cpu_side(key) // (1 if spec.least_lag is None and spec.most_lag is None else 2)
        rows = _even_side(targets, max(min(side, _CPU_BLOCK_SCORES // side // group), _MIN_ROWS))
        columns = _even_side(sources, side)
        if not takes_constraints(ctx.module):
            lanes = _part_of(lanes, _CPU_BLOCK_SCORES // (group * rows * columns))
        return Plan(lanes, rows, columns, wide)
    own_heads = math.prod(batch) * heads / most_shares(ctx, out)
    if own_heads * targets * sources * out.dtype.itemsize <= _ACCELERATOR_MAX_BYTES:
        return None
    area = _ACCELERATOR_BLOCK_BYTES / (own_heads * wide.itemsize)
    side = max(2 ** math.floor(math.log2(area) / 2), _MIN_SIDE)
    # The slopes of the scores would underflow in float16.
    dtype = out.dtype if out.dtype == dtypes.bfloat16 else wide
    return Plan(lanes, _even_side(targets, side), _even_side(sources, side), dtype)
