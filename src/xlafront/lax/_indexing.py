"""Indexing."""

from xlafront._src.numpy.applying import scatter_apply
from xlafront._src.ops.arg_reductions import argmax, argmin
from xlafront._src.ops.dynamic_slicing import (
    dynamic_index_in_dim,
    dynamic_slice,
    dynamic_slice_in_dim,
    dynamic_update_index_in_dim,
    dynamic_update_slice,
    dynamic_update_slice_in_dim,
    index_in_dim,
)
from xlafront._src.ops.gather import gather, index_take, scatter_add
from xlafront._src.ops.index_maps import (
    GatherDimensionNumbers,
    GatherScatterMode,
    ScatterDimensionNumbers,
)
from xlafront._src.ops.scatter import scatter, scatter_max, scatter_min, scatter_mul, scatter_sub
from xlafront._src.ops.sort import approx_max_k, approx_min_k, sort, sort_key_val, top_k
