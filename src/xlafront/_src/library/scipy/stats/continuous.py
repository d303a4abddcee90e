"""Continuous distributions, by the formulas of their standard forms."""

import math

from xlafront._src.library.numpy.transcendental import (
    arctan2,
    exp,
    expm1,
    log,
    log1p,
    sin,
    tan,
    tanh,
)
from xlafront._src.library.scipy.exponentials import expit, logit, xlog1py, xlogy
from xlafront._src.library.scipy.formulas import by_formula
from xlafront._src.library.scipy.incomplete import (
    beta_above,
    beta_below,
    gamma_above,
    gamma_below,
    log_beta_tail,
    log_gamma_tail,
)
from xlafront._src.library.scipy.stats.families import Functions, continuous, log_of
from xlafront._src.ops.pointwise.bessel import bessel_i0e
from xlafront._src.ops.pointwise.elementwise import select
from xlafront._src.ops.pointwise.log_weights import (
    LOG_TAU,
    STIRLING_FROM,
    log_beta,
    log_complement,
    log_factorial,
    log_large_beta_weight,
    log_poisson,
    log_ratio_p,
    log_rising,
    polynomial,
)
from xlafront._src.ops.pointwise.transcendental import pow
from xlafront._src.values.array import Array
from xlafront._src.values.convert import scalar_like

_LINE, _HALF_LINE, _UNIT = (-math.inf, math.inf), (0, math.inf), (0, 1)
_LOG_TWO = math.log(2)

# Shapes are mostly scalars, so their normalizing constants can afford double precision.
_gamma_constant = by_formula("gamma_constant", lambda a: a * log(a) - log_factorial(a))


def _beta_logpdf(z: Array, a: Array, b: Array) -> Array:
    plain = xlogy(a - 1, z) + xlog1py(b - 1, -z) - log_beta(a, b)
    large = log_large_beta_weight(a, b, z, 1 - z) - log(z * (1 - z))
    return select((a >= STIRLING_FROM) & (b >= STIRLING_FROM) & (z > 0) & (z < 1), large, plain)


BETA = continuous(
    "beta",
    "a b",
    _UNIT,
    _beta_logpdf,
    cdf=lambda z, a, b: beta_below(a, b, z),
    sf=lambda z, a, b: beta_above(a, b, z),
    logcdf=lambda z, a, b: log_beta_tail(a, b, z, upper=False),
    logsf=lambda z, a, b: log_beta_tail(a, b, z, upper=True),
    is_common=False,
)


def _log1p_square(z: Array) -> Array:
    """`log(1 + z * z)`, even where the square overflows."""
    return select(abs(z) > 1e15, 2 * log(abs(z)), log1p(z * z))


def _cauchy_ppf(q: Array) -> Array:
    """The tangent's argument stays small, where the rounding of pi does no harm."""
    ends = select(q < 0.5, -1 / tan(math.pi * q), 1 / tan(math.pi * (1 - q)))
    return select(abs(q - 0.5) < 0.25, tan(math.pi * (q - 0.5)), ends)


def _cauchy_cdf(z: Array) -> Array:
    return arctan2(1, -z) / math.pi


def _cauchy_logcdf(z: Array) -> Array:
    """Far out, the density in the quotient for the slope would underflow."""
    usual = log_of(_cauchy_cdf, lambda z: _cauchy_cdf(-z))(z)
    return select(z < -1e10, -log(-z) - math.log(math.pi), usual)


CAUCHY = continuous(
    "cauchy",
    "",
    _LINE,
    lambda z: -_log1p_square(z) - math.log(math.pi),
    cdf=_cauchy_cdf,
    sf=lambda z: _cauchy_cdf(-z),
    logcdf=_cauchy_logcdf,
    logsf=lambda z: _cauchy_logcdf(-z),
    ppf=_cauchy_ppf,
    isf=lambda q: -_cauchy_ppf(q),
)


def gamma_logpdf(z: Array, a: Array) -> Array:
    """`z` is measured in units of `a`, or for a small `a` their logarithms would cancel."""
    power = select(z == 0, xlogy(a - 1, z), (1 - a) * log_ratio_p.bind(a, z))
    plain = power - z + _gamma_constant(a)
    return select((a > STIRLING_FROM) & (z > 0), log_poisson(a - 1, z), plain)


def _gamma_family(family: str, shape: str, unit: float) -> Functions:
    """The point and the shape are both in units of `unit`."""
    return continuous(
        family,
        shape,
        _HALF_LINE,
        lambda z, a: gamma_logpdf(z * unit, a * unit) + math.log(unit),
        cdf=lambda z, a: gamma_below(a * unit, z * unit),
        sf=lambda z, a: gamma_above(a * unit, z * unit),
        logcdf=lambda z, a: log_gamma_tail(a * unit, z * unit, upper=False),
        logsf=lambda z, a: log_gamma_tail(a * unit, z * unit, upper=True),
    )


GAMMA, CHI2 = _gamma_family("gamma", "a", 1), _gamma_family("chi2", "df", 0.5)
EXPON = continuous(
    "expon",
    "",
    _HALF_LINE,
    lambda z: -z,
    cdf=lambda z: -expm1(-z),
    sf=lambda z: exp(-z),
    logsf=lambda z: -z,
    ppf=lambda q: -log1p(-q),
)


def _gennorm_cdf(z: Array, beta: Array) -> Array:
    power = pow(abs(z), beta)
    tail = gamma_above(1 / beta, power) / 2
    flat = 0.5 + z * exp(-log_factorial(1 / beta)) / 2  # The power may have underflowed.
    return select(power < 1e-20, flat, select(z < 0, tail, 1 - tail))


