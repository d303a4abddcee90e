"""The normal distribution, truncated to an interval that may lie far in a tail.

Masses are measured in units of the density at the interval's highest point, so none underflows.
"""

import math

from xlafront._src.library.numpy.transcendental import exp, log, log1p, logaddexp
from xlafront._src.library.scipy.error_functions import erf, gauss_legendre
from xlafront._src.library.scipy.formulas import Formula, by_formula
from xlafront._src.library.scipy.normal import log_ndtr, mills_ratio, ndtri_exp
from xlafront._src.library.scipy.stats.families import continuous
from xlafront._src.ops.pointwise.arithmetic import max, min
from xlafront._src.ops.pointwise.elementwise import select
from xlafront._src.values.array import Array


def _summit(a: Array, b: Array) -> Array:
    return select(a > 0, a, select(b < 0, b, 0))


def _fall(z: Array, summit: Array) -> Array:
    """The logarithm of the density at `z` over that at `summit`."""
    return (summit - z) * (summit / 2 + z / 2)


def _mass_formula(a: Array, b: Array) -> Array:
    near, far = select(b < 0, -b, a), select(b < 0, -a, b)
    beyond = select(far == math.inf, 0, exp(_fall(far, near)) * mills_ratio(far))
    across = (erf(b * math.sqrt(0.5)) - erf(a * math.sqrt(0.5))) * math.sqrt(math.pi / 2)
    # Over a short interval the two tails would cancel.
    width = far - near
    heights = [w * exp(-width * t * (near + width * t / 2)) for t, w in gauss_legendre(6)]
    is_short = width * (far + 1) < 0.5
    one_sided = select(is_short, width * sum(heights[1:], heights[0]), mills_ratio(near) - beyond)
    return select(near < 0, across, one_sided)


_mass = by_formula("normal_mass", _mass_formula)


def _logpdf(z: Array, a: Array, b: Array) -> Array:
    return select((z < a) | (z > b), -math.inf, _fall(z, _summit(a, b)) - log(_mass(a, b)))


def _log_share(low: Array, high: Array, a: Array, b: Array) -> Array:
    """The logarithm of the probability from `low` to `high`."""
    return _fall(_summit(low, high), _summit(a, b)) + log(_mass(low, high)) - log(_mass(a, b))


def _logcdf(z: Array, a: Array, b: Array) -> Array:
    below, above = _log_share(a, z, a, b), _log_share(z, b, a, b)
    result = select(below < above, below, log1p(-exp(above)))
    return select(z <= a, -math.inf, select(z >= b, 0, result))


def _cdf(z: Array, a: Array, b: Array) -> Array:
    return exp(_logcdf(z, a, b))


def _ppf_formula(q: Array, a: Array, b: Array) -> Array:
    """A quantile of the whole normal, from its nearer tail. One Newton step then refines it."""
    below = logaddexp(log1p(-q) + log_ndtr(a), log(q) + log_ndtr(b))
    above = logaddexp(log1p(-q) + log_ndtr(-a), log(q) + log_ndtr(-b))
    z = ndtri_exp(min(below, above))
    z = select(z == -math.inf, _summit(a, b), min(max(select(below < above, z, -z), a), b))
    share = exp(_log_share(select(q < 0.5, a, z), select(q < 0.5, z, b), a, b))
    step = select(q < 0.5, q - share, share - (1 - q)) * exp(-_logpdf(z, a, b))
    z = select(abs(step) * (abs(z) + 1) < 1, min(max(z + step, a), b), z)
    return select(q == 0, a, select(q == 1, b, z))


def _depth(q: Array, a: Array, b: Array) -> Array:
    """`_fall` at the quantile. In a tail the quantile is too coarse, and the masses give it."""
    z = _ppf(q, a, b)
    near, far, kept, lost = (
        select(b < 0, *pair) for pair in ((-b, a), (-a, b), (q, 1 - q), (1 - q, q))
    )
    beyond = select(far == math.inf, 0, exp(_fall(far, near)) * mills_ratio(far))
    in_tail = log((kept * mills_ratio(near) + lost * beyond) / mills_ratio(abs(z)))
    return select(near > 1, in_tail, _fall(z, _summit(a, b)))


def _end_slope(share: Array, end: Array, q: Array, a: Array, b: Array) -> Array:
    growth = exp(_fall(end, _summit(a, b)) - _depth(q, a, b))
    return select((abs(end) == math.inf) | (share == 0), 0, share * growth)


_ppf: Formula = by_formula(
    "truncated_quantile",
    _ppf_formula,
    {
        0: lambda q, a, b: _mass(a, b) * exp(-_depth(q, a, b)),
        1: lambda q, a, b: _end_slope(1 - q, a, q, a, b),
        2: lambda q, a, b: _end_slope(q, b, q, a, b),
    },
)

TRUNCNORM = continuous(
    "truncnorm",
    "a b",
    (-math.inf, math.inf),
    _logpdf,
    cdf=_cdf,
    sf=lambda z, a, b: _cdf(-z, -b, -a),
    logcdf=_logcdf,
    logsf=lambda z, a, b: _logcdf(-z, -b, -a),
    ppf=_ppf,
    isf=lambda q, a, b: -_ppf(q, -b, -a),
    valid=lambda a, b: a < b,
    is_common=False,
)
