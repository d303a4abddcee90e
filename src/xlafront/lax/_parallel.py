"""Sharding constraints and collectives."""

from xlafront._src.ops.collective_functions import (
    all_gather,
    all_to_all,
    axis_index,
    pbroadcast,
    pcast,
    pmax,
    pmean,
    pmin,
    ppermute,
    pshuffle,
    psum,
    psum_scatter,
    pswapaxes,
)
from xlafront._src.ops.named_axes import axis_size
from xlafront._src.ops.placement import with_sharding_constraint
