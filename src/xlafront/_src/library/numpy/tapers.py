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


def _taper(name: str, rise: Callable[[np.ndarray], np.ndarray], doc: str) -> Callable[[int], Array]:
    """`rise` gives the window's first half, at positions from 0 to 1."""

    def function(M: int) -> Array:
        count = operator.index(M)
        if count <= 1:
            return _constant(np.ones(max(count, 0)))
        positions = np.arange(0, count, 2.0) / (count - 1)
        half = rise(positions).astype(dtypes.default_float())
        return _constant(np.concatenate([half, half[: count // 2][::-1]]))

    return named(function, name, doc)


def _hann(position: np.ndarray) -> np.ndarray:
    return np.sin(np.pi / 2 * position) ** 2


def _blackman(position: np.ndarray) -> np.ndarray:
    hann = _hann(position)
    return hann * (0.36 + 0.64 * hann)


bartlett = _taper("bartlett", lambda position: position, "A triangular window of `M` points.")
blackman = _taper("blackman", _blackman, "A Blackman window of `M` points.")
hamming = _taper("hamming", lambda at: 0.08 + 0.92 * _hann(at), "A Hamming window of `M` points.")
hanning = _taper("hanning", _hann, "A Hann window of `M` points.")


def kaiser(M: int, beta: ArrayLike) -> Array:
    """A Kaiser window of `M` points, which narrows as `beta` grows."""
    position = np.linspace(-1, 1, M) if operator.index(M) > 1 else np.zeros(max(M, 0))
    height, beta = promote_inexact("kaiser", _constant(np.sqrt(1 - position**2)), beta)
    return i0(beta * height) / i0(beta) if M != 1 else height
