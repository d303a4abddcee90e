"""Pseudo-random numbers from explicit keys."""

import typing as _typing

from xlafront._src.library.random.continuous import (
    cauchy as cauchy,
    double_sided_maxwell as double_sided_maxwell,
    exponential as exponential,
    gumbel as gumbel,
    laplace as laplace,
    logistic as logistic,
    lognormal as lognormal,
    maxwell as maxwell,
    pareto as pareto,
    rademacher as rademacher,
    rayleigh as rayleigh,
    triangular as triangular,
    wald as wald,
    weibull_min as weibull_min,
)
from xlafront._src.library.random.counts import (
    binomial as binomial,
    multinomial as multinomial,
    poisson as poisson,
)
from xlafront._src.library.random.discrete import (
    bernoulli as bernoulli,
    categorical as categorical,
    choice as choice,
    geometric as geometric,
    permutation as permutation,
    randint as randint,
)
from xlafront._src.library.random.gamma import (
    ball as ball,
    beta as beta,
    chisquare as chisquare,
    dirichlet as dirichlet,
    f as f,
    gamma as gamma,
    generalized_normal as generalized_normal,
    loggamma as loggamma,
    t as t,
)
from xlafront._src.library.random.keys import (
    PRNGKey as PRNGKey,
    clone as clone,
    fold_in as fold_in,
    key as key,
    key_data as key_data,
    key_dtype as key_dtype,
    key_impl as key_impl,
    split as split,
    wrap_key_data as wrap_key_data,
)
from xlafront._src.library.random.matrices import (
    multivariate_normal as multivariate_normal,
    orthogonal as orthogonal,
)
from xlafront._src.library.random.normal import (
    normal as normal,
    truncated_normal as truncated_normal,
)
from xlafront._src.library.random.uniform import bits as bits, uniform as uniform
from xlafront._src.values.array import Array as _Array
from xlafront._src.values.exports import guard_exports as _guard_exports

Key = _typing.NewType("Key", _Array)  # For annotations.

_guard_exports(globals())
