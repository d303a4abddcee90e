"""Pseudo-random numbers from explicit keys."""

from xlafront._src.base.strictness import guard_exports as _guard_exports
from xlafront._src.random.continuous import (
    cauchy,
    double_sided_maxwell,
    exponential,
    gumbel,
    laplace,
    logistic,
    lognormal,
    maxwell,
    pareto,
    rademacher,
    rayleigh,
    triangular,
    wald,
    weibull_min,
)
from xlafront._src.random.counts import binomial, multinomial, poisson
from xlafront._src.random.discrete import (
    bernoulli,
    categorical,
    choice,
    geometric,
    permutation,
    randint,
)
from xlafront._src.random.gamma import (
    ball,
    beta,
    chisquare,
    dirichlet,
    f,
    gamma,
    generalized_normal,
    loggamma,
    t,
)
from xlafront._src.random.keys import (
    PRNGKey,
    clone,
    fold_in,
    key,
    key_data,
    key_dtype,
    key_impl,
    split,
    wrap_key_data,
)
from xlafront._src.random.matrices import multivariate_normal, orthogonal
from xlafront._src.random.normal import normal, truncated_normal
from xlafront._src.random.uniform import bits, uniform

_guard_exports(globals())
