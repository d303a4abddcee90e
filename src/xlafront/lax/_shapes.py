"""Creation and shapes."""

from xlafront._src.ops.broadcasting import broadcast_shapes
from xlafront._src.ops.creation import broadcasted_iota, dtype, empty, full, full_like, iota
from xlafront._src.ops.layout import (
    broadcast,
    broadcast_in_dim,
    broadcast_like,
    broadcast_to_rank,
    collapse,
    reshape,
    stack,
    tile,
    unstack,
)
from xlafront._src.ops.shapes import expand_dims, rev, squeeze, transpose
from xlafront._src.ops.slicing import concatenate, pad, slice, slice_in_dim, split
