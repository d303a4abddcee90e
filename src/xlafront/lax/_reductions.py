"""Reductions and products."""

from xlafront._src.control.reduce import reduce
from xlafront._src.ops.cumulative import cumlogsumexp, cummax, cummin, cumprod, cumsum
from xlafront._src.ops.dot import (
    DotDimensionNumbers,
    Precision,
    PrecisionLike,
    batch_matmul,
    dot,
    dot_general,
)
from xlafront._src.ops.fft import FftType, fft
from xlafront._src.ops.ragged import ragged_dot
from xlafront._src.ops.reductions import (
    reduce_and,
    reduce_max,
    reduce_min,
    reduce_or,
    reduce_prod,
    reduce_sum,
    reduce_xor,
)
