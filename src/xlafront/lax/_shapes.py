"""Creation and shapes."""

from xlafront._src.ops.broadcasting import broadcast_in_dim, broadcast_shapes
from xlafront._src.ops.creation import broadcasted_iota, iota
from xlafront._src.ops.shapes import expand_dims, reshape, rev, squeeze, transpose
from xlafront._src.ops.slicing import concatenate, pad, slice, slice_in_dim, split
