"""The Poisson distribution."""

from xlafront._src.library.scipy.stats.counts import POISSON as _FUNCTIONS
from xlafront._src.values.exports import guard_exports as _guard_exports

cdf = _FUNCTIONS["cdf"]
entropy = _FUNCTIONS["entropy"]
logpmf = _FUNCTIONS["logpmf"]
pmf = _FUNCTIONS["pmf"]

_guard_exports(globals())
