"""scipy.linalg: matrices with a pattern, and functions of a matrix."""

import numpy as np
import scipy.linalg

import xlafront.numpy as xnp
import xlafront.scipy.linalg as sla
from support.optable import Op, positive
from support.optable.linalg import dominant
from xlafront import lax


def row(name, call, shapes, dtypes=("float32",), **options):
    """`call(module, numpy, *operands)` runs on our modules and on the reference."""
    ours, theirs = (lambda *xs: call(sla, xnp, *xs)), (lambda *xs: call(scipy.linalg, np, *xs))
    return Op(f"scipy.linalg.{name}", ours, theirs, shapes, dtypes, **{"tolerance": 5} | options)


def patterns(linalg, _, a):
    convolutions = [linalg.convolution_matrix(a, 2, mode) for mode in ("full", "same", "valid")]
    return linalg.fiedler(a), linalg.leslie(a, a[1:]), convolutions


def tridiagonal(linalg, _, d, e):
    w, v = linalg.eigh_tridiagonal(d, e)
    return w, v * v[:1]


def qdwh(a):
    padded = lax.linalg.qdwh(xnp.pad(a, 1, constant_values=5)[1:, 1:], dynamic_shape=a.shape)
    return padded[0][:-1, :-1], padded[1][:-1, :-1], lax.linalg.qdwh(a)[3]


OPS = [
    Op("lax.linalg.qdwh", qdwh, lambda a: (*scipy.linalg.polar(a), np.True_), [[(3, 2)]],
       ("float32",), order=0, vmap=False, tolerance=5),
    row("funm", lambda linalg, numpy, a: linalg.funm(a, numpy.sin).real, [[(3, 3)]],
        sample=dominant, order=0, vmap=False, tolerance=20),
    row("patterns", patterns, [[(4,)], [(2,)]], ("float32", "int32"), order=1),
    row("companions", lambda linalg, _, a: (linalg.companion(a), linalg.fiedler_companion(a)),
        [[(6,)], [(5,)], [(2,)]], sample=positive, order=1),
    row("qr_multiply", lambda linalg, _, a, c: linalg.qr_multiply(a, c, conjugate=True),
        [[(4, 2), (3, 4)], [(2, 3), (2,)]], ("float32", "complex64"), order=1),
    row("eigh_tridiagonal", tridiagonal, [[(3,), (2,)]], order=1),
    row("expm", lambda linalg, _, a: linalg.expm(2 * a), [[(2, 2)]], order=1),
    row("sqrtm", lambda linalg, _, a: linalg.sqrtm(a) + 0j, [[(3, 3)]], sample=dominant, order=1),
]  # fmt: skip
