"""Convolution and correlation."""

from xlafront._src.scipy.signal import convolve, convolve2d, correlate, correlate2d, fftconvolve
