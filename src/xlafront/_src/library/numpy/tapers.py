"""The window functions of signal processing."""

import operator
from collections.abc import Callable

import numpy as np

from xlafront._src.base.naming import named
from xlafront._src.library.numpy.promotion import promote_inexact
from xlafront._src.library.numpy.transcendental import i0
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array, ArrayLike
from xlafront._src.values.convert import from_numpy


def _constant(values: np.ndarray) -> Array:
    return from_numpy(values, dtypes.default_float())


def _taper(on_host: Callable[[int], np.ndarray], doc: str) -> Callable[[int], Array]:
    def function(M: int) -> Array:
        return _constant(on_host(operator.index(M)))

    return named(function, on_host.__name__, doc)


bartlett = _taper(np.bartlett, "A triangular window of `M` points.")
blackman = _taper(np.blackman, "A Blackman window of `M` points.")
hamming = _taper(np.hamming, "A Hamming window of `M` points.")
hanning = _taper(np.hanning, "A Hann window of `M` points.")


def kaiser(M: int, beta: ArrayLike) -> Array:
    """A Kaiser window of `M` points, which narrows as `beta` grows."""
    position = np.linspace(-1, 1, M) if operator.index(M) > 1 else np.zeros(max(M, 0))
    height, beta = promote_inexact("kaiser", _constant(np.sqrt(1 - position**2)), beta)
    return i0(beta * height) / i0(beta) if M != 1 else height
