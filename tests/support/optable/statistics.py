import functools

import numpy as np

import xlafront.numpy as xnp
from support.optable import FLOAT, Op, between, normal, positive
from support.optable.products import FEW, same

SINGLE = ("float32",)
REALS = ("float32", "int32")
METHODS = ("linear", "lower", "higher", "midpoint", "nearest", "inverted_cdf")


def both(name, call, shapes, dtypes=SINGLE, sample=normal, **options):
    """A row from `call(module, *operands)`, which runs on our NumPy and on the real one."""
    fun, reference = functools.partial(call, xnp), functools.partial(call, np)
    return Op(f"numpy.{name}", fun, reference, shapes, dtypes, sample, **options)


def skipping(name, *args, **options):
    def call(m, x):
        holes = np.arange(x.size).reshape(x.shape) % 3 == 1
        return getattr(m, name)(m.where(holes, np.nan, x), *args, axis=-1, **options)

    return both(name, call, [[(2, 5)]], FLOAT)


def increasing(rng, shape, dtype):
    return np.cumsum(rng.uniform(0.5, 1, shape), -1).astype(dtype)


def counts(rng, shape, dtype):
    return rng.integers(1, 4, shape, np.int32)


OPS = [
    *map(skipping, ["nansum", "nanprod", "nanmax", "nanmin", "nanmean", "nanstd", "nanmedian"]),
    *map(skipping, ["nancumsum", "nancumprod"]),
    skipping("nanvar", ddof=1, keepdims=True),
    skipping("nanquantile", [0.3, 1.0]),
    skipping("nanpercentile", 40, keepdims=True),
    same("median", [[(2, 3, 2)], [(3, 2, 1)]], REALS + FLOAT[1:], axis=(2, 0)),
    both("quantile", lambda m, x: [m.quantile(x, [0, 0.375, 0.625, 0.7, 1], 0, method=method)
                                   for method in METHODS], [[(5, 2)], [(1,)]]),
    both("percentile", lambda m, x, q: m.percentile(x, q, keepdims=True), [[(2, 3), (2,)]],
         sample=[normal, between(1, 99)]),
    both("quantile[weights]",
         lambda m, x, w: m.quantile(x, [0, 0.45, 1], 0, method="inverted_cdf", weights=w),
         [[(5, 2), (5,)], [(4,), (4,)]], sample=[normal, positive]),
    both("average", lambda m, x, w: m.average(x, (2, 0), w, returned=True),
         [[(2, 3, 4), (4, 2)], [(2, 1, 2), (2, 1, 2)]], FEW, [normal, positive]),
    both("cov", lambda m, x, y, f, a: m.cov(x, y, False, fweights=f, aweights=a),
         [[(4, 2), (4, 1), (4,), (4,)]], SINGLE, [normal, normal, counts, positive]),
    same("cov", [[(2, 4)], [(3,)]], label="[bias]", bias=True),
    same("corrcoef", [[(2, 5), (5,)]]),
    both("histogram", lambda m, x, w: m.histogram(x, 3, (-1, 1), weights=w, density=True),
         [[(3, 4), (3, 4)]], sample=[normal, positive]),
    same("histogram", [[(9,)], [(0,)], [(1,)]], REALS, "[counts]", bins=4),
    same("histogram_bin_edges", [[(2, 3)]], SINGLE, bins=3),
    same("histogram2d", [[(9,), (9,)]], SINGLE, bins=[2, np.float32([-1, 0, 0.5, 3])]),
    same("histogramdd", [[(9, 3)]], SINGLE, bins=2, density=True),
    same("diff", [[(4, 2)], [(1, 2)]], (*FEW, "bool"), n=2, axis=0),
    both("diff[ends]", lambda m, x, a, b: m.diff(x, prepend=a, append=b), [[(2, 3), (), (2, 2)]]),
    same("ediff1d", [[(2, 2), (2,), ()], [(0,), (1,), (1,)]]),
    same("gradient", [[(3, 4)], [(2,)]]),
    both("gradient[spaced]", lambda m, f, h, x: m.gradient(f, h, x, edge_order=2),
         [[(3, 5), (), (5,)]], sample=[normal, positive, increasing]),
    same("trapezoid", [[(3, 2), (3,)], [(3, 2), (3, 2)], [(1,), (1,)]], axis=0),
    same("trapezoid", [[(2, 3)], [(0,)]], SINGLE, "[dx]", dx=0.5),
    both("interp", lambda m, x, xp, fp: [m.interp(x, xp, fp), m.interp(x, xp, fp, -1, 2),
                                         m.interp(x, xp, fp, period=2)],
         [[(2, 4), (4,), (4,)], [(), (1,), (1,)]], sample=[between(0, 4), increasing, normal]),
    both("unwrap", lambda m, x: [m.unwrap(x), m.unwrap(x, period=5), m.unwrap(x, 7, 0, period=4)],
         [[(2, 6)], [(1, 0)]], REALS, between(-9, 9)),
    same("vander", [[(3,)], [(0,)]], N=4),
    same("polyval", [[(4,), (2, 3)], [(0,), (2,)], [(1,), ()]]),
    both("polyval[long]", lambda m, p, x: m.polyval(p, x), [[(70,), (2,)]],
         sample=[normal, between(-0.9, 0.9)], order=0, vmap=False),
    same("polyadd", [[(2,), (4,)]]),
    same("polysub", [[(4,), (2,)]]),
    same("polymul", [[(3,), (2,)]], FEW[:2]),
    same("polyder", [[(5,)], [(1,)]], m=2),
    both("polyint", lambda m, p, k: m.polyint(p, 2, k), [[(3,), (2,)], [(3,), ()]], FEW),
    both("polydiv", lambda m, u, v: (m.polydiv(u, v)[0], m.polydiv(u, v)[1][-2:]),
         [[(5,), (3,)], [(2,), (3,)]], FEW[:2], [normal, positive]),
    same("poly", [[(3,)], [(3, 3)], [(0,)]], ("float32", "complex64")),
    both("polyfit", lambda m, x, y, w: m.polyfit(x, y, 1, w=w, cov=True),
         [[(5,), (5, 2), (5,)], [(4,), (4,), (4,)]], sample=[increasing, normal, positive],
         order=1),
    both("kaiser", lambda m, beta: [m.kaiser(n, beta) for n in (1, 4, 5)], [[()]], sample=positive),
    *[both(name, lambda m, name=name: [getattr(m, name)(n) for n in (0, 1, 6)], [[]], order=0)
      for name in ("bartlett", "blackman", "hamming", "hanning")],
    both("vectorize", lambda m, *xs: m.vectorize(lambda a, x: (a @ x, x.sum()),
                                                 signature="(n,k),(k)->(n),()")(*xs),
         [[(2, 1, 1, 3, 2), (4, 2)], [(3, 2), (2,)]]),
    both("apply_along_axis", lambda m, x: m.apply_along_axis(lambda v: m.outer(v, v[1:]), 1, x),
         [[(2, 3, 2, 4)]]),
    both("apply_over_axes", lambda m, x: m.apply_over_axes(m.sum, x, [0, -1]), [[(2, 3, 4)]]),
]  # fmt: skip
