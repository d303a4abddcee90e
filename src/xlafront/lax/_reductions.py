"""Reductions and products."""

from xlafront._src.ops.broadcasting import reduce_sum
from xlafront._src.ops.reductions import reduce_and, reduce_max, reduce_min, reduce_or