GENNORM = continuous(
    "gennorm",
    "beta",
    _LINE,
    lambda z, beta: -select(z == 0, 0, pow(abs(z), beta)) - log_factorial(1 / beta) - _LOG_TWO,
    cdf=_gennorm_cdf,
    sf=lambda z, beta: _gennorm_cdf(-z, beta),
    is_common=False,
)


_gumbel_logpdf = by_formula(
    "gumbel_density", lambda z: z - exp(z), {0: lambda z: -expm1(z)}, double=False
)


def _gumbel_logcdf(z: Array) -> Array:
    """Of the left-skewed one. Far out, the exponential underflows and `z` is the answer."""
    return select(z < -40, z, select(z > 7, 0, log_complement(-exp(z))))


def _gumbel_rest(z: Array) -> Array:
    """Beyond the cut it is zero, and its slope would be zero times infinity."""
    return select(z > 7, 0, exp(-exp(z)))


def _gumbel_cdf(z: Array) -> Array:
    return select(z > 7, 1, -expm1(-exp(z)))


GUMBEL_L = continuous(
    "gumbel_l",
    "",
    _LINE,
    _gumbel_logpdf,
    cdf=_gumbel_cdf,
    sf=_gumbel_rest,
    logcdf=_gumbel_logcdf,
    logsf=lambda z: -exp(z),
    ppf=lambda q: log(-log1p(-q)),
    probability="p",
)
GUMBEL_R = continuous(
    "gumbel_r",
    "",
    _LINE,
    lambda z: _gumbel_logpdf(-z),
    cdf=lambda z: _gumbel_rest(-z),
    sf=lambda z: _gumbel_cdf(-z),
    logcdf=lambda z: -exp(-z),
    logsf=lambda z: _gumbel_logcdf(-z),
    ppf=lambda q: -log(-log(q)),
    probability="p",
)


def _laplace_cdf(z: Array) -> Array:
    return select(z < 0, exp(z) / 2, 1 - exp(-z) / 2)


LAPLACE = continuous(
    "laplace",
    "",
    _LINE,
    lambda z: -abs(z) - _LOG_TWO,
    cdf=_laplace_cdf,
    sf=lambda z: _laplace_cdf(-z),
)
LOGISTIC = continuous(
    "logistic",
    "",
    _LINE,
    by_formula(
        "logistic_density",
        lambda z: -abs(z) - 2 * log1p(exp(-abs(z))),
        {0: lambda z: -tanh(z / 2)},
        double=False,
    ),
    cdf=expit,
    sf=lambda z: expit(-z),
    ppf=logit,
    isf=lambda q: -logit(q),
    probability="x",
)
PARETO = continuous(
    "pareto",
    "b",
    (1, math.inf),
    lambda z, b: log(b) - (b + 1) * log(z),
    cdf=lambda z, b: -expm1(-b * log(z)),
    sf=lambda z, b: exp(-b * log(z)),
    logsf=lambda z, b: -b * log(z),
    ppf=lambda q, b: exp(-log1p(-q) / b),
)


def _student_constant_formula(df: Array) -> Array:
    far = (
        polynomial([-1 / 4, 1 / 24, -1 / 20, 17 / 112, -31 / 36], (1 / df) ** 2) / df - LOG_TAU / 2
    )
    near = log_rising(df / 2, scalar_like(df, 0.5)) - (log(df) + math.log(math.pi)) / 2
    return select(df > 30, far, near)


_student_constant = by_formula("student_constant", _student_constant_formula)


def _log_spread_formula(z: Array, df: Array) -> Array:
    """`log(1 + z * z / df)`."""
    ratio = z * (z / df)
    return select(ratio > 1e30, 2 * log(abs(z)) - log(df), log1p(ratio))


def _half_spread_slope(z: Array, df: Array) -> Array:
    """`z / (df + z * z)`, where the square may overflow."""
    return select(abs(z) < 1, z / (df + z * z), 1 / (df / z + z))


# By the chain rule, the slopes would pass through `z * z / df**2`, which overflows.
_log_spread = by_formula(
    "log_spread",
    _log_spread_formula,
    {
        0: lambda z, df: 2 * _half_spread_slope(z, df),
        1: lambda z, df: -(z * _half_spread_slope(z, df)) / df,
    },
    double=False,
)


def _student_logpdf(z: Array, df: Array) -> Array:
    """For a small ratio, `log1p(ratio) / ratio` is a series. Its slope in `df` would cancel."""
    ratio = z * (z / df)
    s = ratio / (2 + ratio)
    series = polynomial([1 / (2 * k + 1) for k in range(6 if z.dtype.itemsize == 4 else 13)], s * s)
    near = z * (z / (2 + ratio)) * (1 + 1 / df) * series
    far = (df + 1) / 2 * _log_spread(z, df)
    return _student_constant(df) - select((ratio < 0.5) & (df > 1), near, far)


STUDENT = continuous("t", "df", _LINE, _student_logpdf)
UNIFORM = continuous(
    "uniform", "", _UNIT, lambda z: 0 * z, cdf=lambda z: z, sf=lambda z: 1 - z, ppf=lambda q: q
)
VONMISES = continuous(
    "vonmises",
    "kappa",
    _LINE,
    lambda z, kappa: -2 * (kappa * sin(z / 2) * sin(z / 2)) - log(bessel_i0e(kappa)) - LOG_TAU,
    valid=lambda kappa: kappa >= 0,
    is_common=False,
)
WRAPCAUCHY = continuous(
    "wrapcauchy",
    "c",
    (0, 2 * math.pi),
    lambda z, c: log((1 - c) * (1 + c) / ((1 - c) ** 2 + 4 * c * sin(z / 2) ** 2)) - LOG_TAU,
    valid=lambda c: (c > 0) & (c < 1),
    is_common=False,
)
