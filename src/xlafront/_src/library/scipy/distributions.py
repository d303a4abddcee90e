"""Univariate distributions, each given by a few formulas for its standard form.

As in SciPy, a parameter out of its range gives NaN.
"""

import inspect
import math
from collections.abc import Callable
from typing import Any

from xlafront._src.api.staging.composite import composite
from xlafront._src.base.naming import named
from xlafront._src.library.numpy.floats import floor
from xlafront._src.library.numpy.promotion import real_operands
from xlafront._src.library.numpy.transcendental import (
    arctan2,
    exp,
    expm1,
    log,
    log1p,
    logaddexp,
    tan,
)
from xlafront._src.library.scipy.exponentials import expit, logit, xlog1py, xlogy
from xlafront._src.library.scipy.gamma_functions import (
    betainc,
    betaln,
    gammainc,
    gammaincc,
    gammaln,
)
from xlafront._src.ops.pointwise.elementwise import select, stop_gradient_p
from xlafront._src.values.array import Array

Formula = Callable[..., Array]
Functions = dict[str, Formula]
_DEFAULTS = {"loc": 0, "scale": 1}
_SUMMARIES = {
    "pdf": "The density at `x`",
    "logpdf": "The logarithm of the density at `x`",
    "pmf": "The probability of exactly `k`",
    "logpmf": "The logarithm of the probability of exactly `k`",
    "cdf": "The probability of at most `{point}`",
    "logcdf": "The logarithm of the probability of at most `x`",
    "sf": "The probability of more than `x`",
    "logsf": "The logarithm of the probability of more than `x`",
    "ppf": "The point with probability `q` below it",
    "isf": "The point with probability `q` above it",
}
_POSITIONAL = inspect.Parameter.POSITIONAL_OR_KEYWORD


def _public(family: str, name: str, parameters: str, formula: Formula) -> Formula:
    signature = inspect.Signature(
        [
            inspect.Parameter(
                word, _POSITIONAL, default=_DEFAULTS.get(word, inspect.Parameter.empty)
            )
            for word in parameters.split()
        ]
    )
    traced = composite()(lambda *args: formula(*args))

    def function(*args: Any, **kwargs: Any) -> Array:
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return traced(*real_operands(f"{family}.{name}", *bound.args))

    vars(function)["__signature__"] = signature
    summary = _SUMMARIES[name].format(point=parameters.split()[0])
    doc = f"{summary}, as `scipy.stats.{family}.{name}`."
    return named(function, name, doc, f"xlafront.scipy.stats.{family}")


def _continuous(
    family: str,
    shapes: str,
    support: tuple[float, float],
    logpdf: Formula,
    cdf: Formula | None = None,
    sf: Formula | None = None,
    ppf: Formula | None = None,
    logsf: Formula | None = None,
) -> Functions:
    """The formulas take the standardized point, then the `shapes`, which must be positive."""
    low, high = support

    def standard(formula: Formula, below: float, above: float) -> Formula:
        def apply(x: Array, *rest: Array) -> Array:
            *values, loc, scale = rest
            z = (x - loc) / scale
            result = select(z < low, below, formula(z, *values))
            result = select((z > high) | (z == math.inf), above, result)
            return _if_positive(select(z == -math.inf, below, result), scale, *values)

        return apply

    def quantile(q: Array, loc: Array, scale: Array) -> Array:
        assert ppf is not None
        z = select(q == 0, low, select(q == 1, high, ppf(q)))
        return _if_positive(select((q < 0) | (q > 1), math.nan, loc + scale * z), scale)

    density = standard(logpdf, -math.inf, -math.inf)
    found: Functions = {"logpdf": lambda *args: density(*args) - log(args[-1])}
    found["pdf"] = lambda *args: exp(found["logpdf"](*args))
    if cdf is not None and sf is not None:
        found |= {"cdf": standard(cdf, 0, 1), "sf": standard(sf, 1, 0)}
        found["logcdf"] = lambda *args: log(found["cdf"](*args))
        found["logsf"] = standard(logsf or (lambda *args: log(sf(*args))), 0, -math.inf)
    if ppf is not None:
        found["ppf"] = quantile
        if low == -high:  # Each distribution here that covers the whole line is symmetric.
            found["isf"] = lambda q, loc, scale: -quantile(q, -loc, scale)
    point = lambda name: "q" if name in ("ppf", "isf") else "x"
    return {
        name: _public(family, name, f"{point(name)} {shapes} loc scale", formula)
        for name, formula in found.items()
    }


def _if_positive(result: Array, *parameters: Array) -> Array:
    for parameter in parameters:
        result = select(parameter > 0, result, math.nan)
    return result


