"""Functions that JAX added in its releases 0.11 and 0.12."""

import numpy as np

import xlafront.numpy as xnp
from support.optable import FLOAT, Op, between, normal, positive
from xlafront import lax

ONE, TWO, THREE = [[(2, 3)]], [[(2, 3), (2, 3)]], [[(2, 3)] * 3]
SINGLE = ("float32",)


def row(name, reference, sample=normal, shapes=ONE, dtypes=SINGLE, order=1, **options):
    fun = getattr(lax, name)
    return Op(f"lax.{name}", fun, reference, shapes, dtypes, sample, order, **options)


def largest(x, k):
    positions = np.argsort(-x, stable=True)[..., :k]
    return np.take_along_axis(x, positions, -1), positions


def smallest(x, k):
    positions = largest(-x, k)[1]
    return np.take_along_axis(x, positions, -1), positions


OPS = [
    row("sinpi", lambda x: np.sin(np.pi * x), dtypes=FLOAT, order=2),
    row("cospi", lambda x: np.cos(np.pi * x)),
    row("tanpi", lambda x: np.tan(np.pi * x), between(0.6, 1.4)),
    row("asinpi", lambda x: np.arcsin(x) / np.pi, between(-0.9, 0.9)),
    row("acospi", lambda x: np.arccos(x) / np.pi, between(-0.9, 0.9)),
    row("atanpi", lambda x: np.arctan(x) / np.pi),
    row("atan2pi", lambda x, y: np.arctan2(x, y) / np.pi, shapes=TWO),
    row("exp2m1", lambda x: np.exp2(x) - 1),
    row("log2", np.log2, positive),
    row("log2p1", lambda x: np.log2(1 + x), between(-0.9, 2)),
    row("one_minus_square", lambda x: 1 - x * x),
    row("fma", lambda a, b, c: a * b + c, shapes=THREE),
    row("fmuladd", lambda a, b, c: a * b + c, shapes=THREE),
    row("polynomial", lambda x, c: np.polyval(c[::-1], x), shapes=[[(2,), (3,)], [(2,), (11,)]]),
    Op("numpy.minmax", xnp.minmax, lambda x: (x.min(), x.max()), ONE, SINGLE, order=1),
    Op(
        "numpy.top_k",
        lambda x: (*xnp.top_k(x, 2), *xnp.top_k(x, 2, mode="smallest")),
        lambda x: (*largest(x, 2), *smallest(x, 2)),
        [[(2, 5)]],
        ("float32", "int32"),
        order=1,
    ),
]
