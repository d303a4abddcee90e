"""Convolution and correlation."""

from xlafront._src.base.strictness import guard_exports as _guard_exports
from xlafront._src.scipy.signal import convolve, convolve2d, correlate, correlate2d, fftconvolve

_guard_exports(globals())
