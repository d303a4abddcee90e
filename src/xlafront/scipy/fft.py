"""Discrete cosine transforms."""

from xlafront._src.base.strictness import guard_exports as _guard_exports
from xlafront._src.scipy.fft import dct as dct, dctn as dctn, idct as idct, idctn as idctn

_guard_exports(globals())
