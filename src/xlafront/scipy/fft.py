"""Discrete cosine transforms."""

from xlafront._src.library.scipy.fft import dct as dct, dctn as dctn, idct as idct, idctn as idctn
from xlafront._src.values.exports import guard_exports as _guard_exports

_guard_exports(globals())
