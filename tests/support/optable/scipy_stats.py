import numpy as np
import scipy.stats

from support.optable import Op, between, normal, positive
from support.optable.scipy_special import COSTLY, IS_WIDE
from xlafront.scipy import stats

SINGLE = ("float32",)
unit, above_one = between(0.1, 0.9), between(1.2, 4)


def counts(low, high):
    return lambda rng, shape, dtype: rng.integers(low, high, shape).astype(np.int32)


def family(name, point, *shapes, briefly=None):
    """One row with all the functions of a distribution, or in a short run just those named."""
    names = [x for x in dir(getattr(stats, name)) if x[0] != "_"]
    names = briefly.split() if briefly and not IS_WIDE else names

    def of(module):
        def call(x, q, *rest):
            first = {"ppf": [q], "isf": [q], "entropy": []}
            return [getattr(getattr(module, name), f)(*first.get(f, [x]), *rest) for f in names]

        return call

    operands = [[(3,), (3,), *[()] * len(shapes)]]
    return Op(
        f"stats.{name}",
        of(stats),
        of(scipy.stats),
        operands,
        SINGLE,
        [point, unit, *shapes],
        **COSTLY,
    )


def of_both(name, function, shapes, sample, dtypes=SINGLE, **options):
    ours, theirs = (lambda *xs: function(stats, *xs)), (lambda *xs: function(scipy.stats, *xs))
    return Op(f"stats.{name}", ours, theirs, shapes, dtypes, sample, **options)


def ranks(module, x):
    methods = "average", "min", "max", "dense", "ordinal"
    return [module.rankdata(x, method, axis=0) for method in methods]


def shares(x):
    return (
        x / x.sum(0, keepdims=True) if hasattr(x, "aval") else np.float64(x) / np.float64(x).sum(0)
    )


def estimate(module, data, weights, points):
    kde = module.gaussian_kde(data, "silverman", weights)
    return kde.logpdf(points), kde.integrate_kde(kde)


OPS = [
    family("bernoulli", counts(0, 2), unit),
    family("betabinom", counts(0, 5), counts(5, 9), positive, positive, briefly="pmf"),
    family("gennorm", normal, above_one),
    family("geom", counts(1, 9), unit),
    family("gumbel_l", normal),
    family("gumbel_r", normal),
    family("nbinom", counts(0, 9), positive, unit),
    family("pareto", above_one, positive),
    family("poisson", counts(0, 9), positive, briefly="entropy"),
    family("truncnorm", unit, between(-2, 0), positive, briefly="logpdf cdf"),
    family("vonmises", normal, positive),
    family("wrapcauchy", positive, unit),
    of_both(
        "dirichlet",
        lambda m, x, a: m.dirichlet.pdf(shares(x), a),
        [[(3, 2), (3,)]],
        positive,
        **COSTLY,
    ),
    of_both(
        "multinomial",
        lambda m, x, p: m.multinomial.pmf(x, x.sum(-1), shares(p)),
        [[(2, 3), (3,)]],
        [counts(0, 9), positive],
        **COSTLY,
    ),
    of_both("mode", lambda m, x: tuple(m.mode(x)), [[(6, 2)]], counts(0, 3), order=0),
    of_both("rankdata", ranks, [[(5, 2)]], counts(0, 3), order=0),
    of_both("sem", lambda m, x: m.sem(x, 1), [[(2, 4)]], normal),
    of_both(
        "gaussian_kde", estimate, [[(2, 6), (6,), (2, 3)]], [normal, positive, normal], **COSTLY
    ),
]
