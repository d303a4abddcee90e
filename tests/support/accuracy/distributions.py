"""The distributions of the sweep, in their standard forms, and the normal one with its scale."""

import functools
import operator

import numpy as np
import scipy.special
from mpmath import mp

from support.accuracy import Case, above, between, decades, positive, real, unit, whole
from support.accuracy.tails import (
    beta_tail,
    gamma_tail,
    log_tail,
    ndtr,
    ndtri,
    near_beta_mean,
    nearby,
    solve,
)

lgamma, log = mp.loggamma, mp.log


def family(name, methods, domains, log_density, tail=None, ppf=None, arrange=None):
    """`tail(x, *shapes, upper)` gives the four cumulative methods."""
    references = {
        "logpdf": log_density,
        "pdf": lambda *args: mp.exp(log_density(*args)),
        "cdf": lambda *args: tail(*args, False),
        "sf": lambda *args: tail(*args, True),
        "logcdf": functools.partial(log_tail, tail, upper=False),
        "logsf": functools.partial(log_tail, tail, upper=True),
        "ppf": ppf,
        "isf": lambda q, *shapes: ppf(1 - q, *shapes),
    }
    for method in methods.split():
        is_quantile = method in ("ppf", "isf")
        yield Case(
            f"stats.{name}.{method}",
            operator.attrgetter(f"scipy.stats.{name}.{method}"),
            references[method.replace("pmf", "pdf")],
            (unit, *domains[1:]) if is_quantile else domains,
            functools.partial(_only_shapes, arrange) if is_quantile and arrange else arrange,
        )


def _only_shapes(arrange, rng, q, *shapes):
    return q, *arrange(rng, q, *shapes)[1:]


def log_beta(a, b):
    return lgamma(a) + lgamma(b) - lgamma(a + b)


def log_choose(n, k):
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)


def log_beta_density(x, a, b):
    return (a - 1) * log(x) + (b - 1) * mp.log1p(-x) - log_beta(a, b)


def log_binomial_mass(k, n, p):
    return log_choose(n, k) + k * log(p) + (n - k) * mp.log1p(-p)


def dirichlet(xf):
    """Of two shares. The first is over a half, so that the second is exact."""
    stack = xf.numpy.stack
    return xf.vmap(
        lambda x, a, b: xf.scipy.stats.dirichlet.logpdf(stack([x, 1 - x]), stack([a, b]))
    )


def multinomial(xf):
    """Of two categories, like `dirichlet`."""
    stack = xf.numpy.stack
    logpmf = xf.scipy.stats.multinomial.logpmf
    return xf.vmap(lambda k, n, p: logpmf(stack([k, n - k]).astype(int), n, stack([p, 1 - p])))


def shares_near_mean(rng, x, _, b):
    return x, nearby(rng, b * x / (1 - x), b), b


def counts_near_mean(rng, k, n, p):
    n = np.floor(10 ** rng.uniform(0, 7, len(n)))
    return count_around(operator.mul, most=True)(rng, k, n, p)


def symmetric(cdf):
    return lambda x, *rest: cdf(-x if rest[-1] else x, *rest[:-1])


def from_log_sf(logsf):
    return lambda *args: mp.exp(logsf(*args[:-1])) if args[-1] else -mp.expm1(logsf(*args[:-1]))


def exp(x):
    """An exponential that is itself an exponent must not be astronomic."""
    return mp.exp(x) if x < 800 else mp.inf


def normal_mass(a, b):
    return ndtr(-a) - ndtr(-b) if a > 0 else ndtr(b) - ndtr(a)


def truncated_tail(x, a, b, upper):
    return (normal_mass(x, b) if upper else normal_mass(a, x)) / normal_mass(a, b)


def truncated_ppf(q, a, b):
    if a > 0:
        return -truncated_ppf(1 - q, -b, -a)
    target = log((1 - q) * ndtr(a) + q * ndtr(b))

    return solve(lambda x: log(ndtr(x)), target, scipy.special.ndtri_exp(float(target)))


def interval(rng, x, a, b):
    """`x` lies between the two ends."""
    a, b = np.minimum(a, b), np.maximum(a, b)
    return a + 10 ** rng.uniform(-3, 0, len(a)) * np.minimum(b - a, 20), a, b