def _log_choose(n: Array, k: Array) -> Array:
    """Exactly zero at either end, so that a certain outcome has probability one."""
    result = -betaln(k + 1, n - k + 1) - log1p(n)
    return result - select((k == 0) | (k == n), stop_gradient_p.bind(result), 0)


def _discrete(
    family: str, shapes: str, valid: Formula, most: Any, logpmf: Formula, cdf: Formula | None = None
) -> Functions:
    """The formulas take a count from 0 to `most(*shapes)`, then the `shapes`."""

    def mass(k: Array, *rest: Array) -> Array:
        k, values = k - rest[-1], rest[:-1]
        outside = (k < 0) | (k > most(*values)) | (k > floor(k)) | (k == math.inf)
        return select(valid(*values), select(outside, -math.inf, logpmf(k, *values)), math.nan)

    def total(k: Array, *rest: Array) -> Array:
        assert cdf is not None
        k, values = floor(k - rest[-1]), rest[:-1]
        result = select(k < 0, 0, select(k >= most(*values), 1, cdf(k, *values)))
        return select(valid(*values) & (k == k), result, math.nan)

    found = {"logpmf": mass, "pmf": lambda *args: exp(mass(*args))} | (
        {"cdf": total} if cdf else {}
    )
    return {name: _public(family, name, f"k {shapes} loc", f) for name, f in found.items()}


_LINE, _HALF_LINE, _UNIT = (-math.inf, math.inf), (0, math.inf), (0, 1)
_gamma_logpdf = lambda z, a: xlogy(a - 1, z) - z - gammaln(a)
_laplace_cdf = lambda z: select(z < 0, exp(z) / 2, 1 - exp(-z) / 2)
_is_probability = lambda p: (p >= 0) & (p <= 1)

BETA = _continuous(
    "beta",
    "a b",
    _UNIT,
    lambda z, a, b: xlogy(a - 1, z) + xlog1py(b - 1, -z) - betaln(a, b),
    lambda z, a, b: betainc(a, b, z),
    lambda z, a, b: betainc(b, a, 1 - z),
)
CAUCHY = _continuous(
    "cauchy",
    "",
    _LINE,
    lambda z: -log1p(z * z) - math.log(math.pi),
    lambda z: arctan2(1, -z) / math.pi,
    lambda z: arctan2(1, z) / math.pi,
    lambda q: select(q < 0.5, -1 / tan(math.pi * q), 1 / tan(math.pi * (1 - q))),
)
CHI2 = _continuous(
    "chi2",
    "df",
    _HALF_LINE,
    lambda z, df: _gamma_logpdf(z / 2, df / 2) - math.log(2),
    lambda z, df: gammainc(df / 2, z / 2),
    lambda z, df: gammaincc(df / 2, z / 2),
)
EXPON = _continuous(
    "expon",
    "",
    _HALF_LINE,
    lambda z: -z,
    lambda z: -expm1(-z),
    lambda z: exp(-z),
    lambda q: -log1p(-q),
    lambda z: -z,
)
GAMMA = _continuous(
    "gamma",
    "a",
    _HALF_LINE,
    _gamma_logpdf,
    lambda z, a: gammainc(a, z),
    lambda z, a: gammaincc(a, z),
)
LAPLACE = _continuous(
    "laplace", "", _LINE, lambda z: -abs(z) - math.log(2), _laplace_cdf, lambda z: _laplace_cdf(-z)
)
LOGISTIC = _continuous(
    "logistic",
    "",
    _LINE,
    lambda z: -2 * logaddexp(z / 2, -z / 2),
    expit,
    lambda z: expit(-z),
    logit,
)
STUDENT = _continuous(
    "t",
    "df",
    _LINE,
    lambda z, df: -xlog1py((df + 1) / 2, z * z / df) - betaln(df / 2, 0.5) - log(df) / 2,
)
UNIFORM = _continuous(
    "uniform", "", _UNIT, lambda z: 0 * z, lambda z: z, lambda z: 1 - z, lambda q: q
)

BERNOULLI = _discrete(
    "bernoulli",
    "p",
    _is_probability,
    lambda p: 1,
    lambda k, p: xlogy(k, p) + xlog1py(1 - k, -p),
    lambda k, p: 1 - p,
)
BINOM = _discrete(
    "binom",
    "n p",
    lambda n, p: (n >= 0) & _is_probability(p),
    lambda n, p: n,
    lambda k, n, p: xlogy(k, p) + xlog1py(n - k, -p) + _log_choose(n, k),
)
POISSON = _discrete(
    "poisson",
    "mu",
    lambda mu: mu >= 0,
    lambda mu: math.inf,
    lambda k, mu: xlogy(k, mu) - mu - gammaln(k + 1),
    lambda k, mu: gammaincc(k + 1, mu),
)
