"""Discrete cosine transforms."""

from xlafront._src.base.strictness import guard_exports as _guard_exports
from xlafront._src.scipy.fft import dct, dctn, idct, idctn

_guard_exports(globals())
