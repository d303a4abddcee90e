import numpy as np
import scipy.fft

import xlafront.numpy as xnp
import xlafront.scipy as xsp
from support.optable import Op
from xlafront import lax

ANY, REAL = ("complex64", "float32", "int32"), ("float32", "int32")


def row(name, shapes, dtypes=ANY, ours=xnp.fft, theirs=np.fft, **options):
    return Op(
        f"fft.{name}{list(options.values())}",
        lambda x: getattr(ours, name)(x, **options),
        lambda x: getattr(theirs, name)(x, **options),
        [[shape] for shape in shapes],
        dtypes,
    )


def cosine(name, shapes, dtypes=("float32",), **options):
    return row(name, shapes, dtypes, xsp.fft, scipy.fft, **options)


OPS = [
    Op("lax.fft", lambda x: lax.fft(x, "IFFT", x.shape[1:]), np.fft.ifft2,
       [[(2, 3, 4)], [(0, 2, 2)]], ANY),
    row("fft", [(3, 2), (7, 0)], n=5, axis=0, norm="forward"),
    row("ifft", [(2, 5)], norm="ortho"),
    row("rfft", [(2, 6), (5,), (1,)], REAL),
    row("irfft", [(2, 4), (2,)]),
    row("irfft", [(2, 4), (2,)], ANY[:1], n=5, norm="forward"),
    row("hfft", [(2, 4)], norm="ortho"),
    row("ihfft", [(2, 5)], REAL),
    row("fft2", [(2, 3, 4)], ANY[:1], s=(2, 5)),
    row("ifft2", [(2, 3, 4)], ANY[:1], axes=(2, 0)),
    row("rfft2", [(2, 3, 4)], REAL[:1], axes=(2, 1)),
    row("irfft2", [(3, 3)], ANY[:1], norm="ortho"),
    row("fftn", [(2, 2, 3, 2)], ANY[:1]),
    row("ifftn", [(2, 3)], ANY[:1], s=(3, 2), axes=(1, 0)),
    row("rfftn", [(2, 2, 2, 3)], REAL[:1]),
    row("irfftn", [(2, 3, 2, 3)], ANY[:1]),
    row("fftshift", [(3, 4), (0, 1)]),
    row("ifftshift", [(3, 5)], axes=-1),
    Op("fft.fftfreq", lambda d: [xnp.fft.fftfreq(n, d) for n in (4, 5)],
       lambda d: [np.fft.fftfreq(n, d) for n in (4, 5)], [[()]], REAL[:1]),
    Op("fft.rfftfreq", lambda d: xnp.fft.rfftfreq(5, d), lambda d: np.fft.rfftfreq(5, d), [[()]],
       REAL[:1]),
    cosine("dct", [(2, 5), (1,), (2,), (6,)], ANY),
    cosine("dct", [(4, 2)], type=3, n=3, axis=0, norm="ortho"),
    cosine("idct", [(2, 4), (1,), (2,), (5,)]),
    cosine("idct", [(3,)], type=3, norm="forward"),
    cosine("dctn", [(2, 3)], norm="ortho"),
    cosine("idctn", [(2, 3, 2)], s=(4, 3), norm="ortho"),
]  # fmt: skip
