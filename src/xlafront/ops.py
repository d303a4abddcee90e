"""Reductions over labelled segments."""

from xlafront._src.library.numpy.reduce.segments import (
    segment_max as segment_max,
    segment_min as segment_min,
    segment_prod as segment_prod,
    segment_sum as segment_sum,
)
from xlafront._src.values.exports import guard_exports as _guard_exports

_guard_exports(globals())
