"""Convolution and correlation."""

from xlafront._src.base.strictness import guard_exports as _guard_exports
from xlafront._src.scipy.signal import (
    convolve as convolve,
    convolve2d as convolve2d,
    correlate as correlate,
    correlate2d as correlate2d,
    fftconvolve as fftconvolve,
)

_guard_exports(globals())
