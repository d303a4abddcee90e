"""The Bernoulli distribution."""

from xlafront._src.library.scipy.stats.counts import BERNOULLI as _FUNCTIONS
from xlafront._src.values.exports import guard_exports as _guard_exports

cdf = _FUNCTIONS["cdf"]
logpmf = _FUNCTIONS["logpmf"]
pmf = _FUNCTIONS["pmf"]
ppf = _FUNCTIONS["ppf"]

_guard_exports(globals())
