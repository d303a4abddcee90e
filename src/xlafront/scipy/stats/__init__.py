"""Probability distributions, and statistics of samples."""

from xlafront._src.library.scipy.stats.kde import gaussian_kde as gaussian_kde
from xlafront._src.library.scipy.stats.samples import mode as mode, rankdata as rankdata, sem as sem
from xlafront._src.values.exports import guard_exports as _guard_exports
from xlafront.scipy.stats import (
    bernoulli as bernoulli,
    beta as beta,
    betabinom as betabinom,
    binom as binom,
    cauchy as cauchy,
    chi2 as chi2,
    dirichlet as dirichlet,
    expon as expon,
    gamma as gamma,
    gennorm as gennorm,
    geom as geom,
    gumbel_l as gumbel_l,
    gumbel_r as gumbel_r,
    laplace as laplace,
    logistic as logistic,
    multinomial as multinomial,
    multivariate_normal as multivariate_normal,
    nbinom as nbinom,
    norm as norm,
    pareto as pareto,
    poisson as poisson,
    t as t,
    truncnorm as truncnorm,
    uniform as uniform,
    vonmises as vonmises,
    wrapcauchy as wrapcauchy,
)

_guard_exports(globals())
