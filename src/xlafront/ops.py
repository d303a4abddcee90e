"""Reductions over labelled segments."""

from xlafront._src.base.strictness import guard_exports as _guard_exports
from xlafront._src.numpy.segments import (
    segment_max as segment_max,
    segment_min as segment_min,
    segment_prod as segment_prod,
    segment_sum as segment_sum,
)

_guard_exports(globals())
