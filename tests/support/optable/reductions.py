import numpy as np

import xlafront.numpy as xnp
from support.optable import (
    ALL,
    BOOL,
    COMPLEX,
    FLOAT,
    INEXACT,
    INT,
    NUMBER,
    REAL,
    Op,
    between,
    normal,
)
from support.optable.products import same
from xlafront import lax

CUBES = [[(2, 3, 2)], [(0, 2, 1)]]
LINES = [[(2, 5)], [(2, 0)], [(2, 1)]]


def mask(rng, shape, dtype):
    """Random, but with at least two of every row set."""
    return (rng.random(shape) < 0.5) | (np.arange(shape[-1]) < 2)


def masked(name, dtypes=("float32",), **options):
    return Op(
        f"numpy.{name}[where]",
        lambda x, where: getattr(xnp, name)(x, -1, where=where, keepdims=True, **options),
        lambda x, where: getattr(np, name)(x, -1, where=where, keepdims=True, **options),
        [[(2, 5), (5,)]],
        dtypes,
        [normal, mask],
    )


def running(name, ufunc, dtypes):
    both = lambda f: lambda x: [f(x, False), f(x, True)]
    flip = lambda x, reverse: x[..., ::-1] if reverse else x
    return Op(
        f"lax.{name}",
        both(lambda x, reverse: getattr(lax, name)(x, x.ndim - 1, reverse)),
        both(lambda x, reverse: flip(ufunc.accumulate(flip(x, reverse), -1, x.dtype), reverse)),
        LINES,
        dtypes,
    )


def with_zeros(rng, shape, dtype):
    x = normal(rng, shape, dtype)
    x.flat[:3:2] = 0
    return x


def larger_with_weight(a, b):
    first = a[0] >= b[0]
    return lax.max(a[0], b[0]), lax.select(first, a[1], b[1])


OPS = [
    Op("lax.reduce", lambda x, w: lax.reduce((x, w), (-np.inf, 0), larger_with_weight, (0,)),
       lambda x, w: (x.max(0), np.take_along_axis(w, x.argmax(0)[None], 0)[0]),
       [[(5, 2), (5, 2)], [(1, 0), (1, 0)]], ("float32",)),
    Op("lax.reduce[captures]",
       lambda x, c: lax.reduce(x, 0, lambda a, b: a + b + c * a * b, (2, 0)),
       lambda x, c: (np.prod(1 + c * x, (0, 2)) - 1) / c, [[(2, 2, 3), ()], [(0, 2, 1), ()]],
       ("float32",), [normal, between(0.5, 1)]),
    Op("lax.reduce[monoid]", lambda x: lax.reduce(x, 1, lambda a, b: b * a, (1,)),
       lambda x: x.prod(1), LINES, ("float32", "int32")),
    Op("lax.reduce_prod", lambda x: lax.reduce_prod(x, (0, 2)), lambda x: x.prod((0, 2), x.dtype),
       [[(3, 2, 3)], [(0, 2, 1)]], NUMBER, with_zeros),
    Op("lax.reduce_xor", lambda x: lax.reduce_xor(x, (0,)), np.bitwise_xor.reduce,
       [[(3, 2)], [(0, 2)]], INT + BOOL),
    running("cumsum", np.add, NUMBER),
    running("cumprod", np.multiply, NUMBER),
    running("cummax", np.maximum, REAL),
    running("cummin", np.minimum, REAL),
    running("cumlogsumexp", np.logaddexp, FLOAT),
    Op("numpy.cumprod", xnp.cumprod, np.cumprod, [[(2, 3)], [()]], ("float32", "bool"), with_zeros),
    same("cumsum", LINES, ("float32", "bool"), axis=0),
    *[same(name, CUBES, ALL, axis=(2, 0)) for name in ("sum", "prod", "any", "all")],
    same("count_nonzero", CUBES, ALL, axis=0, keepdims=True),
    *[same(name, [[(2, 3)], [(0, 2)]], ALL, axis=-1) for name in ("max", "min", "mean")],
    same("ptp", [[(2, 3)], [()]], REAL),
    same("var", [[(2, 3, 2)]], ALL, axis=(0, 1), ddof=1),
    same("std", [[(2, 3)]], INEXACT + INT, keepdims=True),
    masked("sum", initial=2),
    masked("prod", initial=2),
    masked("max", FLOAT + COMPLEX + INT, initial=1),
    masked("min", FLOAT + COMPLEX + INT, initial=0),
    masked("mean"),
    masked("var", ddof=1),
    masked("any", BOOL),
    masked("all", BOOL),
    Op("numpy.cumulative_sum", lambda x: xnp.cumulative_sum(x, axis=1, include_initial=True),
       lambda x: np.pad(x.cumsum(1), [(0, 0), (1, 0)]), LINES, ("float32", "int8")),
    Op("numpy.cumulative_prod", lambda x: xnp.cumulative_prod(x, include_initial=True),
       lambda x: np.append(1, x.cumprod()), [[(4,)], [(0,)]], ("float32", "int8"), between(1, 9)),
]  # fmt: skip