def poisson_entropy(mu):
    if mu > 1e3:  # By the central moments of the expansion of `lgamma(k + 1)`.
        series = 1 / (12 * mu) + 1 / (24 * mu**2) + 19 / (360 * mu**3) + 9 / (80 * mu**4)
        return log(2 * mp.pi * mp.e * mu) / 2 - series
    total, log_mass = mu * mp.exp(-mu), -mu
    for k in range(1, int(mu + 14 * mp.sqrt(mu)) + 40):
        log_mass += log(mu / k)
        total -= mp.exp(log_mass) * log_mass
    return total


def around(mean):
    """Half of the points move near the mean of the distribution."""
    return lambda rng, x, *shapes: (nearby(rng, mean(*shapes), x), *shapes)


def count_around(mean, most=None):
    def arrange(rng, k, *shapes):
        k = np.floor(nearby(rng, mean(*shapes), k))
        return np.minimum(k, shapes[0]) if most else k, *shapes

    return arrange


def beta_points(rng, x, a, b):
    return near_beta_mean(rng, a, b, x)[2], a, b


CUMULATIVE = "logpdf pdf cdf sf logcdf logsf"
DENSITY, MASS = "logpdf pdf", "logpmf pmf"
DISTRIBUTIONS = [
    *family(
        "norm",
        CUMULATIVE,
        (real, real, positive),
        lambda x, loc, scale: -(((x - loc) / scale) ** 2 + log(2 * mp.pi)) / 2 - log(scale),
        lambda x, loc, scale, upper: ndtr((loc - x if upper else x - loc) / scale),
        arrange=lambda rng, x, loc, scale: (nearby(rng, loc + 5 * scale, x), loc, scale),
    ),
    *family("norm", "ppf isf", (real,), None, ppf=ndtri),
    *family(
        "beta",
        CUMULATIVE,
        (unit, positive, positive),
        log_beta_density,
        lambda x, a, b, upper: beta_tail(a, b, x, upper),
        arrange=beta_points,
    ),
    *family(
        "cauchy",
        f"{CUMULATIVE} ppf isf",
        (real,),
        lambda x: -log(mp.pi * (1 + x * x)),
        symmetric(lambda x: mp.atan2(1, -x) / mp.pi),
        lambda q: -mp.cospi(q) / mp.sinpi(q),
    ),
    *family(
        "gamma",
        CUMULATIVE,
        (positive, positive),
        lambda x, a: (a - 1) * log(x) - x - lgamma(a),
        lambda x, a, upper: gamma_tail(a, x, upper),
        arrange=around(lambda a: a),
    ),
    *family(
        "chi2",
        CUMULATIVE,
        (positive, positive),
        lambda x, df: (df / 2 - 1) * log(x / 2) - x / 2 - lgamma(df / 2) - mp.ln2,
        lambda x, df, upper: gamma_tail(df / 2, x / 2, upper),
        arrange=around(lambda df: df),
    ),
    *family(
        "expon",
        f"{CUMULATIVE} ppf",
        (positive,),
        operator.neg,
        from_log_sf(operator.neg),
        lambda q: -mp.log1p(-q),
    ),
    *family(
        "gennorm",
        f"{DENSITY} cdf",
        (real, positive),
        lambda x, beta: log(beta / 2) - lgamma(1 / beta) - exp(beta * log(abs(x))),
        lambda x, beta, _: (
            (x > 0) - mp.sign(x) * gamma_tail(1 / beta, exp(beta * log(abs(x))), True) / 2
        ),
    ),
    *family(
        "gumbel_l",
        f"{CUMULATIVE} ppf",
        (real,),
        lambda x: x - exp(x),
        from_log_sf(lambda x: -exp(x)),
        lambda q: log(-mp.log1p(-q)),
    ),
    *family(
        "gumbel_r",
        f"{CUMULATIVE} ppf",
        (real,),
        lambda x: -x - exp(-x),
        lambda x, upper: from_log_sf(lambda x: -exp(x))(-x, not upper),
        lambda q: -log(-log(q)),
    ),
    *family(
        "laplace",
        f"{DENSITY} cdf sf",
        (real,),
        lambda x: -abs(x) - mp.ln2,
        symmetric(lambda x: mp.exp(x) / 2 if x < 0 else 1 - mp.exp(-x) / 2),
    ),
    *family(
        "logistic",
        f"{DENSITY} cdf sf ppf isf",
        (real,),
        lambda x: -2 * log(2 * mp.cosh(x / 2)),
        symmetric(lambda x: 1 / (1 + mp.exp(-x))),
        lambda q: log(q / (1 - q)),
    ),
    *family(
        "pareto",
        f"{CUMULATIVE} ppf",
        (above(1.000001), positive),
        lambda x, b: log(b) - (b + 1) * log(x),
        from_log_sf(lambda x, b: -b * log(x)),
        lambda q, b: exp(-mp.log1p(-q) / b),
    ),
    *family(
        "t",
        DENSITY,
        (real, positive),
        lambda x, df: (
            -(df + 1) / 2 * mp.log1p(x * x / df) - log_beta(df / 2, mp.mpf(0.5)) - log(df) / 2
        ),
    ),
    *family(
        "truncnorm",
        f"{CUMULATIVE} ppf isf",
        (real, real, real),
        lambda x, a, b: log(mp.npdf(x) / normal_mass(a, b)) if a < x < b else mp.nan,
        lambda x, a, b, upper: truncated_tail(x, a, b, upper) if a < x < b else mp.nan,
        truncated_ppf,
        interval,
    ),
    *family(
        "vonmises",
        DENSITY,
        (between(-3.14, 3.14), positive),
        lambda x, kappa: kappa * mp.cos(x) - log(2 * mp.pi * mp.besseli(0, kappa)),
        arrange=lambda rng, x, kappa: (nearby(rng, np.minimum(kappa**-0.5, 1), x), kappa),
    ),
    *family(
        "wrapcauchy",
        DENSITY,
        (between(0, 6.28), unit),
        lambda x, c: log((1 - c * c) / (1 + c * c - 2 * c * mp.cos(x)) / (2 * mp.pi)),
    ),
    *family(
        "bernoulli",
        MASS,
        (whole, unit),
        lambda k, p: log(p) if k else mp.log1p(-p),
        arrange=lambda rng, k, p: (k % 2, p),
    ),
    *family(
        "binom",
        MASS,
        (whole, whole, unit),
        log_binomial_mass,
        arrange=count_around(operator.mul, most=True),
    ),
    *family(
        "betabinom",
        MASS,
        (whole, whole, positive, positive),
        lambda k, n, a, b: log_choose(n, k) + log_beta(k + a, n - k + b) - log_beta(a, b),
        arrange=count_around(lambda n, a, b: n * (a / (a + b)), most=True),
    ),
    *family(
        "geom",
        MASS,
        (whole, unit),
        lambda k, p: (k - 1) * mp.log1p(-p) + log(p),
        arrange=lambda rng, k, p: (k + 1, p),
    ),
    *family(
        "nbinom",
        MASS,
        (whole, positive, unit),
        lambda k, n, p: lgamma(n + k) - lgamma(n) - lgamma(k + 1) + n * log(p) + k * mp.log1p(-p),
        arrange=count_around(lambda n, p: n * (1 - p) / p),
    ),
    *family(
        "poisson",
        f"{MASS} cdf",
        (whole, positive),
        lambda k, mu: k * log(mu) - mu - lgamma(k + 1),
        lambda k, mu, _: gamma_tail(k + 1, mu, True),
        arrange=count_around(lambda mu: mu),
    ),
    Case(
        "stats.dirichlet.logpdf",
        dirichlet,
        log_beta_density,
        (between(0.5, 0.999), positive, decades(-3, 7)),
        shares_near_mean,
    ),
    Case(
        "stats.multinomial.logpmf",
        multinomial,
        log_binomial_mass,
        (whole, whole, between(0.5, 0.999)),
        counts_near_mean,
    ),
    Case(
        "stats.poisson.entropy",
        operator.attrgetter("scipy.stats.poisson.entropy"),
        poisson_entropy,
        (positive,),
    ),
]
