"""Making the public functions of a univariate distribution from formulas for its standard form.

Each function is one primitive that works in double precision. The exception is the log density of
the common families: that is the inner loop of inference, so its formula has to be accurate in
single precision. As in SciPy, a parameter out of its range gives NaN.
"""

import inspect
import math

from xlafront._src.base.naming import named
from xlafront._src.library.numpy.floats import floor
from xlafront._src.library.numpy.promotion import real_operands
from xlafront._src.library.numpy.transcendental import exp, log, log1p
from xlafront._src.library.scipy.formulas import Formula, by_formula
from xlafront._src.ops.pointwise.elementwise import select
from xlafront._src.values.array import Array, ArrayLike

Functions = dict[str, Formula]
_DEFAULTS = {"loc": 0, "scale": 1}
_SUMMARIES = {
    "pdf": "The density at `{}`",
    "logpdf": "The logarithm of the density at `{}`",
    "pmf": "The probability of exactly `{}`",
    "logpmf": "The logarithm of the probability of exactly `{}`",
    "cdf": "The probability of at most `{}`",
    "logcdf": "The logarithm of the probability of at most `{}`",
    "sf": "The probability of more than `{}`",
    "logsf": "The logarithm of the probability of more than `{}`",
    "ppf": "The point with probability `{}` below it",
    "isf": "The point with probability `{}` above it",
    "entropy": "The entropy in nats",
}
_POSITIONAL = inspect.Parameter.POSITIONAL_OR_KEYWORD


def public(
    family: str, name: str, parameters: str, formula: Formula, double: bool = True
) -> Formula:
    """The function `stats.<family>.<name>`, whose `parameters` are separated by spaces."""
    words, empty = parameters.split(), inspect.Parameter.empty
    signature = inspect.Signature(
        [inspect.Parameter(word, _POSITIONAL, default=_DEFAULTS.get(word, empty)) for word in words]
    )
    bind = by_formula(f"{family}_{name}", formula, double=double)

    def function(*args: ArrayLike, **kwargs: ArrayLike) -> Array:
        if name in ("ppf", "isf") and "q" in kwargs and words[0] not in kwargs:
            kwargs[words[0]] = kwargs.pop("q")  # SciPy's name, where JAX has another.
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return bind(*real_operands(f"{family}.{name}", *bound.args))

    vars(function)["__signature__"] = signature
    doc = f"{_SUMMARIES[name].format(words[0])}, as `scipy.stats.{family}.{name}`."
    return named(function, name, doc, f"xlafront.scipy.stats.{family}")


def all_positive(*parameters: Array) -> Array | bool:
    found: Array | bool = True
    for x in parameters:
        found = (x > 0) & found
    return found


def _exponential(x: Array) -> Array:
    """What has long underflowed is flat, even if the slope of its logarithm has overflowed."""
    return select(x < -1500, 0, exp(x))


def log_of(tail: Formula, other: Formula) -> Formula:
    """A tail that is nearly everything has rounded away what the `other` one still holds."""
    return lambda *args: select(tail(*args) < 0.5, log(tail(*args)), log1p(-other(*args)))


def continuous(
    family: str,
    shapes: str,
    support: tuple[float, float],
    logpdf: Formula,
    *,
    cdf: Formula | None = None,
    sf: Formula | None = None,
    logcdf: Formula | None = None,
    logsf: Formula | None = None,
    ppf: Formula | None = None,
    isf: Formula | None = None,
    valid: Formula | None = None,
    probability: str = "q",
    is_common: bool = True,
) -> Functions:
    """The functions of a family with a location and a scale.

    Args:
        family: the name of its module.
        shapes: the names of its other parameters.
        support: where the standard form has its mass.
        logpdf, cdf, sf, logcdf, logsf: take the standardized point, then the shapes.
        ppf, isf: take a probability, then the shapes.
        valid: takes the shapes. By default they must be positive.
        probability: the name of the first parameter of `ppf` and `isf`.
        is_common: `logpdf` works in the precision of its operands.
    """
    low, high = support

    def checked(result: Array, scale: Array, values: list[Array]) -> Array:
        return select((scale > 0) & (valid or all_positive)(*values), result, math.nan)

    def standard(formula: Formula, below: float, above: float) -> Formula:
        def apply(x: Array, *rest: Array) -> Array:
            *values, loc, scale = rest
            z = (x - loc) / scale
            result = select((z < low) | (z == -math.inf), below, formula(z, *values))
            return checked(select((z > high) | (z == math.inf), above, result), scale, values)

        return apply

    def quantile(formula: Formula) -> Formula:
        def apply(q: Array, *rest: Array) -> Array:
            *values, loc, scale = rest
            result = select((q < 0) | (q > 1), math.nan, loc + scale * formula(q, *values))
            return checked(result, scale, values)

        return apply

    density = standard(logpdf, -math.inf, -math.inf)
    found: Functions = {"logpdf": lambda *args: density(*args) - log(args[-1])}
    found["pdf"] = lambda *args: _exponential(found["logpdf"](*args))
    if cdf is not None and sf is not None:
        found |= {"cdf": standard(cdf, 0, 1), "sf": standard(sf, 1, 0)}
        found["logcdf"] = standard(logcdf or log_of(cdf, sf), -math.inf, 0)
        found["logsf"] = standard(logsf or log_of(sf, cdf), 0, -math.inf)
    found |= {name: quantile(f) for name, f in (("ppf", ppf), ("isf", isf)) if f is not None}
    return {
        name: public(
            family,
            name,
            f"{probability if name in ('ppf', 'isf') else 'x'} {shapes} loc scale",
            formula,
            double=not (is_common and name == "logpdf"),
        )
        for name, formula in found.items()
    }


def discrete(
    family: str,
    shapes: str,
    valid: Formula,
    logpmf: Formula,
    *,
    least: int = 0,
    most: Formula | None = None,
    cdf: Formula | None = None,
    is_common: bool = True,
) -> Functions:
    """The functions of a family of counts, from `least` to `most(*shapes)`.

    `logpmf` and `cdf` take the count and then the shapes. The rest is as in `continuous`.
    """

    def mass(k: Array, *rest: Array) -> Array:
        k, values = k - rest[-1], rest[:-1]
        outside = (k < least) | (k > floor(k)) | (k == math.inf)
        if most is not None:
            outside = outside | (k > most(*values))
        return select(valid(*values), select(outside, -math.inf, logpmf(k, *values)), math.nan)

    def total(k: Array, *rest: Array) -> Array:
        assert cdf is not None
        k, values = floor(k - rest[-1]), rest[:-1]
        is_past = k >= (math.inf if most is None else most(*values))
        result = select(k < least, 0, select(is_past, 1, cdf(k, *values)))
        return select(valid(*values) & (k == k), result, math.nan)

    found: Functions = {"logpmf": mass, "pmf": lambda *args: _exponential(mass(*args))}
    if cdf is not None:
        found["cdf"] = total
    return {
        name: public(family, name, f"k {shapes} loc", f, not (is_common and name == "logpmf"))
        for name, f in found.items()
    }
