"""Discrete Fourier transforms."""

from xlafront._src.base.strictness import guard_exports as _guard_exports
from xlafront._src.numpy.fft import (
    fft,
    fft2,
    fftfreq,
    fftn,
    fftshift,
    hfft,
    ifft,
    ifft2,
    ifftn,
    ifftshift,
    ihfft,
    irfft,
    irfft2,
    irfftn,
    rfft,
    rfft2,
    rfftfreq,
    rfftn,
)

_guard_exports(globals())
