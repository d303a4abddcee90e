"""Probability distributions."""

from xlafront.scipy.stats import (
    bernoulli as bernoulli,
    beta as beta,
    binom as binom,
    cauchy as cauchy,
    chi2 as chi2,
    expon as expon,
    gamma as gamma,
    laplace as laplace,
    logistic as logistic,
    multivariate_normal as multivariate_normal,
    norm as norm,
    poisson as poisson,
    t as t,
    uniform as uniform,
)
