"""Convolution, correlation and spectra."""

from xlafront._src.library.scipy.segments import detrend as detrend
from xlafront._src.library.scipy.signal import (
    convolve as convolve,
    convolve2d as convolve2d,
    correlate as correlate,
    correlate2d as correlate2d,
    fftconvolve as fftconvolve,
)
from xlafront._src.library.scipy.spectral import (
    csd as csd,
    istft as istft,
    stft as stft,
    welch as welch,
)
from xlafront._src.values.exports import guard_exports as _guard_exports

_guard_exports(globals())
