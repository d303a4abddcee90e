"""Discrete cosine transforms."""

from xlafront._src.scipy.fft import dct, dctn, idct, idctn
