"""The Poisson distribution."""

from xlafront._src.base.strictness import guard_exports as _guard_exports
from xlafront._src.scipy.distributions import POISSON as _FUNCTIONS

cdf = _FUNCTIONS["cdf"]
logpmf = _FUNCTIONS["logpmf"]
pmf = _FUNCTIONS["pmf"]

_guard_exports(globals())
