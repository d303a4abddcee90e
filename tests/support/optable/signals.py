"""scipy.signal."""

import scipy.signal

from support.optable import Op
from support.optable.windows import in_modes
from xlafront.scipy import signal


def like_scipy(name, shapes, **options):
    ours, theirs = (in_modes(getattr(module, name), **options) for module in (signal, scipy.signal))
    return Op(f"signal.{name} {options}", ours, theirs, shapes, ("float32", "complex64"), order=1)


MATRICES = [[(4, 5), (2, 3)], [(2, 3), (5, 4)]]
OPS = [
    like_scipy("convolve", [*MATRICES, [(3, 3, 2), (2, 1, 2)]]),
    like_scipy("correlate", MATRICES),
    like_scipy("convolve2d", MATRICES),
    like_scipy("correlate2d", MATRICES),
    like_scipy("convolve2d", MATRICES[:1], boundary="wrap"),
    like_scipy("convolve2d", MATRICES[:1], fillvalue=2),
    like_scipy("correlate2d", MATRICES[:1], boundary="symm"),
    like_scipy("fftconvolve", [*MATRICES, [(1, 4), (3, 2)]]),
    like_scipy("fftconvolve", [[(3, 5), (1, 2)]], axes=1),
]
