import functools
import os

import numpy as np
import scipy.special
import scipy.stats

from support.optable import BINARY, COMPLEX, FLOAT, INEXACT, UNARY, Op, between, normal, positive
from xlafront import lax
from xlafront.scipy import special, stats

SINGLE = ("float32",)
unit = between(0.1, 0.9)
# The derivatives of long formulas take seconds to compile, so only `make accuracy` crosses them
# with transformations. `tests/library/scipy/test_accuracy.py` checks their values in every run.
IS_WIDE = int(os.environ.get("STRESS_SCALE", "1")) > 1
COSTLY = {"order": int(IS_WIDE), "vmap": IS_WIDE}


def row(name, sample=normal, shapes=UNARY, dtypes=FLOAT, **options):
    reference = getattr(scipy.special, name)
    return Op(
        f"special.{name}", getattr(special, name), reference, shapes, dtypes, sample, **options
    )


def with_options(name, label, shapes=UNARY[:1], sample=normal, dtypes=FLOAT, **options):
    """The operands after the first go to the keywords whose value is `...`."""

    def of(module):
        def call(x, *rest):
            rest = iter(rest)
            given = {key: next(rest) if value is ... else value for key, value in options.items()}
            return getattr(module, name)(x, **given)

        return call

    return Op(f"special.{name}.{label}", of(special), of(scipy.special), shapes, dtypes, sample)


def of_normal(name, sample):
    functions = getattr(stats.norm, name), getattr(scipy.stats.norm, name)
    return Op(f"norm.{name}", *functions, [[(2, 3), (3,), ()]], SINGLE, [sample, normal, positive])


def of_order(name, reference, order):
    functions = [functools.partial(f, order) for f in (getattr(special, name), reference)]
    return Op(f"special.{name}", *functions, UNARY[:1], SINGLE, positive, **COSTLY)


def whole(low, high):
    return lambda rng, shape, dtype: rng.integers(low, high, shape).astype(np.int32)


def costly(name, *samples):
    return row(name, list(samples), [[(3,)] * len(samples)], SINGLE, **COSTLY)


OPS = [
    row("cosm1", shapes=UNARY[:1]),
    row("wofz", shapes=UNARY[:1], dtypes=COMPLEX, **COSTLY),
    row("spence", between(0.1, 4), UNARY[:1], SINGLE, special=True),
    *[costly(name, between(-6, 6)) for name in ["dawsn", "fresnel"]],
    costly("erfcinv", unit),
    costly("ndtri_exp", between(-5, -0.1)),
    costly("owens_t", normal, normal),
    costly("exp1", positive),
    costly("sici", between(1, 9)),
    costly("expn", whole(0, 5), between(0.2, 3)),
    costly("gammaincinv", positive, unit),
    costly("gammainccinv", positive, unit),
    costly("betainc", positive, positive, unit),
    costly("betaincinv", positive, positive, unit),
    costly("hyp1f1", positive, positive, normal),
    costly("hyp2f1", positive, positive, positive, between(-2, 0.8)),
    costly("sph_harm_y", whole(2, 5), whole(-2, 3), between(0.2, 3), positive),
    of_order("jn", scipy.special.jv, 2),
    of_order("yn", scipy.special.yv, -1),
    of_order("iv", scipy.special.iv, 3),
    of_order("kn", scipy.special.kv, 0),
    Op(
        "special.bernoulli",
        lambda: special.bernoulli(8),
        lambda: scipy.special.bernoulli(8),
        [[]],
        SINGLE,
        order=0,
    ),
    *[row(name, special=True) for name in ["expit", "ndtr", "log_ndtr", "i0e", "gammasgn"]],
    row("i1"),
    row("i1e"),
    row("erfcx", dtypes=INEXACT, special=True),
    row("logit", unit, special=True),
    row("ndtri", unit, special=True),
    *[row(name, positive, special=True) for name in ["entr", "expi", "factorial"]],
    row("gamma", positive, dtypes=INEXACT, special=True),
    row("loggamma", between(-4, 4), dtypes=COMPLEX),
    row("zeta", between(-4, 0.5), dtypes=SINGLE),
    *[
        row(name, positive, BINARY[:3], SINGLE)
        for name in ["beta", "betaln", "poch", "boxcox", "boxcox1p", "rel_entr", "kl_div"]
    ],
    row("comb", [between(4, 9), positive], BINARY[:3], SINGLE),
    *[row(name, [normal, positive], BINARY) for name in ["xlogy", "xlog1py"]],
    *[row(name, positive, BINARY, order=1, special=True) for name in ["gammainc", "gammaincc"]],
    Op(
        "lax.betainc",
        lambda x: lax.betainc(2.5, 0.5, x),
        lambda x: scipy.special.betainc(2.5, 0.5, x),
        UNARY,
        FLOAT,
        unit,
        special=True,
    ),
    Op("lax.zeta", lax.zeta, scipy.special.zeta, BINARY[:1], SINGLE, between(1.5, 4)),
    with_options("multigammaln", "3", sample=between(2, 5), d=3),
    with_options("softmax", "all"),
    with_options("log_softmax", "axis", axis=0),
    with_options("logsumexp", "all", UNARY[:2], dtypes=INEXACT),
    with_options(
        "logsumexp",
        "signed",
        [[(2, 3), (3,)]],
        dtypes=SINGLE,
        b=...,
        axis=1,
        keepdims=True,
        return_sign=True,
    ),
    *[of_normal(name, normal) for name in ["logpdf", "pdf", "cdf", "logcdf", "sf", "logsf"]],
    *[of_normal(name, unit) for name in ["ppf", "isf"]],
]
